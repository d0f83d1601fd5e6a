"""A query as a program. It runs where any program does, under the same checks."""

import re
from collections.abc import Collection

from sem_tools.errors import ProgramError
from sem_tools.programs.program import BLOCKS, Program
from sem_tools.programs.templates import text

SQL_EXAMPLE = """\
-- spend: Why this should help. One such line for each feature.
SELECT d.row_id, sum(o.price) AS spend FROM data d
LEFT JOIN orders o ON o.customer = d.id AND o.placed < d.cutoff GROUP BY d.row_id"""
IS_QUERY = re.compile(r"\s*(--|/\*|(select|with)\s+(?![=.(]))", re.IGNORECASE)


def as_python(program: Program) -> Program:
    """The program that runs this query; any other source stays as it is."""
    if not IS_QUERY.match(program.source):
        return program
    names = _selected(sql := program.source.strip().rstrip(";"))
    reasons = _reasons(sql)
    if bare := [name for name in names if name.lower() not in reasons]:
        raise ProgramError(
            f"Give each feature a reason, in a line such as `-- {bare[0]}: Why it helps.`"
        )
    features = "".join(f"    {text(name)}: {text(reasons[name.lower()])},\n" for name in names)
    is_plain = '"""' not in sql and "\\" not in sql and sql.replace("\n", "").isprintable()
    literal = f'"""\n{sql}\n"""' if is_plain else repr(sql)
    return Program(
        source=f"from {BLOCKS} import run_sql\n\nFEATURES = {{\n{features}}}\nSQL = {literal}\n\n\n"
        "def transform(df, tables):\n    return run_sql(df, tables, SQL)\n"
    )


def query_of(program: Program) -> str | None:
    """The query, if the program does nothing but run it."""
    sql = (
        program.literal("SQL")
        if "\nSQL = " in program.source and "run_sql" in program.source
        else None
    )
    try:
        return (
            sql
            if isinstance(sql, str) and as_python(Program(source=sql)).digest == program.digest
            else None
        )
    except ProgramError:
        return None


def query_keeping(sql: str, kept: Collection[str], prune: bool) -> Program:
    """The program of a query that selects only these of its features."""
    import sqlglot
    from sqlglot import exp

    tree, reasons = sqlglot.parse_one(sql, "duckdb"), _reasons(sql)
    names = [name for name in _selected(sql) if name in kept]
    gone = {name.lower() for name in _selected(sql) if name not in kept}
    # A column can be read by its name or its place, and DISTINCT reads them all.
    is_read = any(not c.table and c.name.lower() in gone for c in tree.find_all(exp.Column))
    group = tree.args.get("group")
    by_place = group and any(key.is_int and key.name != "1" for key in group.expressions)
    is_plain = not any(map(tree.args.get, ("distinct", "order")))
    if prune and isinstance(tree, exp.Select) and is_plain and not (is_read or by_place):
        tree.set("expressions", [e for e in tree.selects if e.alias_or_name.lower() not in gone])
    else:
        columns = (exp.column(name, quoted=not name.isidentifier()) for name in ["row_id", *names])
        tree = exp.select(*columns).from_(tree.subquery("features"))  # type: ignore[attr-defined]
    head = "".join(f"-- {name}: {reasons[name.lower()]}\n" for name in names)
    return as_python(Program(source=head + tree.sql("duckdb", pretty=True, comments=False)))


def _reasons(sql: str) -> dict[str, str]:
    lines = re.findall(r"(?m)^\s*--([^:\n]+):\s*(.*\S)", sql)
    return {name.strip().lower(): reason for name, reason in lines}


def _selected(sql: str) -> list[str]:
    import sqlglot

    try:
        statements = [each for each in sqlglot.parse(sql, "duckdb") if each]
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        cause = re.sub(r"\x1b\[\d+m", "", str(error))[:400]
        raise ProgramError(f"The query cannot be parsed: {cause}") from error
    if len(statements) != 1 or not isinstance(statements[0], sqlglot.exp.Query):
        raise ProgramError("Send one SELECT statement.")
    names = [each.alias_or_name for each in statements[0].selects]
    if "row_id" not in names or {"*", ""} & set(names):
        raise ProgramError("Select data.row_id, and name each feature with AS; * will not do.")
    return [name for name in names if name != "row_id"]

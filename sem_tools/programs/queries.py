"""A query as a program. It runs where any program does, under the same checks."""

import re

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
    reasons = {
        n.strip().lower(): why for n, why in re.findall(r"(?m)^\s*--([^:\n]+):\s*(.*\S)", sql)
    }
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

"""Writes features.sql: the rows with each feature that SQL can express, as of each row's time."""

from collections.abc import Iterator, Mapping, Sequence

import sqlglot
from sqlglot import exp

from sem_tools.blocks.queries import ROW_ID
from sem_tools.databases.sources import quoted_name
from sem_tools.errors import InputError
from sem_tools.evaluation.dataset import Dataset
from sem_tools.export.summaries_sql import PathQuery
from sem_tools.operators import Step
from sem_tools.problem import ROWS
from sem_tools.programs.expressions import Expression, Operation
from sem_tools.programs.history_templates import Path, Summary
from sem_tools.programs.queries import query_of
from sem_tools.programs.recipes import KINDS, is_template
from sem_tools.programs.templates import Template

DIALECTS = ("duckdb", "postgres", "spark")
NUMBERED = "numbered_rows"


def render_sql(
    data: Dataset, steps: Sequence[Step], features: Mapping[str, str], dialect: str
) -> str | None:
    """None if SQL can express no feature."""
    if dialect not in DIALECTS:
        raise InputError(f"The dialects are {', '.join(DIALECTS)}.")
    query = _Query(data, features)
    for step in steps:
        if step.operator.required and step.operator.returns == "columns":
            break  # It may have changed the cells that later features read.
        query.add(step)
    if not query.selected:
        return None
    notes = [f"Features for the table or view {ROWS}, from what was known before each row's time."]
    if missing := [name for name in features if name not in query.selected]:
        notes.append(
            f"Not here, since they are learned in fitting or written in Python: {', '.join(missing)}"
        )
    notes += ["", *(f"{name}: {features[name]}" for name in query.selected)]
    header = "".join(f"-- {_comment(note)}".rstrip() + "\n" for note in notes)
    return f"{header}\n{_for_spark(query.text()) if dialect == 'spark' else query.text()}\n"


class _Query:
    def __init__(self, data: Dataset, features: Mapping[str, str]) -> None:
        self.data, self.features, self.selected = data, features, dict[str, str]()
        self._paths: dict[Path, PathQuery] = {}
        self._keys: dict[Path, list[str]] = {}
        self._queries: list[str] = []
        self._sources = {name: self._source(name) for name in data.tables}

    def add(self, step: Step) -> None:
        if sql := query_of(step.program):
            self._add_query(sql, list(step.program.literal("FEATURES")))
        elif is_template(step.program):
            items = (KINDS[item["kind"]](**item) for item in step.program.recipe or ())
            templates = [item for item in items if isinstance(item, Template)]
            for name, item in zip(step.program.literal("FEATURES"), templates, strict=False):
                if name in self.features and isinstance(item, Summary):
                    self.selected[name] = self._path(item.path).select(item)
                elif (
                    name in self.features
                    and isinstance(item, Expression)
                    and (sql := self._formula(item.operation))
                ):
                    self.selected[name] = sql

    def text(self) -> str:
        rows, inputs = quoted_name(ROWS), ", ".join(map(quoted_name, self.data.X))
        parts = [
            q.definition(self._keys[p], list(self._joins(p.via))) for p, q in self._paths.items()
        ]
        joins = [query.join(self._keys[path]) for path, query in self._paths.items()]
        if self._queries:  # Rows that tie in this order have the same features.
            numbered = (
                f"SELECT d.*, ROW_NUMBER() OVER (ORDER BY {inputs}) - 1 AS {ROW_ID} FROM {rows} d"
            )
            parts += [f"{NUMBERED} AS ({numbered})"]
            parts += [f"query{n} AS (\n{sql}\n)" for n, sql in enumerate(self._queries)]
            joins += [
                f"LEFT JOIN query{n} ON query{n}.{ROW_ID} = d.{ROW_ID}"
                for n in range(len(self._queries))
            ]
        selected = "".join(
            f",\n  {sql} AS {quoted_name(name)}" for name, sql in self.selected.items()
        )
        opening = "WITH " + ",\n".join(parts) + "\n" if parts else ""
        return "\n".join(
            [
                f"{opening}SELECT d.*{selected}",
                f"FROM {NUMBERED if self._queries else rows} d",
                *joins,
            ]
        )

    def _path(self, path: Path) -> PathQuery:
        if path not in self._paths:
            keys = [f"d.{quoted_name(own)}" for own, _ in path.on]
            if path.via:
                latest = (
                    Summary(path=path.via, statistic="latest", column=own) for own, _ in path.on
                )
                keys = list(map(self._path(path.via).select, latest))
            self._keys[path], name = keys, f"summary{len(self._paths)}"
            self._paths[path] = PathQuery(self.data, path, name, quoted_name(ROWS), self._sources)
        return self._paths[path]

    def _joins(self, path: Path | None) -> Iterator[str]:
        if path:
            yield from self._joins(path.via)
            yield self._paths[path].join(self._keys[path])

    def _source(self, name: str) -> str:
        if (inherits := self.data.setup.inherits.get(name)) is None:
            return quoted_name(name)
        link, parent, key = map(quoted_name, inherits[:3])
        taken = "".join(f", p.{quoted_name(column)}" for column in inherits[3])
        return f"(SELECT t.*{taken} FROM {quoted_name(name)} t LEFT JOIN {parent} p ON p.{key} = t.{link})"

    def _formula(self, part: Operation | str | float) -> str | None:
        if isinstance(part, str):
            cells = self.selected.get(part) or (part in self.data.X and f"d.{quoted_name(part)}")
            return f"CAST({cells} AS DOUBLE PRECISION)" if cells else None
        if not isinstance(part, Operation):
            return repr(part)
        left, *right = operands = list(map(self._formula, part.of))
        if part.verb not in ("+", "-", "*", "/") or not all(operands):
            return None
        sql = f"({left} {part.verb} {right[0]})"
        return f"CASE WHEN {right[0]} = 0 THEN 0 ELSE {sql} END" if part.verb == "/" else sql

    def _add_query(self, sql: str, names: list[str]) -> None:
        """DuckDB ignores the letter case of names, and PostgreSQL does not."""
        frames = [self.data.X, *self.data.tables.values()]
        spelled = {
            name.lower(): name for name in [*(c for f in frames for c in f), *self._sources, *names]
        }
        tree = sqlglot.parse_one(sql, "duckdb")
        for name in tree.find_all(exp.Identifier):
            name.set("this", spelled.get(name.name.lower(), name.name.lower()))
            name.set("quoted", True)
        if {column.name for column in tree.find_all(exp.Column)} & set(self.features) - set(names):
            return  # It reads an earlier feature.
        for table in list(tree.find_all(exp.Table)):
            if table.name == ROWS or table.name in self.data.setup.inherits:
                source = NUMBERED if table.name == ROWS else self._sources[table.name]
                named = sqlglot.parse_one(
                    f"SELECT 1 FROM {source} AS {quoted_name(table.alias_or_name)}", "postgres"
                )
                table.replace(named.find(exp.From).this)  # type: ignore[union-attr]
        try:
            text = tree.sql(
                "postgres", pretty=True, comments=False, unsupported_level=sqlglot.ErrorLevel.RAISE
            )
        except sqlglot.errors.UnsupportedError:
            return
        self.selected |= {
            n: f"query{len(self._queries)}.{quoted_name(n)}" for n in names if n in self.features
        }
        self._queries.append(text)


def _for_spark(sql: str) -> str:
    def with_epochs(node: exp.Expression) -> exp.Expression:
        if isinstance(node, exp.Extract) and node.this.name.upper() == "EPOCH":
            return exp.paren(exp.Anonymous(this="UNIX_MICROS", expressions=[node.expression]) / 1e6)
        return node

    return sqlglot.parse_one(sql, "postgres").transform(with_epochs).sql("spark", pretty=True)


def _comment(note: str) -> str:
    """Spark continues a comment after a backslash, and replaces ${...} anywhere."""
    return "".join(c if c.isprintable() and c not in "\\$" else " " for c in note)

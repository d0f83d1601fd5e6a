"""The built-in author's summaries as SQL that both DuckDB and PostgreSQL run."""

from collections.abc import Mapping
from typing import Any

from sem_tools.blocks.timelines import Through
from sem_tools.databases.sources import quoted_name
from sem_tools.evaluation.dataset import Dataset
from sem_tools.programs.history_templates import Column, Path, Span, Summary

AGGREGATES = {
    "count": "COUNT",
    "sum": "SUM",
    "mean": "AVG",
    "min": "MIN",
    "max": "MAX",
    "latest": "MAX",
}


class PathQuery:
    """Common table expressions that give a path's summaries for each distinct key and time."""

    def __init__(
        self, data: Dataset, path: Path, name: str, rows: str, sources: Mapping[str, str]
    ) -> None:
        self.data, self.path, self.name, self.rows, self.sources = data, path, name, rows, sources
        self._columns: dict[Column, str] = {}
        self._selected: dict[str, str] = {}
        self._spans: list[Span] = []
        clock = data.X[path.at] if path.at else None
        self._has_dates = clock is None or clock.dtype.kind == "M"
        self._is_zoned = getattr(getattr(clock, "dtype", None), "tz", None) is not None

    def select(self, item: Summary) -> str:
        """The expression for `item` in the final SELECT."""
        found = self._aggregate(item, item.span)
        if item.against:
            other = self._aggregate(item, item.against)
            return (
                f"CAST({found} AS DOUBLE PRECISION) / NULLIF({other}, 0)"
                if item.is_ratio
                else f"{found} - {other}"
            )
        return found

    def join(self, keys: list[str]) -> str:
        """`keys` are the expressions for a row's keys."""
        tests = [f"{self.name}.key{place} = {key}" for place, key in enumerate(keys)]
        tests += [f"{self.name}.cutoff = {self._cutoff()}"] if self.path.at else []
        return f"LEFT JOIN {self.name} ON {' AND '.join(tests) or 'TRUE'}"

    def definition(self, keys: list[str], joins: list[str]) -> str:
        """Once all is selected. `joins` bring in what `keys` need."""
        path = self.path
        asked = [f"{key} AS key{place}" for place, key in enumerate(keys)]
        asked += [f"{self._cutoff()} AS cutoff"] if path.at else []
        names = [f"key{place}" for place in range(len(keys))] + (["cutoff"] if path.at else [])
        columns = [f"r.{name}" for name in names]
        tests = [
            f"e.{quoted_name(other)} = r.key{place}" for place, (_, other) in enumerate(path.on)
        ]
        if times := [self._moment(f"e.{quoted_name(name)}") for name in path.time]:
            time = times[0] if len(times) == 1 else f"GREATEST({', '.join(times)})"
            tests += [f"{each} < {self._end('r.cutoff')}" for each in times]
            if all(span.days for span in self._spans):
                tests.append(
                    f"{time} >= {self._start('r.cutoff', max(s.days or 0 for s in self._spans))}"
                )
            columns.append(f"{time} AS known")
            if any(span.last for span in self._spans):
                order = f"PARTITION BY {', '.join(columns[: len(names)])} ORDER BY {time} DESC"
                columns.append(f"DENSE_RANK() OVER ({order}) AS recency")
        parents: dict[tuple[str, ...], str] = {}
        for column, alias in self._columns.items():
            owner = (
                parents.setdefault(column[:3], f"p{len(parents)}")
                if isinstance(column, Through)
                else "e"
            )
            columns.append(
                f"{owner}.{quoted_name(column.column if isinstance(column, Through) else column)} AS {alias}"
            )
        lines = [
            f"SELECT {', '.join(columns)}",
            f"FROM (SELECT DISTINCT {', '.join(asked)} FROM {' '.join([f'{self.rows} d', *joins])}) r",
            f"JOIN {self.sources[path.table]} e ON {' AND '.join(tests) or 'TRUE'}",
            *(
                f"LEFT JOIN {self.sources[table]} {alias} ON {alias}.{quoted_name(key)} = e.{quoted_name(link)}"
                for (link, table, key), alias in parents.items()
            ),
        ]
        selected = "".join(f",\n    {sql} AS {alias}" for sql, alias in self._selected.items())
        events = "".join(f"    {line}\n" for line in lines)
        by = ", ".join(names)
        return f"{self.name} AS (\n  SELECT {by}{selected}\n  FROM (\n{events}  ) e\n  GROUP BY {by}\n)"

    def _aggregate(self, item: Summary, span: Span) -> str:
        statistic, tests = item.statistic, []
        if statistic in ("latest", "since"):
            span = span.model_copy(update={"last": 1})
        self._spans.append(span)
        if self.path.time:
            tests += [f"known >= {self._start('cutoff', span.days)}"] if span.days else []
            tests += [f"recency <= {span.last}"] if span.last else []
        matches = [self._test(*item.where)] if item.where else []

        def only(value: str, tests: list[str] = [*tests, *matches]) -> str:  # noqa: B006
            return f"CASE WHEN {' AND '.join(tests)} THEN {value} END" if tests else value

        cells = "1" if item.column is None else self._column(item.column)
        number = only(f"CAST({cells} AS DOUBLE PRECISION)")
        if statistic in ("since", "since_last", "since_first"):
            moment = self._moment(cells) if statistic == "since" else "known"
            sql = self._elapsed(f"{'MIN' if statistic == 'since_first' else 'MAX'}({only(moment)})")
            sql = f"NULLIF(GREATEST({sql}, 0), 0)" if statistic == "since" else sql
        elif statistic == "share":
            sql = f"CAST(COUNT({only('1')}) AS DOUBLE PRECISION) / NULLIF(COUNT({only('1', tests)}), 0)"
        elif statistic in ("times", "distinct"):
            sql = f"COUNT(DISTINCT {only('known' if statistic == 'times' else cells)})"
        elif statistic == "std":
            sql = f"CASE WHEN COUNT({number}) > 1 THEN STDDEV_POP({number}) END"
        else:
            sql = f"{AGGREGATES[statistic]}({only(cells) if statistic in ('count', 'latest') else number})"
        found = f"{self.name}.{self._selected.setdefault(sql, f'f{len(self._selected)}')}"
        return (
            f"COALESCE({found}, 0)" if statistic in ("count", "times", "distinct", "sum") else found
        )

    def _column(self, column: Column) -> str:
        return self._columns.setdefault(column, f"c{len(self._columns)}")

    def _test(self, column: Column, test: str, value: Any) -> str:
        cells = self._column(column)
        if value is None:
            return f"{cells} IS NULL"
        literal = (
            "'" + value.replace("'", "''") + "'" if isinstance(value, str) else repr(value).upper()
        )
        return (
            f"{cells} = {literal}"
            if test == "=="
            else f"CAST({cells} AS DOUBLE PRECISION) {test} {literal}"
        )

    def _cutoff(self) -> str:
        return self._moment(f"d.{quoted_name(str(self.path.at))}")

    def _moment(self, cells: str) -> str:
        return f"CAST({cells} AS TIMESTAMP)" if self._has_dates and not self._is_zoned else cells

    def _end(self, cutoff: str) -> str:
        return f"DATE_TRUNC('DAY', {cutoff})" if self.path.whole_days else cutoff

    def _start(self, cutoff: str, days: float) -> str:
        if not self._has_dates:
            return f"{cutoff} - {days!r}"
        # With a time zone, a day of the calendar may have 23 or 25 hours.
        units = [("DAY", 1), ("HOUR", 24), ("MINUTE", 1440), ("SECOND", 86_400)][self._is_zoned :]
        unit, count = next(
            ((u, days * n) for u, n in units if round(days * n, 6).is_integer()),
            ("SECOND", days * 86_400),
        )
        return f"{self._end(cutoff)} - INTERVAL '{count:.0f}' {unit}"

    def _elapsed(self, moment: str) -> str:
        if not self._has_dates:
            return f"cutoff - {moment}"
        return f"CAST(EXTRACT(EPOCH FROM cutoff) - EXTRACT(EPOCH FROM {moment}) AS DOUBLE PRECISION) / 86400"

"""The built-in author's templates for linked tables. They render as Python here, and as SQL in exports."""

import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, FiniteFloat, StrictBool, StrictInt, StrictStr

from sem_tools.blocks.timelines import Through
from sem_tools.digests import digest
from sem_tools.programs.templates import Feature, Labelled, Template, slug, text, texts

Column = StrictStr | Through
Statistic = Literal[
    "count", "times", "sum", "mean", "std", "min", "max", "share", "distinct", "latest",
    "since", "since_last", "since_first",
]  # fmt: skip
LONGEST_NAME = 63  # PostgreSQL cuts longer ones.
UNITS = ((365, "y", "year"), (1, "d", "day"), (1 / 24, "h", "hour"), (1 / 1440, "min", "minute"))
TESTS = {"==": "is", ">": "over", "<": "under", "is": "missing"}


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Path(_Part):
    """The rows of `table` that belong to a row. With `via`, its key is the latest of another path."""

    table: str
    on: tuple[tuple[str, str], ...]
    at: str | None = None
    time: tuple[str, ...] = ()
    whole_days: bool = False
    via: "Path | None" = None
    is_lookup: bool = False
    """At most one row matches."""

    @property
    def variable(self) -> str:
        words = [self.table, "by", *(own for own, _ in self.on or [("all", "")])]
        words += ["in", self.via.variable] if self.via else []
        words += ["from", *self.time[1:]] if self.time[1:] else []
        name = "_".join(words)
        return (
            name
            if name.isascii() and name.isidentifier()
            else f"table_{digest(repr(self), length=6)}"
        )

    @property
    def statements(self) -> list[str]:
        rows, first = "df", []
        if self.via:
            keys = ", ".join(
                f"{text(own)}: {self.via.variable}.latest({text(own)})" for own, _ in self.on
            )
            rows, first = f"df.assign(**{{{keys}}})", self.via.statements
        on = ", ".join(f"{text(own)}: {text(other)}" for own, other in self.on)
        when = f", at={text(self.at)}" if self.at else ""
        if self.time:
            when += f", time={text(self.time[0]) if len(self.time) == 1 else texts(self.time)}"
        when += ", whole_days=True" if self.whole_days else ""
        return [
            *first,
            f"{self.variable} = Past({rows}, tables, {text(self.table)}, {{{on}}}{when})",
        ]

    @property
    def whose(self) -> str:
        keys = " and ".join(own for own, _ in self.on)
        if self.via:
            return (
                f" for {'its' if self.via.is_lookup else 'the latest'} {keys} in {self.via.table}"
            )
        return f" for this {keys}" if keys else ""


class Span(_Part):
    days: FiniteFloat | None = None
    last: int | None = None
    in_days: bool = True
    """Off where the clock holds numbers, in a unit of their own."""

    def _length(self) -> tuple[str, str]:
        assert self.days is not None
        for size, short, unit in UNITS if self.in_days else ():
            if (count := round(self.days / size, 6)).is_integer() and count:
                return f"{count:.0f}{short}", unit if count == 1 else f"{count:.0f} {unit}s"
        return f"{self.days:g}_units", f"{self.days:g} units of time"

    @property
    def short(self) -> str:
        if self.last:
            return "latest" if self.last == 1 else f"last_{self.last}"
        return self._length()[0] if self.days else "so_far"

    @property
    def long(self) -> str:
        within = f"in the last {self._length()[1]}" if self.days else ""
        if self.last:
            return f"{'at the latest time' if self.last == 1 else f'at the last {self.last} times'} {within}".strip()
        return within or "so far"


class Summary(Template):
    """A statistic of a path's rows. With `against`, it is compared with the same over that span."""

    kind: Literal["summary"] = "summary"
    path: Path
    statistic: Statistic
    column: Column | None = None
    where: (
        tuple[
            Column,
            Literal["==", ">", "<", "is"],
            StrictBool | StrictInt | FiniteFloat | StrictStr | None,
        ]
        | None
    ) = None
    span: Span = Span()
    against: Span | None = None

    @property
    def is_ratio(self) -> bool:
        return self.statistic in ("count", "times", "sum")

    def arguments(self, span: Span) -> tuple[list[Any], dict[str, Any]]:
        """For the method of `Past` that `statistic` names."""
        named = {"days": span.days, "last": span.last, "where": self.where}
        return [self.column] if self.column is not None else [], {
            k: v for k, v in named.items() if v
        }

    def feature(self) -> Feature:
        value = self._call(self.span)
        if self.against:
            other = self._call(self.against)
            value = f"quotient({value}, {other})" if self.is_ratio else f"{value} - {other}"
        return Feature(
            self._name(), self._reason(), value, shared="\n    ".join(self.path.statements)
        )

    def _call(self, span: Span) -> str:
        given, named = self.arguments(span)
        arguments = [*map(_source, given), *(f"{name}={_source(v)}" for name, v in named.items())]
        return f"{self.path.variable}.{self.statistic}({', '.join(arguments)})"

    def _name(self) -> str:
        path, statistic, column = self.path, self.statistic, _column_name(self.column)
        unit = "days" if self.span.in_days else "time"
        whose = [re.sub(r"(?i:(^|_)id)$|(?<=[a-z])I[dD]$", "", own) for own, _ in path.on]
        whose = (
            []
            if path.is_lookup and not path.via
            else [w for w in whose if not path.table.startswith(w)]
        )
        where = self.where and [
            _column_name(self.where[0]),
            TESTS[self.where[1]],
            _shown(self.where[2]).replace("-", "minus_").replace(".", "p"),
        ]
        what = {
            "latest": [column] if path.is_lookup else ["latest", column],
            "since": [unit, "since", column],
            "since_last": [unit, "since_last"],
            "since_first": [unit, "since_first"],
            "distinct": ["distinct", column],
        }.get(statistic, [column, "" if self.span.last == 1 and statistic == "mean" else statistic])
        has_span = path.time and not statistic.startswith(("latest", "since"))
        when = (
            [self.span.short, *(["vs", self.against.short] if self.against else [])]
            if has_span
            else []
        )
        start, end = (
            slug(*whose, path.table, *what, *(where or ())),
            slug(
                *(["in"] if where and when and self.span.days and not self.span.last else []), *when
            ),
        )
        return slug_of_bytes(start, LONGEST_NAME - len(end) - 3) + (f"_{end}" if end else "")

    def _reason(self) -> str:
        path, column = self.path, _column_name(self.column)
        rows, unit = f"rows of {path.table}", "Days" if self.span.in_days else "Time"
        where = ""
        if self.where:
            test = {"==": "is", "is": "is missing"}.get(self.where[1], f"is {TESTS[self.where[1]]}")
            where = f" where {_column_name(self.where[0])} {test} {_shown(self.where[2])}".rstrip()
        what = {
            "count": f"The number of {rows}",
            "times": f"The number of distinct times in {path.table}",
            "share": f"The share of {rows}",
            "std": f"The standard deviation of {column} in {path.table}",
            "distinct": f"The number of distinct {column} in {path.table}",
            "latest": f"The {'' if path.is_lookup else 'latest '}{column} in {path.table}",
            "since": f"{unit} since {column} in {path.table}",
            "since_last": f"{unit} since the latest row of {path.table}",
            "since_first": f"{unit} since the first row of {path.table}",
        }.get(self.statistic, f"The {self.statistic} of {column} in {path.table}")
        is_timeless = not path.time or (
            self.span.long == "so far" and self.statistic.startswith(("latest", "since"))
        )
        when = "" if is_timeless else f", {self.span.long}"
        if self.against:
            when += f", {'divided by' if self.is_ratio else 'less'} the same {self.against.long}"
        return f"{what}{where}{path.whose}{when}."


class LabelHistory(Labelled):
    kind: Literal["label_history"] = "label_history"
    by: tuple[str, ...]
    at: str
    horizon: FiniteFloat
    last: int | None = None

    def feature(self) -> Feature:
        on = ", ".join(f'{text(name)}: "key{place}"' for place, name in enumerate(self.by))
        span = Span(last=self.last)
        return Feature(
            slug(*self.by, self.label or "", "known_target", span.short),
            f"The mean of {self.subject} for this {' and '.join(self.by)} {span.long}, from the "
            "training labels that were known by then.",
            f'Past(df, STATE, "labels", {{{on}}}, {text(self.at)}, "known_at").mean("label", last={self.last})',
            f"known_labels(df, {self.y}, {texts(self.by)}, {text(self.at)}, {self.horizon!r})",
        )


def slug_of_bytes(name: str, most: int) -> str:
    return name.encode()[:most].decode(errors="ignore").rstrip("_")


def _column_name(column: Column | None) -> str:
    return column.column if isinstance(column, Through) else column or ""


def _shown(value: Any) -> str:
    return "" if value is None else f"{value:.12g}" if isinstance(value, float) else str(value)


def _source(value: Any) -> str:
    if isinstance(value, tuple):
        return (
            f"{'Through' if isinstance(value, Through) else ''}({', '.join(map(_source, value))})"
        )
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if (
        isinstance(value, float)
        and 0 < value < 1
        and round(1440 * value) / 1440 == value != round(value, 3)
    ):
        minutes = round(1440 * value)
        return f"{minutes} / 1440" if minutes % 60 else f"{minutes // 60} / 24"
    return text(value) if isinstance(value, str) else repr(value)

"""The built-in author's templates for repeated entities, time and place."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from sem_tools.programs.templates import (
    DATE_PARTS,
    Feature,
    Labelled,
    Part,
    Template,
    slug,
    text,
    texts,
)
from sem_tools.wording import list_literal


class Moment(BaseModel):
    """When a row happened: a `column` or a date's parts, and perhaps the time of day."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    column: str | None = None
    year: str | None = None
    month: str | None = None
    day: str | None = None
    hour: str | None = None
    clock: str | None = None

    @property
    def columns(self) -> list[str]:
        return [name for _, name in self if name is not None]

    @property
    def code(self) -> str:
        cells = {part: f"df[{text(name)}]" for part, name in self if name is not None}
        parts = ", ".join(f"{p}={cells[p]}" for p in ("year", "month", "day") if p in cells)
        date = cells.get("column", f"date_from_parts({parts})")
        if "clock" in cells:
            return f"at_time({date}, clock_minutes({cells['clock']}))"
        return f"at_time({date}, 60 * number({cells['hour']}))" if "hour" in cells else date

    @property
    def name(self) -> str:
        return self.clock or self.column or ("time" if self.hour else "date")

    @property
    def words(self) -> str:
        *others, last = self.columns
        return (
            f"{self.name if not self.clock else 'time'} from {', '.join(others)} and {last}"
            if others
            else last
        )


class AssembledDate(Template):
    kind: Literal["assembled_date"] = "assembled_date"
    moment: Moment
    part: Part | None = None

    def feature(self) -> Feature:
        code, words = self.moment.code, self.moment.words
        stem = slug(self.moment.month or "", "date")
        if self.part:
            reason = f"The {DATE_PARTS[self.part]} of the {words}."
            return Feature(slug(stem, self.part), reason, f"number({code}.dt.{self.part})")
        days = f'({code} - pd.Timestamp("2000-01-01")) / pd.Timedelta(days=1)'
        return Feature(slug(stem, "in_days"), f"The {words}, in days since 2000.", days)


class MomentGap(Template):
    kind: Literal["moment_gap"] = "moment_gap"
    start: Moment
    end: Moment

    def feature(self) -> Feature:
        start, end = self.start, self.end
        return Feature(
            slug("days", start.columns[0], "to", end.columns[0]),
            f"The days from the {start.words} to the {end.words}.",
            f"days_between({start.code}, {end.code})",
        )


class ClockGap(Template):
    """The minutes between two times of day, less those in `less`; with no start, since midnight."""

    kind: Literal["clock_gap"] = "clock_gap"
    start: str | None = None
    end: str
    less: str | None = None

    def feature(self) -> Feature:
        value = f"clock_minutes(df[{text(self.end)}])"
        if self.start is None:
            return Feature(slug(self.end, "minutes"), f"{self.end} in minutes of the day.", value)
        value = f"({value} - clock_minutes(df[{text(self.start)}])) % 1440"
        name = slug("minutes", self.start, "to", self.end)
        reason = f"The minutes from {self.start} to {self.end}, both read as times of day"
        if self.less is None:
            return Feature(name, f"{reason}.", value)
        value = f"{value} - number(df[{text(self.less)}])"
        return Feature(f"{name}_less_{slug(self.less)}", f"{reason}, less {self.less}.", value)


class CrossedEffects(Labelled):
    kind: Literal["crossed_effects"] = "crossed_effects"
    terms: tuple[tuple[str, ...], ...]

    def feature(self) -> Feature:
        singles = [by[0] for by in self.terms if len(by) == 1]
        each = ", ".join(f"each {' and '.join(by)}" for by in self.terms)
        return Feature(
            slug(*singles[:3], self.label or "", "effects"),
            f"An effect on {self.subject} for {each}: fitted together, shrunk and added up.",
            "effects(df, STATE)",
            f"fit_effects(df, {self.y}, {list_literal(map(texts, self.terms), 8)})",
        )


class Comparables(Labelled):
    kind: Literal["comparables"] = "comparables"
    moment: Moment
    by: tuple[str, ...] = ()
    with_level: bool = False

    def feature(self) -> Feature:
        code, what = self.moment.code, f"How far {self.subject} is above its usual level"
        what, word = (f"The mean of {self.subject}", "rate") if self.with_level else (what, "trend")
        return Feature(
            slug(*self.by, self.label or "", word, "around", self.moment.name),
            f"{what} in other rows{_same(self.by)}, around the same {self.moment.words}. It needs "
            "labelled rows from that period.",
            f"comparables(df, {code}, STATE{', with_level=True' if self.with_level else ''})",
            f"fit_comparables(df, {self.y}, {code}, {texts(self.by)})",
        )


class Nearest(Labelled):
    kind: Literal["nearest"] = "nearest"
    latitude: str
    longitude: str
    by: tuple[str, ...] = ()

    def feature(self) -> Feature:
        place = f"{text(self.latitude)}, {text(self.longitude)}"
        return Feature(
            slug(*self.by, self.label or "", "rate_near", self.latitude, self.longitude),
            f"The mean of {self.subject} among the nearest other rows{_same(self.by)}, by "
            f"{self.latitude} and {self.longitude}.",
            "nearest(df, STATE)",
            f"fit_nearest(df, {self.y}, {place}, {texts(self.by)})",
        )


def _same(by: tuple[str, ...]) -> str:
    return f" with the same {' and '.join(by)}" if by else ""

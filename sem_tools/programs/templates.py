"""The built-in author's templates for features. Names enter source only as literals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from sem_tools.wording import list_literal

Label = str | int | None
Part = Literal["day_of_week", "day_of_year", "hour", "is_month_end"]
Counted = Literal["length", "words", "digits", "capitals"]
DATE_PARTS: dict[Part, str] = {
    "day_of_week": "day of the week",
    "day_of_year": "day of the year",
    "hour": "hour",
    "is_month_end": "month end",
}
TEXT_COUNTS: dict[Counted, str] = {
    "length": "(?s).",
    "words": r"\S+",
    "digits": "[0-9]",
    "capitals": "[A-Z]",
}


def text(value: str) -> str:
    """A string literal."""
    plain = value.isprintable() and '"' not in value and "\\" not in value
    return f'"{value}"' if plain else repr(value)


def texts(values: Sequence[str], indent: int = 8) -> str:
    return list_literal(map(text, values), indent)


def slug(*words: object) -> str:
    return "_".join(re.sub(r"\W+", "_", str(word)).strip("_")[:24] for word in words if word != "")


@dataclass(frozen=True)
class Feature:
    name: str
    reason: str
    value: str
    """An expression on `df`, in which `STATE` stands for what `learned` gave in fit."""
    learned: str | None = None
    shared: str | None = None
    """A statement that `transform` runs first, once however many features need it."""
    in_place: bool = False
    stored_value: str | None = None
    """`value` as stored programs have it, where that differs."""


class Template(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def feature(self) -> Feature:
        raise NotImplementedError


class Labelled(Template):
    label: Label = None
    """In a multiclass task, the class that the feature is about: its name, or its rank from 1."""

    @property
    def y(self) -> str:
        if isinstance(self.label, int):
            return f'y.astype("str").rank(method="dense") == {self.label}'
        return "y" if self.label is None else f'y.astype("str") == {text(self.label)}'

    @property
    def subject(self) -> str:
        return "the target" if self.label is None else f"class {self.label}"


class TargetMean(Labelled):
    kind: Literal["target_mean"] = "target_mean"
    by: tuple[str, ...]

    def feature(self) -> Feature:
        return Feature(
            slug(*self.by, self.label or "", "rate"),
            f"The mean of {self.subject} among other rows with the same {' and '.join(self.by)}.",
            "look_up(df, STATE)",
            f"target_means(df, {self.y}, {texts(self.by)})",
        )


class Frequency(Template):
    kind: Literal["frequency"] = "frequency"
    by: tuple[str, ...]

    def feature(self) -> Feature:
        return Feature(
            slug(*self.by, "frequency"),
            f"How common this {' and '.join(self.by)} is: rare values behave differently.",
            "look_up(df, STATE)",
            f"frequencies(df, {texts(self.by)})",
        )


class GroupGap(Template):
    kind: Literal["group_gap"] = "group_gap"
    column: str
    by: str | tuple[str, ...]
    """With one name, as stored programs have it, an unseen group is compared with all rows."""

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.by,) if isinstance(self.by, str) else self.by

    def feature(self) -> Feature:
        return Feature(
            slug(self.column, "vs", *self.keys),
            f"How far {self.column} lies above its mean for the same {' and '.join(self.keys)}.",
            f"number(df[{text(self.column)}]) - look_up(df, STATE)"
            if isinstance(self.by, str)
            else f"above_group(df, {text(self.column)}, STATE)",
            f"group_statistic(df, {texts(self.keys)}, {text(self.column)})",
        )


class GroupMean(Template):
    kind: Literal["group_mean"] = "group_mean"
    column: str
    by: tuple[str, ...]
    is_category: bool = False

    def feature(self) -> Feature:
        rows, what = "df", f"The mean of {self.column}"
        if self.is_category:
            cells = f"df[{text(self.column)}]"
            rows = f"df[{texts(self.by)}].join({cells}.isin({cells}.mode()[:1]))"
            what = f"How often {self.column} has its usual value"
        return Feature(
            slug(self.column, "by", *self.by),
            f"{what} for the same {' and '.join(self.by)}: it says what kind of group this is.",
            "look_up(df, STATE)",
            f"group_statistic({rows}, {texts(self.by)}, {text(self.column)})",
        )


class DatePart(Template):
    kind: Literal["date_part"] = "date_part"
    column: str
    part: Part

    def feature(self) -> Feature:
        return Feature(
            slug(self.column, self.part),
            f"The target follows the {DATE_PARTS[self.part]} of {self.column}.",
            f"date_part(df[{text(self.column)}], {text(self.part)})",
            stored_value=f"number(pd.to_datetime(df[{text(self.column)}]).dt.{self.part})",
        )


class DateGap(Template):
    kind: Literal["date_gap"] = "date_gap"
    start: str
    end: str

    def feature(self) -> Feature:
        return Feature(
            slug("days", self.start, "to", self.end),
            f"The days from {self.start} to {self.end}, which neither date shows alone.",
            f"days_between(df[{text(self.start)}], df[{text(self.end)}])",
        )


class TextCount(Template):
    kind: Literal["text_count"] = "text_count"
    column: str
    what: Counted

    def feature(self) -> Feature:
        cells, pattern = f"df[{text(self.column)}]", text(TEXT_COUNTS[self.what])
        return Feature(
            slug(self.column, self.what),
            f"The {self.what} of {self.column}, counted: its form says something too.",
            f"count_matches({cells}, {pattern})",
            stored_value=f'{cells}.astype("str").fillna("").str.count({pattern})',
        )


class WordScore(Labelled):
    kind: Literal["word_score"] = "word_score"
    column: str

    def feature(self) -> Feature:
        return Feature(
            slug(self.column, self.label or "", "word_score"),
            f"Points for {self.subject} from the word pieces in {self.column}, added up.",
            f"word_score(df[{text(self.column)}], STATE)",
            f"fit_word_weights(df[{text(self.column)}], {self.y})",
        )


class Scorecard(Labelled):
    """For packs, and for stored programs, some of which have `bands`."""

    kind: Literal["scorecard"] = "scorecard"
    columns: tuple[str, ...]
    bands: int | tuple[float, ...] | None = None
    """A number of equal bands, or the quantiles at which to cut."""
    log_odds: bool = False

    def feature(self) -> Feature:
        reason = f"Points for {self.subject} from each column, added up: trees miss such sums."
        value = "add_up(df, STATE)"
        if self.bands:
            count = self.bands if isinstance(self.bands, int) else len(self.bands) + 1
            reason += f" Cut into {count} bands, so that the model cannot overfit it."
            value = f"band({value}, STATE, {self.bands})"
        fit = "fit_risk_score" if self.log_odds else "fit_scorecard"
        learned = f"{fit}(df, {self.y}, {texts(self.columns)})"
        return Feature(slug("additive", self.label or "", "score"), reason, value, learned)


class Drop(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["drop"] = "drop"
    columns: tuple[str, ...]

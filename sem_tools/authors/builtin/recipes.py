"""The built-in author's templates. A recipe is plain data; names enter source only as literals."""

import functools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from sem_tools.programs.program import BLOCKS, Program

Sign = Literal["+", "-", "*", "/"]
SIGN_WORDS = {"+": "plus", "-": "minus", "*": "times", "/": "per"}
DATE_PARTS = {
    "day_of_week": "day of the week",
    "day_of_year": "day of the year",
    "hour": "hour",
    "is_month_end": "month end",
}
TEXT_COUNTS = {"length": "(?s).", "words": r"\S+", "digits": "[0-9]", "capitals": "[A-Z]"}


def text(value: str) -> str:
    """A string literal."""
    plain = value.isprintable() and '"' not in value and "\\" not in value
    return f'"{value}"' if plain else repr(value)


def texts(values: Sequence[str]) -> str:
    return f"[{', '.join(map(text, values))}]"


def slug(*words: object) -> str:
    return "_".join(re.sub(r"\W+", "_", str(word)).strip("_")[:24] for word in words if word != "")


@dataclass(frozen=True)
class Feature:
    name: str
    reason: str
    value: str
    """An expression on `df`, in which `STATE` stands for what `learned` gave in fit."""
    learned: str | None = None


class Template(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def feature(self) -> Feature:
        raise NotImplementedError


class Formula(Template):
    """Two to four columns; a side is a column or another formula."""

    kind: Literal["formula"] = "formula"
    left: "str | Formula"
    sign: Sign
    right: "str | Formula"

    def columns(self) -> list[str]:
        sides = (self.left, self.right)
        return [name for s in sides for name in ([s] if isinstance(s, str) else s.columns())]

    def feature(self) -> Feature:
        reason = f"Trees can only approximate {self._spelled()} by steps; this gives it outright."
        return Feature(self._name(), reason, self._code())

    def _name(self) -> str:
        left, right = (
            slug(s) if isinstance(s, str) else s._name() for s in (self.left, self.right)
        )
        return f"{left}_{SIGN_WORDS[self.sign]}_{right}"

    def _spelled(self) -> str:
        sides = (s if isinstance(s, str) else f"({s._spelled()})" for s in (self.left, self.right))
        return f" {self.sign} ".join(sides)

    def _code(self, nested: bool = False) -> str:
        left, right = (
            f"number(df[{text(s)}])" if isinstance(s, str) else s._code(nested=self.sign != "/")
            for s in (self.left, self.right)
        )
        if self.sign == "/":
            return f"ratio({left}, {right})"
        return f"({left} {self.sign} {right})" if nested else f"{left} {self.sign} {right}"


class Labelled(Template):
    label: str | None = None
    """In a multiclass task, the class that the feature is about."""

    @property
    def y(self) -> str:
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
    by: str

    def feature(self) -> Feature:
        return Feature(
            slug(self.column, "vs", self.by),
            f"How far {self.column} lies above its mean for the same {self.by}.",
            f"number(df[{text(self.column)}]) - look_up(df, STATE)",
            f"group_statistic(df, {texts([self.by])}, {text(self.column)})",
        )


class DatePart(Template):
    kind: Literal["date_part"] = "date_part"
    column: str
    part: Literal["day_of_week", "day_of_year", "hour", "is_month_end"]

    def feature(self) -> Feature:
        return Feature(
            slug(self.column, self.part),
            f"The target follows the {DATE_PARTS[self.part]} of {self.column}.",
            f"number(pd.to_datetime(df[{text(self.column)}]).dt.{self.part})",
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
    what: Literal["length", "words", "digits", "capitals"]

    def feature(self) -> Feature:
        cells = f'df[{text(self.column)}].astype("str").fillna("")'
        return Feature(
            slug(self.column, self.what),
            f"The {self.what} of {self.column}, counted: its form says something too.",
            f"{cells}.str.count({text(TEXT_COUNTS[self.what])})",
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
    kind: Literal["scorecard"] = "scorecard"
    columns: tuple[str, ...]
    bands: int | None = None
    plain: bool = False

    def feature(self) -> Feature:
        reason = f"Points for {self.subject} from each column, added up: trees miss such sums."
        value = "add_up(df, STATE)"
        if self.bands:
            reason += f" Cut into {self.bands} bands, so that the model cannot overfit it."
            value = f"band({value}, STATE, {self.bands})"
        options = ", plain=True" if self.plain else ""
        learned = f"fit_scorecard(df, {self.y}, {texts(self.columns)}{options})"
        return Feature(slug("additive", self.label or "", "score"), reason, value, learned)


class Drop(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["drop"] = "drop"
    columns: tuple[str, ...]


class Reserved(BaseModel):
    """Names that the table already uses, and that features must therefore avoid."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["reserved"] = "reserved"
    names: tuple[str, ...]


Item = (
    Formula
    | TargetMean
    | Frequency
    | GroupGap
    | DatePart
    | DateGap
    | TextCount
    | WordScore
    | Scorecard
    | Drop
    | Reserved
)


@functools.cache
def _recipe_reader() -> TypeAdapter[Any]:
    return TypeAdapter(list[Annotated[Item, Field(discriminator="kind")]])


def program_for(items: Sequence[Any], taken: Sequence[str] = ()) -> Program:
    """The program for these templates, with feature names that avoid `taken`."""
    stems = tuple(item.feature().name for item in items if isinstance(item, Template))
    clashes = tuple(name for name in taken if stems and name.startswith(stems))
    recipe = [*items, Reserved(names=clashes)] if clashes else items
    return Program(source=_render(recipe), recipe=[item.model_dump(mode="json") for item in recipe])


def is_template(program: Program) -> bool:
    """Whether the source is exactly what its recipe renders to, and so is our own code."""
    return program.recipe is not None and _rendered(json.dumps(program.recipe)) == program.source


@functools.lru_cache(maxsize=256)
def _rendered(recipe: str) -> str | None:
    try:
        return _render(_recipe_reader().validate_json(recipe))
    except ValidationError:
        return None


def _render(items: Sequence[Any]) -> str:
    from sem_tools import blocks

    taken = {name for item in items if isinstance(item, Reserved) for name in item.names}
    features: dict[str, Feature] = {}
    for feature in (item.feature() for item in items if isinstance(item, Template)):
        name = feature.name
        while name in taken or text(name) in features:
            name += "_"
        features[text(name)] = feature
    learned = {name: f.learned for name, f in features.items() if f.learned}
    values = {name: _with_state(f.value, f"state[{name}]") for name, f in features.items()}
    code = " ".join([*learned.values(), *values.values()])
    used = [block for block in blocks.__all__ if re.search(rf"\b{block}\(", code)]
    dropped = [name for item in items if isinstance(item, Drop) for name in item.columns]
    labelled = ", y" if any(isinstance(item, Labelled) for item in items) else ""
    sections = [
        "import pandas as pd" + (f"\n\nfrom {BLOCKS} import {', '.join(used)}" if used else ""),
        f"FEATURES = {_dict({name: text(f.reason) for name, f in features.items()}, 0)}"
        + (f"\nDROP = {texts(dropped)}" if dropped else ""),
        f"\ndef fit(df{labelled}):\n    return {_dict(learned, 4)}" if learned else "",
        f"\ndef transform(df, state):\n    return pd.DataFrame({_dict(values, 4)}, index=df.index)",
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _with_state(expression: str, state: str) -> str:
    # Literals are matched first and kept, so a column named STATE stays as it is.
    literal = r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|STATE"""
    return re.sub(literal, lambda found: found[1] or state, expression)


def _dict(entries: dict[str, str], indent: int) -> str:
    lines = "".join(f"{' ' * (indent + 4)}{key}: {value},\n" for key, value in entries.items())
    return f"{{\n{lines}{' ' * indent}}}"

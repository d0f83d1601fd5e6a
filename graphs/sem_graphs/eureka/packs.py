"""Domain packs: one TOML file of heuristics, constraints and templates."""

import re
import tomllib
from fnmatch import fnmatchcase
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sem_graphs.eureka.plans import PlanItem
from sem_graphs.eureka.profiles import Column, Profile, words_of
from sem_tools.errors import InputError, parse_arguments
from sem_tools.programs import Summary

PACK_FORMAT = 2
MAX_PACK_BYTES = 200_000
FEW_LEVELS = 64
SHIPPED = files(__package__) / "packs"

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Source = Annotated[str, Field(max_length=2000)]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Slot(_Strict):
    """The column that a template asks for. Its kind is binding; its meaning guides the filling."""

    kind: Literal[
        "number", "category", "plain", "key", "date", "text", "any",
        "events", "event_number", "event_key",
    ] = "number"  # fmt: skip
    """Plain: a number or a category. Key: anything but a date whose values repeat.
    The last three are a linked table with a time, and its columns.
    """
    words: list[str] = []
    """Each must be a word of the column's name or note; "a|b" stands for either."""
    without: list[str] = []
    pattern: re.Pattern[str] | None = None
    """Searched for in the name and in the note, whatever their letter case."""
    min_levels: int = 2
    many: bool = False
    """The last slot of a recipe or of code may take a list of columns."""

    @property
    def is_linked(self) -> bool:
        return self.kind.startswith("event")

    def takes(self, column: Column) -> bool:
        if column.summary:
            return self.kind == column.kind
        if self.kind == "category":
            return column.kind != "date" and column.levels <= FEW_LEVELS
        if self.kind == "plain":
            return column.kind in ("number", "category")
        if self.kind == "key":
            return column.kind != "date"
        return self.kind in ("any", column.kind)

    def means(self, column: Column) -> bool:
        words = f" {' '.join(column.words)} "

        def has(choices: str) -> bool:
            return any(f" {' '.join(words_of(c))} " in words for c in choices.split("|"))

        texts, pattern = (column.name, column.note), self.pattern
        return (
            column.levels >= self.min_levels
            and all(map(has, self.words))
            and not any(map(has, self.without))
            and (not pattern or any(re.search(pattern.pattern, t, re.I) for t in texts))
        )


class PackTemplate(_Strict):
    """A feature with slots for columns: a `formula`, a built-in `recipe`, or Python `code`."""

    why: Annotated[str, Field(max_length=500)]
    slots: Annotated[dict[Name, Slot], Field(min_length=1, max_length=8)]
    formula: Source | None = None
    recipe: dict[str, Any] | None = None
    code: Source | None = None
    fit: Source | None = None
    """With `code`: an expression on the training rows and `y`, whose value `code` has as `state`."""
    symmetric: bool = False
    """Whether the order of the columns makes no difference."""

    @property
    def is_over_history(self) -> bool:
        return any(slot.is_linked for slot in self.slots.values())

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        from sem_graphs.eureka.compiling import recipes_for

        if [self.formula, self.recipe, self.code].count(None) != 2 or (self.fit and not self.code):
            raise ValueError("give one of formula, recipe and code; fit goes with code")
        *others, last = self.slots.values()
        if any(slot.many for slot in others) or (last.many and self.formula):
            raise ValueError("only the last slot of a recipe or of code can have many columns")
        if self.formula and any(s.kind != "number" and not s.is_linked for s in [*others, last]):
            raise ValueError("the slots of a formula are numbers, or of events")
        if self.is_over_history and not self.formula:
            raise ValueError("only a formula can have slots of events")
        if reserved := {"df", "np", "pd", "y", "state"} & set(self.slots if self.code else ()):
            raise ValueError(f"in code, a slot cannot be called {reserved.pop()}")
        probe = Summary(path={"table": "probe", "on": ()}, statistic="mean", column="probe")
        columns = [
            Column(name=name, kind="number", levels=2, summary=probe if slot.is_linked else None)
            for name, slot in self.slots.items()
        ]
        profile = Profile(target="", task="binary", rows=0, columns=columns)
        recipes_for(PlanItem(template="probe", columns=list(self.slots)), self, profile)
        return self


class Constraints(_Strict):
    forbidden_columns: list[str] = []
    """Names, or patterns such as "*_id", whatever their letter case."""
    max_columns: Annotated[int, Field(ge=1)] | None = None
    """The most columns that one feature may read."""
    max_features: Annotated[int, Field(ge=1, le=100)] = 10
    allowed_templates: list[str] | None = None
    allow_rules: bool = True
    """Whether a model may code features that no template describes."""

    def forbids(self, name: str) -> bool:
        name, listed = name.strip().casefold(), map(str.casefold, self.forbidden_columns)
        return any(name == entry.strip() or fnmatchcase(name, entry) for entry in listed)

    def closes(self, column: Column) -> bool:
        return any(map(self.forbids, column.names))


class Pack(_Strict):
    """Domain knowledge: heuristics in words, constraints, and templates of features."""

    format_version: Literal[1, 2]
    name: str
    description: str = ""
    heuristics: list[str] = []
    constraints: Constraints = Constraints()
    templates: Annotated[dict[Name, PackTemplate], Field(max_length=100)] = {}
    use_rewards: bool = Field(True, exclude_if=bool)
    """Off, the critic rests and no reward steers a plan."""

    @model_validator(mode="after")
    def _allows_its_own(self) -> Self:
        if unknown := set(self.constraints.allowed_templates or ()) - set(self.templates):
            raise ValueError(f"allowed_templates names {unknown.pop()!r}, which the pack lacks")
        return self

    @property
    def allowed(self) -> dict[str, PackTemplate]:
        names = self.constraints.allowed_templates
        return {n: t for n, t in self.templates.items() if names is None or n in names}

    @property
    def vocabulary(self) -> set[str]:
        slots = (slot for template in self.allowed.values() for slot in template.slots.values())
        return {word for slot in slots for entry in slot.words for word in words_of(entry)}


def shipped_packs() -> list[str]:
    return sorted(Path(file.name).stem for file in SHIPPED.iterdir() if file.name.endswith(".toml"))


def load_pack(pack: "str | Path | Pack" = "general") -> Pack:
    """A shipped pack by its name, or your own by its path.

    With `extends = "general"`, a file adds to that shipped pack's heuristics and templates.

    Parameters
    ----------
    pack : str, path or Pack

    Examples
    --------
    >>> load_pack("gpu_demand").name
    'gpu_demand'
    """
    if isinstance(pack, Pack):
        return pack
    fields = {"name": Path(pack).stem, **_read(pack)}
    if (version := fields.get("format_version")) not in range(1, PACK_FORMAT + 1):
        raise InputError(
            f"{pack} has format_version {version}; this sem-tools reads packs that begin with "
            f"`format_version = 1` or {PACK_FORMAT}."
        )
    base = fields.pop("extends", None)
    if base is not None and base not in shipped_packs():
        raise InputError(f"{pack} extends {base!r}; use one of {', '.join(shipped_packs())}.")
    try:
        return parse_arguments(Pack, _extended(_read(base), fields) if base else fields)
    except InputError as error:
        raise InputError(f"The pack {pack} cannot be used: {error}") from error


def _extended(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    merged = {**base, **own}
    for name, value in own.items():
        if isinstance(value, list | dict) and type(base.get(name)) is type(value):
            merged[name] = value + base[name] if isinstance(value, list) else base[name] | value
    merged.pop("extends", None)
    return merged | {"format_version": max(base["format_version"], own["format_version"])}


def _read(pack: str | Path) -> dict[str, Any]:
    file = SHIPPED / f"{pack}.toml" if pack in shipped_packs() else Path(pack).expanduser()
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_PACK_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"There is no pack {str(pack)!r}; name a TOML file, or one of "
            f"{', '.join(shipped_packs())}."
        ) from error
    if len(content) > MAX_PACK_BYTES:
        raise InputError(f"The pack {pack} is over {MAX_PACK_BYTES:,} bytes; shorten it.")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (UnicodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"The pack {pack} is not TOML in UTF-8: {error}.") from error

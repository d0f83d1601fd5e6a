"""Turns a plan item that fills a template into programs, with no model."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from sem_graphs.eureka.formulas import bound_code, read_formula
from sem_graphs.eureka.linked import OverHistory
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.eureka.profiles import Profile
from sem_tools.errors import InputError, ProgramError
from sem_tools.programs import (
    KINDS,
    Expression,
    Feature,
    Labelled,
    Program,
    Summary,
    Template,
    program_for,
)
from sem_tools.tables import find_column, listed

if TYPE_CHECKING:
    from sem_graphs.eureka.packs import Pack, PackTemplate

# The built-in recipes that add a feature from a row's own columns.
RECIPES = ["target_mean", "frequency", "group_gap", "date_part", "date_gap", "text_count"]
RECIPES += ["word_score", "scorecard"]
NAMED_COLUMNS, NAME_PART = 4, 60
OF_EVENTS = ("count", "times", "share", "since_last", "since_first")
TESTED = ("count", "share", "since_last")


class Code(Template):
    """A pack's own Python. No recipe renders to it, so it runs in the sandbox."""

    name: str
    reason: str
    value: str
    learned: str | None

    def feature(self) -> Feature:
        return Feature(self.name, self.reason, self.value, self.learned)


class LabelledCode(Code, Labelled):
    """Code whose `fit` reads the labels."""


def compile_item(item: PlanItem, pack: "Pack", profile: Profile) -> list[Program]:
    """The item's programs, in order. `ProgramError` says which constraint or slot it breaks.

    The same template and columns always give the same programs and feature name.
    """
    item = checked(item, pack, profile)
    if item.template is None:
        raise ProgramError("A rule in words needs a model to code it.")
    recipes = recipes_for(item, pack.templates[item.template], profile)
    if isinstance(recipes[0], OverHistory):
        return recipes[0].programs(profile.taken)
    return [program_of(recipes, profile)]


def program_of(recipes: Sequence[Template], profile: Profile) -> Program:
    program = program_for(recipes, profile.taken)
    if any(isinstance(recipe, Code) for recipe in recipes):
        return Program(source=f"import numpy as np\n{program.source}")
    return program


def checked(item: PlanItem, pack: "Pack", profile: Profile) -> PlanItem:
    """The item with its columns spelled exactly, if it keeps to the pack's constraints."""
    known = {column.name: column for column in profile.columns}
    names = item.columns
    # A rule can read more of a linked table than a slot can, such as times.
    if item.template is None:
        tables = {name for name, column in known.items() if column.kind == "events"}
        parts = ((name, name.partition(".")[0]) for name in names)
        names = [table if table in tables and name not in known else name for name, table in parts]
    try:
        names = [find_column(name, known, "usable column") for name in names]
    except InputError as error:
        raise ProgramError(str(error)) from error
    check_columns(names, pack)
    if closed := [name for name in names if pack.constraints.closes(known[name])]:
        raise ProgramError(f"The pack forbids features on {listed(closed)}.")
    if item.template is None:
        if not pack.constraints.allow_rules:
            raise ProgramError("The pack allows templates only, and no rule in words.")
        return item.model_copy(update={"columns": names})
    if (template := pack.allowed.get(item.template)) is None:
        raise ProgramError(
            f"The pack allows no template {item.template!r}; it has {listed(pack.allowed, most=30)}."
        )
    slots = list(template.slots.values())
    if slots[-1].many:
        slots += slots[-1:] * (len(names) - len(slots))
    if len(names) != len(slots) or len(set(names)) < len(names):
        raise ProgramError(f"{item.template} takes {len(template.slots)} different column(s).")
    for name, slot in zip(names, slots, strict=True):
        if not slot.takes(known[name]):
            raise ProgramError(f"{item.template} needs a {slot.kind} where it has {name!r}.")
    window = item.window if template.is_over_history and item.window != profile.window else None
    columns = sorted(names) if template.symmetric else names
    return item.model_copy(update={"columns": columns, "window": window})


def check_columns(names: Sequence[str], pack: "Pack") -> None:
    rules = pack.constraints
    if forbidden := [name for name in names if rules.forbids(name)]:
        raise ProgramError(f"The pack forbids features on {listed(forbidden)}.")
    if rules.max_columns and len(names) > rules.max_columns:
        raise ProgramError(
            f"The pack allows {rules.max_columns} column(s) in a feature; this has {len(names)}."
        )


def recipes_for(item: PlanItem, template: "PackTemplate", profile: Profile) -> list[Template]:
    """One recipe, or where it learns from labels of several classes, one for each."""
    filled = _filled(template, item.columns)
    name = "_".join([str(item.template), *map(name_part, item.columns[:NAMED_COLUMNS])])
    reason = rationale(template, item.columns)
    if template.formula:
        return [_formula(template, name, reason, item, profile)]
    if template.code:
        learned = template.fit and bound_code(template.fit, filled)
        kind = LabelledCode if re.search(r"\by\b", template.fit or "") else Code
        value = bound_code(template.code, filled)
        return [kind(name=name, reason=reason, value=value, learned=learned)]
    recipe = _built_in(template.recipe or {}, filled)
    if isinstance(recipe, Labelled) and profile.classes:
        return [recipe.model_copy(update={"label": label}) for label in profile.classes]
    return [recipe]


def _formula(
    template: "PackTemplate", name: str, reason: str, item: PlanItem, profile: Profile
) -> Template:
    columns, linked = dict(zip(template.slots, item.columns, strict=True)), profile.linked
    window, summaries = item.window or profile.window, dict[Summary, str]()

    def summarise(
        statistic: str, slot: str, windows: float | None, test: tuple[str, float] | None
    ) -> str:
        kinds = ["event_key"] if statistic == "distinct" else ["event_number"]
        if statistic in OF_EVENTS and not test:
            kinds += ["events", "event_key"]
        if slot not in columns or template.slots[slot].kind not in kinds:
            raise ValueError(f"{statistic} needs a slot of the kind {' or '.join(kinds)}")
        if statistic not in TESTED if test else statistic == "share":
            raise ValueError(f"{', '.join(TESTED)} take a test such as a > 0, and share needs one")
        known = linked[columns[slot]]
        summary = Summary(
            path=known.path,
            statistic=statistic,
            column=None if statistic in OF_EVENTS else known.column,
            where=test and (known.column, *test),
            span={"days": windows and windows * window, "in_days": known.span.in_days},
        )
        return summaries.setdefault(summary, OverHistory.operand(len(summaries)))

    own = {slot: column for slot, column in columns.items() if column not in linked}
    operation = read_formula(str(template.formula), own, summarise)
    if isinstance(operation, str):
        return next(iter(summaries))
    if not summaries:
        return Expression(name=name, reason=reason, operation=operation)
    if any(summary.span.days for summary in summaries):
        span = next(iter(summaries)).span.model_copy(update={"days": window})
        name, reason = f"{name}_{name_part(span.short)}", f"{reason} A window is {span.short}."
    return OverHistory(name=name, reason=reason, operation=operation, summaries=tuple(summaries))


def name_part(column: str) -> str:
    """Long enough to tell columns apart that differ only in their ending, as lags do."""
    return re.sub(r"\W+", "_", column).strip("_")[:NAME_PART]


def rationale(template: "PackTemplate", columns: Sequence[str]) -> str:
    """The template's `why`, with each {slot} replaced by its column."""
    names = {
        slot: column if isinstance(column, str) else f"{len(column)} columns"
        for slot, column in _filled(template, columns).items()
    }
    return re.sub(r"\{(\w+)\}", lambda found: names.get(found[1], found[0]), template.why)


def _filled(template: "PackTemplate", columns: Sequence[str]) -> dict[str, str | list[str]]:
    return {
        name: list(columns[place:]) if slot.many else columns[place]
        for place, (name, slot) in enumerate(template.slots.items())
    }


def _built_in(recipe: Mapping[str, Any], filled: Mapping[str, str | list[str]]) -> Template:
    def column(slot: Any) -> Any:
        if isinstance(slot, list):
            return list(map(column, slot))
        if slot not in filled:
            raise ValueError(f"the recipe names {slot!r}, which is not a slot")
        return filled[slot]

    if recipe.get("kind") not in RECIPES:
        raise ValueError(f"a recipe's kind is one of {', '.join(RECIPES)}")
    slotted = ("by", "column", "columns", "start", "end")
    try:
        return KINDS[recipe["kind"]](
            **{key: column(value) if key in slotted else value for key, value in recipe.items()}
        )
    except (ValidationError, TypeError) as error:
        fields = [name for name in KINDS[recipe["kind"]].model_fields if name != "label"]
        raise ValueError(f"a {recipe['kind']} recipe has {', '.join(fields)}") from error

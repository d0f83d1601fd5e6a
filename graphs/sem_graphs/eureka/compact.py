"""The planner's prompt for a small local model: about 250 tokens in, and one item out."""

import random
import re
from collections.abc import Mapping
from itertools import permutations

from pydantic import ValidationError

from sem_graphs.eureka.filling import fillings
from sem_graphs.eureka.packs import Pack
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.eureka.profiles import Column, Profile
from sem_tools.authors import AllowedSuffixes
from sem_tools.errors import ProgramError
from sem_tools.tables import within

PROMPT_FORMAT = 2
"""A planner keeps the one that it was trained on. 1 has no heuristics, notes or linked tables."""
SYSTEM = "Plan a feature."
WINDOW = 8
STRONG, WEAK = 0.05, 0.005
CONTEXT_CHARACTERS, NOTE_CHARACTERS, HEURISTICS_CHARACTERS = 80, 60, 950
BEFORE_TEMPLATE = '"template":"'


def window(
    profile: Profile,
    pack: Pack,
    seed: int,
    weights: Mapping[str, float] | None = None,
    format: int = PROMPT_FORMAT,
) -> Profile:
    """The profile with a seeded draw of up to 8 allowed columns. Heavier ones tend to come first."""
    chance, weights = random.Random(seed), weights or {}
    columns = [c for c in profile.columns if not pack.constraints.closes(c)]
    columns = [column for column in columns if format > 1 or not column.summary]
    columns.sort(key=lambda column: chance.expovariate(weights.get(column.name, 1.0)))
    return profile.model_copy(update={"columns": columns[:WINDOW]})


def compact_prompt(shown: Profile, pack: Pack, format: int = PROMPT_FORMAT) -> tuple[str, str]:
    """The system and the user message for a `window`, naming the templates that it can fill.

    A trained planner depends on this wording: a change here calls for a new format.
    """
    usable = [name for name in pack.allowed if fillings(name, pack, shown, 1, random.Random(0))]
    lines = [f"Predict {shown.target}. {_cut(shown.context, CONTEXT_CHARACTERS)}".strip()]
    lines += [_line(column, column.note if format > 1 else "") for column in shown.columns]
    heuristics = within(pack.heuristics, HEURISTICS_CHARACTERS) if format > 1 else []
    return "\n".join([SYSTEM, *heuristics]), "\n".join([*lines, f"Templates: {' '.join(usable)}"])


def suffixes_for(shown: Profile, pack: Pack) -> AllowedSuffixes:
    """Every way to end a plan with a template and columns of the `window` that suit its slots."""
    items = []
    for name, template in pack.allowed.items():
        slots = list(template.slots.values())
        if slots[-1].many:
            found = [i.columns for i in fillings(name, pack, shown, WINDOW, random.Random(0))]
        else:
            found = [
                [column.name for column in columns]
                for columns in permutations(shown.columns, len(slots))
                if all(slot.takes(column) for slot, column in zip(slots, columns, strict=True))
            ]
        most = pack.constraints.max_columns or WINDOW
        items += [PlanItem(template=name, columns=names) for names in found if len(names) <= most]
    return AllowedSuffixes(
        BEFORE_TEMPLATE, [item.terse().partition(BEFORE_TEMPLATE)[2] for item in items]
    )


def read_item(reply: str) -> PlanItem:
    """The item in a reply to the compact prompt; `ProgramError` if there is none."""
    found = re.search(r"\{.*\}", reply, re.DOTALL)
    try:
        return PlanItem.model_validate_json(found[0] if found else "")
    except ValidationError as error:
        raise ProgramError("The reply is not a plan item in JSON.") from error


def _cut(text: str, most: int) -> str:
    return " ".join(text.split())[:most]


def _line(column: Column, note: str) -> str:
    strength = " strong" if column.strength >= STRONG else " weak" if column.strength < WEAK else ""
    return f"{column.name}: {column.kind}{strength}" + (
        f" ({_cut(note, NOTE_CHARACTERS)})" if note else ""
    )

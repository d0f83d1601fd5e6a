"""Fills a pack's templates with a table's columns, at random and with no model."""

import math
import random
from collections.abc import Iterator, Mapping
from itertools import islice, product

from sem_graphs.eureka.compiling import rationale
from sem_graphs.eureka.packs import Pack, PackTemplate, Slot
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.eureka.profiles import Column, Profile

MAX_LISTED_COLUMNS = 120
DRAWS_PER_FILLING = 3
ROWS_PER_KEY = 3
WINDOW_SCALES = (1, 0.25, 3)


def random_item(pack: Pack, profile: Profile, seed: int, guided: bool = True) -> PlanItem | None:
    """Any template that fits, with any columns that suit its slots; None if no template fits."""
    chance = random.Random(seed)
    for name in chance.sample(list(pack.allowed), len(pack.allowed)):
        if found := fillings(name, pack, profile, 1, chance, guided=guided):
            return found[0]
    return None


def fillings(
    name: str,
    pack: Pack,
    profile: Profile,
    most: int,
    chance: random.Random,
    weights: Mapping[str, float] | None = None,
    guided: bool = True,
) -> list[PlanItem]:
    """All of a template's fillings, or a draw of `most` in which heavier columns come oftener.

    Unless `guided`, a slot takes any column of its kind, whatever it means.
    """
    template, limit = pack.templates[name], pack.constraints.max_columns or MAX_LISTED_COLUMNS
    choices = [suited(slot, pack, profile, guided) for slot in template.slots.values()]
    if not all(choices) or len(choices) > limit:
        return []
    found: dict[tuple[str, ...], None] = {}
    draws = _draws(template, choices, most, chance, weights or {}, limit)
    for names in islice(draws, DRAWS_PER_FILLING * most + 20):
        if len(set(names)) == len(names) and len(found) < most:
            found[tuple(sorted(names) if template.symmetric else names)] = None
    scales = WINDOW_SCALES if template.is_over_history else (1,)
    return [
        PlanItem(
            why=rationale(template, columns),
            template=name,
            columns=list(columns),
            window=None if scale == 1 else scale * profile.window,
        )
        for columns in found
        for scale in scales
    ][:most]


def suited(slot: Slot, pack: Pack, profile: Profile, guided: bool = True) -> list[Column]:
    return [
        column
        for column in profile.columns
        if slot.takes(column)
        and not pack.constraints.closes(column)
        and (not guided or slot.means(column))
        and (slot.kind not in ("key", "category") or _groups_rows(column, profile))
    ]


def _groups_rows(column: Column, profile: Profile) -> bool:
    computed = column.kind == "number" and column.source != "table"
    return not computed and column.levels * ROWS_PER_KEY < profile.rows


def _draws(
    template: PackTemplate,
    choices: list[list[Column]],
    most: int,
    chance: random.Random,
    weights: Mapping[str, float],
    limit: int,
) -> Iterator[tuple[str, ...]]:
    names = [[column.name for column in columns] for columns in choices]
    rest: list[str] = []
    if list(template.slots.values())[-1].many:
        names.pop()
        rest = [column.name for column in sorted(choices[-1], key=lambda c: -c.strength)]

    def completed(first: tuple[str, ...]) -> tuple[str, ...]:
        return (*first, *(name for name in rest if name not in first))[:limit]

    if math.prod(map(len, names)) <= most * (1 + template.symmetric):
        everything = list(map(completed, product(*names)))
        chance.shuffle(everything)
        yield from (names for names in everything if len(names) >= len(choices))
        return
    odds = [[weights.get(name, 1.0) for name in some] for some in names]
    while True:
        drawn = (chance.choices(*pair)[0] for pair in zip(names, odds, strict=True))
        found = completed(tuple(drawn))
        yield found if len(found) >= len(choices) else found * 2

"""Proposes features made of other rows' labels: crossed effects, and comparable rows."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from sem_tools.blocks import fit_nearest, nearest
from sem_tools.blocks.neighbours import LEVEL_PULL, fit_windows
from sem_tools.features.screening import Screen
from sem_tools.programs.key_templates import Comparables, CrossedEffects, Moment, Nearest
from sem_tools.programs.templates import TargetMean, Template

MIN_STRENGTH = 3.0
MOST_TERMS = 8
MOST_COMPARABLES = 5
PAIRED_KEYS = 4


def crossed_effects(target: Screen, errors: Screen, keys: Sequence[str]) -> list[Template]:
    """The entities that bear on the target, with their crosses that the model has missed."""
    values = target.values
    singles = [TargetMean(by=(key,)) for key in keys if values.levels(key) > 12]
    singles = [s for s in singles if values.is_entity(s.by[0]) or errors.priority(s) > MIN_STRENGTH]
    chosen = [item.by for item in target.choose(singles, MOST_TERMS // 2, MIN_STRENGTH)]  # type: ignore[attr-defined]
    crosses = {
        frozenset([*by, key]): TargetMean(by=(*by, key))
        for by in chosen
        for key in keys
        if key not in by
    }
    for item in errors.best(list(crosses.values()), MOST_TERMS - len(chosen)):
        chosen += [item.by] if errors.priority(item) > MIN_STRENGTH else []
    chosen = sorted((tuple(sorted(by)) for by in chosen), key=lambda by: (len(by), by))
    return [CrossedEffects(terms=tuple(chosen), label=errors.labels[0])] if len(chosen) > 1 else []


def comparable_rows(
    screen: Screen, moments: dict[Moment, np.ndarray], keys: Sequence[str]
) -> list[Template]:
    """Picked greedily, by how well the errors of a row's neighbours predict its own."""
    errors, found = screen.errors[0], list[Comparables]()

    def explained(item: Comparables) -> tuple[float, np.ndarray]:
        times, cells = moments[item.moment][screen.rows], screen.values.cells(item.by)[screen.rows]
        sizes = np.bincount(cells)
        own = errors - (np.bincount(cells, errors) / (sizes + LEVEL_PULL))[cells]
        estimates = own - fit_windows(np.where(np.isnan(times), -1, cells), times, own)[1]
        return _agreement(estimates, own), errors - estimates

    def ranked(items: Sequence[Comparables]) -> list[Comparables]:
        strengths = {item: explained(item)[0] for item in items}
        strong = (item for item in items if strengths[item] > MIN_STRENGTH)
        return sorted(strong, key=lambda item: -strengths[item])

    pool: list[Comparables] = []
    for moment in moments:
        own = [key for key in keys if key not in moment.columns and screen.values.is_level(key)]
        best = ranked([Comparables(moment=moment, by=by) for by in [(), *((key,) for key in own)]])
        firsts = [item.by[0] for item in best if item.by][:PAIRED_KEYS]
        pairs = {
            frozenset(by): by for by in permutations([*firsts, *own[:2]], 2) if by[0] in firsts
        }
        pool += [
            *best,
            *(Comparables(moment=moment, by=by) for by in pairs.values() if len(set(by)) == 2),
        ]
    while len(found) < MOST_COMPARABLES and (pool := ranked(pool)[: 2 * MOST_COMPARABLES]):
        errors = explained(pool[0])[1]
        found.append(pool.pop(0).model_copy(update={"label": screen.labels[0]}))
    whole = next((item for item in found if item.by), None)
    return [*found, whole.model_copy(update={"with_level": True})] if whole else [*found]


def nearest_rows(
    screen: Screen, places: Sequence[tuple[str, str]], keys: Sequence[str]
) -> list[Template]:
    """For each place, its nearest rows, and those that share the key that helps most."""
    df, errors = screen.values.X.iloc[screen.rows[:10_000]], pd.Series(screen.errors[0][:10_000])
    found: list[Template] = []
    for north, east in places:
        found.append(Nearest(latitude=north, longitude=east, label=screen.labels[0]))
        strengths = {}
        for key in [key for key in keys if screen.values.is_level(key)][:3]:
            estimates = nearest(df[1::2], fit_nearest(df[::2], errors[::2], north, east, [key]))
            strengths[key] = _agreement(estimates.to_numpy(), errors[1::2].to_numpy())
        if (
            strengths
            and strengths[key := max(strengths, key=lambda k: strengths[k])] > MIN_STRENGTH
        ):
            found.append(found[-1].model_copy(update={"by": (key,)}))
    return found


def _agreement(estimates: np.ndarray, errors: np.ndarray) -> float:
    """A z-score. Each pair of neighbours is in it twice."""
    products = estimates * errors
    return float(products.sum() / (np.sqrt(2 * products @ products) or 1.0))

"""Features about groups of rows, whose value shows only together with other columns."""

from collections.abc import Sequence

import numpy as np

from sem_tools.features.moments import find_dates
from sem_tools.features.values import Values
from sem_tools.programs.templates import Frequency, GroupMean, Label, TargetMean, Template

COMPARED_COLUMNS, PROFILED_COLUMNS = 30, 15
MIN_PAIRS = 200
MAX_ENTITY_ROWS = 10
MIN_AGREEMENT = 0.05


def propose_groups(
    values: Values, ranked: Sequence[str], screened: Sequence[Template], label: Label
) -> list[Template]:
    """The record of a hidden entity, then a profile of the strongest group in `screened`."""
    columns = [name for name in ranked if values.kinds[name] != "date"][:COMPARED_COLUMNS]
    found: list[Template] = []
    if entity := hidden_entity(values, columns):
        found.append(TargetMean(by=entity, label=label))
    # A day whose year is not given has a character of its own, which its rows show.
    days = [tuple(date.columns) for date in find_dates(values) if date.day and not date.year]
    if by := next(iter([*days, *(i.by for i in screened if isinstance(i, TargetMean))]), None):
        found.append(Frequency(by=by))
        found += [
            GroupMean(column=name, by=by, is_category=values.kinds[name] == "category")
            for name in columns[:PROFILED_COLUMNS]
            if name not in by and values.kinds[name] != "text"
        ]
    return found


def hidden_entity(values: Values, columns: Sequence[str]) -> tuple[str, str] | None:
    """Two columns that together stand in for an id, as when one customer has several rows.

    The first has rare values, and rows that share one agree on the second more than by chance.
    """
    best, most = None, 0.0
    for name in columns:
        codes = values.codes[name]
        rare = np.flatnonzero((np.bincount(codes)[codes] <= MAX_ENTITY_ROWS) & (codes > 0))
        rare = rare[np.argsort(codes[rare], kind="stable")]
        same = codes[rare[1:]] == codes[rare[:-1]]
        if same.sum() < MIN_PAIRS:
            continue
        for other in columns:
            shares = np.bincount(values.codes[other]) / len(codes)
            chance = float(shares @ shares)
            if other == name or chance == 1:
                continue
            first, second = (values.codes[other][rows[same]] for rows in (rare[1:], rare[:-1]))
            agreement = (np.mean(first == second) - chance) / (1 - chance)
            evidence = agreement * -np.log(chance) * same.sum()
            if agreement > MIN_AGREEMENT and evidence > most:
                best, most = (name, other), evidence
    return best

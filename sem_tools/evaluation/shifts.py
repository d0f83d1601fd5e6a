"""Rows unlike those that a split validates on: those of new entities, and later ones."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from sem_tools.evaluation.dataset import MIN_MOMENTS, Dataset
from sem_tools.evaluation.entities import Entities, entity_codes
from sem_tools.tables.columns import kind_of
from sem_tools.tables.splits import Fold, Splitter, codes

MAX_ENTITIES = 3
MIN_FOLD_ROWS = 10
PASSED_OVER = "features passed over for "


class Shift(BaseModel):
    kind: Literal["new_entities", "later_rows"]
    column: str

    @property
    def whom(self) -> str:
        if self.kind == "new_entities":
            return f"rows with a new {self.column!r}"
        return f"rows with a later {self.column!r}"

    def splitter(self, data: Dataset) -> Splitter:
        if self.kind == "later_rows":
            return Splitter(times=codes(data.X[self.column]))
        return Splitter(groups=entity_codes(data.X, [self.column], data.copies))

    def folds(self, data: Dataset, folds: Sequence[Fold]) -> list[tuple[int, Fold]]:
        """Parts of `folds` whose two sides differ in this way too, each with its fold's number."""
        splitter, y, is_single = self.splitter(data), data.goal.target.values, len(folds) == 1
        if splitter.times is None:
            parts = splitter.parts(np.arange(len(y)), 3 if is_single else 2, seed=0)
            sides = [(parts != part, parts == part) for part in np.unique(parts)]
        else:
            rows, parts = np.union1d(*folds[-1]), np.full(len(y), np.nan)
            rows = rows[splitter.times[rows] >= 0]
            parts[rows] = splitter.parts(rows, 4, seed=0)
            spans = [(2, 2), (3, 3)] if is_single else [(2, 3)]
            sides = [(parts < first, (first <= parts) & (parts <= last)) for first, last in spans]
        cut = (
            (number, Fold(train[learns[train]], valid[scored[valid]]))
            for number, (train, valid) in enumerate(folds)
            for learns, scored in sides
        )
        return [(n, f) for n, f in cut if all(len(s) >= MIN_FOLD_ROWS and np.ptp(y[s]) for s in f)]


def entity_columns(shifts: Sequence[Shift]) -> list[str]:
    return [shift.column for shift in shifts if shift.kind == "new_entities"]


def find_shifts(data: Dataset, rows: np.ndarray) -> list[Shift]:
    """What the problem's own split leaves open."""
    problem = data.problem
    split_by = [] if problem.time else [problem.group, *problem.together]
    found = Entities(data.X, data.goal.target, rows).influential()
    if problem.time and problem.group:
        found.insert(0, problem.group)
    names = [name for name in dict.fromkeys(found) if name not in split_by][:MAX_ENTITIES]
    shifts = [Shift(kind="new_entities", column=name) for name in names]
    dates = {
        name: column.median().timestamp()
        for name, column in data.X.iloc[rows].items()
        if kind_of(column) == "date" and column.nunique() >= MIN_MOMENTS
        if column.notna().mean() > 0.5
    }
    if dates and not problem.time:  # A row's own date is later than a birth or a first visit.
        shifts.append(Shift(kind="later_rows", column=max(dates, key=lambda name: dates[name])))
    return shifts

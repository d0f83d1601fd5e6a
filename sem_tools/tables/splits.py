"""Cuts rows into parts that keep classes balanced, groups whole and time in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from sem_tools.tables.parts import parts_at_random, parts_in_time

# scikit-learn places groups one by one. With more of them, chance balances the classes.
MAX_STRATIFIED_GROUPS = 1000


class Fold(NamedTuple):
    train: np.ndarray
    valid: np.ndarray


@dataclass(frozen=True)
class Splitter:
    """Integer codes, one per row of a table. Time outranks groups, and groups outrank classes."""

    classes: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    units: np.ndarray | None = None
    """Shared by rows that must not be parted, such as copies. Unlike groups, they are stratified."""
    known: np.ndarray | None = None
    """The code of the first time at which each label is known, if that is not at once."""
    given: Sequence[Fold] = ()
    """The user's own folds. The last one judges, and the search has the others."""

    def parts(self, rows: np.ndarray, count: int, seed: int) -> np.ndarray:
        """A part number below `count` for each of `rows`; by time, later rows get higher ones."""
        if self.times is not None:
            return parts_in_time(self.times[rows], count)
        if self.groups is not None:
            groups = np.unique(self.groups[rows], return_inverse=True)[1]
            return parts_at_random(groups, count, seed)
        units = np.arange(len(rows)) if self.units is None else self.units[rows]
        _, firsts, units = np.unique(units, return_index=True, return_inverse=True)
        order = np.random.default_rng(seed).permutation(len(firsts))
        if self.classes is not None:
            order = order[np.argsort(self.classes[rows][firsts][order], kind="stable")]
        return np.argsort(order)[units] % count

    def folds(self, rows: np.ndarray, count: int, seed: int) -> list[Fold]:
        if self.given:
            cut = (Fold(*(np.intersect1d(side, rows) for side in f)) for f in self.given[:-1])
            return [fold for fold in cut if len(fold.train) and len(fold.valid)]
        if self.times is not None:
            parts = self.parts(rows, count + 1, seed)
            later = ((rows[parts < part], rows[parts == part]) for part in np.unique(parts)[1:])
            cut = (Fold(self.known_before(train, valid), valid) for train, valid in later)
            return [fold for fold in cut if len(fold.train)]
        if self.groups is not None and self.classes is not None:
            y, groups = self.classes[rows], self.groups[rows]
            rarest = np.unique(y, return_counts=True)[1].min(initial=len(rows))
            if rarest >= count and count <= len(np.unique(groups)) <= MAX_STRATIFIED_GROUPS:
                from sklearn.model_selection import StratifiedGroupKFold

                cv = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
                return [Fold(rows[a], rows[b]) for a, b in cv.split(rows, y, groups) if len(b)]
        parts = self.parts(rows, count, seed)
        return [Fold(rows[parts != part], rows[parts == part]) for part in np.unique(parts)]

    def known_before(self, rows: np.ndarray, later: np.ndarray) -> np.ndarray:
        """Those of `rows` whose labels are known when the first of the `later` rows is predicted."""
        if self.known is None or self.times is None or not len(later):
            return rows
        return rows[self.known[rows] <= self.times[later].min()]

    def held_back(self, rows: int, one_in: int, seed: int) -> np.ndarray:
        """The mask of a table's rows that are to judge."""
        if self.given:
            return np.isin(np.arange(rows), self.given[-1].valid)
        parts = self.parts(np.arange(rows), one_in, seed)
        return parts == parts.max(initial=0)

    @property
    def is_random(self) -> bool:
        return self.times is None and not self.given


def codes(column: pd.Series) -> np.ndarray:
    """Number a column's values in sorted order; missing values share the code -1."""
    return pd.factorize(column, sort=True)[0]

"""Cuts rows into parts that keep classes balanced, groups whole and time in order."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Fold:
    train: np.ndarray
    valid: np.ndarray


@dataclass(frozen=True)
class Layout:
    """Integer codes, one per row of a table. Time outranks groups, and groups outrank classes."""

    classes: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    def parts(self, rows: np.ndarray, count: int, seed: int) -> np.ndarray:
        """A part number below `count` for each of `rows`; by time, later rows get higher ones."""
        generator = np.random.default_rng(seed)
        if self.times is not None:
            times = self.times[rows]
            return np.searchsorted(np.sort(times), times) * count // len(rows)
        if self.groups is not None:
            distinct, codes = np.unique(self.groups[rows], return_inverse=True)
            return generator.permutation(len(distinct))[codes] % count
        order = generator.permutation(len(rows))
        if self.classes is not None:
            order = order[np.argsort(self.classes[rows][order], kind="stable")]
        return np.argsort(order) % count

    def folds(self, rows: np.ndarray, count: int, seed: int) -> list[Fold]:
        if self.times is not None:
            parts = self.parts(rows, count + 1, seed)
            return [Fold(rows[parts < part], rows[parts == part]) for part in np.unique(parts)[1:]]
        parts = self.parts(rows, count, seed)
        return [Fold(rows[parts != part], rows[parts == part]) for part in np.unique(parts)]


def codes(column: pd.Series) -> np.ndarray:
    """Number a column's values in sorted order; missing values share the code -1."""
    return pd.factorize(column, sort=True)[0]

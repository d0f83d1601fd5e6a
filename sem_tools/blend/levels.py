"""Gives categories an order, so that trees and distances can use them as numbers."""

from dataclasses import dataclass

import numpy as np

ORDER_SHRINKAGE_ROWS = 10
ORDER_DIRECTIONS = 3
ORDER_PARTS = 5
ROWS_PER_PLAIN_LEVEL = 25


@dataclass(frozen=True)
class Cells:
    """A table as two arrays. A category's code is 0 where it is missing or unseen."""

    numbers: np.ndarray
    codes: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Cells":
        return Cells(self.numbers[rows], self.codes[rows])

    def __len__(self) -> int:
        return len(self.numbers)


class LevelOrder:
    """Replaces each level by its mean target, shrunk. Many classes are cut to a few directions."""

    def fit_transform(self, cells: Cells, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Rare levels get their values out of fold, since they would give a row its own label."""
        centred = (targets - np.average(targets, axis=0, weights=weights)) * weights[:, None]
        parts = np.random.default_rng(0).permutation(len(cells)) % ORDER_PARTS
        self.means_, self.columns_, found = [], list(range(cells.numbers.shape[1])), []
        for place, codes in enumerate(cells.codes.T, start=cells.numbers.shape[1]):
            shape, cell = (ORDER_PARTS, codes.max() + 2), parts * (codes.max() + 2) + codes
            sums, sizes = (
                np.stack([np.bincount(cell, v, np.prod(shape)).reshape(shape) for v in vs], -1)
                for vs in (centred.T, [weights])
            )
            all_sums, all_sizes = sums.sum(axis=0), sizes.sum(axis=0) + ORDER_SHRINKAGE_ROWS
            directions = np.linalg.svd(all_sums / all_sizes**0.5, full_matrices=False)[2]
            directions = directions[:ORDER_DIRECTIONS].T
            self.means_.append(all_sums / all_sizes @ directions)
            self.columns_ += [place] * directions.shape[1]
            is_rare = np.mean(all_sizes[codes] < ORDER_SHRINKAGE_ROWS + ROWS_PER_PLAIN_LEVEL) > 0.2
            held_out = (all_sums - sums) / (all_sizes - sizes) @ directions
            found.append(held_out[parts, codes] if is_rare else self.means_[-1][codes])
        return np.hstack([cells.numbers, *found], dtype=np.float32)

    def transform(self, cells: Cells) -> np.ndarray:
        found = (m.take(c, 0, mode="clip") for m, c in zip(self.means_, cells.codes.T, strict=True))
        return np.hstack([cells.numbers, *found], dtype=np.float32)

"""Label-free stand-ins for candidate features: each row's bin, computed once and shared."""

import numpy as np
import pandas as pd

from sem_tools.blocks import days_between, number
from sem_tools.programs import templates
from sem_tools.programs.expressions import Expression
from sem_tools.programs.templates import Template
from sem_tools.tables.columns import kind_of

EDGE_SAMPLE = 2000


class Values:
    def __init__(self, X: pd.DataFrame) -> None:
        self.X = X
        self.kinds = {name: kind_of(column) for name, column in X.items()}
        self.codes = {name: pd.factorize(column, sort=True)[0] + 1 for name, column in X.items()}
        self._levels = {
            name: int(codes.max()) + int(0 in codes) for name, codes in self.codes.items()
        }
        self.numbers = {
            name: number(X[name]).to_numpy()
            for name, kind in self.kinds.items()
            if kind == "number" and self.levels(name) > 2
        }
        self._count = int(np.clip(np.sqrt(len(X)) / 2, 8, 24))
        self._bins: dict[Template, np.ndarray] = {}

    def levels(self, name: str) -> int:
        return self._levels[name]

    def bins(self, candidate: Template) -> np.ndarray:
        if (bins := self._bins.get(candidate)) is None:
            bins = self._bins[candidate] = self._bins_of(candidate)
        return bins

    def _bins_of(self, candidate: Template) -> np.ndarray:
        if isinstance(candidate, templates.TargetMean):
            return self._cells(candidate.by)
        return self._binned(self._values(candidate))

    def _cells(self, names: tuple[str, ...]) -> np.ndarray:
        cells = np.zeros(len(self.X), dtype=np.int64)
        for name in names:
            cells = pd.factorize(cells * (self.levels(name) + 1) + self.codes[name])[0]
        return cells.astype(np.int32)

    def _binned(self, values: np.ndarray) -> np.ndarray:
        sample = np.sort(values[:: -(-len(values) // EDGE_SAMPLE)])
        sample = sample[~np.isnan(sample)]
        places = np.arange(1, self._count) * len(sample) // self._count
        edges = np.unique(sample[places[places < len(sample)]])
        bins = np.isnan(values).astype(np.uint8) * np.uint8(self._count)
        for edge in edges:  # For a few edges, comparisons beat a binary search.
            bins += values > edge
        return bins

    def _values(self, candidate: Template) -> np.ndarray:
        match candidate:
            case Expression():
                return candidate.operation.values(self.numbers)
            case templates.Frequency():
                cells = self._cells(candidate.by)
                return np.bincount(cells)[cells].astype(float)
            case templates.GroupGap():
                column = pd.Series(self.numbers[candidate.column])
                return (
                    column - column.groupby(self.codes[candidate.by]).transform("mean")
                ).to_numpy()
            case templates.DatePart():
                return number(getattr(self.X[candidate.column].dt, candidate.part)).to_numpy()
            case templates.DateGap():
                return days_between(self.X[candidate.start], self.X[candidate.end]).to_numpy()
            case templates.TextCount():
                cells = self.X[candidate.column].astype("str").fillna("")
                return cells.str.count(templates.TEXT_COUNTS[candidate.what]).to_numpy(float)
        raise TypeError(f"{candidate!r} cannot be screened")

"""Label-free stand-ins for candidate features: each row's bin, computed once and shared."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import pandas as pd

from sem_tools import blocks
from sem_tools.blocks import number
from sem_tools.evaluation.entities import is_named_like_id
from sem_tools.programs import templates
from sem_tools.programs.expressions import Expression
from sem_tools.programs.templates import Template
from sem_tools.programs.text_templates import CodePart, CodePrefix
from sem_tools.tables.columns import kind_of

EDGE_SAMPLE = 2000


class Values:
    def __init__(self, X: pd.DataFrame, entities: Collection[str] = ()) -> None:
        self.X, self.entities = X, entities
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

    @cached_property
    def table(self) -> np.ndarray:
        """Every column's codes, side by side."""
        return np.array(list(self.codes.values()), np.float32).T

    def levels(self, name: str) -> int:
        return self._levels[name]

    def is_entity(self, name: str) -> bool:
        """Whether the column names many things, and measures none."""
        is_id = name in self.entities or is_named_like_id(name)
        return self.levels(name) > 12 and (name not in self.numbers or is_id)

    def is_level(self, name: str) -> bool:
        """Whether rows with the same value are of one kind."""
        return self.is_entity(name) or name not in self.numbers or self.levels(name) <= 12

    def bins(self, candidate: Template) -> np.ndarray:
        if (bins := self._bins.get(candidate)) is None:
            bins = self._bins[candidate] = self._bins_of(candidate)
        return bins

    def _bins_of(self, candidate: Template) -> np.ndarray:
        if isinstance(candidate, templates.TargetMean):
            return self.cells(candidate.by)
        is_part = isinstance(candidate, CodePart) and not candidate.is_number
        if is_part or isinstance(candidate, CodePrefix):
            return pd.factorize(self.computed(candidate.feature().value))[0] + 1
        return self._binned(self._values(candidate))

    def cells(self, names: tuple[str, ...]) -> np.ndarray:
        cells = np.zeros(len(self.X), dtype=np.int64)
        for name in names:
            cells = pd.factorize(cells * (self.levels(name) + 1) + self.codes[name])[0]
        return cells.astype(np.int32)

    def _binned(self, values: np.ndarray) -> np.ndarray:
        sample = np.sort(values[:: -(-len(values) // EDGE_SAMPLE)])
        sample = sample[~np.isnan(sample)]
        places = np.arange(1, self._count) * len(sample) // self._count
        edges = np.unique(sample[places[places < len(sample)]])
        if len(edges) == 1 and edges[0] == sample[-1]:  # Such as a flag that is nearly always set.
            edges = sample[:1]
        bins = np.isnan(values).astype(np.uint8) * np.uint8(self._count)
        for edge in edges:  # For a few edges, comparisons beat a binary search.
            bins += values > edge
        return bins

    def _values(self, candidate: Template) -> np.ndarray:
        match candidate:
            case Expression():
                return candidate.operation.values(self.numbers)
            case templates.Frequency():
                cells = self.cells(candidate.by)
                return np.bincount(cells)[cells].astype(float)
            case templates.GroupGap():
                column = pd.Series(self.numbers[candidate.column])
                return (
                    column - column.groupby(self.cells(candidate.keys)).transform("mean")
                ).to_numpy()
        return self.numbers_of(candidate).to_numpy()

    def numbers_of(self, candidate: Template) -> pd.Series:
        return number(self.computed(candidate.feature().value))

    def computed(self, code: str) -> pd.Series:
        """The value of a template's own code, which must learn nothing."""
        return eval(code, {**vars(blocks), "pd": pd, "df": self.X})

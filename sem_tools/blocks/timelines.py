"""A table's events, ordered once by key and time, so that any window's total is one subtraction."""

import functools
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import number, on_one_scale
from sem_tools.blocks.lookups import as_text, comparable, keys_of

REMEMBERED_BYTES = 2**30


class Through(NamedTuple):
    """The `column` of the row of `table` whose `key` equals an event's `link`."""

    link: str
    table: str
    key: str
    column: str


class Tables(dict):
    """Side tables by name. They remember what was worked out from them, so none may be changed."""

    memory: dict[Hashable, Any]
    lock: threading.RLock

    def __init__(self, tables: Mapping[str, Any] = {}, like: Any = None) -> None:
        super().__init__(tables)
        self.memory, self.lock = (
            (like.memory, like.lock) if isinstance(like, Tables) else ({}, threading.RLock())
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)

    def once(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        if (found := self.memory.get(key)) is not None:
            return found
        with self.lock:
            if (found := self.memory.get(key)) is None:
                found = self.memory[key] = compute()
                arrays = {k: v.nbytes for k, v in self.memory.items() if isinstance(v, np.ndarray)}
                if sum(arrays.values()) > REMEMBERED_BYTES:
                    for old in list(arrays)[:-1:2]:  # Every other one, and never the newest.
                        del self.memory[old]
            return found

    def numbers(self, table: str, column: str | Through) -> np.ndarray:
        """A column as floats. Dates are in microseconds."""
        if isinstance(column, Through):
            return np.append(self.numbers(column.table, column.column), np.nan)[
                self.parents(table, column)
            ]
        cells = self[table][column]
        return on_one_scale(cells)[0] if cells.dtype.kind == "M" else number(cells).to_numpy()

    def levels(self, table: str, column: str | Through) -> tuple[np.ndarray, pd.Index]:
        """Each cell's place among the column's values, which are in order; -1 if it is missing."""

        def compute() -> tuple[np.ndarray, pd.Index]:
            if isinstance(column, Through):
                codes, values = self.levels(column.table, column.column)
                return np.append(codes, np.int32(-1))[self.parents(table, column)], values
            cells = self[table][column]
            codes, values = pd.factorize(
                cells if cells.dtype.kind != "O" else as_text(cells), sort=True
            )
            return codes.astype(np.int32), values

        return self.once(("levels", table, column), compute)

    def matching(self, table: str, where: Sequence[Any]) -> np.ndarray:
        """The mask for (column, "==", value), (column, ">", number), "<", or (column, "is", None)."""
        column, test, value = where
        if test in ("<", ">"):
            values = self.numbers(table, column)
            return values > value if test == ">" else values < value
        if test not in ("==", "is"):
            raise ValueError(f'A filter tests with "==", "<", ">" or "is", not {test!r}.')
        codes, values = self.levels(table, column)
        return codes < 0 if value is None else np.append(values == value, False)[codes]

    def parents(self, table: str, column: Through) -> np.ndarray:
        """For each row, the number of the linked table's row, or -1."""

        def compute() -> np.ndarray:
            known = KeyIndex(self[column.table], [column.key])
            rows = np.full(len(known.index) + 1, -1, np.int32)
            rows[known.codes] = np.arange(len(known.codes))
            rows[0] = -1
            links = KeyIndex(self[table], [column.link])
            return np.append(np.int32(-1), rows[known.find(links.keys, [column.link])])[links.codes]

        return self.once(("parents", table, *column[:3]), compute)


class KeyIndex:
    """Numbers a table's keys from 1. A key that is missing, or not there, gets 0."""

    def __init__(self, table: pd.DataFrame, columns: Sequence[str]) -> None:
        codes = np.zeros(len(table), np.int64)
        for place, name in enumerate(columns):
            own, values = pd.factorize(table[name])
            joint = pd.arrays.IntegerArray(codes * len(values) + own, (own < 0) | (codes < 0))
            codes = pd.factorize(joint)[0] if place else own
        rows = np.zeros(codes.max(initial=-1) + 2, np.int64)
        rows[codes] = np.arange(len(codes))
        self.codes = (codes + 1).astype(np.int32)
        self.keys = table[list(columns)].iloc[rows[:-1]].reset_index(drop=True)
        self._known = keys_of(self.keys, columns)
        self.index = _as_index(self._known) if columns else pd.RangeIndex(1)
        self._kinds = "".join(dtype.kind for dtype in self.keys.dtypes)

    @functools.cached_property
    def _codes_by_key(self) -> dict[tuple[Any, ...], int]:
        parts = (
            self._known[i] if kind == "O" else self.keys.iloc[:, i]
            for i, kind in enumerate(self._kinds)
        )
        return {
            key: code for code, key in enumerate(zip(*(p.tolist() for p in parts), strict=True), 1)
        }

    def find(self, df: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
        if not self._known.shape[1]:
            return np.ones(len(df), np.int64)
        cells = [df[name] for name in columns]
        if (
            len(df) == 1
            and self._kinds == "".join(c.dtype.kind for c in cells)
            and "M" not in self._kinds
        ):
            key = tuple(column.array[0] for column in cells)
            if all(
                isinstance(part, str)
                for part, kind in zip(key, self._kinds, strict=True)
                if kind == "O"
            ):
                return np.array([self._codes_by_key.get(key, 0)])  # pandas takes a millisecond.
        given, index = keys_of(df, columns), self.index
        if list(given.dtypes) != list(self._known.dtypes):
            pairs = {i: comparable(given[i], self._known[i]) for i in given}
            given, known = (
                pd.DataFrame({i: pair[side] for i, pair in pairs.items()}) for side in (0, 1)
            )
            index = _as_index(known)
        if not index.is_unique:  # Two spellings can stand for one number.
            firsts = np.flatnonzero(~index.duplicated())
            return np.append(firsts + 1, 0)[index[firsts].get_indexer(_as_index(given))]
        return index.get_indexer(_as_index(given)) + 1


def _as_index(keys: pd.DataFrame) -> pd.Index:
    columns = [
        cells.to_numpy(object) if cells.dtype.kind == "O" else cells.array
        for _, cells in keys.items()
    ]
    if len(columns) > 1:
        return pd.MultiIndex.from_arrays(columns)
    return pd.Index(columns[0], dtype=object if columns[0].dtype.kind == "O" else None)


class Timeline:
    """Events with the same key and time share a cell. Each key's cells start with an empty one.

    An event's time is the latest of the `time` columns. With none, all are always known.
    """

    def __init__(
        self, tables: Tables, table: str, keys: Sequence[str], time: Sequence[str]
    ) -> None:
        self.table, self.name = table, (table, tuple(keys), tuple(time))
        self.keys = tables.once(("keys", table, tuple(keys)), lambda: KeyIndex(tables[table], keys))
        ranks, self.moments = tables.once(
            ("moments", table, tuple(time)), lambda: _ranks(tables, table, time)
        )
        self.stretch, codes = len(self.moments) + 1, self.keys.codes
        places = np.where(
            (codes > 0) & (ranks > 0), codes.astype(np.int64) * self.stretch + ranks, 0
        )
        starts = np.arange(len(self.keys.index) + 1) * self.stretch
        cells, self.places = _in_order(np.append(places, starts))
        self.cells, self.starts = cells[: len(codes)], cells[len(codes) :]
        self._owners = pd.Categorical.from_codes(
            self.places // self.stretch, pd.RangeIndex(len(starts))
        )

    def place(self, keys: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The first of each key's cells that is not before its time."""
        return self.places.searchsorted(keys * self.stretch + self.moments.searchsorted(times) + 1)

    def times_of(self, cells: np.ndarray) -> np.ndarray:
        if not len(self.moments):
            return np.full(len(cells), np.nan)
        return self.moments[self.places[cells] % self.stretch - 1]

    def running(self, values: np.ndarray | None, mask: np.ndarray | None) -> np.ndarray:
        """Totals up to each cell. They start afresh for each key, so no other key can round them."""
        cells = self.cells if mask is None else self.cells[mask]
        values = values if mask is None or values is None else values[mask]
        totals = np.bincount(cells, values, len(self.places)).astype(float)
        totals[0] = 0
        if values is None:
            totals = totals.cumsum()
            return totals - totals[self.starts][self._owners.codes]
        return pd.Series(totals).groupby(self._owners, observed=False).cumsum().to_numpy()


def _ranks(tables: Tables, table: str, time: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each event's place among the distinct times, from 1; 0 if it has no time."""
    if not time:
        return np.ones(len(tables[table]), np.int32), np.array([-np.inf])
    times = np.max([tables.numbers(table, name) for name in time], axis=0)
    ranks, moments = _in_order(np.where(np.isnan(times), np.inf, times))
    return np.where(np.isnan(times), 0, ranks + 1).astype(np.int32), moments


def _in_order(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` gives them, in half of the memory."""
    order = np.argsort(values)
    values = values[order]
    is_new = np.append(True, values[1:] != values[:-1])[: len(values)]
    codes = np.empty(len(values), np.int32)
    codes[order] = is_new.cumsum(dtype=np.int32) - 1
    return codes, values[is_new]


def inherited(
    table: pd.DataFrame, link: str, parent: pd.DataFrame, key: str, columns: Sequence[str]
) -> pd.DataFrame:
    """`table` with these columns of its parent, as an order's items take its date and customer."""
    rows = Tables({"own": table, "parent": parent}).parents(
        "own", Through(link, "parent", key, key)
    )
    found = parent[list(columns)].reset_index(drop=True).reindex(rows).set_axis(table.index)
    return table.assign(**{name: found[name] for name in columns})

"""What a table knew of each row's key, strictly before the row's time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import on_one_scale
from sem_tools.blocks.timelines import Tables, Through, Timeline

Column = str | Through
Where = tuple[Column, str, Any] | None


class Past:
    """The rows of `tables[table]` that match each row of `df`, by the keys `on`, before its `at`.

    `time` names the column that says when such a row became known, or several, of which the latest
    counts. With none, all rows count. With `whole_days`, a row is known once its day is over.

    Each method gives an array with a value for each row of `df`. `days` limits how far to look
    back, in the clock's own unit if it has no dates. `last` limits that to so many distinct times.
    `where` is (column, "==", value), or has "<" or ">", or is (column, "is", None). A column may be
    one of a linked table, as Through(link, table, key, column).
    """

    now: np.ndarray

    def __init__(
        self,
        df: pd.DataFrame,
        tables: Mapping[str, pd.DataFrame],
        table: str,
        on: Mapping[str, str],
        at: str | None = None,
        time: str | Sequence[str] = (),
        whole_days: bool = False,
    ) -> None:
        self.tables = tables = tables if isinstance(tables, Tables) else Tables(tables)
        name = (table, tuple(on.values()), (time,) if isinstance(time, str) else tuple(time))
        self.line = line = tables.once(name, lambda: Timeline(tables, *name))
        self.table, self.keys = table, line.keys.find(df, list(on))
        self.now, self.unit = (np.zeros(len(df)), 1.0) if at is None else on_one_scale(df[at])
        self.ends = self.now // self.unit * self.unit if whole_days else self.now
        self.start = line.starts[self.keys] + 1
        self.stop = np.where(
            np.isnan(self.ends) & bool(name[2]), self.start, line.place(self.keys, self.ends)
        )
        self._firsts: dict[Any, np.ndarray] = {None: self.start}

    def count(
        self,
        column: Column | None = None,
        *,
        days: float | None = None,
        last: int | None = None,
        where: Where = None,
    ) -> np.ndarray:
        """The events, or those with a number in `column`."""
        return self._total(column, 0, days, last, where)

    def sum(
        self,
        column: Column,
        *,
        days: float | None = None,
        last: int | None = None,
        where: Where = None,
    ) -> np.ndarray:
        return self._total(column, 1, days, last, where)

    def mean(self, column: Column, **window: Any) -> np.ndarray:
        return quotient(self.sum(column, **window), self.count(column, **window))

    def std(
        self,
        column: Column,
        *,
        days: float | None = None,
        last: int | None = None,
        where: Where = None,
    ) -> np.ndarray:
        """Over n, and missing for fewer than two values."""
        count, total, squares = (
            self._total(column, power, days, last, where) for power in (0, 1, 2)
        )
        variance = quotient(squares - quotient(total**2, count), np.where(count > 1, count, 0))
        # What is left of equal values is the rounding of the running totals.
        noise = 1e-14 * self._running(column, 2, where)[self.stop - 1]
        return np.sqrt(np.where(variance <= noise, 0, variance))

    def min(self, column: Column, **window: Any) -> np.ndarray:
        return self._extreme(np.fmin, column, **window)

    def max(self, column: Column, **window: Any) -> np.ndarray:
        return self._extreme(np.fmax, column, **window)

    def share(self, *, where: Where, **window: Any) -> np.ndarray:
        """Of the events, the share that match."""
        return quotient(self.count(where=where, **window), self.count(**window))

    def times(self, *, days: float | None = None, last: int | None = None) -> np.ndarray:
        """The distinct times, such as visits where each has many rows."""
        return (self.stop - self._first(days, last)).astype(float)

    def distinct(self, column: Column, *, days: float | None = None) -> np.ndarray:
        """The distinct values. Each occurrence counts until the next, or until it is too old."""
        cells, before, after = self.tables.once(
            (self.line.name, "repeats", column), lambda: self._repeats(column)
        )
        span = np.inf if days is None else days * self.unit

        def running(gaps: np.ndarray) -> np.ndarray:
            is_apart = np.isinf(gaps) | (gaps > span)
            return np.bincount(cells[is_apart], minlength=len(self.line.places)).cumsum(dtype=float)

        name = (self.line.name, "distinct", column, days)
        begun = self.tables.once((*name, "begun"), lambda: running(before))
        ended = self.tables.once((*name, "ended"), lambda: running(after))
        return begun[self.stop - 1] - ended[self._first(days, None) - 1]

    def latest(self, column: Column, *, days: float | None = None) -> Any:
        """The value at the latest time, of any type; of several there, the greatest."""
        codes, values = self.tables.levels(self.table, column)
        found = self._cellwise(
            np.fmax, ("codes", column), lambda: np.where(codes < 0, np.nan, codes), None
        )
        found = np.where(self.stop > self._first(days, 1), found[self.stop - 1], np.nan)
        values = (
            values.astype(float)
            if values.dtype.kind in "iub" and abs(values).max() < 2**53
            else values
        )
        return values.array.take(np.nan_to_num(found, nan=-1).astype(int), allow_fill=True)

    def since(self, column: Column) -> np.ndarray:
        """The days from the latest date in `column` to the row's time, if that date is earlier."""
        ago = (self.now - self.max(column, last=1)) / self.unit
        return np.where(ago > 0, ago, np.nan)

    def since_last(self, *, days: float | None = None, where: Where = None) -> np.ndarray:
        """The days since the latest event."""

        def latest_matches() -> np.ndarray:
            is_match = np.diff(self._running(None, 0, where), prepend=0) > 0
            return np.maximum.accumulate(np.where(is_match, np.arange(len(is_match)), 0))

        cells = self.stop - 1
        if where:
            cells = self.tables.once((self.line.name, "matches", where), latest_matches)[cells]
        return self._days_since(cells, cells >= self._first(days, None))

    def since_first(self, *, days: float | None = None) -> np.ndarray:
        """The days since the earliest event."""
        first = self._first(days, None)
        return self._days_since(np.minimum(first, self.stop - 1), first < self.stop)

    def _days_since(self, cells: np.ndarray, is_there: np.ndarray) -> np.ndarray:
        return np.where(is_there, (self.now - self.line.times_of(cells)) / self.unit, np.nan)

    def _first(self, days: float | None, last: int | None) -> np.ndarray:
        if days is not None and days not in self._firsts:
            first = self.line.place(self.keys, self.ends - np.round(days * self.unit, 6))
            self._firsts[days] = np.minimum(first, self.stop)
        return (
            self._firsts[days] if last is None else np.maximum(self._firsts[days], self.stop - last)
        )

    def _total(
        self, column: Column | None, power: int, days: float | None, last: int | None, where: Where
    ) -> np.ndarray:
        running = self._running(column, power, where)
        return running[self.stop - 1] - running[self._first(days, last) - 1]

    def _running(self, column: Column | None, power: int, where: Where) -> np.ndarray:
        def compute() -> np.ndarray:
            mask = self.tables.matching(self.table, where) if where else None
            if column is None:
                return self.line.running(None, mask)
            values = self.tables.numbers(self.table, column)
            if (gaps := np.isnan(values)).any():
                mask = ~gaps if mask is None else mask & ~gaps
            elif not power:
                return self._running(None, 0, where)
            return self.line.running(values**power if power else None, mask)

        return self.tables.once((self.line.name, column, power, where), compute)

    def _cellwise(self, pick: np.ufunc, name: Any, values: Any, where: Where) -> np.ndarray:
        def compute() -> np.ndarray:
            found, given = np.full(len(self.line.places) + 1, np.nan), values()
            if where:
                given = np.where(self.tables.matching(self.table, where), given, np.nan)
            pick.at(found, self.line.cells, given)
            return found

        return self.tables.once((self.line.name, pick.__name__, name, where), compute)

    def _extreme(
        self,
        pick: np.ufunc,
        column: Column,
        days: float | None = None,
        last: int | None = None,
        where: Where = None,
    ) -> np.ndarray:
        values = self._cellwise(
            pick, column, lambda: self.tables.numbers(self.table, column), where
        )
        first, found = self._first(days, last), np.full(len(self.stop), np.nan)
        if len(found):
            order = np.argsort(first)
            edges = np.column_stack([np.minimum(first, len(values) - 1), self.stop])[order].ravel()
            found[order] = pick.reduceat(values[: edges.max() + 1], edges)[::2]
        return np.where(self.stop > first, found, np.nan)

    def _repeats(self, column: Column) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each value's cells, with the time since it last occurred for that key, and until it next does."""
        line, codes = self.line, self.tables.levels(self.table, column)[0].astype(np.int64)
        pairs = np.sort((codes * len(line.places) + line.cells)[(codes >= 0) & (line.cells > 0)])
        codes, cells = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(line.places))
        is_repeat = (np.diff(codes) == 0) & (np.diff(line.places[cells] // line.stretch) == 0)
        gaps = np.where(is_repeat, np.diff(np.nan_to_num(line.times_of(cells))), np.inf)
        return (
            cells.astype(np.int32),
            np.append(np.inf, gaps)[: len(cells)],
            np.append(gaps, np.inf)[: len(cells)],
        )


def quotient(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and missing where bottom is 0."""
    return top / np.where(bottom == 0, np.nan, bottom)


def known_labels(
    df: pd.DataFrame, y: pd.Series, keys: Sequence[str], at: str, horizon: float
) -> Tables:
    """In fit: the labels as the history "labels", each `known_at` its time plus the horizon."""
    times, unit = on_one_scale(df[at])
    # A little early, because a label that is complete at a row's time is known to that row.
    known = np.nextafter(times + horizon * unit, -np.inf)
    table = df[list(keys)].set_axis([f"key{i}" for i in range(len(keys))], axis=1)
    return Tables({"labels": table.assign(label=y.to_numpy(float), known_at=known)})

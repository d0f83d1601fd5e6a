"""Checks that history given later covers what its rows look back on, as it did in training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import on_one_scale
from sem_tools.blocks.timelines import Tables

LAG_ALLOWANCE = 1.5  # One quiet spell may be a little longer than all before it.
STALE_SHARE = 0.02  # Tables of one extract seldom end at the very same hour.
HOLE_ALLOWANCE = 4  # Where events go on afterwards, it is more likely to be a true one.


@dataclass(frozen=True)
class History:
    """A side table with a clock. Spans are in days for dates, else in the clock's own unit."""

    time: str
    known_at: Mapping[str, str] = field(default_factory=dict)
    reach: float | None = None  # How far programs look back: None without limit, 0 if unused.
    lag: float = 0.0  # The longest wait for an event that training saw.
    start: float | None = None

    def fitted(self, tables: Tables, name: str, at: pd.Series) -> Self:
        events, rows = self._events(tables, name), _spans(at)
        if not (len(events) and len(rows)):
            return self
        moments = np.append(rows, events[(events > rows.min()) & (events < rows.max())])
        lag = _lags(events, moments).max(initial=self.lag)
        return replace(self, lag=float(lag), start=float(events[0]))

    def checked(
        self, tables: Tables, name: str, at: pd.Series, refusal: type[ValueError]
    ) -> Tables:
        """The tables for rows at these times, unless this one ends too early or starts too late."""
        if self.reach == 0 or self.start is None or not len(rows := _spans(at)):
            return tables
        events, unit = self._events(tables, name), " days" if at.dtype.kind == "M" else ""
        if not len(events):
            raise refusal(f"The history {name!r} is empty.")
        lags = _lags(events, rows)
        allowed = self.lag * np.where(rows > events[-1], LAG_ALLOWANCE, HOLE_ALLOWANCE)
        if self.lag and (stale := lags[lags > allowed]).size > STALE_SHARE * len(rows):
            raise refusal(
                f"The history {name!r} stops {stale.max():.3g}{unit} before a row, but in training "
                f"it was never more than {self.lag:.3g}{unit} behind. Give it whole and up to date."
            )
        needed = -np.inf if self.reach is None else rows.min() - self.reach
        if events[0] > self.start and (needed <= self.start or events[0] >= needed + self.lag):
            span = "to its first event" if self.reach is None else f"{self.reach:g}{unit}"
            raise refusal(
                f"The history {name!r} starts too late: the features look back {span}. "
                "Give its earlier rows too."
            )
        if self.reach is None and events[0] < self.start:  # Totals count from the same start.
            return tables.once(("from", name, self.start), lambda: self._from_start(tables, name))
        return tables

    def _from_start(self, tables: Tables, name: str) -> Tables:
        times, size = on_one_scale(tables[name][self.time])
        return Tables({**tables, name: tables[name][times / size >= self.start]})

    def _events(self, tables: Tables, name: str) -> np.ndarray:
        return tables.once(("events", name), lambda: np.unique(_spans(tables[name][self.time])))


def _lags(events: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The time since the latest of the sorted events, or 0 before the first."""
    before = np.searchsorted(events, moments) - 1
    return np.where(before >= 0, moments - events[before], 0)


def _spans(clock: pd.Series) -> np.ndarray:
    times, unit = on_one_scale(clock)
    return times[~np.isnan(times)] / unit

"""Turns a log's times into seconds, and seconds into positions on a grid of periods."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sem_graphs.surges.usage import Period, Unit
from sem_tools.errors import InputError
from sem_tools.tables import ReadOptions, find_date_format, kind_of, parse_dates

DAY = 86_400
PERIOD_SECONDS = {"hour": 3600, "day": DAY, "week": 7 * DAY, "month": 30 * DAY}
UNITS: dict[Unit, tuple[float, str]] = {
    "milliseconds": (0.001, "ms|millis|milliseconds?"),
    "seconds": (1, "s|secs?|seconds?"),
    "minutes": (60, "mins?|minutes?"),
    "hours": (3600, "h|hrs?|hours?"),
    "days": (DAY, "days?"),
}
FIRST_MONDAY = 4 * DAY
UNIX_TIMES_FROM = 6e8  # 1989. No log counts that many seconds from its own start.
COMPACT_DATE = r"(20\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:\.0)?"
MAX_PERIODS = 20_000
SLACK = 0.01


def unit_of(column: pd.Series, given: Unit | None) -> Unit:
    """The given unit, else the one that a name such as `runtime_min` ends in, else seconds."""
    if kind_of(column) == "number" and column.astype(float).min() > 1000 * UNIX_TIMES_FROM:
        return given or "milliseconds"
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", str(column.name))[-1:]
    named = (u for u, (_, ending) in UNITS.items() if re.fullmatch(ending, "".join(words).lower()))
    return given or next(named, "seconds")


def seconds_of(column: pd.Series, unit: Unit, options: ReadOptions) -> tuple[np.ndarray, bool]:
    """A column's seconds, NaN where it is empty, and whether they count from 1970 in UTC."""
    if column.isna().all():
        return np.full(len(column), np.nan), False
    if pd.api.types.is_timedelta64_dtype(column):
        return column.dt.total_seconds().to_numpy(float, na_value=np.nan), False
    if _is_compact_date(column):
        column = column.astype("str").str.replace(COMPACT_DATE, r"\1-\2-\3", regex=True)
    if kind_of(column) == "number":
        seconds = column.to_numpy(float, na_value=np.nan) * UNITS[unit][0]
        return seconds, bool(np.nanmin(seconds) > UNIX_TIMES_FROM)
    if kind_of(column) != "date":
        cells = column.astype("str").str.strip()
        cells = cells.mask(cells == "")
        if cells.dropna().str.fullmatch(r"\d+:\d\d:\d\d(\.\d+)?").all():
            return seconds_of(pd.to_timedelta(cells), unit, options)
        cells = cells.str.replace(r"^(\d{4})[-/](\d\d)$", r"\1-\2-01", regex=True)
        if not (spelling := find_date_format(cells, options)):
            raise InputError(
                f"{column.name!r} must hold dates in one spelling, or numbers; mend the cells "
                "that are neither, or name another column."
            )
        column = parse_dates(cells, spelling)
    since = pd.to_datetime(column, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    return since.dt.total_seconds().to_numpy(float, na_value=np.nan), True


def _is_compact_date(column: pd.Series) -> bool:
    filled = column.dropna()
    parts = (filled.head(50), filled)
    return all(part.astype("str").str.fullmatch(COMPACT_DATE).all() for part in parts)


@dataclass(frozen=True)
class Clock:
    """Period i runs from `edges[i]` up to, and not including, `edges[i + 1]`."""

    period: Period
    dated: bool
    edges: np.ndarray

    @classmethod
    def covering(cls, first: float, last: float, period: Period, dated: bool) -> "Clock":
        """The periods from the one that holds `first` to the one after that of `last`."""
        length = PERIOD_SECONDS[period]
        if not (last - first) / length < MAX_PERIODS or last > 1e11:
            raise InputError(
                f"The log's times span over {MAX_PERIODS:,} {period}s or lie far in the future; "
                "look for a stray time, set `time_unit` if they are not seconds, or use a longer "
                "`period`."
            )
        if dated and period == "month":
            begin, end = np.array([first, last]).astype("M8[s]").astype("M8[M]")
            return cls(period, dated, np.arange(begin, end + 3).astype("M8[s]").astype(float))
        origin = FIRST_MONDAY if dated and period == "week" else 0
        numbers = np.arange((first - origin) // length, (last - origin) // length + 3)
        return cls(period, dated, origin + numbers * length)

    def positions(self, seconds: np.ndarray) -> np.ndarray:
        """2.5 is the middle of period 2. Times before the grid are -1."""
        return np.interp(seconds, self.edges, np.arange(len(self.edges)), left=-1)

    def finished(self, records: np.ndarray) -> int:
        """How many periods are over, to judge by the times of the log's records.

        The last is over if the log falls silent no earlier in it than it does in most periods.
        """
        positions = pd.Series(self.positions(records))
        latest = (positions % 1).groupby(positions // 1).max()
        return int(latest.index[-1]) + int(latest.iloc[-1] >= latest[:-1].median() - SLACK)

    def starts(self) -> pd.Index:
        """When each period starts: a date, or its number where the log has no dates."""
        if self.dated:
            return pd.Index(self.edges.astype("M8[s]").astype("M8[us]"))
        return pd.Index((self.edges // PERIOD_SECONDS[self.period]).astype(int))

    def times(self, positions: np.ndarray) -> pd.Index:
        """The reverse of `positions`, on the scale of `starts`."""
        seconds = np.interp(positions, np.arange(len(self.edges)), self.edges)
        if self.dated:
            return pd.Index((seconds * 1e6).round().astype("M8[us]"))
        return pd.Index(seconds / PERIOD_SECONDS[self.period])

    def names(self) -> pd.Index:
        """Each period as it is written for people, and as their feedback names it."""
        if not self.dated:
            return f"{self.period} " + self.starts().astype("str")
        spellings = {"hour": "%Y-%m-%d %H:00", "month": "%Y-%m"}
        return self.starts().strftime(spellings.get(self.period, "%Y-%m-%d"))

"""Brings a database's times to one kind: from text or numbers, and with or without a zone."""

import zoneinfo

import pandas as pd

from sem_tools.errors import InputError
from sem_tools.programs.conversions import COMPACT_DATE, dates_from_numbers, is_zoned
from sem_tools.tables.columns import words_of

DATE_WORDS = {"time", "timestamp", "ts", "date", "datetime", "dt", "day", "at", "on", "epoch"}
DATE_WORDS |= {"created", "updated", "modified", "datekey", "unixtime"}
UNIX_SECONDS = (6e8, 4e9)  # 1989 to 2096.
HOURS_MATTER_BELOW_DAYS = 7


def units_of_times(frame: pd.DataFrame) -> dict[str, str]:
    """The columns that are named as times, and hold Unix times or dates such as 20240131."""
    found = {}
    for name, cells in frame.select_dtypes("number", "timedelta").items():
        if not DATE_WORDS & set(words_of(name).split()):
            continue
        cells = cells.astype(float).where(lambda values: values > 0)
        low, high = cells.min(), cells.max()
        for unit, size in {"s": 1, "ms": 1e3, "us": 1e6}.items():
            if UNIX_SECONDS[0] < low / size and high / size < UNIX_SECONDS[1]:
                found[name] = unit
        is_compact = low > 1900_00_00 and high <= 9999_12_31
        if is_compact and dates_from_numbers(cells, COMPACT_DATE).count() > 0.99 * cells.count():
            found[name] = COMPACT_DATE
    return found


def checked_zone(zone: str | None, horizon: float | None, example: str) -> str:
    """UTC is some hours off at worst, which is too much where a label spans only days."""
    if zone is None and (horizon or 0) < HOURS_MATTER_BELOW_DAYS:
        raise InputError(
            f"Some times have a zone and some have none, so {example} cannot be compared. Say in "
            'which zone the latter are, as in corrections={"data": {"zone": "Europe/Berlin"}}.'
        )
    try:
        return zoneinfo.ZoneInfo(zone or "UTC").key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{zone!r} is not a time zone, such as UTC or Europe/Berlin.") from None


def counts_from_next_day(cells: pd.Series, zone: str, clock: pd.Series | None) -> bool:
    """With a zone, a date would pass for something that happened at midnight."""
    if is_zoned(cells) or clock is None:
        return False
    return _are_days(cells) and not _are_days(clock.dt.tz_convert(zone))


def _are_days(cells: pd.Series) -> bool:
    return cells.dt.normalize().equals(cells)

"""Converts a database's times as its study did: from numbers, and to or from a time zone."""

import pandas as pd

COMPACT_DATE = "%Y%m%d"


def dates_from_numbers(cells: pd.Series, unit: str) -> pd.Series:
    """`unit` is that of a Unix time, or `COMPACT_DATE`. 0 stands for never."""
    cells = cells.astype(float).where(lambda values: values > 0)
    if unit != COMPACT_DATE:
        return pd.to_datetime(cells, unit=unit, utc=True).dt.as_unit("us")
    digits = cells.round().astype("Int64").astype("str")
    return pd.to_datetime(digits, format=COMPACT_DATE, errors="coerce").dt.as_unit("us")


def is_zoned(cells: pd.Series) -> bool:
    return isinstance(cells.dtype, pd.DatetimeTZDtype)


def in_other_kind(cells: pd.Series, zone: str, next_day: bool) -> pd.Series:
    """Zoned times as a clock in `zone` shows them, and the reverse. A repeated hour is the later."""
    if is_zoned(cells):
        return cells.dt.tz_convert(zone).dt.tz_localize(None)
    cells = cells + pd.Timedelta(days=int(next_day))
    return cells.dt.tz_localize(zone, ambiguous=False, nonexistent="shift_forward")

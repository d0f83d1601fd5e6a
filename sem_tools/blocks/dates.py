"""Dates and times of day that a table holds in parts."""

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import number
from sem_tools.blocks.lookups import as_text, distinct_texts

MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_NUMBERS = {name: place for place, name in enumerate(MONTH_NAMES, start=1)}
CLOCK_TEXT = r"(?i)^\s*(\d{1,2}):(\d\d)(?::\d\d)?\s*(?:([ap])\.?m\.?)?\s*$"
LEAP_YEAR = 2000


def clock_minutes(column: pd.Series) -> pd.Series:
    """Minutes since midnight, from 1435, "14:35" or "2:35 pm". What is no such time is missing."""
    hours, minutes = divmod(_numbers(column), 100)
    if not pd.api.types.is_numeric_dtype(column):
        codes, texts = pd.factorize(as_text(column), use_na_sentinel=False)
        parts = pd.Series(texts).str.extract(CLOCK_TEXT)
        typed = number(parts[0]) % 12 + 12 * parts[2].isin(["p", "P"])
        typed = number(parts[0]).mask(parts[2].notna(), typed)
        hours = np.where(np.isnan(hours), typed.to_numpy()[codes], hours)
        minutes = np.where(np.isnan(minutes), number(parts[1]).to_numpy()[codes], minutes)
    is_time = (hours >= 0) & (hours <= 24) & (minutes < 60)
    return pd.Series(np.where(is_time, 60 * hours + minutes, np.nan), column.index)


def date_part(column: pd.Series, part: str) -> pd.Series:
    """What `.dt` has under this name, such as "hour" or "day_of_week", as floats."""
    dates = column if column.dtype.kind == "M" else pd.to_datetime(column)
    return pd.Series(np.asarray(getattr(dates.array, part), float), column.index, copy=False)


def month_number(column: pd.Series) -> pd.Series:
    """From 1 to 12, for a number or an English name such as "Mar" or "march"."""
    months = _numbers(column)
    if column.dtype.kind not in "iuf":
        codes, distinct = distinct_texts(column)
        named = [MONTH_NUMBERS.get(cell.strip().lower()[:3], np.nan) for cell in distinct]
        months = np.where(np.isnan(months), np.array(named)[codes], months)
    is_month = (months >= 1) & (months <= 12) & (months % 1 == 0)
    return pd.Series(np.where(is_month, months, np.nan), column.index)


def date_from_parts(
    month: pd.Series, year: pd.Series | None = None, day: pd.Series | None = None
) -> pd.Series:
    """A date, missing where the parts make none. With no year it is in 2000, with no day the 1st."""
    years = np.full(len(month), LEAP_YEAR) if year is None else _numbers(year)
    months = (years - 1970) * 12 + month_number(month).to_numpy() - 1
    days = np.zeros(len(month)) if day is None else _numbers(day) - 1
    known = np.isfinite(months) & (np.abs(days) < 31) & (years >= 1000) & (years <= 9999)
    first = np.where(known, months, 0).astype(np.int64).astype("datetime64[M]")
    dates = first.astype("datetime64[D]") + np.where(known, days, 0).astype(np.int64)
    known &= dates.astype("datetime64[M]") == first
    return pd.Series(
        np.where(known, dates, np.datetime64("NaT", "D")).astype("M8[us]"), month.index
    )


def at_time(dates: pd.Series, minutes: pd.Series) -> pd.Series:
    """Each date at this many minutes past its midnight; where those are missing, at noon."""
    seconds = (60 * minutes.fillna(720)).to_numpy().astype("timedelta64[s]")
    return pd.to_datetime(dates, cache=False).dt.normalize() + seconds


def _numbers(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):
        return number(column).to_numpy()
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return number(pd.Series(distinct)).to_numpy()[codes]

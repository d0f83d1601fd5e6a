"""Arithmetic that survives missing values, nullable dtypes and division by zero."""

import numpy as np
import pandas as pd


def number(column: pd.Series) -> pd.Series:
    """The column as floats; what is not a finite number is missing."""
    if column.dtype == np.float64 and not np.isinf(column.values).any():
        return column.rename(None)
    numbers = column if column.dtype.kind in "iufb" else pd.to_numeric(column, errors="coerce")
    values = numbers.to_numpy(float, na_value=np.nan)
    return pd.Series(np.where(np.isinf(values), np.nan, values), column.index, copy=False)


def ratio(top: pd.Series, bottom: pd.Series) -> pd.Series:
    """top / bottom, and 0 where bottom is 0."""
    has_no_zero = bottom.dtype == np.float64 and getattr(bottom, "values", bottom).all()
    return top / bottom if has_no_zero else (top / bottom).mask(bottom == 0, 0.0)


def days_between(start: pd.Series, end: pd.Series) -> pd.Series:
    """Days from start to end, with their fraction."""
    if start.dtype == end.dtype == "datetime64[us]" and start.index.equals(end.index):
        days = (end.values - start.values) / np.timedelta64(1, "D")
        return pd.Series(days, end.index, copy=False)
    return (pd.to_datetime(end, utc=True) - pd.to_datetime(start, utc=True)) / pd.Timedelta(days=1)


def on_one_scale(clock: pd.Series) -> tuple[np.ndarray, float]:
    """Times as floats, and the size of one unit of window length."""
    if pd.api.types.is_numeric_dtype(clock):
        return number(clock).to_numpy(), 1.0
    if clock.dtype.kind == "M":
        ticks = clock.array.as_unit("us").asi8
        return np.where(ticks == pd.NaT.value, np.nan, ticks), 86_400e6
    since = pd.to_datetime(clock, utc=True) - pd.Timestamp(0, tz="UTC")
    return (since / pd.Timedelta(microseconds=1)).to_numpy(float), 86_400e6

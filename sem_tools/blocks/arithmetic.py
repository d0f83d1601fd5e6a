"""Arithmetic that survives missing values, nullable dtypes and division by zero."""

import numpy as np
import pandas as pd


def number(column: pd.Series) -> pd.Series:
    """The column as floats; what is not a finite number is missing."""
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    return pd.Series(np.where(np.isinf(values), np.nan, values), index=column.index)


def ratio(top: pd.Series, bottom: pd.Series) -> pd.Series:
    """top / bottom, and 0 where bottom is 0."""
    return (top / bottom).mask(bottom == 0, 0.0)


def days_between(start: pd.Series, end: pd.Series) -> pd.Series:
    """Days from start to end, with their fraction."""
    return (pd.to_datetime(end, utc=True) - pd.to_datetime(start, utc=True)) / pd.Timedelta(days=1)

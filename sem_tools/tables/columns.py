"""Finding a column by the name that a user typed, and telling what kind it is."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np
import pandas as pd

from sem_tools.errors import InputError

Kind = Literal["number", "date", "category", "text"]

MAX_CATEGORY_LEVELS = 64


def find_column(name: object, columns: Iterable[str], role: str = "column") -> str:
    """Return the column called `name`, forgiving letter case and outer spaces."""
    wanted, names = str(name), list(columns)
    if wanted in names:
        return wanted
    alike = [c for c in names if c.strip().casefold() == wanted.strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    close = alike or difflib.get_close_matches(wanted, names, n=3)
    hint = f"did you mean {listed(close, 'or')}?" if close else f"it has {listed(names)}."
    raise InputError(f"The table has no {role} named {wanted!r}; {hint}")


def words_of(name: str) -> str:
    """A column's name as words in small letters, however it joins them."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().strip()


def listed(names: Iterable[object], joiner: str = "and", most: int = 8) -> str:
    """Spell out a few names for a message."""
    words = [repr(name) for name in names]
    if len(words) > most:
        words[most:] = [f"{len(words) - most} more"]
    return f"{', '.join(words[:-1])} {joiner} {words[-1]}" if len(words) > 1 else "".join(words)


def kind_of(column: pd.Series) -> Kind:
    if pd.api.types.is_datetime64_any_dtype(column):
        return "date"
    if pd.api.types.is_numeric_dtype(column):
        return "number"
    return "category" if column.nunique() <= MAX_CATEGORY_LEVELS else "text"


def differing(left: pd.Series, right: pd.Series, tolerance: float = 0.0) -> np.ndarray:
    """Where two columns of one length hold different values. Missing equals missing."""
    left, right = left.reset_index(drop=True), right.reset_index(drop=True)
    if not tolerance and left.dtype == right.dtype != "category":
        return ~((left == right).fillna(False) | (left.isna() & right.isna())).to_numpy(bool)
    if all(pd.api.types.is_numeric_dtype(column) for column in (left, right)):
        a, b = (column.to_numpy(float, na_value=np.nan) for column in (left, right))
        size = np.abs(a[np.isfinite(a)])
        floor = tolerance * (np.median(size) + 1e-3) if len(size) else 0.0
        return ~np.isclose(a, b, rtol=tolerance, atol=floor, equal_nan=True)
    same = (left.astype("str") == right.astype("str")) | (left.isna() & right.isna())
    return ~same.to_numpy(bool)


def rows_where(frame: pd.DataFrame, values: Mapping[str, str]) -> np.ndarray:
    """The mask of rows that have all the values, which are given as text."""
    mask = np.ones(len(frame), dtype=bool)
    for name, value in values.items():
        column = frame[name]
        same = column.astype("str") == value
        if kind_of(column) == "number":
            same |= (column == pd.to_numeric(value, errors="coerce")).fillna(False)
        mask &= same.to_numpy(bool)
    return mask

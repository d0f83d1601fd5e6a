"""Patterns on a column of text, in Arrow: pandas would parse each pattern anew for each column."""

from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sem_tools.tables.numerals import NO_VALUE

FIRST_CELLS = 50
SHORT_COLUMN = 1000
MISSING_MARKS = pa.array(
    [
        "".join(letters)
        for mark in filter(None, NO_VALUE)
        for letters in product(*({letter, letter.upper()} for letter in mark))
    ],
    pa.large_string(),
)


def without_missing_marks(cells: pd.Series) -> pd.Series:
    marked = pc.is_in(pa.array(cells), MISSING_MARKS)
    return cells.mask(np.asarray(marked)) if pc.any(marked).as_py() else cells


def first_filled(cells: pd.Series) -> pd.Series:
    first = cells.head(FIRST_CELLS)
    return cells.dropna().head(FIRST_CELLS) if first.hasnans else first


def matches(cells: pd.Series, pattern: str, if_missing: bool = False) -> np.ndarray:
    """Where the whole cell matches."""
    return np.asarray(matched(_in_arrow(cells), pattern).fill_null(if_missing))


def all_match(cells: pd.Series, pattern: str) -> bool:
    """Whether there are filled cells, and each matches. The first ones settle most columns."""
    if len(cells) > SHORT_COLUMN and not all_match(first_filled(cells), pattern):
        return False
    return bool(pc.all(matched(_in_arrow(cells), pattern)).as_py())


def matched(cells: pa.Array, pattern: str) -> pa.Array:
    if r"\pL" in pattern and pc.all(pc.string_is_ascii(cells)).as_py():
        # Compiling the class of all letters takes milliseconds.
        pattern = pattern.replace(r"[^\pL", "[^A-Za-z").replace(r"\pL", "[A-Za-z]")
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def _in_arrow(cells: pd.Series) -> pa.Array:
    return pa.array(cells.array, pa.large_string())

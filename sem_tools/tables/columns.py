"""Finding a column by the name that a user typed, and telling what kind it is."""

import difflib
from collections.abc import Iterable
from typing import Literal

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

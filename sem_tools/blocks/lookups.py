"""Small tables that `fit` learns and `transform` looks rows up in."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import number


def as_text(column: pd.Series) -> pd.Series:
    """Cells as text, in which 7, 7.0 and "7" are alike. Missing stays missing, in pandas 2 too."""
    if column.dtype == "str":
        return column
    codes, distinct = pd.factorize(column)
    texts = np.array([*map(cell_text, distinct.tolist()), ""], dtype=object)
    return pd.Series(texts[codes], column.index, name=column.name).astype("str").mask(codes < 0)


def distinct_texts(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's number among the distinct texts, and those, with "" for a missing one."""
    text = as_text(column)
    codes, distinct = (
        (np.array([0]), text) if len(text) == 1 else pd.factorize(text, use_na_sentinel=False)
    )
    return codes, [cell if isinstance(cell, str) else "" for cell in distinct.tolist()]


def cell_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, pd.Timestamp) else str(cell)


def keys_of(df: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Key columns in a form that matches whether a batch holds 7 or 7.0, text or categories."""
    return pd.DataFrame({i: _as_key(df[name]) for i, name in enumerate(columns)})


def _as_key(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "M":
        return (column.dt.tz_convert("UTC") if column.dt.tz else column).dt.as_unit("us")
    if not pd.api.types.is_numeric_dtype(column):
        return as_text(column)
    if pd.api.types.is_integer_dtype(column) and (column.abs() > 2**53).any():
        return column.astype("Int64")  # As floats, long ids would run together.
    return number(column)


def grouped(df: pd.DataFrame, by: Sequence[str], values: Any) -> Any:
    keys = keys_of(df, by)
    return keys.assign(value=np.asarray(values)).groupby(list(keys), dropna=False)["value"]


def frequencies(df: pd.DataFrame, by: Sequence[str]) -> dict[str, Any]:
    """In fit: each key's share of the rows."""
    shares = grouped(df, by, np.ones(len(df))).size() / len(df)
    return {"by": list(by), "values": shares, "otherwise": 0.0}


def group_statistic(
    df: pd.DataFrame, by: Sequence[str], column: str, statistic: str = "mean"
) -> dict[str, Any]:
    """In fit: a column's mean, median, std, min or max for each key."""
    values = number(df[column])
    found = grouped(df, by, values).agg(statistic)
    return {"by": list(by), "values": found, "otherwise": values.agg(statistic)}


def target_means(
    df: pd.DataFrame, y: pd.Series, by: Sequence[str], smoothing: float = 10.0
) -> dict[str, Any]:
    """In fit: the mean of a numeric y for each key, pulled towards the overall mean."""
    groups, overall = grouped(df, by, y.astype(float)), float(y.mean())
    means = (groups.sum() + smoothing * overall) / (groups.size() + smoothing)
    return {"by": list(by), "values": means, "otherwise": overall}


def look_up(df: pd.DataFrame, table: dict[str, Any]) -> pd.Series:
    """In transform: each row's value in a table from fit, or its default for unseen keys."""
    return pd.Series(_looked_up(df, table, table["otherwise"]), df.index, copy=False)


def above_group(df: pd.DataFrame, column: str, table: dict[str, Any]) -> pd.Series:
    """In transform: a column less its `group_statistic`. An unseen group has no other rows, so 0."""
    values = number(df[column]).values
    return pd.Series(values - _looked_up(df, table, values), df.index, copy=False)


def _looked_up(df: pd.DataFrame, table: dict[str, Any], otherwise: Any) -> np.ndarray:
    index, keys = table["values"].index, [df[name] for name in table["by"]]
    if (places := _place_of_one(keys, index)) is None:
        known = (pd.Series(index.get_level_values(level)) for level in range(index.nlevels))
        own, other = _joint_numbers(zip(keys, known, strict=True), len(df), len(index), True)
        places = np.full(len(own) + len(other), -1)
        places[other[::-1]] = np.arange(len(other))[::-1]  # Two spellings can stand for one number.
        places = places[own]
    values = np.asarray(table["values"].values, float)
    found = values[places] if len(values) else np.full(len(df), np.nan)
    return np.where((places < 0) | np.isnan(found), otherwise, found)


def _place_of_one(keys: Sequence[pd.Series], index: pd.Index) -> np.ndarray | None:
    """A lone row's place by the index's own hash table, if its cells have the index's types."""
    if len(keys[0]) != 1 or any(column.dtype.kind == "M" for column in keys):
        return None
    key = tuple(column.values[0] for column in keys)
    for cell, level in zip(key, getattr(index, "levels", [index]), strict=True):
        is_number = (
            type(cell) in (np.int64, np.float64)
            and -(2**53) < cell < 2**53
            and level.dtype == float
        )
        if not (is_number or (type(cell) is str and level.dtype == "str")):
            return None
    try:
        return np.array([index.get_loc(key if len(key) > 1 else key[0])])
    except KeyError:
        return np.array([-1])


def key_numbers(
    df: pd.DataFrame, side: pd.DataFrame, on: Mapping[str, str]
) -> tuple[np.ndarray, np.ndarray]:
    """Numbers that are equal where two tables' keys are, and -1 where a key is missing."""
    return _joint_numbers(((df[own], side[other]) for own, other in on.items()), len(df), len(side))


def _joint_numbers(
    pairs: Iterable[tuple[pd.Series, pd.Series]], left: int, right: int, gaps_match: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    numbers = np.zeros(left + right, dtype=np.int64)
    for place, pair in enumerate(pairs):
        keys = pd.concat(comparable(*map(_as_key, pair)), ignore_index=True)
        codes, levels = pd.factorize(keys, use_na_sentinel=not gaps_match)
        if place:
            usable = (codes >= 0) & (numbers >= 0)
            codes = np.where(usable, pd.factorize(numbers * len(levels) + codes)[0], -1)
        numbers = codes
    return numbers[:left], numbers[left:]


def comparable(left: pd.Series, right: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Keys of two types meet as text. Beside numbers, "007" and "7.0" stand for 7."""
    if left.dtype == right.dtype:
        return left, right
    texts = [as_text(keys) for keys in (left, right)]
    if any(keys.dtype.kind in "iuf" and keys.notna().any() for keys in (left, right)):
        texts = [keys.str.replace(r"^\+?0*(\d+)(?:\.0+)?$", r"\1", regex=True) for keys in texts]
    return texts[0], texts[1]

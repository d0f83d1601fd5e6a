"""Small tables that `fit` learns and `transform` looks rows up in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import number


def keys_of(df: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Key columns in a form that matches whether a batch holds 7 or 7.0, text or categories."""
    return pd.DataFrame({i: _as_key(df[name]) for i, name in enumerate(columns)})


def _as_key(column: pd.Series) -> pd.Series:
    if not pd.api.types.is_numeric_dtype(column):
        return column.astype("str")
    if pd.api.types.is_integer_dtype(column) and (column.abs() > 2**53).any():
        return column.astype("Int64")  # As floats, long ids would run together.
    return number(column)


def _grouped(df: pd.DataFrame, by: Sequence[str], values: Any) -> Any:
    keys = keys_of(df, by)
    return keys.assign(value=np.asarray(values)).groupby(list(keys), dropna=False)["value"]


def frequencies(df: pd.DataFrame, by: Sequence[str]) -> dict[str, Any]:
    """In fit: each key's share of the rows."""
    shares = _grouped(df, by, np.ones(len(df))).size() / len(df)
    return {"by": list(by), "values": shares, "otherwise": 0.0}


def group_statistic(
    df: pd.DataFrame, by: Sequence[str], column: str, statistic: str = "mean"
) -> dict[str, Any]:
    """In fit: a column's mean, median, std, min or max for each key."""
    values = number(df[column])
    found = _grouped(df, by, values).agg(statistic)
    return {"by": list(by), "values": found, "otherwise": values.agg(statistic)}


def target_means(
    df: pd.DataFrame, y: pd.Series, by: Sequence[str], smoothing: float = 10.0
) -> dict[str, Any]:
    """In fit: the mean of a numeric y for each key, pulled towards the overall mean."""
    groups, overall = _grouped(df, by, y.astype(float)), float(y.mean())
    means = (groups.sum() + smoothing * overall) / (groups.size() + smoothing)
    return {"by": list(by), "values": means, "otherwise": overall}


def look_up(df: pd.DataFrame, table: dict[str, Any]) -> pd.Series:
    """In transform: each row's value in a table from fit, or its default for unseen keys."""
    keys = keys_of(df, table["by"])
    known = table["values"].rename("value").reset_index()
    for name in keys:
        if known[name].dtype != keys[name].dtype:  # A batch of blanks, or of short ids.
            keys[name], known[name] = keys[name].astype(object), known[name].astype(object)
    found = keys.merge(known, how="left", on=list(keys))["value"]
    return found.fillna(table["otherwise"]).set_axis(df.index)

"""Aggregates of a side table for each row: over all its rows, or as of the row's time."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import number
from sem_tools.blocks.lookups import key_numbers


def aggregate(
    df: pd.DataFrame, side: pd.DataFrame, on: Mapping[str, str], column: str | None, statistic: str
) -> pd.Series:
    """A groupby statistic, or "mode", over the side rows whose keys equal the row's.

    `on` maps df's key columns to the side table's. A missing key matches nothing. With no match,
    a count or a sum is 0 and anything else is missing.
    """
    own, other = key_numbers(df, side, on)
    values = pd.Series(1, index=side.index) if column is None else side[column]
    wanted = np.isin(other, own[own >= 0])
    values, other = values[wanted], other[wanted]
    if statistic == "mode":
        counts = (
            pd.DataFrame({"key": other, "value": values.array}).groupby(["key", "value"]).size()
        )
        ranked = counts.sort_values(ascending=False, kind="stable").index.to_frame(index=False)
        found = ranked.drop_duplicates("key").set_index("key")["value"]
    else:
        found = values.groupby(other).agg(statistic)
    found = found.reindex(own).set_axis(df.index)
    return number(found).fillna(0) if statistic in ("count", "size", "nunique", "sum") else found


def as_of_window(
    df: pd.DataFrame,
    history: pd.DataFrame,
    on: Mapping[str, str],
    column: str | None,
    statistic: str,
    *,
    at: str,
    time: str,
    length: float | None = None,
) -> pd.Series:
    """count, sum, mean, min, max or last of the history rows strictly before each row's `at`.

    `time` is the history column that says when `column` became known. `length` limits how far to
    look back: in days for dates, else in the clock's own unit.
    """
    own, other = key_numbers(df, history, on)
    values = np.ones(len(history)) if column is None else number(history[column]).to_numpy()
    (ends, unit), (times, _) = on_one_scale(df[at]), on_one_scale(history[time])
    appears = history.attrs.get("appears", {}).get(time)
    if appears in history and (history[appears].dtype.kind == "M") == (
        history[time].dtype.kind == "M"
    ):
        times = np.maximum(times, on_one_scale(history[appears])[0])
    known = (other >= 0) & ~np.isnan(values) & ~np.isnan(times)
    moments = np.unique(times[known])
    # One sorted line holds every key's history, each key in a stretch of its own.
    places = other[known] * (len(moments) + 1) + np.searchsorted(moments, times[known])
    order = np.argsort(places, kind="stable")
    places, values = places[order], np.append(values[known][order], np.nan)
    starts = np.full(len(df), -np.inf) if length is None else ends - length * unit
    first, stop = (
        np.searchsorted(places, own * (len(moments) + 1) + np.searchsorted(moments, edge))
        for edge in (starts, ends)
    )
    counts = np.where(np.isnan(ends), 0, stop - first)
    if statistic == "count":
        return pd.Series(counts.astype(float), index=df.index)
    found = values[stop - 1]
    if statistic != "last" and len(df):
        combine = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}[statistic]
        by_start = np.argsort(first)
        found[by_start] = combine.reduceat(values, np.c_[first, stop][by_start].ravel())[::2]
    found = found / counts.clip(1) if statistic == "mean" else found
    return pd.Series(
        np.where(counts > 0, found, 0 if statistic == "sum" else np.nan), index=df.index
    )


def on_one_scale(clock: pd.Series) -> tuple[np.ndarray, float]:
    """Times as floats, and the size of one unit of window length."""
    if pd.api.types.is_numeric_dtype(clock):
        return number(clock).to_numpy(), 1.0
    since = pd.to_datetime(clock, utc=True, cache=clock.dtype.kind != "M") - pd.Timestamp(
        0, tz="UTC"
    )
    return (since / pd.Timedelta(microseconds=1)).to_numpy(float), 86_400e6

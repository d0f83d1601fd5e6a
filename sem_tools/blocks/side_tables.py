"""Aggregates of a side table for each row: over all its rows, or as of the row's time."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import number
from sem_tools.blocks.lookups import key_numbers
from sem_tools.blocks.past import Past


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
    appears, times = history.attrs.get("appears", {}).get(time), [time]
    if appears in history and (history[appears].dtype.kind == "M") == (
        history[time].dtype.kind == "M"
    ):
        times.append(appears)
    values = np.ones(len(history)) if column is None else number(history[column]).to_numpy()
    names = {name: f"column{place}" for place, name in enumerate([*on.values(), *times])}
    events = history[list(names)].rename(columns=names).assign(value=values)[~np.isnan(values)]
    keys, clock = {own: names[other] for own, other in on.items()}, [names[name] for name in times]
    past = Past(
        df, {"events": events.assign(row=np.arange(len(events)))}, "events", keys, at, clock
    )
    if statistic != "last":
        return pd.Series(getattr(past, statistic)("value", days=length), index=df.index)
    rows = np.nan_to_num(past.max("row", days=length, last=1), nan=-1).astype(int)
    return pd.Series(np.append(events["value"], np.nan)[rows], index=df.index)

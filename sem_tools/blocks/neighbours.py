"""The target among comparable rows: those with the same keys, at nearby times or places."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import number, on_one_scale
from sem_tools.blocks.lookups import key_numbers

PULLS = np.array([0.3, 1, 3, 10, 30, 100, 1000, 1e9])
PULL_SAMPLE = 10_000
LEVEL_PULL = 3
NARROWING = 2.7
TIME_WINDOWS = 10
KEY_SPACING = 8
NEAREST_COUNTS = (54, 18, 6, 2)
NEAREST_BATCH_ROWS = 50_000


def fit_comparables(
    df: pd.DataFrame, y: pd.Series, when: pd.Series, by: Sequence[str] = ()
) -> dict[str, Any]:
    """In fit: how far a numeric y runs above its usual level for the keys `by`, near each time.

    It is refined in turn by all rows, those that share the first key, the first two, and so on.
    A narrow window is pulled towards a wider one as far as leaving rows out shows to be best.
    Rows count on both sides of a time; with a `time` split, fit is given earlier ones alone.
    """
    times = on_one_scale(when)[0]
    known = ~np.isnan(times)
    first, span = (times[known].min(), np.ptp(times[known]) or 1.0) if known.any() else (0.0, 1.0)
    left, stages = y.to_numpy(float)[known], []
    for count in range(len(by) + 1):
        rows = df.loc[known, list(by[:count])]
        keys = rows.drop_duplicates() if count else rows[:1]
        codes = _key_places(rows, keys)
        sums, counts = (np.bincount(codes + 1, v, len(keys) + 1)[1:] for v in (left, None))
        levels = np.append(sums / (counts + (LEVEL_PULL if count else 0)), 0.0)
        stages.append({"keys": keys, "codes": codes, "levels": levels})
        left = left - levels[codes]
    for stage in stages:
        windows, left = fit_windows(stage.pop("codes"), (times[known] - first) / span, left)
        stage |= windows
    return {"first": first, "span": span, "stages": stages}


def comparables(
    df: pd.DataFrame, when: pd.Series, fitted: dict[str, Any], with_level: bool = False
) -> pd.Series:
    """In transform: each row's estimate, to which an unseen key adds nothing.

    `with_level` adds the usual level, and so estimates y itself.
    """
    times = ((on_one_scale(when)[0] - fitted["first"]) / fitted["span"]).clip(-1, 2)
    total = np.zeros(len(df))
    for stage in fitted["stages"]:
        places = (codes := _key_places(df, stage["keys"])) * KEY_SPACING + times
        total += stage["levels"][codes] if with_level else 0
        order, estimate = np.argsort(places), np.zeros(len(df))
        windows = _windows(stage["places"], stage["sums"], places[order])
        for pull, (sums, counts) in zip(stage["pulls"], windows, strict=False):
            estimate = (sums + pull * estimate) / (counts + pull)
        total[order] += estimate
    return pd.Series(total, index=df.index)


def fit_windows(
    keys: np.ndarray, times: np.ndarray, values: np.ndarray
) -> tuple[dict[str, Any], np.ndarray]:
    """One stage, for times from 0 to 1, and what it leaves of each value when that is left out."""
    places = keys * KEY_SPACING + times  # One sorted line, with a stretch for each key.
    order = np.flatnonzero(keys >= 0)
    order = order[np.argsort(places[order], kind="stable")]
    places, own = places[order], values[order]
    running, estimate, pulls = np.append(0.0, np.cumsum(own)), np.zeros(len(own)), list[float]()
    others = np.zeros(0)
    for sums, counts in _windows(places, running, places):
        if not (counts > 1).any() or (len(pulls) > 1 and np.array_equal(counts, others)):
            break
        pull, estimate = _best_pull(sums - own, counts - 1, estimate, own)
        pulls, others = [*pulls, pull], counts
        if min(pulls[-2:]) >= PULLS[-2] and len(pulls) > 4:
            break
    left = values.copy()
    left[order] -= estimate
    return {"places": places, "sums": running, "pulls": pulls}, left


def _windows(
    places: np.ndarray, running: np.ndarray, at: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for width in 0.3 / NARROWING ** np.arange(TIME_WINDOWS):
        low, high = places.searchsorted(at - width), places.searchsorted(at + width)
        yield running[high] - running[low], high - low


def _best_pull(
    sums: np.ndarray, counts: Any, wider: np.ndarray, values: np.ndarray
) -> tuple[float, np.ndarray]:
    """How many rows the wider estimate is to count for, and the estimate that this gives."""
    some, pulls = slice(None, None, 1 + len(values) // PULL_SAMPLE), PULLS[:, None]
    errors = (sums[some] + pulls * wider[some]) / (counts[some] + pulls) - values[some]
    pull = float(PULLS[np.einsum("ij,ij->i", errors, errors).argmin()])
    return pull, (sums + pull * wider) / (counts + pull)


def _key_places(df: pd.DataFrame, keys: pd.DataFrame) -> np.ndarray:
    """Each row's place among `keys`, or -1 where its key is missing or not there."""
    own, known = key_numbers(df, keys, {name: name for name in keys})
    places = np.full(max(own.max(initial=0), known.max(initial=0)) + 2, -1)
    places[known[known >= 0]] = np.flatnonzero(known >= 0)
    return places[own]


def fit_nearest(
    df: pd.DataFrame, y: pd.Series, latitude: str, longitude: str, by: Sequence[str] = ()
) -> dict[str, Any]:
    """In fit: the mean of a numeric y among the nearest rows with the same `by`.

    The coordinates are degrees, or else two axes in one unit.
    """
    from scipy.spatial import KDTree

    north, start = number(df[latitude]), float(y.astype(float).mean())
    fitted = {
        "columns": [latitude, longitude],
        "squeeze": np.cos(np.radians(north.median())) if north.abs().max() <= 90 else 1.0,
        "apart": 10 * np.nansum([number(df[c]).abs().max() for c in (latitude, longitude)]) + 1,
        "keys": df[list(by)].drop_duplicates() if by else df[[]][:1],
        "start": start,
    }
    points = _points(df, fitted)
    known = np.isfinite(points).all(axis=1) & (points[:, 2] >= 0)
    values = y.to_numpy(float)[known] - start
    fitted |= {"tree": KDTree(points[known]), "values": np.append(values, 0.0), "pulls": []}
    rows = np.arange(0, len(values), 1 + len(values) // PULL_SAMPLE)
    estimate = np.zeros(len(rows))
    for sums, counts in _rings(fitted, points[known][rows], rows):
        pull, estimate = _best_pull(sums, counts, estimate, values[rows])
        fitted["pulls"].append(pull)
    return fitted


def nearest(df: pd.DataFrame, fitted: dict[str, Any]) -> pd.Series:
    """In transform: each row's estimate, which is the overall mean where it has no place."""
    points, total = _points(df, fitted), np.full(len(df), fitted["start"])
    placed = np.flatnonzero(np.isfinite(points).all(axis=1))
    for rows in np.array_split(placed, 1 + len(placed) // NEAREST_BATCH_ROWS):
        estimate = np.zeros(len(rows))
        for pull, (sums, counts) in zip(fitted["pulls"], _rings(fitted, points[rows]), strict=True):
            estimate = (sums + pull * estimate) / (counts + pull)
        total[rows] += estimate
    return pd.Series(total, index=df.index)


def _points(df: pd.DataFrame, fitted: dict[str, Any]) -> np.ndarray:
    north, east = (number(df[name]) for name in fitted["columns"])
    layers = _key_places(df, fitted["keys"]) * fitted["apart"]
    return np.column_stack([north, east * fitted["squeeze"], layers])


def _rings(
    fitted: dict[str, Any], points: np.ndarray, own: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    tree = fitted["tree"]
    found = tree.query(points, NEAREST_COUNTS[0] + 1, distance_upper_bound=fitted["apart"] / 2)[1]
    if own is not None:
        found = np.take_along_axis(found, np.argsort(found == own[:, None], kind="stable"), axis=1)
    for count in NEAREST_COUNTS:
        yield (
            fitted["values"][found[:, :count]].sum(axis=1),
            (found[:, :count] < tree.n).sum(axis=1),
        )

"""An additive score whose weights can be read: each column's value earns points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import number

SCORECARD_ROWS = 20_000
KNOT_QUANTILES = (0.005, 0.1, 0.3, 0.5, 0.7, 0.9, 0.995)
SCORED_LEVELS = 64
BEND_SCALE = 0.5


def fit_scorecard(df: pd.DataFrame, y: pd.Series, columns: Sequence[str]) -> dict[str, Any]:
    """In fit: a ridge scorecard for a numeric y, with points for each column under "points".

    Numbers earn points along a line through a few knots, and categories by level. A positive,
    skewed y is scored on a log scale.
    """
    step = -(-len(df) // SCORECARD_ROWS)
    df, target = df.iloc[::step], y.iloc[::step].to_numpy(float)
    if target.min() > 0 and pd.Series(target).skew() > 1:
        target = np.log(target)
    bases = {name: _basis(df[name]) for name in columns}
    design = np.hstack([rows for _, _, rows in bases.values()])
    owner = np.repeat(np.arange(len(bases)), [rows.shape[1] for _, _, rows in bases.values()])
    centre = design.mean(axis=0)
    design -= centre
    weights = _ridge(design.T @ design, design.T @ (target - target.mean()), target)
    points = {
        name: pd.Series(shape @ weights[owner == place], index=levels)
        for place, (name, (levels, shape, _)) in enumerate(bases.items())
    }
    quantiles = np.quantile(design @ weights + target.mean(), np.linspace(0, 1, 101))
    return {"start": target.mean() - centre @ weights, "points": points, "quantiles": quantiles}


def add_up(df: pd.DataFrame, scorecard: dict[str, Any]) -> pd.Series:
    """In transform: each row's score. Unseen levels earn nothing."""
    total = np.full(len(df), scorecard["start"])
    for name, points in scorecard["points"].items():
        earned = points.to_numpy()
        if points.index.dtype == float:
            values = _floats(df[name])
            along = np.interp(values, points.index[:-1], earned[:-1])
            total += np.where(np.isnan(values), earned[-1], along)
        else:
            codes, levels = pd.factorize(df[name].astype("str"), use_na_sentinel=False)
            total += np.append(earned, 0.0)[points.index.get_indexer(levels)][codes]
    return pd.Series(total, index=df.index)


def band(score: pd.Series, scorecard: dict[str, Any], bands: int) -> pd.Series:
    """In transform: a score's band, from 0 to bands - 1, among the training rows' scores."""
    edges = np.interp(np.arange(1, bands) / bands, np.linspace(0, 1, 101), scorecard["quantiles"])
    return pd.Series(np.searchsorted(edges, score.to_numpy()), index=score.index)


def _floats(column: pd.Series) -> np.ndarray:
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub"
    return column.to_numpy(float) if plain else number(column).to_numpy()


def _basis(column: pd.Series) -> tuple[pd.Index, np.ndarray, np.ndarray]:
    """A column's knots or levels, the terms at each of them, and the terms for each row."""
    if not pd.api.types.is_numeric_dtype(column):
        codes, levels = pd.factorize(column.astype("str"), use_na_sentinel=False)
        common = np.argsort(-np.bincount(codes), kind="stable")[:SCORED_LEVELS]
        return levels[common], np.eye(len(common)), (codes[:, None] == common).astype(float)
    values = _floats(column)
    missing = np.isnan(values)
    known = values[~missing] if not missing.all() else np.zeros(1)
    knots = np.unique(np.quantile(known, KNOT_QUANTILES, method="nearest"))
    hats = np.column_stack([np.interp(values, knots, hat) for hat in np.eye(len(knots))])
    hats[missing] = 0
    share = hats.sum(axis=0) / len(known)
    # Straight trends, in value and in rank, are cheap; bends have to be paid for.
    trends = []
    for trend in (knots, np.cumsum(share) - share / 2):
        centred = trend - share @ trend
        trends.append(centred / (2 * np.sqrt(share @ centred**2) or 1.0))
    shape = np.column_stack([*trends, BEND_SCALE * np.eye(len(knots)), np.zeros(len(knots))])
    shape = np.vstack([shape, np.eye(shape.shape[1])[-1]])
    return pd.Index([*knots, np.nan]), shape, np.column_stack([hats, missing]) @ shape


def _ridge(gram: np.ndarray, moments: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Ridge weights, with the penalty chosen by generalised cross-validation."""
    sizes, directions = np.linalg.eigh(gram)
    sizes, along = sizes.clip(0), directions.T @ moments
    penalties = np.logspace(-1, 4, 26)[:, None]
    explained = (along**2 * (sizes + 2 * penalties) / (sizes + penalties) ** 2).sum(axis=1)
    freedom = 1.4 * (sizes / (sizes + penalties)).sum(axis=1)
    left = np.maximum(len(target) - 1 - freedom, 1e-9)
    errors = (len(target) * target.var() - explained) / left**2
    return directions @ (along / (sizes + penalties[errors.argmin()]))

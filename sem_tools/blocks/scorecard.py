"""An additive score whose weights can be read: each column's value earns points."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import number
from sem_tools.blocks.lookups import as_text

SCORECARD_ROWS = 20_000
KNOT_QUANTILES = (0.005, 0.1, 0.3, 0.5, 0.7, 0.9, 0.995)
SCORED_LEVELS = 64
BEND_SCALE = 0.5
LOG_ODDS_VARIANCE = 0.25
SPARSE_FROM_COLUMNS = 30
SPARSE_FLOOR = 0.3

Basis = tuple[pd.Index, np.ndarray, np.ndarray]
"""A column's knots or levels, the terms at each of them, and the terms for each row."""


def fit_scorecard(df: pd.DataFrame, y: pd.Series, columns: Sequence[str]) -> dict[str, Any]:
    """In fit: a ridge scorecard for a numeric y, with points for each column under "points".

    Numbers earn points along a line through a few knots, and categories by level. A positive,
    skewed y is scored on a log scale.
    """
    step = -(-len(df) // SCORECARD_ROWS)
    df, target = df.iloc[::step], y.iloc[::step].to_numpy(float)
    if target.min() > 0 and pd.Series(target).skew() > 1:
        target = np.log(target)

    def solve(design: np.ndarray, owner: np.ndarray) -> tuple[float, np.ndarray]:
        return target.mean(), _ridge(design.T @ design, design.T @ (target - target.mean()), target)

    return _scorecard({name: spline_basis(df[name]) for name in columns}, solve)


def fit_risk_score(df: pd.DataFrame, y: pd.Series, columns: Sequence[str]) -> dict[str, Any]:
    """In fit: a scorecard for a yes-or-no y, whose points add up to its log odds.

    Zero earns points of its own, as it often stands for "none" or "not measured". Among many
    columns, those that earn little in a first fit are held back in a second.
    """
    from sklearn.linear_model import LogisticRegression

    step = -(-len(df) // SCORECARD_ROWS)
    df, target = df.iloc[::step], y.iloc[::step].to_numpy(bool)

    def solve(design: np.ndarray, owner: np.ndarray) -> tuple[float, np.ndarray]:
        if target.all() or not target.any():
            return 0.0, np.zeros(len(owner))
        model, scale = LogisticRegression(C=LOG_ODDS_VARIANCE, max_iter=1000), np.ones(len(owner))
        if len(columns) > SPARSE_FROM_COLUMNS:
            first = _ridge(design.T @ design, design.T @ (target - target.mean()), target)
            earned = np.sqrt(np.bincount(owner, first**2))
            scale = (earned / (earned.mean() or 1.0) + SPARSE_FLOOR)[owner]
            scale *= SPARSE_FROM_COLUMNS / len(columns) / np.sqrt(np.mean(scale**2))
        model.fit(design * scale, target)
        return model.intercept_[0], model.coef_[0] * scale

    return _scorecard({name: spline_basis(df[name], zero_apart=True) for name in columns}, solve)


def _scorecard(
    bases: dict[str, Basis], solve: Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]
) -> dict[str, Any]:
    design = np.hstack([rows for _, _, rows in bases.values()])
    owner = np.repeat(np.arange(len(bases)), [rows.shape[1] for _, _, rows in bases.values()])
    centre = design.mean(axis=0)
    design -= centre
    typical, weights = solve(design, owner)
    points = {
        name: pd.Series(shape @ weights[owner == place], index=levels)
        for place, (name, (levels, shape, _)) in enumerate(bases.items())
    }
    quantiles = np.quantile(design @ weights + typical, np.linspace(0, 1, 101))
    return {"start": typical - centre @ weights, "points": points, "quantiles": quantiles}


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
            codes, levels = pd.factorize(as_text(df[name]), use_na_sentinel=False)
            total += np.append(earned, 0.0)[points.index.get_indexer(levels)][codes]
    return pd.Series(total, index=df.index)


def band(score: pd.Series, scorecard: dict[str, Any], bands: int | Sequence[float]) -> pd.Series:
    """In transform: a score's band, from 0, among the training rows' scores.

    `bands` is a number of equal bands, or the quantiles at which to cut.
    """
    cuts = np.arange(1, bands) / bands if isinstance(bands, int) else np.asarray(bands, float)
    edges = np.interp(cuts, np.linspace(0, 1, 101), scorecard["quantiles"])
    return pd.Series(np.searchsorted(edges, score.to_numpy()), index=score.index)


def _floats(column: pd.Series) -> np.ndarray:
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub"
    return column.to_numpy(float) if plain else number(column).to_numpy()


def spline_basis(column: pd.Series, zero_apart: bool = False) -> Basis:
    if not pd.api.types.is_numeric_dtype(column):
        codes, levels = pd.factorize(as_text(column), use_na_sentinel=False)
        common = np.argsort(-np.bincount(codes), kind="stable")[:SCORED_LEVELS]
        return levels[common], np.eye(len(common)), (codes[:, None] == common).astype(float)
    values = _floats(column)
    missing = np.isnan(values)
    known = values[~missing] if not missing.all() else np.zeros(1)
    knots = np.unique(np.quantile(known, KNOT_QUANTILES, method="nearest"))
    apart = zero_apart and len(knots) > 2 and knots[0] == 0
    if apart:
        knots = np.union1d(knots, [known[known > 0].min()])
    hats = np.column_stack([np.interp(values, knots, hat) for hat in np.eye(len(knots))])
    hats[missing] = 0
    share = hats.sum(axis=0) / len(known)
    # Straight trends, in value and in rank, are cheap; bends have to be paid for.
    trends = []
    for trend in (knots, np.cumsum(share) - share / 2):
        centred = trend - share @ trend
        trends.append(centred / (2 * np.sqrt(share @ centred**2) or 1.0))
    bends = np.diag([1.0 if apart else BEND_SCALE, *[BEND_SCALE] * (len(knots) - 1)])
    shape = np.column_stack([*trends, bends, np.zeros(len(knots))])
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

"""The six indicators behind the metric reward, all taken on validation rows."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.stats import ks_2samp

from sem_tools.blocks import number
from sem_tools.tables import kind_of

if TYPE_CHECKING:
    from sem_tools import Study
    from sem_tools.trials import Trial

BINS = 10
MAX_ROWS = 10_000
MAX_CLASSES = 10


class Indicators(BaseModel):
    gain: float
    """Over the parent trial, in the study's metric: AUC unless it says otherwise."""
    ks: float
    """How far the feature's distribution differs between classes, or high and low targets."""
    information: float
    """Information value; in regression, the share of variance that the feature explains."""
    stability: float
    """1 / (1 + PSI) between earlier and later rows; 1 where the problem has no time."""
    importance: float
    """Permutation importance: the score lost when the feature is shuffled."""
    redundancy: float
    """Its largest absolute rank correlation with a column that the model already has."""


def indicators_of(study: "Study", trial: "Trial", parent: "Trial") -> Indicators:
    """For the columns that `trial` adds to `parent`. Several add up, or else are averaged."""
    assert trial.score and parent.score
    evaluator, folds = study.evaluator, range(len(trial.score.folds))
    parts = [evaluator.transformer.after(trial.steps, fold) for fold in folds]
    rows = np.concatenate([evaluator.folds[fold].valid for fold in folds])
    every = slice(None, None, -(-len(rows) // MAX_ROWS))
    df, rows = pd.concat([part.valid for part in parts], ignore_index=True)[every], rows[every]
    added = [name for name in parts[0].reasons if name not in parent.features]
    goals, times = target_columns(study, rows), study.data.splitter.times
    regression = study.data.goal.target.task == "regression"
    sides = goals > np.median(goals) if regression else goals > 0
    later = None if times is None else times[rows] > np.median(times[rows])
    ranks = ranks_of(df.drop(columns=[*added, *study.data.setup.hidden]))

    def measured(values: pd.Series) -> tuple[Any, ...]:
        bins = bins_of(values)
        return (
            np.mean([_ks(values, bins, side) for side in sides.T]),
            explained_share(values, goals)
            if regression
            else np.mean([_divergence(bins, side) for side in sides.T]),
            1.0 if later is None else 1 / (1 + _divergence(bins, later)),
            max(likeness(values, ranks), default=0.0),
        )

    ks, information, stability, redundancy = np.mean([measured(df[n]) for n in added], axis=0)
    return Indicators(
        gain=trial.score.gain_over(parent.score).value,
        ks=ks,
        information=information,
        stability=stability,
        importance=sum(trial.permutation_importance.get(name, 0.0) for name in added),
        redundancy=redundancy,
    )


def target_columns(study: "Study", rows: np.ndarray) -> np.ndarray:
    """The target as numbers: one column, or one for each of the commonest classes."""
    target = study.data.goal.target
    values = target.values[rows][:, None]
    if target.task == "multiclass":
        values = values == np.argsort(-np.bincount(values[:, 0]), kind="stable")[:MAX_CLASSES]
    return values.astype(float)


def bins_of(values: pd.Series) -> np.ndarray:
    """Deciles, or the commonest levels and the rest. Missing values have a bin of their own."""
    if kind_of(values) in ("number", "date") and values.nunique() > BINS:
        places = values.rank(method="min").to_numpy(float, na_value=np.nan)
        return np.nan_to_num((places - 1) * BINS // values.count(), nan=BINS).astype(int)
    common = values.value_counts().index[: 2 * BINS]
    return np.where(values.isna(), 0, common.get_indexer(values) + 2)


def explained_share(values: pd.Series, goals: np.ndarray) -> float:
    """The target's variance between the column's bins, less what chance would put there."""
    bins, centred = bins_of(values), goals - goals.mean(axis=0)
    sizes = np.bincount(bins)
    between = sum((np.bincount(bins, goal) ** 2 / sizes.clip(1)).sum() for goal in centred.T)
    by_chance = (np.count_nonzero(sizes) - 1) / len(bins)
    return max(0.0, float(between / ((centred**2).sum() or 1.0)) - by_chance)


def _shares(bins: np.ndarray, side: np.ndarray, extra: float) -> list[np.ndarray]:
    used = np.bincount(bins) > 0
    counts = (np.bincount(bins, mask)[used] + extra for mask in (side, ~side))
    return [count / count.sum() for count in counts]


def _divergence(bins: np.ndarray, side: np.ndarray) -> float:
    """Information value when the sides are classes, and PSI when they are periods."""
    if side.all() or not side.any():
        return 0.0
    one, other = _shares(bins, side, 0.5)
    return float(((one - other) * np.log(one / other)).sum())


def _ks(values: pd.Series, bins: np.ndarray, side: np.ndarray) -> float:
    if side.all() or not side.any():
        return 0.0
    if kind_of(values) not in ("number", "date"):  # Levels have no order, so take the best one.
        return float(np.abs(np.subtract(*_shares(bins, side, 0))).sum() / 2)
    places = values.rank(method="dense", na_option="top").to_numpy(int)
    return float(ks_2samp(places[side], places[~side], method="asymp").statistic)


def ranks_of(df: pd.DataFrame) -> pd.DataFrame:
    return df.select_dtypes(["number", "bool"]).astype(float).rank()


def likeness(values: pd.Series, ranks: pd.DataFrame) -> pd.Series:
    """The absolute rank correlation with each of those columns."""
    with np.errstate(all="ignore"):
        return ranks.corrwith(number(values).rank()).abs().fillna(0.0)

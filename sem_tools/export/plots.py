"""Each feature against the target, as points for the report."""

from typing import Any

import numpy as np
import pandas as pd

from sem_tools.operators.step import column_steps
from sem_tools.trials.state import StudyState
from sem_tools.trials.trial import Trial

BINS = 10
PLOTTED_FEATURES = 40
LEFT, WIDTH, TOP, HEIGHT = 70, 620, 10, 70


def feature_plots(study: StudyState, trial: Trial) -> dict[str, dict[str, Any]]:
    """On the validation rows of the search, where features are made as they will be in use."""
    if not trial.features or not study.disclosure.shows_values:
        return {}
    evaluator, target = study.evaluator, study.data.goal.target
    steps = column_steps(trial.steps)
    folds = range(len(evaluator.folds))
    df = pd.concat(
        [evaluator.transformer.after(steps, fold).valid for fold in folds], ignore_index=True
    )
    y = target.values[np.concatenate([fold.valid for fold in evaluator.folds])]
    if target.labels is None:
        targets = pd.DataFrame({f"Mean {study.problem.target}": y})
    else:
        classes = list(enumerate(target.labels))[target.task == "binary" :]
        targets = pd.DataFrame(
            {f"Share with {study.problem.target} {label}": y == code for code, label in classes}
        )
    return {name: _plot(df[name], targets) for name in list(trial.features)[:PLOTTED_FEATURES]}


def _plot(column: pd.Series, targets: pd.DataFrame) -> dict[str, Any]:
    """Of many classes, it shows the one that the feature moves most."""
    bins, labels, ordered = _bins(column)
    means = targets.groupby(bins).mean()
    means, sizes = means[(means.max() - means.min()).idxmax()], bins.value_counts()
    low, high = means.min(), means.max()
    points = [
        {
            "x": round(LEFT + WIDTH * (place + 0.5) / len(means), 1),
            "y": round(TOP + HEIGHT * ((high - mean) / (high - low) if high > low else 0.5), 1),
            "label": labels[key],
            "mean": mean,
            "rows": sizes[key],
        }
        for place, (key, mean) in enumerate(means.items())
    ]
    return {
        "title": means.name,
        "low": low,
        "high": high,
        "points": points,
        "line": points[:ordered],
    }


def _bins(column: pd.Series) -> tuple[pd.Series, list[str], int]:
    """Each row's bin, the bins' labels, and how many of the first bins lie on a scale."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.astype(float)
        tenths = values if values.nunique() <= BINS else np.ceil(BINS * values.rank(pct=True))
        bins = pd.Series(pd.factorize(tenths, sort=True)[0])
        labels = [
            f"{middle:,.0f}" if abs(middle) >= 1000 else f"{middle:.3g}"
            for middle in values[bins >= 0].groupby(bins).median()
        ]
        return bins.mask(bins < 0, len(labels)), [*labels, "missing"], len(labels)
    cells = column.astype("str").fillna("missing")
    common = cells.value_counts().index[: BINS - 2]
    bins = pd.Series(common.get_indexer(cells))
    return bins.mask(bins < 0, len(common)), [*common, "others"], 0

"""Finds columns that predict the target almost perfectly on their own."""

import numpy as np
import pandas as pd

from sem_tools.evaluation.dataset import Dataset
from sem_tools.tables.splits import codes

MAX_ROWS = 6000
EXPLAINED = 0.9
EXPLAINED_NUMBERS = 0.97


def leaky_columns(data: Dataset, rows: np.ndarray) -> list[str]:
    """Columns from which a tree explains nearly all of the target's variance on other rows."""
    from sklearn.tree import DecisionTreeRegressor

    generator = np.random.default_rng(0)
    rows, units = generator.permutation(rows)[:MAX_ROWS], data.splitter.units
    target = data.goal.target
    learn = (np.arange(len(rows)) if units is None else pd.factorize(units[rows])[0]) % 4 > 0
    values = target.values[rows]
    if target.labels is None:
        # Ranks, so that a few extreme rows can neither hide nor fake a leak.
        y, enough = pd.Series(values).rank().to_numpy()[:, None], EXPLAINED_NUMBERS
    else:
        y, enough = np.eye(len(target.labels))[values], EXPLAINED
    spread = ((y[~learn] - y[learn].mean(axis=0)) ** 2).sum()
    found = []
    for name, column in data.X.drop(columns=data.setup.hidden).iloc[rows].items():
        x = codes(column)[:, None]
        tree = DecisionTreeRegressor(min_samples_leaf=3, max_leaf_nodes=256).fit(x[learn], y[learn])
        errors = y[~learn] - tree.predict(x[~learn]).reshape(-1, y.shape[1])
        if (errors**2).sum() < (1 - enough) * spread:
            found.append(str(name))
    return found


def leakage_warning(name: str) -> str:
    return (
        f"{name!r} alone all but gives the target away, which looks like leakage. If it is not known "
        "at prediction time, exclude it: scores with it would not hold in use."
    )

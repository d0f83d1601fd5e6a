"""Chooses a few of thousands of features together, by boosting on all of them at once."""

import numpy as np
import pandas as pd

from sem_tools.features.boosting import boosters
from sem_tools.parallel import cores

SIFTED_ROWS = 10_000
FINALISTS = 5
ALIKE = 0.97
ROUNDS = 100


def choose_together(
    X: np.ndarray, count: int, targets: np.ndarray, is_binary: bool, most: int
) -> list[int]:
    """Which of the first `count` features to keep, best first. The others are the table's columns.

    `X` has a row for each feature, and its columns are in order of time, if there is one.
    """

    def best(features: np.ndarray, size: int, step: int, share: float) -> np.ndarray:
        cells = X[np.append(features, np.arange(count, len(X))), ::step].T
        settings = {
            "objective": "binary" if is_binary else "l2",
            # Small trees with random splits, each on a few features, favour no lucky threshold.
            "num_leaves": 5,
            "extra_trees": True,
            "learning_rate": 0.06,
            "colsample_bytree": min(1.0, max(share, 10 / cells.shape[1])),
            "max_bin": 31,
            "bin_construct_sample_cnt": 2000,
            "min_data_in_leaf": int(np.clip(len(cells) // 100, 10, 100)),
            "lambda_l2": 10,
            "num_threads": cores(),
        }
        recency = np.linspace(0.3, 1.7, len(cells))
        fitted = boosters(cells, targets[::step], ROUNDS, recency, **settings)
        gains = np.sum([each.feature_importance("gain") for each in fitted], axis=0)[
            : len(features)
        ]
        order = np.argsort(-gains, kind="stable")[:size]
        return features[order[gains[order] > 0]]

    step = -(-X.shape[1] // SIFTED_ROWS)
    kept = _unlike(X, best(np.arange(count), FINALISTS * most, step, max(0.08, 100 / len(X))))
    return best(best(kept, 2 * most, 1, 0.15), most, 1, 0.15).tolist()


def _unlike(X: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """Without the features that order the rows as an earlier one does."""
    if len(ranked) < 2:
        return ranked
    ranks = pd.DataFrame(X[ranked, :: 1 + X.shape[1] // 2000].T).rank(na_option="top").to_numpy()
    with np.errstate(all="ignore"):
        return ranked[~np.tril(np.abs(np.corrcoef(ranks.T)) > ALIKE, -1).any(axis=1)]

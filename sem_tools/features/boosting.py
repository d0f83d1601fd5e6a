"""Small boosters that rank columns: by their use for a target, and by what they add to a model."""

from typing import Any

import numpy as np

RANKING_ROWS = 10_000
LEARNING_ROWS, CHECKING_ROWS = 30_000, 12_000
SETTINGS = {
    "num_leaves": 15,
    "max_bin": 63,
    "verbose": -1,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
}


def split_gains(X: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each column's use to a booster, which also sees pure interactions."""
    some = slice(None, None, -(-len(X) // RANKING_ROWS))
    fitted = boosters(X[some], targets[some], 30, learning_rate=0.2)
    return np.sum([booster.feature_importance("gain") for booster in fitted], axis=0)


def added_information(
    X: np.ndarray, errors: np.ndarray, new_X: np.ndarray, new_errors: np.ndarray, count: int
) -> np.ndarray:
    """For each of the first `count` columns, the share of a model's squared errors on new rows that
    it explains. One that restates what the model knows explains none, however well it predicts.
    """
    some, new = slice(-LEARNING_ROWS, None), slice(None, None, -(-len(new_X) // CHECKING_ROWS))
    new_X, new_errors, added = new_X[new], new_errors[new], np.zeros(count)
    order = np.random.default_rng(0).permutation(len(new_X))
    settings = {
        "learning_rate": 0.06,
        "feature_fraction_bynode": 0.4,
        "min_data_in_leaf": int(np.clip(len(X) // 100, 10, 100)),
    }
    for booster, left in zip(
        boosters(X[some], errors[some], 40, None, **settings), new_errors.T, strict=True
    ):
        usual = booster.predict(new_X, num_threads=1)
        for place in np.flatnonzero(booster.feature_importance()[:count]):
            shuffled = new_X.copy()
            shuffled[:, place] = new_X[order, place]
            added[place] += (usual - booster.predict(shuffled, num_threads=1)) @ left
    return added / ((new_errors**2).sum() or 1.0)


def boosters(
    X: np.ndarray,
    targets: np.ndarray,
    rounds: int,
    weights: np.ndarray | None = None,
    **settings: Any,
) -> list[Any]:
    """One for each column of `targets`."""
    import lightgbm

    settings = SETTINGS | settings
    data, rounds = (
        lightgbm.Dataset(X, weight=weights, params=settings),
        int(rounds / targets.shape[1] ** 0.5),
    )
    return [lightgbm.train(settings, data.set_label(goal), rounds) for goal in targets.T]

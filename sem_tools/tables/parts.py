"""The two ways to number rows by part. A study's folds and an export's inner folds share them."""

import numpy as np


def parts_in_time(times: np.ndarray, count: int) -> np.ndarray:
    """Parts of about equal size, later rows in higher ones. A moment is never parted."""
    return np.searchsorted(np.sort(times), times) * count // len(times)


def parts_at_random(units: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Parts with about as many units each. `units` are codes from 0, and none is parted."""
    return np.random.default_rng(seed).permutation(units.max(initial=-1) + 1)[units] % count


def first_known(times: np.ndarray, horizon: float) -> np.ndarray:
    """For each time, the number of the first distinct one that is `horizon` or more later."""
    return np.searchsorted(np.unique(times), times + horizon)

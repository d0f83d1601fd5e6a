"""The user's own scikit-learn splitter: its folds are taken as they are, or it is refused."""

import copy
import warnings
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.errors import InputError
from sem_tools.evaluation.target import Target
from sem_tools.tables.splits import Fold, Splitter

MIN_FOLDS, MAX_FOLDS = 3, 50


def split_rows(cv: Any, X: Any, y: Any, is_classes: bool, **arguments: Any) -> list[Fold]:
    """The folds of anything that scikit-learn takes as `cv`."""
    from sklearn.model_selection import check_cv

    if getattr(cv, "random_state", 0) is None:  # Each call would seal other rows.
        cv = copy.copy(cv)
        cv.random_state = 0
    try:
        with warnings.catch_warnings(action="ignore"):
            splits = check_cv(cv, y, classifier=is_classes).split(X, y, **arguments)
            everyone = np.arange(len(X))
            folds = [Fold(everyone[a], everyone[b]) for a, b in islice(splits, MAX_FOLDS + 1)]
    except (ValueError, TypeError, IndexError) as error:
        advice = " Name its groups' column in `group`." if "'groups'" in str(error) else ""
        raise InputError(f"`cv` cannot split this table: {error}{advice}") from error
    if not MIN_FOLDS <= len(folds) <= MAX_FOLDS:
        raise InputError(
            f"`cv` must give {MIN_FOLDS} to {MAX_FOLDS} splits: the last one judges, and the "
            "search needs two more."
        )
    return folds


def with_user_folds(splitter: Splitter, cv: Any, X: pd.DataFrame, target: Target) -> Splitter:
    groups, times, units = splitter.groups, splitter.times, splitter.units
    folds = []
    for fold in split_rows(cv, X, target.values, target.labels is not None, groups=groups):
        train, valid = (np.unique(rows[target.known[rows]]) for rows in fold)
        if np.isin(train, valid).any():
            raise InputError("`cv` puts a row on both sides of a split.")
        if units is not None:
            train = train[~np.isin(units[train], units[valid])]
        if not (len(train) and len(valid)):
            raise InputError("`cv` leaves one side of a split with no labelled row.")
        if times is not None and times[train].max() > times[valid].min():
            raise InputError("`cv` trains on later rows than it scores; leave out it or `time`.")
        if times is None and groups is not None and np.isin(groups[train], groups[valid]).any():
            raise InputError("`cv` puts a group on both sides of a split; leave out it or `group`.")
        folds.append(Fold(train, valid))
    if times is None and all(fold.train.max() < fold.valid.min() for fold in folds):
        times = np.arange(len(X))  # It takes the rows to be in order of time.
    return replace(splitter, given=folds, times=times)

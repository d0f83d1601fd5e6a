"""Reads the target column: which task it poses, and whether it can be learned at all."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.errors import InputError
from sem_tools.problem import Task
from sem_tools.tables.columns import kind_of, listed

MIN_ROWS = 50
MIN_CLASS_ROWS = 10
MAX_CLASSES = 100
MAX_GUESSED_CLASSES = 10


@dataclass(frozen=True)
class Target:
    task: Task
    values: np.ndarray
    """Numbers, or codes into `labels`. In a binary task code 1 is the positive class."""
    known: np.ndarray
    labels: np.ndarray | None = None


@dataclass(frozen=True)
class Prediction:
    """For regression the predicted values; for classes a column of scores for each class."""

    values: np.ndarray
    chosen: np.ndarray | None = None

    def __getitem__(self, rows: Any) -> "Prediction":
        return Prediction(self.values[rows], None if self.chosen is None else self.chosen[rows])


def read_target(column: pd.Series, task: Task | None, positive: str | None) -> Target:
    name, numeric = column.name, kind_of(column) == "number"
    filled = column.dropna()
    if len(filled) < MIN_ROWS:
        raise InputError(
            f"There are too few rows: {len(filled)} have a value in {name!r}, "
            f"and at least {MIN_ROWS} are needed."
        )
    distinct = filled.nunique()
    if distinct == 1:
        raise InputError(f"The target {name!r} is constant, so there is nothing to predict.")
    if numeric and not np.isfinite(filled.astype(float)).all():
        raise InputError(f"The target {name!r} holds infinite values; remove or cap them.")
    whole = numeric and (filled.astype(float) % 1 == 0).all()
    guess_numbers = numeric and (distinct > MAX_GUESSED_CLASSES or (distinct > 2 and not whole))
    if task == "regression" or (task is None and guess_numbers):
        if not numeric:
            raise InputError(f"Regression needs numbers, and the target {name!r} holds text.")
        return Target(
            "regression", column.to_numpy(float, na_value=np.nan), column.notna().to_numpy()
        )
    if task == "binary" and distinct > 2:
        raise InputError(f"The target {name!r} has {distinct} values, so it is not binary.")
    return _classes(column if whole else column.astype("str"), positive)


def _classes(column: pd.Series, positive: str | None) -> Target:
    name, counts = column.name, column.value_counts().sort_index()
    labels = counts.index
    if len(labels) > min(MAX_CLASSES, counts.sum() / 4):
        raise InputError(
            f"The target {name!r} has {len(labels):,} different values, too many for classes; "
            "if it is a quantity, make every cell a plain number."
        )
    folded = labels.astype("str").str.strip().str.casefold()
    if folded.has_duplicates:
        twins = listed(labels[folded == folded[folded.duplicated()][0]])
        raise InputError(
            f"The target {name!r} spells one class in several ways ({twins}); use one."
        )
    if counts.nlargest(2).min() < MIN_CLASS_ROWS:
        raise InputError(
            f"There are too few rows: {name!r} needs two classes of at least {MIN_CLASS_ROWS} rows."
        )
    if len(labels) == 2:
        if positive is None:
            by_value = kind_of(column) == "number" or {"yes", "true"} & set(folded)
            place = 1 if by_value else 1 - int(counts.iloc[::-1].argmin())
        elif positive.casefold() in folded:
            place = folded.get_loc(positive.casefold())
        elif kind_of(column) == "number" and (same := labels == _number(positive)).any():
            place = int(same.argmax())
        else:
            raise InputError(f"`positive` must be {listed(labels.tolist(), 'or')}.")
        labels = labels[[1 - place, place]]
    values = labels.get_indexer(column)
    task: Task = "binary" if len(labels) == 2 else "multiclass"
    return Target(task, values, values >= 0, np.array(labels.tolist()))


def _number(text: str) -> float:
    """A gap makes floats of whole numbers and flags, so 1, 1.0 and true name one class."""
    return pd.to_numeric({"true": 1, "false": 0}.get(text.casefold(), text), errors="coerce")

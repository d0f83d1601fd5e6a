"""Scores stored predictions. Inside the product a greater score is always better."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from sem_tools.errors import InputError
from sem_tools.evaluation.target import Prediction
from sem_tools.problem import Task
from sem_tools.tables.columns import listed

ALIASES = {
    "auc": "roc_auc",
    "rmse": "neg_root_mean_squared_error",
    "rmsle": "neg_root_mean_squared_log_error",
    "mae": "neg_mean_absolute_error",
    "mse": "neg_mean_squared_error",
    "log_loss": "neg_log_loss",
}
RowsScore = Callable[[np.ndarray], float]


@dataclass(frozen=True)
class Metric:
    name: str
    scorer: Callable[..., float]
    classes: np.ndarray | None
    """The labels that the scorer expects, by class code."""
    is_loss: bool
    perfect: float | None
    is_custom: bool = False
    """The user's own scorer, whose name says nothing of what it computes."""

    def shown(self, score: float) -> float:
        """A score in the metric's usual sign."""
        return -score if self.is_loss else score

    def error_removed(self, gain: float, baseline: float) -> float | None:
        if self.perfect is None or self.perfect <= baseline:
            return None
        return gain / (self.perfect - baseline)

    def on_rows(
        self,
        y: np.ndarray,
        prediction: Prediction,
        weights: np.ndarray | None,
        X: pd.DataFrame | None = None,
    ) -> RowsScore:
        """A function that scores the rows of a mask. `y` holds class codes or numbers, and `X` the inputs,
        which only a custom scorer reads.
        """
        ones = np.ones(len(y)) if weights is None else weights
        if self.name == "roc_auc" and not self.is_custom:
            return _auc_on_rows(y, prediction.values, ones)
        if self.name == "rmse" and not self.is_custom:
            squares = (y - prediction.values) ** 2
            return lambda mask: -float(np.sqrt(np.average(squares[mask], weights=ones[mask])))
        truth = y if self.classes is None else self.classes[y]
        inputs = pd.DataFrame(index=range(len(y))) if X is None else X

        def score(mask: np.ndarray) -> float:
            rows, extra = inputs[mask], {} if weights is None else {"sample_weight": weights[mask]}
            replay = _Regressor if self.classes is None else _Classifier
            model = replay(rows, prediction[mask], self.classes)
            return float(self.scorer(model, rows, truth[mask], **extra))

        return score


def choose_metric(metric: Any, task: Task, labels: np.ndarray | None) -> Metric:
    """From None, a scikit-learn scoring name, or a scorer such as `make_scorer` returns."""
    if callable(metric):
        function = getattr(metric, "_score_func", metric)
        is_loss = getattr(metric, "_sign", 1) < 0
        shown = getattr(function, "__name__", "score")
        return Metric(shown, metric, labels, is_loss, perfect=None, is_custom=True)
    wanted = (metric or ("rmse" if task == "regression" else "auc")).strip().lower()
    names = get_scorer_names()
    name = next((n for n in (ALIASES.get(wanted), wanted, f"neg_{wanted}") if n in names), None)
    if name is None:
        raise InputError(
            f"There is no metric named {metric!r}; use {listed(ALIASES, 'or')}, "
            "or another scikit-learn scoring name."
        )
    for_numbers = any(part in name for part in ("error", "r2", "variance", "deviance"))
    if for_numbers != (task == "regression"):
        raise InputError(
            f"The metric {metric!r} does not suit a {task} task; set `task` or `metric`."
        )
    is_loss = name.startswith("neg_")
    short = {long: alias for alias, long in ALIASES.items() if is_loss}
    codes = None if labels is None else np.arange(len(labels))
    name = "roc_auc" if name == "roc_auc_ovr" else name
    shown = short.get(name, name.removeprefix("neg_"))
    return Metric(shown, get_scorer(name), codes, is_loss, 0.0 if is_loss else 1.0)


def _auc_on_rows(y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> RowsScore:
    """One-against-the-rest AUC over the classes present. It sorts once, however many masks follow."""
    classes = [1] if scores.shape[1] == 2 else np.unique(y)
    ranked = [(y == c, np.unique(scores[:, c], return_inverse=True)[1]) for c in classes]

    def score(mask: np.ndarray) -> float:
        areas = []
        for positive, ranks in ranked:
            ups = np.bincount(ranks, weights * (mask & positive))
            downs = np.bincount(ranks, weights * (mask & ~positive))
            if pairs := ups.sum() * downs.sum():
                areas.append((ups * (np.cumsum(downs) - downs / 2)).sum() / pairs)
        return float(np.mean(areas)) if areas else float("nan")

    return score


class _Replay(BaseEstimator):
    """Stands for the fitted model before a scorer, which may read the rows but not change them."""

    def __init__(self, rows: pd.DataFrame, prediction: Prediction, labels: Any) -> None:
        self.rows, self.prediction, self.labels = rows, prediction, labels

    def _for(self, X: Any) -> Prediction:
        if X is not self.rows and not self.rows.equals(X):
            raise ValueError("the scorer asks for predictions on rows other than those given to it")
        return self.prediction


class _Regressor(RegressorMixin, _Replay):
    def predict(self, X: Any) -> np.ndarray:
        return self._for(X).values


class _Classifier(ClassifierMixin, _Replay):
    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self.labels)

    def predict(self, X: Any) -> np.ndarray:
        return self.labels[self._for(X).chosen]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._for(X).values[:, np.argsort(self.labels)]

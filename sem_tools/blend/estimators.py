"""Boosted trees, an additive model and a kernel model, weighted by their out-of-fold errors."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from sem_tools.blend.levels import Cells
from sem_tools.blend.smoothers import AdditiveRidge, KernelRidge, SmoothKernelRidge
from sem_tools.blend.trees import BaggedTrees

CELLS_PER_THREAD = 300_000  # Below this, threads spend their time waiting for each other.
BAGGED_FOLDS = 4
QUICK_ROUNDS = 200
ONE_BOOSTER_FROM_ROWS = 50_000
RANDOM_SPLITS_UP_TO_WORK = 40_000
SMALL_ROWS = 2000
SMOOTH_KERNEL_COLUMNS = 20
WEIGHING_ROWS = 10_000
EQUAL_WEIGHTS_ROWS = 60
LEAST_WEIGHT = 0.02


class Blend(BaseEstimator):
    """Takes numbers, with gaps, and pandas categories.

    The parameters from `n_estimators` to `max_bin` are LightGBM's, and None suits them to the
    table; `booster_params` holds any others. Early stopping picks the rounds, up to `n_estimators`.
    `quick` fits one booster, and on few rows the additive model, in about a fifth of the time.
    """

    def __init__(
        self,
        n_estimators: int = 500,
        learning_rate: float | None = None,
        num_leaves: int | None = None,
        max_depth: int | None = None,
        min_child_samples: int | None = None,
        colsample_bytree: float | None = None,
        subsample: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        max_bin: int | None = None,
        booster_params: dict[str, Any] | None = None,
        class_weight: Any = None,
        quick: bool = False,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.num_leaves = num_leaves
        self.max_depth = max_depth
        self.min_child_samples = min_child_samples
        self.colsample_bytree = colsample_bytree
        self.subsample = subsample
        self.reg_alpha = reg_alpha
        self.reg_lambda = reg_lambda
        self.max_bin = max_bin
        self.booster_params = booster_params
        self.class_weight = class_weight
        self.quick = quick
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, X: Any, targets: np.ndarray, weights: Any, objective: str) -> Self:
        cells = self._cells(X, reset=True)
        check_consistent_length(cells.numbers, targets, weights)
        if not weights.any():
            raise ValueError("Every sample weight is zero.")
        if not weights.all():
            cells, targets, weights = cells[weights > 0], targets[weights > 0], weights[weights > 0]
        if len(cells) < 2:
            raise ValueError("1 sample is too few to learn from.")
        weights = weights / weights.mean()
        self.members_: list[Any] = list(self._trees(cells, targets, objective))
        predicted = [trees.fit_predict(cells, targets, weights) for trees in self.members_]
        gains = np.sum([trees.importances_ for trees in self.members_], axis=0)
        # The more columns there are, the more of them are noise.
        relevance = (gains / (gains.mean() or 1.0)) ** (0.5 if len(gains) < 30 else 0.75) + 0.1
        rows = np.flatnonzero(~np.isnan(predicted[0][:, 0]))
        learned = np.arange(len(cells)) if len(cells) <= WEIGHING_ROWS else rows
        learned = learned[:: -(-len(learned) // WEIGHING_ROWS)]
        kinds: list[type] = [] if self.quick and len(cells) > WEIGHING_ROWS else [AdditiveRidge]
        if len(cells) <= SMALL_ROWS and not self.quick:
            kinds += [KernelRidge, SmoothKernelRidge][: 1 + (len(gains) <= SMOOTH_KERNEL_COLUMNS)]
        for kind in kinds:
            self.members_.append(kind(relevance / np.mean(relevance**2) ** 0.5, objective != "l2"))
            predicted.append(np.full(targets.shape, np.nan))
            predicted[-1][learned] = self.members_[-1].fit_predict(
                cells[learned], targets[learned], weights[learned]
            )
        rows = np.intersect1d(rows, learned)
        errors = [
            ((each - targets)[rows] * weights[rows, None] ** 0.5).ravel() for each in predicted
        ]
        self.weights_ = _blend_weights(np.array(errors), len(rows))
        return self

    def _predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        cells, members = self._cells(X, reset=False), zip(self.weights_, self.members_, strict=True)
        return np.sum([weight * each.predict(cells) for weight, each in members if weight], axis=0)

    def _trees(self, cells: Cells, targets: np.ndarray, objective: str) -> Iterator[BaggedTrees]:
        (rows, outputs), columns = targets.shape, self.n_features_in_
        seed, work = self.random_state or 0, rows * columns * outputs
        order = np.random.default_rng(seed).permutation(rows)
        order = order[np.lexsort(targets[order].T)]  # Dealt in this order, folds are stratified.
        if self.quick or rows >= ONE_BOOSTER_FROM_ROWS:
            held_out = [np.sort(order[:: max(6, rows // WEIGHING_ROWS)])]
        else:
            held_out = [np.sort(order[f::BAGGED_FOLDS]) for f in range(min(BAGGED_FOLDS, rows))]
        rate = np.interp(np.log10(work), [4.3, 5, 7], [0.06, 0.09, 0.12]) * outputs**0.2
        by_node = np.clip(1.8 / columns**0.5, 0.25, 0.6)
        by_column = min(1.0, 15 / columns**0.5 / outputs**0.25)
        suited = {
            "objective": objective,
            "num_class": outputs,
            "learning_rate": rate * (1.4 if self.quick else 1),
            "num_leaves": int(np.clip(rows**0.5 / 4.5, 8, 63)),
            "min_child_samples": int(np.clip(rows // 10, 1, 10)),
            "min_data_in_bin": 1 if rows < 100 else 3,
            "feature_fraction_bynode": by_node,
            "colsample_bytree": by_column,
            "subsample": 0.8 if 20 < rows < WEIGHING_ROWS else 1.0,
            "subsample_freq": 1,
            "reg_lambda": 3.0,
            "max_bin": int(np.clip(rows // 20, 31, 255)),
            "seed": seed,
            "num_threads": self.n_jobs or (1 if rows * columns < CELLS_PER_THREAD else 0),
            "deterministic": True,
            "force_col_wise": True,
            "verbose": -1,
        }
        own = ("n_estimators", "booster_params", "class_weight", "quick", "random_state", "n_jobs")
        given = {k: v for k, v in self.get_params().items() if v is not None and k not in own}
        given |= self.booster_params or {}
        by_tree = {"feature_fraction_bynode": 1.0, "colsample_bytree": by_node * by_column}
        varied = [suited | given, suited | by_tree | given]
        rounds = min(self.n_estimators, QUICK_ROUNDS) if self.quick else self.n_estimators
        yield BaggedTrees(varied, rounds, held_out)
        if rows <= SMALL_ROWS and work <= RANDOM_SPLITS_UP_TO_WORK and not self.quick:
            smooth = {
                "extra_trees": True,
                "num_leaves": 24,
                "min_child_samples": 2,
                "feature_fraction_bynode": 0.8,
                "learning_rate": 1.3 * rate,
            }
            yield BaggedTrees([suited | smooth | given], self.n_estimators, held_out)

    def _cells(self, X: Any, reset: bool) -> Cells:
        is_frame = isinstance(X, pd.DataFrame)
        X = X if is_frame else check_array(X, ensure_all_finite="allow-nan")
        validate_data(self, X, reset=reset, skip_check_array=True)
        X = pd.DataFrame(X, copy=False)
        if reset:
            kinds = enumerate(X.dtypes)
            self.levels_ = {i: t.categories for i, t in kinds if isinstance(t, pd.CategoricalDtype)}
        codes = np.zeros((len(X), len(self.levels_)), np.int32)
        for slot, (place, levels) in enumerate(self.levels_.items()):
            column = pd.Categorical(X.iloc[:, place])
            codes[:, slot] = np.append(levels.get_indexer(column.categories) + 1, 0)[column.codes]
        plain = X.iloc[:, [place for place in range(X.shape[1]) if place not in self.levels_]]
        numbers = plain.to_numpy(np.float32, na_value=np.nan)
        if np.isinf(numbers).any():
            numbers = np.where(np.isinf(numbers), np.nan, numbers)
        return Cells(numbers, codes)


class BlendClassifier(ClassifierMixin, Blend):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = _labels(y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = _row_weights(sample_weight, y) * compute_sample_weight(self.class_weight, y)
        if len(self.classes_) > 2:
            return self._fit(X, np.eye(len(self.classes_))[codes], weights, "multiclass")
        return self._fit(X, codes[:, None].astype(float), weights, "binary")

    def predict_proba(self, X: Any) -> np.ndarray:
        chances = self._predict(X)
        if len(self.classes_) == 1:
            return np.ones_like(chances)
        return chances if chances.shape[1] > 1 else np.hstack([1 - chances, chances])

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class BlendRegressor(RegressorMixin, Blend):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = check_array(_labels(y), ensure_2d=False, dtype=float, input_name="y")
        # LightGBM keeps labels in single precision.
        self.centre_, self.spread_, self.least_ = y.mean(), y.std() or 1.0, y.min()
        scaled = (y[:, None] - self.centre_) / self.spread_
        return self._fit(X, scaled, _row_weights(sample_weight, y), "l2")

    def predict(self, X: Any) -> np.ndarray:
        predicted = self._predict(X)[:, 0] * self.spread_ + self.centre_
        return predicted.clip(0) if self.least_ >= 0 else predicted


def _labels(y: Any) -> np.ndarray:
    if y is None:
        raise ValueError("This model requires y to be passed, but the target y is None.")
    return check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")


def _row_weights(sample_weight: Any, y: np.ndarray) -> np.ndarray:
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != y.shape:
        raise ValueError("sample_weight must have one weight for each row.")
    return weights


def _blend_weights(errors: np.ndarray, rows: int) -> np.ndarray:
    """Shares that give the least squared error, pulled towards equal ones where rows are few."""
    products = errors @ errors.T
    pull = EQUAL_WEIGHTS_ROWS * np.diag(products).min() / rows + 1e-9
    root = np.linalg.cholesky(products + pull * np.eye(len(errors))).T
    weights = nnls(root, np.linalg.solve(root.T, np.ones(len(errors))))[0]
    weights[weights < LEAST_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()

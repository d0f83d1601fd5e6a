"""Two penalised models whose leave-one-out predictions have a closed form."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

from sem_tools.blend.levels import Cells, LevelOrder
from sem_tools.blocks.scorecard import SCORED_LEVELS, spline_basis

ADDITIVE_TERMS = 500
ADDITIVE_CELLS = 1_200_000
NEWTON_STEPS = 15
KERNEL_COLUMNS = 40
KERNEL_PENALTIES = (0.03, 0.3, 2.0)
KERNEL_BATCH_ROWS = 2000


class Smoother:
    """`relevance` says how much each column matters. For classes, outputs become probabilities."""

    def __init__(self, relevance: np.ndarray, is_classifier: bool) -> None:
        self.relevance, self.is_classifier = relevance, is_classifier

    def fit_predict(self, cells: Cells, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Fit, and predict each row as if it had been left out."""
        self.order_, self.mean_ = LevelOrder(), np.average(targets, axis=0, weights=weights)
        table = self.order_.fit_transform(cells, targets, weights)
        left_out = self._fit(cells, table, targets - self.mean_, weights) + self.mean_
        if self.is_classifier:
            self.calibration_ = _platt_scaling(left_out, targets, weights)
        return self._calibrated(left_out)

    def predict(self, cells: Cells) -> np.ndarray:
        return self._calibrated(self._predict(cells, self.order_.transform(cells)) + self.mean_)

    def _calibrated(self, scores: np.ndarray) -> np.ndarray:
        if not self.is_classifier:
            return scores
        chances = expit(self.calibration_[0] * scores + self.calibration_[1])
        return chances if chances.shape[1] == 1 else chances / chances.sum(axis=1, keepdims=True)

    def _fit(self, cells: Cells, table: np.ndarray, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _predict(self, cells: Cells, table: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class AdditiveRidge(Smoother):
    """A curve for each number and a value for each level, added up."""

    def _fit(self, cells: Cells, table: np.ndarray, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        self.knots_, shapes, terms = {}, list[np.ndarray](), []
        for column in np.argsort(-self.relevance, kind="stable"):
            if sum(shape.shape[1] for shape in shapes) > min(
                ADDITIVE_TERMS, 2 * len(y), ADDITIVE_CELLS / len(y)
            ):
                break
            values, knots = self._values(cells, table, column), None
            if values.dtype.kind == "i":
                shape = np.eye(values.max() + 2)
                rows = shape[values]
            else:
                levels, shape, rows = spline_basis(pd.Series(values), zero_apart=True)
                knots = levels[:-1].to_numpy()
            self.knots_[column], size = knots, self.relevance[column]
            centre = w @ rows / w.sum()
            shapes.append((shape - centre) * size)
            terms.append((rows - centre) * size)
        design = np.hstack(terms) * w[:, None] ** 0.5
        sizes, directions = np.linalg.eigh(design.T @ design)
        rotated = design @ directions
        along, squares = rotated.T @ (y * w[:, None] ** 0.5), rotated**2

        def solve(penalty: float) -> tuple[np.ndarray, np.ndarray]:
            weights = along / (sizes + penalty)[:, None]
            kept = (1 - squares @ (1 / (sizes + penalty)) - w / w.sum()).clip(1e-6)
            return weights, y - (y - rotated @ weights / w[:, None] ** 0.5) / kept[:, None]

        penalty, weights, left_out = _best_of(solve, np.logspace(-0.5, 3.5, 9), y, w)
        weights = directions @ weights
        if self.is_classifier and y.shape[1] == 1:
            labels = y[:, 0] + self.mean_
            weights, left_out = _log_odds(np.hstack(terms), labels, w, 0.8 * labels.var() * penalty)
        ends = np.cumsum([shape.shape[1] for shape in shapes])[:-1]
        self.points_ = list(map(np.matmul, shapes, np.split(weights, ends)))
        return left_out

    def _predict(self, cells: Cells, table: np.ndarray) -> np.ndarray:
        total = np.zeros((len(cells), len(self.mean_)))
        for (column, knots), points in zip(self.knots_.items(), self.points_, strict=True):
            values = self._values(cells, table, column)
            if knots is None:
                total += points.take(values, 0, mode="clip")
            else:
                along = np.column_stack([np.interp(values, knots, each) for each in points[:-1].T])
                total += np.where(np.isnan(values)[:, None], points[-1], along)
        return total

    def _values(self, cells: Cells, table: np.ndarray, column: int) -> np.ndarray:
        category = column - cells.numbers.shape[1]
        if category >= 0 and len(self.order_.means_[category]) <= SCORED_LEVELS + 2:
            return cells.codes[:, category]
        return table[:, self.order_.columns_.index(column)].astype(float)


class KernelRidge(Smoother):
    """Learns from similar rows: those with near ranks in the columns that matter."""

    distance = "cityblock"

    def _fit(self, cells: Cells, table: np.ndarray, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        relevance = self.relevance[self.order_.columns_]
        self.columns_ = np.argsort(-relevance, kind="stable")[:KERNEL_COLUMNS]
        self.known_ = [np.sort(values[~np.isnan(values)]) for values in table.T[self.columns_]]
        ranks = self._ranks(table)
        spread = ranks.std(axis=0)
        self.scale_ = self._scale(relevance[self.columns_]) / np.where(spread > 0, spread, np.inf)
        self.rows_ = ranks * self.scale_
        kernel = self._similarities(self.rows_)

        def solve(penalty: float) -> tuple[np.ndarray, np.ndarray]:
            factor = linalg.cholesky(kernel + np.diag(penalty / w), lower=True, check_finite=False)
            inverse = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
            weights = inverse.T @ (inverse @ y)
            return weights, y - weights / np.einsum("ij,ij->j", inverse, inverse)[:, None]

        _, self.weights_, left_out = _best_of(solve, np.array(KERNEL_PENALTIES), y, w)
        return left_out

    def _predict(self, cells: Cells, table: np.ndarray) -> np.ndarray:
        batches = np.array_split(
            self._ranks(table) * self.scale_, 1 + len(table) // KERNEL_BATCH_ROWS
        )
        return np.vstack([self._similarities(rows) @ self.weights_ for rows in batches])

    def _scale(self, relevance: np.ndarray) -> np.ndarray:
        return relevance**2 / (1.5 * relevance @ relevance)

    def _similarities(self, rows: np.ndarray) -> np.ndarray:
        return np.exp(-cdist(rows, self.rows_, self.distance))

    def _ranks(self, table: np.ndarray) -> np.ndarray:
        ranks = np.empty((len(table), len(self.columns_)))
        for place, (values, known) in enumerate(
            zip(table.T[self.columns_], self.known_, strict=True)
        ):
            middle = known.searchsorted(values) + known.searchsorted(values, "right")
            ranks[:, place] = np.where(np.isnan(values), -0.3, middle / (2 * len(known) or 1))
        return ranks


class SmoothKernelRidge(KernelRidge):
    """With a Gaussian kernel, which suits a few columns that act together."""

    distance = "sqeuclidean"

    def _scale(self, relevance: np.ndarray) -> np.ndarray:
        return relevance / np.sqrt(3 * relevance @ relevance)


def _best_of(
    solve: Callable[[float], tuple[np.ndarray, np.ndarray]],
    penalties: np.ndarray,
    y: np.ndarray,
    w: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    tried = ((penalty, *solve(penalty)) for penalty in penalties)
    return min(tried, key=lambda found: (w @ (found[2] - y) ** 2).sum())


def _logistic(
    terms: np.ndarray, y: np.ndarray, w: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Weights, the offset last, by Newton's method; and the inverse of the curvature there."""
    design = np.column_stack([terms, np.ones(len(y))])
    penalties = np.diag([*[penalty + 1e-6] * terms.shape[1], 1e-3])
    weights = np.append(np.zeros(terms.shape[1]), logit(np.average(y, weights=w).clip(1e-6, 0.999)))
    for _ in range(NEWTON_STEPS):
        chances = expit(design @ weights)
        scaled = design * np.sqrt(w * chances * (1 - chances))[:, None]
        inverse = np.linalg.inv(scaled.T @ scaled + penalties)
        step = inverse @ (design.T @ (w * (y - chances)) - penalties @ weights)
        change = np.sqrt(np.mean((design @ step) ** 2))
        weights += step / max(1.0, change / 2)  # A full step overshoots when one class is rare.
        if change < 0.02:
            break
    return weights, inverse


def _log_odds(
    terms: np.ndarray, y: np.ndarray, w: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Logistic weights, and each row's score one Newton step after leaving it out."""
    weights, inverse = _logistic(terms, y, w, penalty)
    scores = terms @ weights[:-1]
    chances, pull = expit(scores + weights[-1]), w * (terms @ inverse[:-1, :-1] * terms).sum(axis=1)
    left_out = scores - pull * (y - chances) / (1 - pull * chances * (1 - chances)).clip(1e-6)
    return weights[:-1, None], left_out[:, None]


def _platt_scaling(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The slope and offset that turn scores into log odds."""
    flat, each = scores.reshape(-1, 1), weights.repeat(scores.shape[1])
    slope, offset = _logistic(flat, targets.ravel(), each, 0.01)[0]
    # Left out, a row scores against its own label; where nothing is learned, that is all there is.
    return np.array([slope, offset] if slope > 0 else [0.0, offset + slope * scores.mean()])

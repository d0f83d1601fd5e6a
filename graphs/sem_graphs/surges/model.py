"""The model behind the warnings, and the calibration of its scores.

Surges are rare, so it is the mean, in log-odds, of two cautious models: a ridge logistic regression
on ranks, and small boosted trees. Both add up column by column, so every score can be taken apart.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.optimize import brentq, minimize
from scipy.special import expit, ndtri
from sklearn.linear_model import LogisticRegression

from sem_tools.tables import kind_of

RIDGE = {"C": 0.02, "max_iter": 500}
TREES = {
    "n_estimators": 150,
    "learning_rate": 0.03,
    "num_leaves": 6,
    "colsample_bytree": 0.3,
    "reg_lambda": 10,
    "extra_trees": True,
    "max_bin": 63,
    "random_state": 0,
    "deterministic": True,
    "force_col_wise": True,
    "n_jobs": 1,
    "verbose": -1,
}
MAX_LEVELS = 20
SLOPE_SPREAD, MIN_SLOPE = 0.25, 0.05


class SurgeModel:
    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        self.levels = {
            name: column.astype("str").value_counts().index[:MAX_LEVELS]
            for name, column in X.items()
            if kind_of(column) != "number"
        }
        self.sources, columns = zip(*self._numbers(X), strict=True)
        self.seen = [np.sort(column[~np.isnan(column)]) for column in columns]
        ranks = self._ranks(X)
        self.centre, self.spread = ranks.mean(axis=0), ranks.std(axis=0).clip(min=0.2)
        inputs = (ranks - self.centre) / self.spread
        self.linear = LogisticRegression(**RIDGE).fit(inputs, y)
        self.trees = LGBMClassifier(**TREES).fit(inputs, y).booster_  # type: ignore[arg-type]
        self.own_scores = self._scores(inputs)
        return self

    def scores(self, X: pd.DataFrame) -> np.ndarray:
        return self._scores(self._inputs(X))

    def _scores(self, inputs: np.ndarray) -> np.ndarray:
        trees = self.trees.predict(inputs, raw_score=True, num_threads=1)
        return (self.linear.decision_function(inputs) + trees) / 2

    def contributions(self, X: pd.DataFrame) -> pd.DataFrame:
        """What each column adds to each row's score, against a typical row."""
        inputs = self._inputs(X)
        trees = np.asarray(self.trees.predict(inputs, pred_contrib=True, num_threads=1))[:, :-1]
        parts = pd.DataFrame((inputs * self.linear.coef_ + trees) / 2, index=X.index)
        return (
            parts.T.groupby(np.array(self.sources)).sum().T.reindex(columns=X.columns, fill_value=0)
        )

    def _numbers(self, X: pd.DataFrame) -> list[tuple[str, np.ndarray]]:
        numbers = []
        for name, column in X.items():
            if name in self.levels:
                text = column.astype("str")
                numbers += [(name, (text == level).to_numpy(float)) for level in self.levels[name]]
            else:
                numbers.append((name, column.to_numpy(float, na_value=np.nan)))
        return numbers

    def _ranks(self, X: pd.DataFrame) -> np.ndarray:
        """Normal scores among the training rows, so that neither units nor outliers matter."""
        scores = []
        for seen, (_, column) in zip(self.seen, self._numbers(X), strict=True):
            rank = (seen.searchsorted(column, "left") + seen.searchsorted(column, "right") + 1) / 2
            scores.append(np.where(np.isnan(column), 0, ndtri(rank / (len(seen) + 1))))
        return np.column_stack(scores)

    def _inputs(self, X: pd.DataFrame) -> np.ndarray:
        return (self._ranks(X) - self.centre) / self.spread


@dataclass(frozen=True)
class Calibration:
    """Platt scaling, with a slope that stays near 1 while there are few surges to learn it from."""

    slope: float
    shift: float

    @classmethod
    def fit(
        cls, held_out: np.ndarray, y: np.ndarray, own: np.ndarray, rate: float
    ) -> "Calibration":
        """The slope comes from earlier models' scores on rows that they had not seen.

        Their shift would correct errors that refitting has corrected already. So the shift is the
        one that makes this model's `own` scores, on its training rows, average to their `rate`.
        """

        def loss(values: np.ndarray) -> float:
            odds = values[0] * held_out + values[1]
            prior = ((values[0] - 1) / SLOPE_SPREAD) ** 2 / 2
            return float((np.logaddexp(0, odds) - y * odds).sum() + prior)

        slope = minimize(loss, [1, 0], bounds=[(MIN_SLOPE, None), (None, None)]).x[0]
        return cls(slope, brentq(lambda shift: expit(slope * own + shift).mean() - rate, -500, 500))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return expit(self.slope * scores + self.shift)

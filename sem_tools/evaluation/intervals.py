"""Paired intervals for any metric, by the delete-a-group jackknife.

Rows are dealt into buckets that keep groups whole and periods together. A score is recomputed
without each bucket in turn; two scores on the same buckets can then be compared at any later time.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from sem_tools.wording import signed

SEARCH_ALPHA = 0.025


class Gain(BaseModel):
    """How much better one score is than another, in the metric's units. Positive is better."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{signed(self.value)} ({signed(self.low)} to {signed(self.high)})"


class Score(BaseModel):
    folds: list[float]
    replicates: list[list[float]]
    """For each fold, its score without each bucket."""

    @property
    def value(self) -> float:
        return float(np.mean(self.folds))

    def gain_over(self, other: "Score", alpha: float = SEARCH_ALPHA, widen: float = 1.0) -> Gain:
        """Compare on the folds that both have. Each end is wrong with probability `alpha`."""
        from scipy.special import stdtrit

        shared = min(len(self.folds), len(other.folds))
        value = float(np.mean(np.subtract(self.folds[:shared], other.folds[:shared])))
        differences = np.subtract(self.replicates[:shared], other.replicates[:shared]).mean(axis=0)
        freedom = len(differences) - 1
        margin = widen * float(stdtrit(freedom, 1 - alpha) * np.sqrt(freedom * differences.var()))
        return Gain(value=value, low=value - margin, high=value + margin)

    def on(self, folds: Sequence[int]) -> "Score":
        return Score(
            folds=[self.folds[f] for f in folds], replicates=[self.replicates[f] for f in folds]
        )

    @classmethod
    def joined(cls, scores: "list[Score]") -> "Score":
        return cls(
            folds=[value for score in scores for value in score.folds],
            replicates=[row for score in scores for row in score.replicates],
        )

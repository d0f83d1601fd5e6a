"""Scores forecasts on periods that the search never saw, with paired intervals."""

from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.special import betaincinv

from sem_graphs.surges.rows import ENTITY, Rows
from sem_tools.evaluation import (
    BUCKETS,
    SEARCH_ALPHA,
    TIME_BUCKETS,
    Gain,
    Prediction,
    Score,
    choose_metric,
)
from sem_tools.tables import Splitter, codes

SEARCHED, PLAIN, COUNTS, PERSISTENCE = "searched", "plain", "todays_counts", "persistence"
TITLES = {
    SEARCHED: "searched features",
    PLAIN: "plain features",
    COUNTS: "today's counts",
    PERSISTENCE: "persistence",
}
TOP = (1, 3, 10)
MIN_SURGES, MIN_BUCKETS = 5, 5
BANDS = (0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 1)

Verdict = Literal["better", "no_clear_gain", "worse", "nothing_found", "not_judged"]


class Method(BaseModel):
    auc: Gain
    precision: dict[int, Gain]
    """By k: the share of each period's k highest warnings that came true."""
    lead: Gain | None = None
    """How far the AUC of the warnings is above this one's."""


class Band(BaseModel):
    forecast: float
    observed: float
    rows: int


class Backtest(BaseModel):
    verdict: Verdict
    """On the searched features against the plain ones."""
    gain: Gain | None
    confidence: float
    """Of `gain`. Every other interval is a 95% one."""
    used: str
    first: str
    last: str
    periods: int
    rows: int
    surges: int
    methods: dict[str, Method]
    brier: float
    constant_brier: float
    calibration_error: float
    calibration: list[Band]


class Scorer:
    """Intervals come from leaving out entities and from leaving out periods: the wider counts."""

    def __init__(self, rows: Rows, judged: np.ndarray) -> None:
        self.judged, self.y, self.period = judged, rows.labels[judged], rows.period[judged]
        everyone = np.arange(len(self.y))
        splits = (
            Splitter(groups=codes(rows.frame[ENTITY][judged])).parts(everyone, BUCKETS, 0),
            Splitter(times=self.period).parts(everyone, TIME_BUCKETS, 0),
        )
        most = max(len(set(split)) for split in splits)
        self.splits = [split for split in splits if len(set(split)) >= min(MIN_BUCKETS, most) > 1]

    @property
    def has_enough(self) -> bool:
        return bool(self.splits) and MIN_SURGES <= self.y.sum() <= len(self.y) - MIN_SURGES

    def auc(self, forecast: np.ndarray) -> Callable[[np.ndarray], float]:
        scores = Prediction(np.c_[-forecast, forecast][self.judged])
        return choose_metric("auc", "binary", np.arange(2)).on_rows(self.y, scores, None)

    def lead(self, forecast: np.ndarray, other: np.ndarray, alpha: float = SEARCH_ALPHA) -> Gain:
        ours, theirs = self.auc(forecast), self.auc(other)
        return self.interval(lambda mask: ours(mask) - theirs(mask), alpha)

    def precision(self, forecast: np.ndarray, k: int) -> Callable[[np.ndarray], float]:
        """Rows that tie for the last places share them."""
        by_period = pd.Series(-forecast[self.judged]).groupby(self.period)
        best, worst = by_period.rank(method="min"), by_period.rank(method="max")
        warned = ((k - best + 1) / (worst - best + 1)).clip(0, 1).to_numpy()
        return lambda mask: (warned * self.y)[mask].sum() / (warned[mask].sum() or np.nan)

    def interval(self, measure: Callable[[np.ndarray], float], alpha: float) -> Gain:
        whole, gains = measure(np.ones(len(self.y), bool)), []
        for split in self.splits:
            without = np.nan_to_num([measure(split != b) for b in np.unique(split)], nan=whole)
            nothing = Score(folds=[0], replicates=[[0] * len(without)])
            gains.append(Score(folds=[whole], replicates=[without]).gain_over(nothing, alpha))
        return min(gains, key=lambda gain: gain.low)

    def share(self, measure: Callable[[np.ndarray], float], k: int | None = None) -> Gain:
        """With `k`, never narrower than a binomial interval: a jackknife has no width at 0 or 1."""
        found = self.interval(measure, SEARCH_ALPHA)
        ends = [found.low, found.high]
        if k:
            count = np.bincount(self.period).clip(max=k).sum()
            hits, tails = found.value * count, [SEARCH_ALPHA, 1 - SEARCH_ALPHA]
            ends += list(betaincinv(hits + 0.5, count - hits + 0.5, tails))
        return Gain(value=found.value, low=max(min(ends), 0), high=min(max(ends), 1))


def backtest(
    rows: Rows, scorer: Scorer, forecasts: Mapping[str, np.ndarray], alpha: float
) -> Backtest:
    gain = (
        scorer.lead(forecasts[SEARCHED], forecasts[PLAIN], alpha) if SEARCHED in forecasts else None
    )
    verdict: Verdict = "nothing_found"
    if gain:
        verdict = "better" if gain.low > 0 else "worse" if gain.high < 0 else "no_clear_gain"
    used = SEARCHED if gain and gain.value >= 0 else PLAIN
    tops = [k for k in TOP if k == 1 or k < np.bincount(scorer.period).max()]
    methods = {
        name: Method(
            auc=scorer.share(scorer.auc(forecast)),
            precision={k: scorer.share(scorer.precision(forecast, k), k) for k in tops},
            lead=None if name == used else scorer.lead(forecasts[used], forecast),
        )
        for name, forecast in forecasts.items()
    }
    y, said, names = scorer.y, forecasts[used][scorer.judged], rows.log.clock.names()
    bands = pd.DataFrame({"said": said, "y": y}).groupby(np.digitize(said, BANDS[1:-1]))
    table = [Band(forecast=b["said"].mean(), observed=b["y"].mean(), rows=len(b)) for _, b in bands]
    earlier_rate = np.nanmean(rows.labels[rows.period < scorer.period[0]])
    return Backtest(
        verdict=verdict,
        gain=gain,
        confidence=1 - 2 * alpha,
        used=used,
        first=names[scorer.period[0]],
        last=names[scorer.period[-1]],
        periods=len(set(scorer.period)),
        rows=len(y),
        surges=int(y.sum()),
        methods=methods,
        brier=np.mean((said - y) ** 2),
        constant_brier=np.mean((earlier_rate - y) ** 2),
        calibration_error=sum(abs(b.forecast - b.observed) * b.rows for b in table) / len(y),
        calibration=table,
    )

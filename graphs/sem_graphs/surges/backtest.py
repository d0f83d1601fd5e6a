"""The study's verdict, and beside it what a reader of warnings needs: baselines and hit rates."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.special import betaincinv

from sem_graphs.surges.features import AMOUNTS
from sem_graphs.surges.rows import CUT_OFF, ENTITY, Rows
from sem_tools import Step, Study, Trial, Verdict
from sem_tools.evaluation import SEARCH_ALPHA, Gain, Prediction, Score
from sem_tools.tables import Splitter, codes

SEARCHED, PLAIN, COUNTS, PERSISTENCE = "searched", "plain", "todays_counts", "persistence"
TOP = (1, 3, 10)
MIN_SURGES, MIN_PERIODS = 5, 6
BANDS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.7)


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
    verdict: Literal["better", "no_clear_gain", "worse", "nothing_found", "not_judged"]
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


class HeldOut:
    """A mask of a study's rows to score on, after learning from `earlier` ones: by default, all."""

    def __init__(self, study: Study, judged: np.ndarray, earlier: np.ndarray | None = None) -> None:
        times, y = study.data.X[CUT_OFF], study.data.goal.target.values
        self.study, self.rows, self.y = study, np.flatnonzero(judged), y[judged]
        self.periods = codes(times[judged])
        self.earlier = np.flatnonzero(times < times[judged].min()) if earlier is None else earlier
        self.has_enough = (
            MIN_SURGES <= self.y.sum() <= len(self.y) - MIN_SURGES and len(set(y[self.earlier])) > 1
        )

    @cached_property
    def _evaluator(self) -> Any:
        """A few periods say nothing of how periods vary, so then entities are left out in turn."""
        study, entities = self.study, codes(self.study.data.X[ENTITY])
        is_short = len(set(self.periods)) < MIN_PERIODS and len(set(entities[self.rows])) > 1
        fold = study.evaluator.folds[0]._replace(train=study.capped(self.earlier), valid=self.rows)
        blocks = Splitter(groups=entities) if is_short else None
        return study.evaluator.on([fold], blocks, study.data.goal.model)

    def chances(self, columns: Collection[str], steps: Sequence[Step] = ()) -> np.ndarray:
        part = self._evaluator.transformer.after(steps, 0)
        hidden = tuple(name for name in part.train if name not in columns)
        return self._evaluator.fit(replace(part, hidden=hidden), 0).prediction.values[:, 1]

    def forecasts(self, trial: Trial | None) -> dict[str, np.ndarray]:
        X = self.study.data.X
        return {
            **({SEARCHED: self.chances([*X, *trial.features], trial.steps)} if trial else {}),
            PLAIN: self.chances(list(X)),
            COUNTS: self.chances(list(X.filter(regex=AMOUNTS))),
            PERSISTENCE: X["demand_surged"].to_numpy()[self.rows],
        }

    def auc(self, chances: np.ndarray) -> Score:
        return self._evaluator.score(Prediction(np.c_[1 - chances, chances]), 0)

    def method(self, chances: np.ndarray, warnings: np.ndarray) -> Method:
        score = self.auc(chances)
        auc = score.gain_over(Score(folds=[0], replicates=[[0] * len(score.replicates[0])]))
        tops = [k for k in TOP if k == 1 or k < np.bincount(self.periods).max()]
        return Method(
            auc=Gain(value=auc.value, low=max(auc.low, 0), high=min(auc.high, 1)),
            precision={k: self._precision(chances, k) for k in tops},
            lead=None if chances is warnings else self.auc(warnings).gain_over(score),
        )

    def _precision(self, chances: np.ndarray, k: int) -> Gain:
        """With Jeffreys' interval. Rows that tie for the last places share them."""
        by_period = pd.Series(-chances).groupby(self.periods)
        best, worst = by_period.rank(method="min"), by_period.rank(method="max")
        warned = ((k - best + 1) / (worst - best + 1)).clip(0, 1).to_numpy()
        hits, misses = warned @ self.y, warned @ (1 - self.y)
        low, high = betaincinv(hits + 0.5, misses + 0.5, [SEARCH_ALPHA, 1 - SEARCH_ALPHA])
        share = hits / (hits + misses)
        return Gain(value=share, low=min(low, share), high=max(high, share))


def backtest(rows: Rows, held: HeldOut, trial: Trial, verdict: Verdict | None) -> Backtest:
    """`verdict` is that on `trial`, if it has been judged."""
    y, made, used = held.y, held.forecasts(trial if verdict else None), PLAIN
    outcome = verdict.verdict if verdict else "not_judged" if trial.programs else "nothing_found"
    if verdict and verdict.gain.value >= 0 and outcome != "worse":
        used = SEARCHED
    said, names = made[used], rows.log.clock.names()[rows.period[rows.labelled][held.rows]]
    bands = pd.DataFrame({"said": said, "y": y}).groupby(np.digitize(said, BANDS))
    table = [Band(forecast=b["said"].mean(), observed=b["y"].mean(), rows=len(b)) for _, b in bands]
    return Backtest(
        verdict=outcome,
        gain=verdict.gain if verdict else None,
        confidence=verdict.confidence if verdict else 1 - 2 * SEARCH_ALPHA,
        used=used,
        first=names[0],
        last=names[-1],
        periods=names.nunique(),
        rows=len(y),
        surges=int(y.sum()),
        methods={name: held.method(chances, said) for name, chances in made.items()},
        brier=np.mean((said - y) ** 2),
        constant_brier=np.mean((rows.labels[rows.labelled][held.earlier].mean() - y) ** 2),
        calibration_error=sum(abs(b.forecast - b.observed) * b.rows for b in table) / len(y),
        calibration=table,
    )

"""Looks back on the features in use: rewards them from feedback, and retires the decayed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sem_graphs.surges.backtest import Scorer
from sem_graphs.surges.feedback import rows_of
from sem_graphs.surges.memory import Answer, Lessons, Memory
from sem_graphs.surges.model import SurgeModel
from sem_graphs.surges.rolling import Inputs, roll, split_at
from sem_graphs.surges.rows import LABEL, Rows
from sem_tools.evaluation import Gain
from sem_tools.progress import Progress

WEIGHTS = {"happened": 0.6, "acted": 0.4}
MIN_SURGES_TO_RETIRE = 10
SHARE_LEFT = 1 / 3


class FeatureGain(BaseModel):
    """The AUC that a feature adds to the plain ones."""

    before: float
    now: float

    @property
    def has_decayed(self) -> bool:
        return self.now <= SHARE_LEFT * max(self.before, 0)


class Review(BaseModel):
    answers: int
    hit_rate: float | None
    adoption_rate: float | None
    rewards: dict[str, float] = {}
    worth: dict[str, FeatureGain] = {}
    """Empty until there have been enough new surges to tell."""
    retired: list[str] = []
    live_gain: Gain | None = None
    """Of the features in use over the plain ones, in the periods since they were last checked."""


@dataclass(frozen=True)
class Reviewer:
    rows: Rows
    memory: Memory
    inputs: Inputs
    progress: Progress

    def review(self, answers: list[Answer]) -> tuple[Review, Lessons]:
        said = pd.DataFrame([dict(a) for a in answers], columns=list(WEIGHTS)).astype(float)
        rates = [None if np.isnan(rate) else rate for rate in said.mean()]
        review = Review(answers=len(answers), hit_rate=rates[0], adoption_rate=rates[1])
        old, seen = self.memory.lessons, set(self.memory.lessons.seen)
        if self.memory.features:
            review.rewards = self._rewards(said.set_axis(rows_of(answers, self.rows)))
            seen |= {answer.period for answer in answers}
            seen |= self._check_for_decay(review)
        rewards = {n: (new + old.rewards.get(n, new)) / 2 for n, new in review.rewards.items()}
        return review, Lessons(
            answers=list({answer.key: answer for answer in (*old.answers, *answers)}.values()),
            rewards={**old.rewards, **rewards},
            retired=[*old.retired, *review.retired],
            seen=sorted(seen),
        )

    def _place(self, seconds: float) -> int:
        return int(self.rows.log.clock.edges.searchsorted(seconds))

    def _rewards(self, said: pd.DataFrame) -> dict[str, float]:
        """How the warnings fared that each feature raised, weighted by how much it raised them."""
        rows, origin = self.rows, self._place(self.memory.searched_until)
        said = said[rows.period[said.index] >= origin]
        if (
            said.empty
            or split_at(rows, origin := rows.period[said.index].min())[LABEL].nunique() < 2
        ):
            return {}
        said["happened"] = said["happened"].fillna(rows.frame[LABEL])
        weights = said.notna() * pd.Series(WEIGHTS)
        outcome = (said * weights).sum(axis=1) / weights.sum(axis=1)
        pushes = roll(rows, self.inputs, [origin], self.progress).contributions
        pushes = pushes.loc[said.index].filter(list(self.memory.features)).clip(lower=0)
        return {n: np.average(outcome, weights=push) for n, push in pushes.items() if push.any()}

    def _check_for_decay(self, review: Review) -> set[float]:
        """Fill in the review, and return the periods that it took."""
        rows, start = self.rows, self._place(self.memory.unchecked_from)
        live = rows.labelled & (rows.period >= start)
        held_out = (
            int(np.quantile(rows.period[rows.period <= start], 0.75))
            if start > rows.period[0]
            else 0
        )
        if (
            rows.labels[live].sum() < MIN_SURGES_TO_RETIRE
            or split_at(rows, held_out)[LABEL].nunique() < 2
        ):
            return set()
        scorer = Scorer(rows, live)
        if not scorer.has_enough:
            return set()
        self.progress.say("Checking the features for decay")
        earlier = Scorer(rows, rows.labelled & (rows.period >= held_out) & ~live)
        (before, _), (now, review.live_gain) = self._gains(earlier), self._gains(scorer)
        review.worth = {name: FeatureGain(before=before[name], now=now[name]) for name in now}
        review.retired = [name for name, gain in review.worth.items() if gain.has_decayed]
        return set(rows.log.clock.edges[rows.period[live]])

    def _gains(self, scorer: Scorer) -> tuple[dict[str, float], Gain | None]:
        """Each feature is added alone, or two that say the same would both seem idle."""
        if not scorer.has_enough:
            return dict.fromkeys(self.memory.features, 0.0), None
        train = split_at(self.rows, scorer.period[0])
        learn, ahead = self.inputs(train, self.rows.frame[scorer.judged])
        features = list(self.memory.features)

        def forecast(added: list[str]) -> np.ndarray:
            self.progress.check()
            columns = [name for name in learn if name in added or name not in features]
            scores = np.zeros(len(self.rows.frame))
            model = SurgeModel().fit(learn[columns], train[LABEL].to_numpy(int))
            scores[scorer.judged] = model.scores(ahead[columns])
            return scores

        plain = forecast([])
        gains = {name: scorer.lead(forecast([name]), plain).value for name in features}
        return gains, scorer.lead(forecast(features), plain)

"""Looks back on the features in use: rewards them from feedback, and retires the decayed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sem_graphs.surges.backtest import HeldOut
from sem_graphs.surges.feedback import rows_of
from sem_graphs.surges.forecast import forecast
from sem_graphs.surges.memory import Answer, Lessons, Memory
from sem_graphs.surges.rows import LABEL, Rows
from sem_graphs.surges.search import ANY_FEATURES
from sem_tools import ProgramError, Progress, Step, Study, Trial
from sem_tools.evaluation import Gain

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
    study: Study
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

    @property
    def _in_use(self) -> Trial:
        programs = enumerate(self.memory.programs)
        steps = [Step(name=f"in_use_{n}", operator=ANY_FEATURES, program=p) for n, p in programs]
        return Trial(steps=steps, features=self.memory.features)

    def _rewards(self, said: pd.DataFrame) -> dict[str, float]:
        """How the warnings fared that each feature raised, weighted by how much it raised them."""
        rows, starts = self.rows, self.rows.log.clock.edges[self.rows.period]
        said = said[starts[said.index] >= self.memory.searched_until]
        if (
            said.empty
            or (known := rows.frame[starts < starts[said.index].min()])[LABEL].nunique() < 2
        ):
            return {}
        said["happened"] = said["happened"].fillna(rows.frame[LABEL])
        weights = said.notna() * pd.Series(WEIGHTS)
        outcome = (said * weights).sum(axis=1) / weights.sum(axis=1)
        pushes = forecast(self.study, self._in_use, known, rows.frame.loc[said.index]).contributions
        pushes = pushes.filter(list(self.memory.features)).clip(lower=0)
        return {n: np.average(outcome, weights=push) for n, push in pushes.items() if push.any()}

    def _check_for_decay(self, review: Review) -> set[float]:
        """Fill in the review, and return the periods that it took."""
        starts = self.rows.log.clock.edges[self.rows.period[self.rows.labelled]]
        is_live = starts >= self.memory.unchecked_from
        live = HeldOut(self.study, is_live)
        if live.y.sum() < MIN_SURGES_TO_RETIRE or not live.has_enough:
            return set()
        self.progress.say("Checking the features for decay")
        earlier = HeldOut(self.study, ~is_live & (starts >= np.quantile(starts[~is_live], 0.75)))
        try:
            (before, _), (now, review.live_gain) = self._gains(earlier), self._gains(live)
        except ProgramError as error:  # Its own text could quote a sealed row.
            raise ProgramError(f"The features in use failed: {error.without_data}.") from None
        review.worth = {name: FeatureGain(before=before[name], now=now[name]) for name in now}
        review.retired = [name for name, gain in review.worth.items() if gain.has_decayed]
        return set(starts[is_live])

    def _gains(self, held: HeldOut) -> tuple[dict[str, float], Gain | None]:
        """Each feature is added alone, or two that say the same would both seem idle."""
        features, columns = list(self.memory.features), list(self.study.data.X)
        if not held.has_enough:
            return dict.fromkeys(features, 0.0), None
        plain = held.auc(held.chances(columns))

        def gain(added: list[str]) -> Gain:
            self.progress.check()
            return held.auc(held.chances([*columns, *added], self._in_use.steps)).gain_over(plain)

        return {name: gain([name]).value for name in features}, gain(features)

"""The optimizer: a chat model's steps through `ask` and `tell`, a round at a time.

The next round is planned and written while this one is scored. Rounds have a fixed size and each
plan is stored, so the outcome depends neither on the number of workers nor on a restart.
"""

import dataclasses
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sem_tools.authors.chat import MAX_ATTEMPTS, draft, repair_note
from sem_tools.authors.conversation import BrokenReply, model_name
from sem_tools.digests import digest
from sem_tools.errors import AuthorError
from sem_tools.programs.program import Program
from sem_tools.progress import Progress
from sem_tools.search.planning import next_brief
from sem_tools.search.settings import SearchSettings
from sem_tools.search.tree import Tree
from sem_tools.study.brief import Brief
from sem_tools.study.study import Study, Submission
from sem_tools.wording import signed

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

ROUND_STEPS = 4
ANGLES = (
    "",
    " Take an angle that the earlier trials have not.",
    " Prefer the smallest program that could win.",
    " Think about what an expert in this field would compute.",
)


@dataclass(frozen=True)
class _Attempt:
    step: int
    number: int
    brief: Brief
    source: "Future[str | None]"


class Optimizer:
    def __init__(
        self, study: Study, model: "BaseChatModel", settings: SearchSettings, progress: Progress
    ) -> None:
        self.study, self.model, self.settings, self.progress = study, model, settings, progress
        steering = (settings.policy, settings.seconds_cost, list(study.records.operators()))
        self.name = digest(model_name(model), steering, length=8)
        self.stopped_by = "steps"
        self._last_problem = ""
        self._started = time.monotonic()
        self._pool = ThreadPoolExecutor(2 * ROUND_STEPS)

    def run(self) -> str:
        """Search until a budget is spent, and name that budget."""
        with self.study.working(self.progress), self._pool:
            ahead = self._start_round(0, [])
            for first in range(ROUND_STEPS, self.settings.steps + ROUND_STEPS, ROUND_STEPS):
                # The first round is the exception: the second would have nothing to build on.
                if first == ROUND_STEPS:
                    self._score(ahead)
                    ahead = []
                current, ahead = ahead, self._start_round(first, ahead)
                self._score(current)
        if self._last_problem and not any(trial.programs for trial in self.study.ranked()):
            raise AuthorError(f"No program of {model_name(self.model)} ran. {self._last_problem}")
        return self.stopped_by

    def _start_round(self, first: int, pending: Sequence[_Attempt]) -> list[_Attempt]:
        steps = range(first, min(first + ROUND_STEPS, self.settings.steps))
        if not steps or self._spent():
            return []
        study = self.study
        tree = Tree(study.trials(), self.settings.seconds_cost)
        for attempt in pending:
            tree.plan(study.trial(attempt.brief.parent), attempt.brief.operator)
        attempts = []
        for step in steps:
            brief = Brief(
                **study.records.fact(f"plan {self.name} {step}", partial(self._plan, tree, step))
            )
            tree.plan(study.trial(brief.parent), brief.operator)
            attempts.append(
                self._attempt(step, 1, brief, f"Write the program.{ANGLES[step % len(ANGLES)]}")
            )
        return attempts

    def _plan(self, tree: Tree, step: int) -> dict[str, object]:
        random = np.random.default_rng([self.study.problem.seed, step])
        return dataclasses.asdict(next_brief(self.study, tree, self.settings.policy, random))

    def _attempt(self, step: int, number: int, brief: Brief, note: str) -> _Attempt:
        def write() -> str | None:
            try:
                return draft(self.model, self.study, brief, note, (self.name, step, number))
            except BrokenReply as error:
                self._last_problem = str(error)
                return None

        return _Attempt(step, number, brief, self._pool.submit(write))

    def _score(self, attempts: Sequence[_Attempt]) -> None:
        """Race a round's programs, then send back the ones that need mending."""
        study = self.study
        while attempts:
            written = [(a, source) for a in attempts if (source := a.source.result()) is not None]
            submissions = [
                Submission(
                    Program(source=source),
                    a.brief.operator,
                    study.trial(a.brief.parent),
                    f"{self.name} {a.step}",
                )
                for a, source in written
            ]
            trials = study.tell_all(
                submissions, model_name(self.model), self.progress, thorough=False
            )
            again = [(a, "Write the program.") for a in attempts if a.source.result() is None]
            again += [
                (a, repair_note(s, t.error))
                for (a, s), t in zip(written, trials, strict=True)
                if t.error
            ]
            for error in filter(None, (trial.error for trial in trials)):
                self._last_problem = f"The last error: {error}"
            best = study.best()
            self.progress.say(
                f"Step {attempts[-1].step + 1}: the best is trial {best.id}, at {signed(best.merit(study.trial(0)))}"
            )
            attempts = [
                self._attempt(a.step, a.number + 1, a.brief, note)
                for a, note in again
                if a.number < MAX_ATTEMPTS and not self._spent()
            ]

    def _spent(self) -> bool:
        usage, settings = self.study.records.usage(), self.settings
        spent = {
            "seconds": time.monotonic() - self._started,
            "tokens": usage.input_tokens + usage.output_tokens,
            "dollars": usage.dollars(settings.prices) or 0,
        }
        for budget, amount in spent.items():
            if (limit := getattr(settings, budget)) and amount >= limit:
                self.stopped_by = budget
                return True
        return False

"""The optimizer: an author's steps through `ask` and `tell`, a round at a time.

The next round is planned and written while this one is scored. Rounds have a fixed size and each
plan is stored, so the outcome depends neither on the number of workers nor on a restart.
"""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sem_tools.authors.base import Author
from sem_tools.digests import digest
from sem_tools.errors import AuthorError
from sem_tools.evaluation.pruning import EAGER
from sem_tools.progress import Progress
from sem_tools.search.planning import later_operators, next_brief
from sem_tools.search.settings import SearchSettings
from sem_tools.search.tree import Tree
from sem_tools.search.writing import Assignment, Writer
from sem_tools.trials.ask_tell import AskTell
from sem_tools.trials.brief import Brief
from sem_tools.wording import signed

ROUND_STEPS = 4
ANGLES = (
    "",
    " Take an angle that the earlier trials have not.",
    " Prefer the smallest program that could win.",
    " Think about what an expert in this field would compute.",
)


class Optimizer:
    def __init__(
        self, study: AskTell, author: Author, settings: SearchSettings, progress: Progress
    ) -> None:
        self.study, self.author, self.settings, self.progress = study, author, settings, progress
        steering = (settings.policy, settings.seconds_cost, list(study.records.operators()))
        self.name = digest(author.name, steering, *{settings.evolve} - {"one"}, length=8)
        self.stopped_by, self._last_problem = "steps", ""
        self._started = time.monotonic()
        self._writer = Writer(study, author, ThreadPoolExecutor(2 * ROUND_STEPS), progress, EAGER)

    def run(self) -> str:
        """Search until a budget is spent, and name that budget."""
        with self.study.working(self.progress), self._writer.pool:
            ahead = self._start_round(0, [])
            for first in range(ROUND_STEPS, self.settings.steps + ROUND_STEPS, ROUND_STEPS):
                # The first round is the exception: the second would have nothing to build on.
                if first == ROUND_STEPS:
                    self._finish_round(0, ahead)
                    ahead = []
                current, ahead = ahead, self._start_round(first, ahead)
                self._finish_round(first - ROUND_STEPS, current)
        if self._last_problem and not any(trial.steps for trial in self.study.ranked()):
            raise AuthorError(
                f"No program of {self.author.name} ran. The last error: {self._last_problem}"
            )
        return self.stopped_by

    def _start_round(self, first: int, pending: Sequence[Assignment]) -> list[Assignment]:
        steps = range(first, min(first + ROUND_STEPS, self.settings.steps))
        if not steps or self._spent():
            return []
        study, started = self.study, []
        tree = Tree(study.trials(), self.settings.seconds_cost)
        for assignment in pending:
            tree.plan(assignment.brief.parent, assignment.brief.operator)
        for step in steps:
            started.append(self._start(tree, step))
            tree.plan(started[-1].brief.parent, started[-1].brief.operator)
        return started

    def _start(self, tree: Tree, step: int, after: tuple[int, str] | None = None) -> Assignment:
        study, origin = self.study, " ".join([self.name, str(step), *(after or ())[1:]])

        def plan() -> dict[str, object]:
            random = np.random.default_rng([study.problem.seed, step])
            brief = next_brief(study, tree, self.settings, random, self.author, after)
            return {n: getattr(brief, n) for n in ("operator", "parent", "prefix", "history")}

        planned = study.records.fact(f"plan {origin}", plan)
        brief = Brief(
            study,
            study.job(planned["operator"])[1],
            **planned,
            note=f"Write the program.{ANGLES[step % len(ANGLES)]}",
            occasion=origin,
            progress=self.progress,
        )
        return self._writer.start(brief, origin)

    def _finish_round(self, first: int, assignments: Sequence[Assignment]) -> None:
        if not assignments:
            return
        study = self.study
        for operator in [
            *later_operators(study, self.settings, assignments[0].brief.operator),
            None,
        ]:
            self._last_problem = self._writer.finish(assignments, self._spent) or self._last_problem
            if operator is None or self._spent():
                break
            tree = Tree(study.trials(), self.settings.seconds_cost)
            assignments = [
                self._start(tree, first + place, (assignment.reached, operator))
                for place, assignment in enumerate(assignments)
            ]
        best, step = study.best(), first + len(assignments)
        gain = signed(best.gain(study.trial(0)))
        self.progress.say(f"Step {step}: the best is trial {best.id}, at {gain}")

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

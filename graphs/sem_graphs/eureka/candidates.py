"""One round's candidates on the study's own folds: checked, scored, and held to the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sem_graphs.eureka.compiling import checked, compile_item
from sem_graphs.eureka.enforcing import check_reads
from sem_graphs.eureka.history import Attempt
from sem_graphs.eureka.lineage import ORIGIN, SUMMARIES, next_step, operator_for
from sem_graphs.eureka.own_gain import is_own_gain
from sem_graphs.eureka.profiles import Profile
from sem_graphs.eureka.state import EurekaRun
from sem_tools.errors import ProgramError
from sem_tools.evaluation import CAREFUL, SEARCH_ALPHA, Pruner
from sem_tools.programs import Program
from sem_tools.progress import Progress
from sem_tools.trials import Submission, Trial

if TYPE_CHECKING:
    from sem_tools import Study

# A search makes some 20 tests. On little evidence a useless column does harm, so it asks for more.
SMALL_ROWS, ROWS_PER_RARE_LABEL = 5000, 5
SMALL_ALPHA, LARGE_ALPHA, LARGE_CONFIRM_ALPHA = 0.005, 0.05, 0.2
RETRY_ALPHA = 0.15
# A formula's summaries need a trial to stand in, and no score: it stops as soon as it may.
AT_ONCE = Pruner(alpha=1 - 1e-9, diagnose_all=False)


@dataclass
class Bench:
    study: "Study"
    run: EurekaRun
    parent: Trial
    profile: Profile
    author: str
    progress: Progress

    def admitted(self, place: int) -> Attempt:
        """An attempt at that item of the plan, with an error if the item is not allowed."""
        run, item = self.run, self.run.plan[place]
        attempt = Attempt(round=run.rounds_done + 1, item=item, parent=self.parent.id)
        earlier = [*run.plan[:place], *(past.item for past in run.history if past.gain)]
        try:
            attempt.item = item = checked(item, run.pack, self.profile)
            if any((item.key, item.code) == (other.key, other.code) for other in earlier):
                raise ProgramError("It has been tried already.")
        except ProgramError as error:
            attempt.error = str(error)
        return attempt

    def score(self, attempts: Sequence[Attempt]) -> None:
        """Race the attempts against the parent, and write down how each fared."""
        runnable = []
        with self.study.working(self.progress):
            for attempt in attempts:
                try:
                    runnable.append((attempt, self._programs(attempt)))
                except ProgramError as error:
                    attempt.error = self.study.disclosure.failure(error)
        trials = self._tell([programs for _, programs in runnable], self.parent)
        for (attempt, _), trial in zip(runnable, trials, strict=True):
            attempt.trial, attempt.error = trial.id, trial.error
            if trial.score and self.parent.score:
                attempt.features = _added(trial, self.parent)
                attempt.gain = trial.score.gain_over(self.parent.score)

    def keep(self, attempts: Sequence[Attempt]) -> Trial:
        """Keep the best that passes; the others that looked good must pass again on top of it."""
        pruner: Pruner | None
        current, room, retired = self.parent, self.run.room, set(self.run.retire)
        candidates = [
            (attempt, self.study.trial(attempt.trial))
            for attempt in attempts
            if attempt.trial and attempt.gain and not retired & set(attempt.features)
        ]
        programs = {
            a.trial: [p for name, p in trial.programs.items() if name not in self.parent.programs]
            for a, trial in candidates
        }
        while candidates := [(a, t) for a, t in candidates if t.score and len(a.features) <= room]:
            promising = [(a, t) for a, t in candidates if _least_gain(t, current, RETRY_ALPHA) > 0]
            if passing := [pair for pair in candidates if self._passes(*pair, current)]:
                winner, trial = max(passing, key=lambda pair: pair[1].value)
                winner.kept, winner.features = True, _added(trial, current)
                current, room, pruner = trial, room - len(winner.features), CAREFUL
                self.study.accept([trial.id])
                again = [a for a, _ in promising if a is not winner and len(a.features) <= room]
            else:
                # One that was pruned behind a candidate which was not kept is scored in full.
                again, pruner = [a for a, t in promising if t.status == "pruned"], None
            trials = self._tell([programs[a.trial] for a in again], current, pruner)
            candidates = list(zip(again, trials, strict=True))
        return current

    def _programs(self, attempt: Attempt) -> list[Program]:
        item, pack, study = attempt.item, self.run.pack, self.study
        programs = (
            [Program(source=item.code)] if item.code else compile_item(item, pack, self.profile)
        )
        read = check_reads(study, programs[-1], self.parent, pack, item.columns)
        problem = study.data.problem
        keys = [*problem.links, *(key for side in problem.side_tables.values() for key in side.on)]
        usable = {problem.time, *keys, *(column.name for column in self.profile.columns)}
        if closed := [name for name in read if name not in usable]:
            raise ProgramError(f"No feature may be built on {closed[0]!r} here.")
        return programs

    def _tell(
        self, chains: Sequence[Sequence[Program]], parent: Trial, pruner: Pruner | None = CAREFUL
    ) -> list[Trial]:
        """A trial for each feature's programs. It is rejected until it passes, so that no default
        can choose it.
        """

        def told(
            programs: dict[int, Program], step: str, pruner: Pruner | None
        ) -> dict[int, Trial]:
            submissions = [
                Submission(p, operator_for(self.study, p), trials[n].id, step, ORIGIN)
                for n, p in programs.items()
            ]
            if not submissions:
                return {}
            made = self.study.tell(
                submissions,
                None,
                None,
                self.author,
                self.progress,
                pruner=pruner,
                incumbent=parent.id,
            )
            self.study.reject(trial.id for trial in made)
            return dict(zip(programs, made, strict=True))

        trials, step = dict.fromkeys(range(len(chains)), parent), next_step(parent)
        firsts = {n: chain[0] for n, chain in enumerate(chains) if len(chain) > 1}
        trials |= told(firsts, SUMMARIES.format(step), AT_ONCE)
        lasts = {n: chain[-1] for n, chain in enumerate(chains) if not trials[n].error}
        return list((trials | told(lasts, step, pruner)).values())

    def _passes(self, attempt: Attempt, trial: Trial, parent: Trial) -> bool:
        """It clearly helps, also on the folds that did not choose it, and the gain is its own."""
        run, large = self.run, _is_large(self.study)
        # A feature that a model reasoned out is likelier to be real than one filling of hundreds.
        small_alpha = SEARCH_ALPHA if attempt.item.rule else SMALL_ALPHA
        alpha = run.alpha or (LARGE_ALPHA if large else small_alpha)
        confirming = max(alpha, LARGE_CONFIRM_ALPHA) if large else alpha
        screened = run.screened.get(attempt.item.key, ())
        return (
            trial.status == "scored"
            and _least_gain(trial, parent, alpha) > run.min_gain
            and _least_gain(trial, parent, confirming, screened) > run.min_gain
            and self._is_own_gain(trial, parent)
        )

    def _is_own_gain(self, trial: Trial, parent: Trial) -> bool:
        with self.study.working(self.progress):
            return is_own_gain(self.study, trial, parent)


def _least_gain(trial: Trial, parent: Trial, alpha: float, skipped: Sequence[int] = ()) -> float:
    """The low end of the paired interval, on the folds that ran and are not `skipped`."""
    assert trial.score and parent.score
    folds = [fold for fold in range(len(trial.score.folds)) if fold not in skipped]
    return trial.score.on(folds).gain_over(parent.score.on(folds), alpha).low


def _is_large(study: "Study") -> bool:
    target, rows = study.data.goal.target, study.training_rows
    evidence = len(rows)
    if target.task == "binary":
        evidence = min(evidence, ROWS_PER_RARE_LABEL * int(np.bincount(target.values[rows]).min()))
    return evidence >= SMALL_ROWS


def _added(trial: Trial, parent: Trial) -> list[str]:
    return [name for name in trial.features if name not in parent.features]

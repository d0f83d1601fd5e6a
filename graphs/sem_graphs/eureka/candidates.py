"""One round's candidates on the study's own folds: checked, scored, and held to the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sem_graphs.eureka.compiling import checked, compile_item
from sem_graphs.eureka.control import added_by, control_of
from sem_graphs.eureka.enforcing import check_reads
from sem_graphs.eureka.history import Attempt
from sem_graphs.eureka.lineage import ORIGIN, SUMMARIES, next_step, operator_for
from sem_graphs.eureka.own_gain import is_own_gain
from sem_graphs.eureka.profiles import Profile
from sem_graphs.eureka.state import NO_MODEL, EurekaRun
from sem_graphs.eureka.together import relied_on
from sem_tools.errors import ProgramError
from sem_tools.evaluation import SEARCH_ALPHA, Gain, Pruner, Score
from sem_tools.programs import Program
from sem_tools.progress import Progress
from sem_tools.trials import BUILT_IN, Submission, Trial

if TYPE_CHECKING:
    from sem_tools import Study

# A search makes some 20 tests. On little evidence a useless column does harm, so it asks for more.
SMALL_ROWS, ROWS_PER_RARE_LABEL = 5000, 5
SMALL_ALPHA, LARGE_ALPHA, LARGE_CONFIRM_ALPHA = 0.005, 0.05, 0.2
RETRY_ALPHA = 0.15
RELIED_ALPHA, TIE_ALPHA = 0.2, 0.05
# A step that others follow needs a trial to stand in, and no score: it stops as soon as it may.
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
        """Score the attempts on every fold, and write down how each fared."""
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
                attempt.features = added_by(trial, self.parent)
                attempt.gain = self._gain(trial, self.parent)

    def keep(self, attempts: Sequence[Attempt]) -> Trial:
        """Keep the best that passes; the others that looked good must pass again on top of it."""
        current, room, retired = self.parent, self.run.room, set(self.run.retire)
        candidates = [
            (attempt, self.study.trial(attempt.trial))
            for attempt in attempts
            if attempt.trial and attempt.gain and not retired & set(attempt.features)
        ]
        while passing := [
            (attempt, trial)
            for attempt, trial in candidates
            if len(attempt.features) <= room and self._passes(attempt, trial, current)
        ]:
            winner, trial = max(passing, key=lambda pair: pair[1].value)
            promising = (
                a for a, t in candidates if t.score and self._gain(t, current, RETRY_ALPHA).low > 0
            )
            winner.kept, winner.features = True, added_by(trial, current)
            room -= len(winner.features)
            again = [a for a in promising if a is not winner and len(a.features) <= room]
            current = trial
            self.study.accept([trial.id])
            candidates = list(zip(again, self._tell(self._chains(again), current), strict=True))
        return current

    def keep_together(self, history: Sequence[Attempt], parent: Trial) -> Trial:
        """As a search ends, add the features that a model reasoned out and that matter as a group.

        They win a tie with the built-in author's. With no such parent, a gain must be proven.
        """
        run, trial, group = self.run, parent, list[Attempt]()
        room = run.pack.constraints.max_features - sum(len(a.features) for a in history if a.kept)
        left = [
            attempt
            for attempt in history
            if attempt.gain and not attempt.kept and 0 < len(attempt.features) <= room
            if attempt.item.rule or run.planned_by != NO_MODEL  # Screening has used the labels.
            if not set(run.retire) & set(attempt.features)
        ]
        if run.min_gain or not (left and _is_flattered(parent)):
            return parent
        self.progress.say(f"Judging {len(left)} candidate(s) together")
        left.sort(key=lambda attempt: -attempt.gain.value if attempt.gain else 0)
        with self.study.working(self.progress):
            chosen = relied_on(self.study, left, parent, run.alpha or RELIED_ALPHA)
        for attempt in chosen:
            if len(attempt.features) <= room:
                (longer,) = self._tell(self._chains([attempt]), trial, AT_ONCE)
                if not longer.error:
                    trial, group, room = longer, [*group, attempt], room - len(attempt.features)
        if not group:
            return parent
        self.study.reject([(trial := self.study.rescore(trial.id, self.progress)).id])
        if self._gain(trial, parent, TIE_ALPHA).high <= 0:
            return parent
        for attempt in group:
            attempt.kept = attempt.together = True
        self.study.accept([trial.id])
        return trial

    def _chains(self, attempts: Sequence[Attempt]) -> list[list[Program]]:
        """Each attempt's programs, as they were scored."""
        pairs = ((self.study.trial(a.trial or 0), self.study.trial(a.parent)) for a in attempts)
        return [
            [program for name, program in trial.programs.items() if name not in parent.programs]
            for trial, parent in pairs
        ]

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
        self, chains: Sequence[Sequence[Program]], parent: Trial, pruner: Pruner | None = None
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
            trial.value > parent.value
            and self._is_ahead(trial, parent, alpha)
            and self._is_ahead(trial, parent, confirming, screened)
            and self._is_own_gain(trial, parent)
        )

    def _is_own_gain(self, trial: Trial, parent: Trial) -> bool:
        with self.study.working(self.progress):
            return is_own_gain(self.study, trial, parent)

    def _is_ahead(
        self, trial: Trial, parent: Trial, alpha: float, skipped: Sequence[int] = ()
    ) -> bool:
        """By the low end of the paired interval, on the folds that are not `skipped`.

        On few rows noise does harm, so it is not enough to beat the control.
        """
        assert trial.score and parent.score
        rivals = [self._control(trial, parent), *([] if _is_flattered(parent) else [parent.score])]
        folds = [fold for fold in range(len(trial.score.folds)) if fold not in skipped]
        gains = (trial.score.on(folds).gain_over(rival.on(folds), alpha) for rival in rivals)
        return all(gain.low > self.run.min_gain for gain in gains)

    def _gain(self, trial: Trial, parent: Trial, alpha: float = SEARCH_ALPHA) -> Gain:
        assert trial.score
        return trial.score.gain_over(self._control(trial, parent), alpha)

    def _control(self, trial: Trial, parent: Trial) -> Score:
        with self.study.working(self.progress):
            return control_of(self.study, trial, parent)


def _is_flattered(trial: Trial) -> bool:
    """The built-in author picks its features from thousands, on the folds that score them."""
    return any(name.startswith(BUILT_IN) for name in trial.programs)


def _is_large(study: "Study") -> bool:
    target, rows = study.data.goal.target, study.training_rows
    evidence = len(rows)
    if target.task == "binary":
        evidence = min(evidence, ROWS_PER_RARE_LABEL * int(np.bincount(target.values[rows]).min()))
    return evidence >= SMALL_ROWS

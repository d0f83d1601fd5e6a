"""One run, once its rows are built: search, backtest and warn."""

from dataclasses import dataclass

import numpy as np

from sem_graphs.surges.backtest import SEARCHED, Backtest, HeldOut, backtest
from sem_graphs.surges.forecast import forecast
from sem_graphs.surges.memory import Lessons, Memory
from sem_graphs.surges.outlook import Outlook
from sem_graphs.surges.review import Review
from sem_graphs.surges.rows import Rows
from sem_graphs.surges.search import ANY_FEATURES, choose_trial, dropping, pack_of
from sem_graphs.surges.usage import Search
from sem_tools import InputError, Progress, ReadOptions, Step, Study, Trial, Workspace
from sem_tools.trials import BASELINE


@dataclass(frozen=True)
class SurgeRun:
    workspace: Workspace
    rows: Rows
    study: Study
    search: Search
    read: ReadOptions
    path: str | None
    progress: Progress
    earlier: Memory | None = None
    review: Review | None = None

    def outlook(self) -> Outlook:
        rows, study, progress = self.rows, self.study, self.progress
        if not rows.upcoming.any():
            raise InputError("No series has a recent reading to warn from; check `until`.")
        with study.working(progress):
            trial, notes = choose_trial(self.workspace, study, self.search, self.earlier, progress)
            if trial.programs and not trial.origin and self._was_log_shown():
                notes.append(
                    "An author has looked at rows of the raw log, from the backtest's periods too. "
                    "If that shaped a feature, its gain is overstated."
                )
            trial, test = self._judged(trial)
            progress.say("Ranking the coming period")
            made = forecast(study, trial, rows.frame, rows.frame[rows.upcoming])
        notes = [*rows.log.notes, *notes]
        return Outlook(rows, study, trial, made, test, self.review, self._memory(trial), notes)

    @property
    def _sealed_from(self) -> int:
        return int(self.rows.period[self.rows.labelled][self.study.sealed].min())

    def _was_log_shown(self) -> bool:
        log = self.rows.log
        shown = self.workspace.tables.seals(log.table).opened()[log.kept]
        return bool((log.start[shown] >= self._sealed_from).any())

    def _judged(self, trial: Trial) -> tuple[Trial, Backtest | None]:
        """The trial to warn with, as its verdict leaves it, and the backtest."""
        rows, study = self.rows, self.study
        if earlier := self.earlier:  # Periods that helped to choose a feature can judge none.
            starts = rows.log.clock.edges[rows.period[rows.labelled]]
            study.seals.open(
                (starts < earlier.searched_until) | np.isin(starts, earlier.lessons.seen)
            )
        held = HeldOut(study, study.sealed & ~study.seals.opened(), study.training_rows)
        if trial.programs and held.has_enough:
            verdict = study.judge(trial, self.progress).evidence
            if idle := verdict.left_out:
                steps = [
                    *trial.steps,
                    Step(name="idle", operator=ANY_FEATURES, program=dropping(idle)),
                ]
                earning = {name: why for name, why in trial.features.items() if name not in idle}
                trial = trial.model_copy(update={"steps": steps, "features": earning})
            test = backtest(rows, held, trial, verdict)
            return trial if test.used == SEARCHED else study.trial(BASELINE), test
        held = HeldOut(study, study.sealed)
        return trial, backtest(rows, held, trial, None) if held.has_enough else None

    def _memory(self, trial: Trial) -> Memory:
        log, earlier = self.rows.log, self.earlier
        warned, searched_until = log.clock.edges[[log.periods, self._sealed_from]]
        unchecked_from = warned
        if earlier:
            searched_until = max(searched_until, earlier.searched_until)
            if earlier.features and not (self.review and self.review.worth):
                unchecked_from = max(earlier.unchecked_from, searched_until)
        return Memory(
            usage=log.usage,
            read=self.read,
            log=self.path,
            pack=pack_of(self.workspace, self.search),
            warned=warned,
            searched_until=searched_until,
            unchecked_from=unchecked_from,
            programs=list(trial.programs.values()),
            features=trial.features,
            lessons=earlier.lessons if earlier else Lessons(),
        )

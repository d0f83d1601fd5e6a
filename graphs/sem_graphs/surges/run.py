"""One run, once its rows are built: search, backtest and warn."""

from dataclasses import dataclass

import numpy as np

from sem_graphs.surges import rolling
from sem_graphs.surges.backtest import (
    COUNTS,
    PERSISTENCE,
    PLAIN,
    SEARCHED,
    Backtest,
    Scorer,
    backtest,
)
from sem_graphs.surges.memory import Lessons, Memory
from sem_graphs.surges.outlook import Outlook
from sem_graphs.surges.review import Review
from sem_graphs.surges.rows import Rows
from sem_graphs.surges.search import choose_trial, pack_of
from sem_graphs.surges.studies import count_look, unseen_rows
from sem_graphs.surges.usage import Search
from sem_tools import Study
from sem_tools.errors import InputError
from sem_tools.evaluation import SEARCH_ALPHA
from sem_tools.progress import Progress
from sem_tools.tables import ReadOptions
from sem_tools.trials import BASELINE, Trial, alpha_of_look
from sem_tools.workspace import Workspace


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
            progress.say("Backtesting with a rolling origin")
            inputs: dict[str, rolling.Inputs] = {
                PLAIN: rolling.plain,
                COUNTS: rolling.todays_counts,
            }
            if trial.programs:
                inputs = {SEARCHED: rolling.searched(study.transformer(trial)), **inputs}
            origins = rolling.origins_for(rows, self._sealed_from)
            made = {
                name: rolling.roll(rows, way, origins, progress) for name, way in inputs.items()
            }
            test = self._backtest(trial, {name: f.probabilities for name, f in made.items()})
        if (
            trial.programs
            and not trial.origin
            and self.workspace.tables.seals(rows.log.table).opened().any()
        ):
            notes.append(
                "An author has looked at rows of the raw log, from the backtest's periods too. "
                "If that shaped a feature, its gain is overstated."
            )
        if test and test.gain and test.gain.value < 0:
            trial = study.trial(BASELINE)
        forecast, notes = made[SEARCHED if trial.programs else PLAIN], [*rows.log.notes, *notes]
        return Outlook(rows, study, trial, forecast, test, self.review, self._memory(trial), notes)

    @property
    def _sealed_from(self) -> int:
        return int(self.rows.period[self.rows.labelled][self.study.sealed].min())

    def _backtest(self, trial: Trial, forecasts: dict[str, np.ndarray]) -> Backtest | None:
        rows = self.rows
        forecasts[PERSISTENCE] = rows.frame["demand_surged"].to_numpy()
        if trial.programs:
            unseen, starts = unseen_rows(rows, self.study), rows.log.clock.edges[rows.period]
            if earlier := self.earlier:
                unseen &= (starts >= earlier.searched_until) & ~np.isin(
                    starts, earlier.lessons.seen
                )
            if (scorer := Scorer(rows, unseen)).has_enough:
                return backtest(
                    rows, scorer, forecasts, alpha_of_look(count_look(self.study, trial))
                )
            del forecasts[SEARCHED]
        scorer = Scorer(rows, rows.labelled & (rows.period >= self._sealed_from))
        if not scorer.has_enough:
            return None
        test = backtest(rows, scorer, forecasts, SEARCH_ALPHA)
        return test.model_copy(update={"verdict": "not_judged"}) if trial.programs else test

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

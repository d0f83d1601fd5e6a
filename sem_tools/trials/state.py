"""What a study knows: its rows, its folds and its trials. `Study` adds what can be done with them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sem_tools.caching import Memo
from sem_tools.digests import digest
from sem_tools.errors import InputError
from sem_tools.notebook import card
from sem_tools.operators import Inputs, Operator, Step
from sem_tools.operators.base import RETURNS_IN_ORDER
from sem_tools.operators.step import column_steps
from sem_tools.problem import ATTACHED, Problem
from sem_tools.programs.jobs import history_as_of
from sem_tools.programs.program import Program
from sem_tools.programs.runner import Runner
from sem_tools.progress import Progress
from sem_tools.storage import Storage
from sem_tools.tables.catalog import TableCatalog
from sem_tools.tables.columns import listed
from sem_tools.tables.seals import Seals
from sem_tools.tables.splits import Fold, Splitter
from sem_tools.tables.table import Table
from sem_tools.trials.records import Records
from sem_tools.trials.trial import Trial, comparable_gains
from sem_tools.wording import signed

if TYPE_CHECKING:  # These load scikit-learn, which showing a study does not need.
    from sem_tools.evaluation.dataset import Dataset
    from sem_tools.evaluation.evaluator import Evaluator
    from sem_tools.evaluation.shifts import Shift
    from sem_tools.features.search import FeatureSearch
    from sem_tools.programs.spec import InputSpec
    from sem_tools.programs.transformer import ProgramTransformer

MAX_SEARCH_ROWS = 100_000
QUICK_FROM_ROWS = 1500
SEARCH_FOLDS = 3
SCREENED_ROWS = 30_000
PREVIEW_CHARACTERS = 2500


class StudyState:
    def __init__(
        self,
        id: str,
        problem: Problem,
        bind: Callable[[], "Dataset"],
        storage: Storage,
        runner: Runner,
        load: Callable[[], Table] | None = None,
    ) -> None:
        """`load` gives the table alone, for work that needs none of the rest that `bind` gives."""
        self._load = load or (lambda: self.data.table)
        self.id, self.problem, self.storage, self.runner = id, problem, storage, runner
        self.disclosure, self.records = runner.disclosure, Records(storage, id)
        self._catalog, self._bind = TableCatalog(storage, self.disclosure), bind
        self._lock = threading.RLock()
        self.predictions: Memo[pd.DataFrame] = Memo(4)

    @cached_property
    def data(self) -> "Dataset":
        return self._bind()

    @cached_property
    def seals(self) -> Seals:
        return self._catalog.seals(self._load())

    @cached_property
    def sealed(self) -> np.ndarray:
        """The mask of rows that the search never sees."""
        if self.problem.judged_by == "outer_folds":
            return np.zeros(len(self._load().frame), dtype=bool)
        problem = self.problem
        split: dict[str, object] = {"group": problem.group}
        if (problem.cv or "cv" in problem.objects) and self.data.splitter.given:
            split = {"cv": digest(self.data.splitter.given[-1].valid.tolist())}
        elif problem.time:
            split = {"time": problem.time}
        elif problem.together or problem.has_copies:
            split["together"] = problem.together
        elif problem.target is None and not problem.group:
            return self.seals.sealed(self.seals.at_random, split)
        return self.seals.sealed(lambda: self.data.splitter, split)

    @cached_property
    def training_rows(self) -> np.ndarray:
        given = self.data.splitter.given
        rows = given[-1].train if given else np.flatnonzero(self.data.usable & ~self.sealed)
        return self.data.splitter.known_before(rows, np.flatnonzero(self.sealed))

    @cached_property
    def _training_inputs(self) -> pd.DataFrame:
        return self.data.X.iloc[self.training_rows].reset_index(drop=True)

    @cached_property
    def evaluator(self) -> "Evaluator":
        """On many rows it screens with the quick model; a verdict never does."""
        from sem_tools.evaluation.evaluator import Evaluator

        goal, rows = self.data.optional_goal, self.training_rows
        model = goal.model.quick if goal and self._screens_quickly else None
        folds = self.data.focused(self.folds_of(rows))
        return Evaluator(self.data, folds, self.runner, self._blocks(folds), model)

    def _blocks(self, folds: Sequence[Fold]) -> Splitter | None:
        """What intervals resample. A study with stored scores keeps to what they did."""
        from sem_tools.evaluation.shifted import blocks_for

        if self.data.splitter.times is None or not self.records.fact(
            "few periods resample entities", lambda: not self.records.trials()
        ):
            return None
        return blocks_for(self.data, self.shifts(), folds, self.data.splitter)

    @cached_property
    def quick_evaluator(self) -> "Evaluator":
        """For tuning and pooling, which try many variants of the programs that `evaluator` runs."""
        return self.evaluator.with_model(self.evaluator.model.quick)

    @property
    def screening_folds(self) -> range:
        """Those of its folds that each variant runs on: the last, and fewer the more rows there are."""
        folds = range(len(self.evaluator.folds))
        return folds[-max(2, SCREENED_ROWS // len(self.training_rows)) :]

    @property
    def _screens_quickly(self) -> bool:
        return (
            self.problem.judged_by == "sealed_rows" and len(self.training_rows) >= QUICK_FROM_ROWS
        )

    def capped(self, rows: np.ndarray, most: int | None = None) -> np.ndarray:
        """A sample of these rows, if they are more than `most` or than the problem allows."""
        most = min(most or len(rows), self.problem.max_rows or len(rows))
        if len(rows) <= most:
            return rows
        return np.sort(np.random.default_rng(self.problem.seed).choice(rows, most, replace=False))

    def folds_of(self, rows: np.ndarray, count: int | None = None) -> list[Fold]:
        """The folds of a search that may see these rows."""
        seed, rows = self.problem.seed, self.capped(rows, MAX_SEARCH_ROWS)
        splitter = self.data.splitter
        if splitter.groups is not None and not self.records.fact("stratified groups", lambda: True):
            splitter = replace(splitter, classes=None)  # Its stored scores are of those folds.
        folds = splitter.folds(rows, count or self.problem.folds, seed)
        if len(folds) < 2:
            if self.problem.horizon:
                raise InputError(
                    "Too few labels are known before later cut-offs to check a program on; give "
                    "more cut-offs, or a shorter `horizon`."
                )
            raise InputError("There are too few rows to check a program on.")
        return folds

    def open_training_rows(self) -> None:
        """Record that an author with a memory is about to learn from the training rows."""
        if self.problem.judged_by == "outer_folds":
            raise InputError(
                "This study searched every row, so only the built-in author may work in it; "
                "call define_problem for a study with sealed rows."
            )
        self.seals.open(~self.sealed)

    @contextmanager
    def working(self, progress: Progress | None) -> Iterator[Progress]:
        """One piece of work at a time in a process, cancellable down to the sandbox."""
        while not self._lock.acquire(timeout=0.1):
            if progress:
                progress.check()
        outer = self.runner.cancel
        progress = progress or Progress(cancel=outer)
        self.runner.cancel = progress.cancel
        try:
            with self.disclosure.errors():
                yield progress
        finally:
            self.runner.cancel = outer
            self._lock.release()

    def leaky_columns(self) -> list[str]:
        from sem_tools.evaluation.leakage import leaky_columns

        if self.problem.target is None:
            return []
        return self.records.fact(
            "leaky columns", lambda: leaky_columns(self.data, self.training_rows)
        )

    def shifts(self) -> list["Shift"]:
        """The kinds of rows that the split does not validate on, and the verdict measures too."""
        from sem_tools.evaluation.shifts import Shift, find_shifts

        if self.problem.target is None:
            return []

        def find() -> list[dict[str, str]]:
            return [shift.model_dump() for shift in find_shifts(self.data, self.training_rows)]

        return [Shift(**shift) for shift in self.records.fact("shifts", find)]

    def warnings(self) -> list[str]:
        """What the user should know of the problem before a search."""
        from sem_tools.evaluation.leakage import leakage_warning

        notes = [*map(leakage_warning, self.leaky_columns()), *self.problem.notes]
        if together := self.problem.together:
            notes.append(
                f"Rows with the same {listed(together)} share their label, so the split is by that "
                f"and scores are for new ones. If there will be none, name {together[0]!r} in "
                "`never_new`."
            )
        elif self.problem.has_copies:
            notes.append("Some rows occur more than once; copies stay on one side of every split.")
        if unusable := int((~self.data.usable).sum()):
            notes.append(f"{unusable:,} rows have no {self.problem.target!r} and are left out.")
        return notes

    def passed_over(self) -> list[str]:
        """Says so, if the built-in author gave up a gain for rows that the user may never meet."""
        from sem_tools.evaluation.shifts import PASSED_OVER, Shift

        shifts = [Shift(**shift) for shift in self.records.recall_all(PASSED_OVER)]
        if not (shifts := [s for s in shifts if s.column not in self.problem.never_new]):
            return []
        return [
            "The built-in author passed over its best features, since they harm "
            f"{' and '.join(shift.whom for shift in shifts)}. If you will never meet such rows, "
            f"set never_new={[*self.problem.never_new, *(shift.column for shift in shifts)]}."
        ]

    def search(
        self, progress: Progress, before: Sequence[Step] = (), rows: np.ndarray | None = None
    ) -> "FeatureSearch | None":
        """The built-in author's search after some steps, on the training rows or a part of them."""
        from sem_tools.features.search import FeatureSearch

        before = column_steps(before)
        found = (self.leaky_columns(), self.shifts(), progress, before)
        if rows is not None:
            return FeatureSearch(self._screener(rows), *found, is_repeat=True)
        return FeatureSearch(self.screener, *found, self.records.fact)

    @cached_property
    def screener(self) -> "Evaluator":
        """Scores many subsets of features: on few folds, with the quick model."""
        if self.problem.target is None or (
            self._screens_quickly and self.problem.folds <= SEARCH_FOLDS
        ):
            return self.evaluator
        return self._screener(self.training_rows)

    def _screener(self, rows: np.ndarray) -> "Evaluator":
        folds = self.folds_of(rows, min(self.problem.folds, SEARCH_FOLDS))
        return self.evaluator.on(folds, self._blocks(folds), self.data.goal.model.quick)

    def trials(self) -> list[Trial]:
        """All trials, by id. The first is the baseline, which is scored on first use."""
        if trials := self.records.trials():
            return trials
        if self.problem.target is None:
            return [self.records.add_trial(Trial(status="checked"))]
        from sem_tools.evaluation.evaluator import total

        with self.disclosure.errors():
            return [self.records.add_trial(Trial(score=total(self.evaluator.run_all([]))))]

    def trial(self, id: int) -> Trial:
        """The trial with this number, unless it failed."""
        trials = self.trials()
        if not 0 <= id < len(trials):
            raise InputError(f"There is no trial {id}; this study has 0 to {len(trials) - 1}.")
        if trials[id].status == "failed":
            raise InputError(f"Trial {id} failed; choose one that ran.")
        return trials[id]

    def is_required(self, operator: Operator) -> bool:
        """Whether the user wants its result whatever the score."""
        return operator.required or self.problem.target is None

    def required_steps(self, trial: Trial, jobs: dict[str, Operator] | None = None) -> set[str]:
        """Those of a trial's steps that do a required job as it now stands."""
        jobs = self.records.operators() if jobs is None else jobs
        current = (s for s in trial.steps if jobs.get(s.name, s.operator) == s.operator)
        return {step.name for step in current if self.is_required(step.operator)}

    def ranked(self) -> list[Trial]:
        """The trials that ran, best first: by required steps done, then by score. Rejected ones end it."""
        trials, jobs, rejected = self.trials(), self.records.operators(), self.records.rejected()
        gains = comparable_gains(trials)

        def standing(trial: Trial) -> tuple[bool, int, bool, float, int]:
            done, order = (
                len(self.required_steps(trial, jobs)),
                -trial.id if trial.score else trial.id,
            )
            return (
                trial.id not in rejected,
                done,
                trial.status != "pruned",
                gains[trial.id],
                order,
            )

        return sorted((t for t in trials if t.status != "failed"), key=standing, reverse=True)

    def accepted(self) -> list[Trial]:
        """`ranked`, without the rejected."""
        rejected = self.records.rejected()
        return [trial for trial in self.ranked() if trial.id not in rejected]

    def best(self) -> Trial:
        """The first of `ranked`, which may be the baseline."""
        return self.ranked()[0]

    def candidate(self) -> Trial:
        """The best trial that has a step and is not rejected, even if it is behind the baseline."""
        return next((trial for trial in self.accepted() if trial.steps), self.best())

    def parent(self, id: int | None, operator: Operator | None = None) -> Trial:
        """By default the best trial. New features are not built on the pool, which they are to join."""
        if id is not None:
            return self.trial(id)
        if not self.records.trials():  # Which spares a first brief the baseline's score.
            return Trial()
        stands_alone = operator is not None and operator.offers_features
        return next(trial for trial in self.ranked() if not (stands_alone and trial.is_pooled))

    def steps_before(self, parent: Trial, name: str, operator: Operator) -> list[Step]:
        """The parent's steps that run before a step of this name, which may be one of its own."""
        jobs, rank = list(self.records.operators()), RETURNS_IN_ORDER.index

        def is_later(step: Step) -> bool:
            if step.operator.returns != operator.returns:
                return rank(step.operator.returns) > rank(operator.returns)
            if name in parent.programs:
                return step.name == name
            return step.name in jobs and name in jobs and jobs.index(step.name) > jobs.index(name)

        return [
            s for s in takewhile(lambda step: not is_later(step), parent.steps) if s.name != name
        ]

    def inputs(self, before: Sequence[Step], operator: Operator | None = None) -> Inputs:
        """The training rows as they leave these steps, and reach `operator`."""
        if steps := column_steps(before):
            # Split by time, only the last fold has every row.
            fold = 0 if self.data.splitter.is_random else len(self.evaluator.folds) - 1
            df = self.evaluator.transformer.after(steps, fold).rows()
        else:
            df = self._training_inputs.copy(deep=False)
        goal = self.data.optional_goal
        return Inputs(df, self.data.tables, goal and goal.model.estimator)

    def variants(self, step: Step, before: Sequence[Step]) -> list[Program]:
        """The runnable programs that a step's source stands for."""
        return step.operator.variants(step.program, self.inputs(before, step.operator))

    def effects(self, steps: Sequence[Step]) -> tuple[dict[str, float], list[str]]:
        """The last step's own measures, and a preview of what it changes."""
        from sem_tools.evaluation.folds import FoldData

        step, folds = steps[-1], self.evaluator.transformer
        operator, measures = step.operator, step.operator.measure(steps, folds)
        if operator.returns != "columns" or not self.is_required(operator):
            return measures, []
        before, after = (folds.after(some, 0).rows() for some in (steps[:-1], steps))
        if not operator.row_wise:  # A fold's two parts would each get a result of their own.
            after = step.run(folds, FoldData(before, before[:1]), 0).train
        changes = self.disclosure.changes(before, after, PREVIEW_CHARACTERS)
        return measures, [*operator.remarks(step.program, before), *changes]

    def context(self) -> str:
        """What a brief says of where its step will run."""
        return self.problem.description

    def model_description(self) -> str:
        return self.data.goal.model.description

    def visible_side_tables(self, inputs: Inputs | None = None) -> dict[str, pd.DataFrame]:
        """Without rows that have yet to judge a study, and what history has from the sealed period."""
        if not (self.problem.side_tables or self.records.recall(ATTACHED)):
            return {}
        data, visible = self.data, {}
        for name, table in data.side_tables.items():
            seals = self._catalog.seals(table)
            frame = data.tables[name][~seals.judging()]
            if name in data.time_columns:
                start = data.X[self.problem.time][self.sealed].min()
                frame = history_as_of(frame, data.time_columns[name], start)
            seals.open(table.frame.index.isin(frame.index))
            visible[name] = frame
        return visible

    def visible_tables(self) -> dict[str, pd.DataFrame]:
        """The unsealed rows under the name "data", and the side tables under theirs."""
        self.open_training_rows()
        visible = ~self.sealed
        if self.problem.horizon:  # A label that reaches into the sealed period tells of it.
            visible = np.isin(np.arange(len(visible)), self.training_rows)
        return {**self.visible_side_tables(), "data": self._load().frame[visible]}

    def input_spec(self, trial: Trial) -> "InputSpec":
        """What a transformer for this trial must know of its input."""
        return replace(self.data.setup_for(list(trial.programs.values())), kept=trial.asked_drops)

    def transformer(self, trial: Trial, spec: "InputSpec | None" = None) -> "ProgramTransformer":
        """An unfitted transformer that replays a trial."""
        from sem_tools.programs.transformer import ProgramTransformer

        spec, data = spec or self.input_spec(trial), self.data
        tables = {name: data.tables[name] for name in spec.side_tables} or None
        programs = list(trial.programs.values())
        return ProgramTransformer(programs, spec, data.time_columns, tables, self.runner.settings)

    def _repr_html_(self, lines: Sequence[str] = ()) -> str:
        """From what is on record: showing a study starts no work."""
        problem, trials = self.problem, self.records.trials()
        aim = "" if problem.target is None else f", to predict {problem.target!r}"
        ordered = [*self.ranked(), *(t for t in trials if t.status == "failed")] if trials else []
        rows = [
            {
                "Trial": trial.id,
                "Parent": "" if trial.parent is None else trial.parent,
                "Steps": ", ".join(trial.programs) or "baseline",
                "Author": trial.author,
                "Status": trial.status,
                "Gain": signed(trial.gain(trials[0])) if trial.score else "",
                "Features": ", ".join(trial.features)[:200],
            }
            for trial in ordered
        ]
        caution = "Best first. These gains guide the search; only a verdict is evidence."
        title = f"Study {self.id} of table {problem.table}{aim}"
        return card(title, [*lines, caution if trials else "Nothing has been tried."], rows)

"""A study: a tree of trials for one problem. `ask` gives a brief, and `tell` takes programs."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sem_tools.authors.builtin.recipes import is_template
from sem_tools.digests import digest
from sem_tools.errors import AuthorError, InputError, ProgramError
from sem_tools.notebook import study_html
from sem_tools.operators import Inputs, Operator
from sem_tools.problem import Problem
from sem_tools.programs.chain import Setup
from sem_tools.programs.program import Program
from sem_tools.programs.runner import Runner
from sem_tools.programs.runtime import copy_groups
from sem_tools.programs.transformer import ProgramTransformer
from sem_tools.progress import Progress
from sem_tools.scoring.dataset import Dataset
from sem_tools.scoring.evaluator import Evaluator, total
from sem_tools.scoring.leaks import giveaway_columns, giveaway_warning
from sem_tools.scoring.shifts import Shift, find_shifts
from sem_tools.scoring.stages import Stage
from sem_tools.store import Store
from sem_tools.study.brief import Brief, write_prefix
from sem_tools.study.history import write_history
from sem_tools.study.records import Records
from sem_tools.study.trial import BASELINE, BUILT_IN, Trial
from sem_tools.study.trying import failed, try_drafts
from sem_tools.tables.columns import listed
from sem_tools.tables.seals import Seals
from sem_tools.tables.splits import Fold, Splitter
from sem_tools.tokens import count_tokens
from sem_tools.withholding import withholding

MAX_SEARCH_ROWS = 100_000


@dataclass(frozen=True)
class Submission:
    program: Program
    operator: str
    parent: Trial
    step: str | None = None


class Study:
    plain_table = True
    """False where a DataOps pipeline stands between the table and the model."""

    def __init__(
        self, id: str, problem: Problem, bind: Callable[[], Dataset], store: Store, runner: Runner
    ) -> None:
        self.id, self.problem, self.store, self.runner = id, problem, store, runner
        self.schema_only = runner.schema_only
        """Whether authors are told names, types and counts alone, and no cell's value."""
        self.records = Records(store, id)
        self._bind = bind
        self._lock = threading.RLock()

    @cached_property
    def data(self) -> Dataset:
        return self._bind()

    @cached_property
    def seals(self) -> Seals:
        return Seals(self.store, self.data.table)

    @cached_property
    def sealed(self) -> np.ndarray:
        """The mask of rows that the search never sees."""
        if self.problem.judged_by == "outer_folds":
            return np.zeros(len(self.data.X), dtype=bool)
        problem, splitter = self.problem, self.data.splitter
        split: dict[str, object] = {"group": problem.group}
        if splitter.given:
            split = {"cv": digest(splitter.given[-1].valid.tolist())}
        elif problem.time:
            split = {"time": problem.time}
        elif problem.together or problem.has_copies:
            split["together"] = problem.together
        elif problem.target is None and not problem.group:
            splitter = Splitter(units=copy_groups(self.data.table.frame))
        return self.seals.sealed(splitter, split)

    @cached_property
    def training_rows(self) -> np.ndarray:
        given = self.data.splitter.given
        return given[-1].train if given else np.flatnonzero(self.data.usable & ~self.sealed)

    @cached_property
    def _training_inputs(self) -> pd.DataFrame:
        return self.data.X.iloc[self.training_rows].reset_index(drop=True)

    @cached_property
    def evaluator(self) -> Evaluator:
        return self.evaluator_on(self.training_rows)

    def evaluator_on(self, rows: np.ndarray) -> Evaluator:
        seed = self.problem.seed
        if len(rows) > MAX_SEARCH_ROWS:
            rows = np.sort(np.random.default_rng(seed).choice(rows, MAX_SEARCH_ROWS, replace=False))
        folds = self.data.splitter.folds(rows, self.problem.folds, seed)
        if len(folds) < 2:
            raise InputError("There are too few rows to check a program on.")
        return self.evaluator_for(folds)

    def evaluator_for(self, folds: Sequence[Fold], blocks: Splitter | None = None) -> Evaluator:
        return Evaluator(self.data, self.data.focused(folds), self.runner, blocks)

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
            with withholding(self.schema_only):
                yield progress
        finally:
            self.runner.cancel = outer
            self._lock.release()

    def giveaways(self) -> list[str]:
        if self.problem.target is None:
            return []
        return self.records.fact(
            "giveaways", lambda: giveaway_columns(self.data, self.training_rows)
        )

    def shifts(self) -> list[Shift]:
        """The kinds of rows that the split does not validate on, and the verdict measures too."""

        def find() -> list[dict[str, str]]:
            return [shift.model_dump() for shift in find_shifts(self.data, self.training_rows)]

        return [Shift(**shift) for shift in self.records.fact("shifts", find)]

    def warnings(self) -> list[str]:
        notes = [giveaway_warning(name) for name in self.giveaways()]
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

    def trials(self) -> list[Trial]:
        """All trials, by id. The first is the baseline, which is scored on first use."""
        if trials := self.records.trials():
            return trials
        if self.problem.target is None:
            return [self.records.add_trial(Trial(status="checked"))]
        with withholding(self.schema_only):
            return [self.records.add_trial(Trial(score=total(self.evaluator.run_all([]))))]

    def trial(self, id: int) -> Trial:
        trials = self.trials()
        if not 0 <= id < len(trials):
            raise InputError(f"There is no trial {id}; this study has 0 to {len(trials) - 1}.")
        if trials[id].status == "failed":
            raise InputError(f"Trial {id} failed; choose one that ran.")
        return trials[id]

    def duties(self) -> set[str]:
        """The operators whose results the user wants whatever the score."""
        unscored = self.problem.target is None
        return {name for name, op in self.records.operators().items() if op.is_duty or unscored}

    def ranked(self) -> list[Trial]:
        """The sound trials, best first: by duties done, then by score."""
        trials = self.trials()
        baseline, duties = trials[BASELINE], self.duties()

        superseded = set(self.records.recall("superseded programs") or [])

        def standing(trial: Trial) -> tuple[int, bool, bool, float, int]:
            is_current = not any(p.digest in superseded for p in trial.programs.values())
            done, order = len(duties & set(trial.programs)), -trial.id if trial.score else trial.id
            return done, is_current, trial.status != "stopped", trial.merit(baseline), order

        return sorted((t for t in trials if t.status != "failed"), key=standing, reverse=True)

    def best(self) -> Trial:
        """The first of `ranked`, which may be the baseline."""
        return self.ranked()[0]

    def candidate(self) -> Trial:
        """The best trial that has a program, even if it is behind the baseline."""
        ranked = self.ranked()
        return next((trial for trial in ranked if trial.programs), ranked[0])

    def stages(self, programs: Mapping[str, Program], before: str | None = None) -> list[Stage]:
        """The programs in their operators' order, up to the operator called `before`."""
        stages = []
        for name, operator in self.records.operators().items():
            if name == before:
                break
            if name in programs:
                stages.append(Stage(operator, programs[name]))
        return stages

    def inputs(self, operator: str | None, parent: Trial | None) -> Inputs:
        """Training rows as they reach an operator; for None, as they leave the last."""
        stages = self.stages(parent.programs if parent else {}, before=operator)
        stages = [stage for stage in stages if stage.operator.returns == "columns"]
        if stages:  # Split by time, only the last fold has every row.
            fold = len(self.evaluator.folds) - 1 if self.problem.time else 0
            df = self.evaluator.stages.part(stages, fold).rows()
        else:
            df = self._training_inputs.copy(deep=False)
        goal = self.data.optional_goal
        return Inputs(df, self.data.tables, goal and goal.judge.estimator)

    def add(self, operator: Operator) -> str:
        """Append an operator unless the study has it already, and return its name."""
        known = self.records.operators()
        for name, earlier in known.items():
            with suppress(InputError):
                same_kind = earlier.tool == operator.tool
                if same_kind and operator.bound(self.inputs(name, self.best())) == earlier:
                    return self.records.add_operator(earlier)
        return self.records.add_operator(
            operator.bound(self.inputs(None, self.best() if known else None))
        )

    def operator_name(self, name: str | None) -> str:
        """Check a name; None stands for the operator that was called last."""
        names, name = list(self.records.operators()), name or self.records.latest_operator()
        if name is None:
            raise InputError("This study has no operator yet; call one, such as sem_gen_features.")
        if name not in names:
            raise InputError(f"This study has no operator {name!r}; it has {listed(names)}.")
        return name

    def ask(
        self,
        operator: str | None = None,
        parent: int | None = None,
        progress: Progress | None = None,
        inspirations: Sequence[int] = (),
        remember: bool = True,
    ) -> Brief:
        """A brief for the next program of `operator`, building on `parent` or on the best trial."""
        with self.working(progress) as progress:
            name = self.operator_name(operator)
            self.open_training_rows()
            base, others = self.parent(parent), [self.trial(id) for id in inspirations]
            prefix = write_prefix(self, name, base, progress)
            history = (
                write_history(self, name, base, others, count_tokens(prefix))
                if remember
                else "# So far\nStart afresh."
            )
            return Brief(name, base.id, prefix, history)

    def tell(
        self,
        programs: Sequence[Program | str],
        operator: str | None = None,
        parent: int | None = None,
        author: str = "agent",
        progress: Progress | None = None,
    ) -> list[Trial]:
        """Check, score and record programs. One that was scored before gets its earlier trial."""
        with self.working(progress) as progress:
            name, base = self.operator_name(operator), self.parent(parent)
            given = [Program(source=p) if isinstance(p, str) else p for p in programs]
            return self.tell_all([Submission(p, name, base) for p in given], author, progress)

    def tell_all(
        self,
        submissions: Sequence[Submission],
        author: str,
        progress: Progress,
        thorough: bool = True,
        rival: Trial | None = None,
    ) -> list[Trial]:
        """Like `tell`, for programs of different operators and parents, raced together.

        One that falls clearly behind `rival`, by default the best trial, is stopped early.
        Unless `thorough`, less evidence stops it, and only a new best gets diagnostics.
        """
        with self.working(progress):
            if author != BUILT_IN or not all(is_template(s.program) for s in submissions):
                self.open_training_rows()
            groups = [self._drafts(submission, author) for submission in submissions]
            steps = {submission.step for submission in submissions} - {None}
            known = {t.key: t for t in self.trials() if t.status != "failed" or t.step in steps}
            fresh = {g[0].key: g for g in groups if not any(draft.key in known for draft in g)}
            progress.say(f"Checking and scoring {len(fresh)} program(s)")
            runnable = [group for group in fresh.values() if group[0].error is None]
            tried = iter(try_drafts(self, runnable, progress, thorough, rival))
            for key, group in fresh.items():
                known[key] = self.records.add_trial(group[0] if group[0].error else next(tried))
            return [next(known[d.key] for d in group if d.key in known) for group in groups]

    def transformer(self, trial: Trial, setup: Setup | None = None) -> ProgramTransformer:
        """An unfitted transformer that replays a trial."""
        programs = [stage.program for stage in self.stages(trial.programs)]
        data = self.data
        setup = setup or data.setup_for(programs)
        tables = {name: data.tables[name] for name in setup.side_tables} or None
        return ProgramTransformer(programs, setup, data.clocks, tables, self.runner.settings)

    def parent(self, id: int | None) -> Trial:
        return self.best() if id is None else self.trial(id)

    def _repr_html_(self) -> str:
        return study_html(self)

    def _drafts(self, submission: Submission, author: str) -> list[Trial]:
        """A draft for each runnable program that a submission stands for, or one that failed."""
        name, parent = submission.operator, submission.parent

        def draft(program: Program) -> Trial:
            programs = {**parent.programs, name: program}
            return Trial(
                parent=parent.id,
                step=submission.step,
                operator=name,
                author=author,
                programs=programs,
                measures=parent.measures,
            )

        recipe = submission.program.recipe or []
        if self.schema_only and any(isinstance(item.get("label"), str) for item in recipe):
            raise AuthorError(
                "The built-in author's program names a class, which schema-only mode withholds; "
                "write a program."
            )
        if is_template(submission.program) or not self.plain_table:  # A step completes its own.
            return [draft(submission.program)]
        operator = self.records.operators()[name]
        try:
            return list(
                map(draft, operator.completed(submission.program, self.inputs(name, parent)))
            )
        except ProgramError as error:
            return [failed(self, draft(submission.program), error)]

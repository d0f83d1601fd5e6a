"""A study: a tree of trials for one problem. `ask` gives a brief, and `tell` takes programs."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

import numpy as np
import pandas as pd

from sem_tools.authors.builtin.recipes import is_template
from sem_tools.errors import InputError
from sem_tools.operators import Operator
from sem_tools.problem import Problem
from sem_tools.programs.program import Program
from sem_tools.programs.runner import Runner
from sem_tools.programs.transformer import ProgramTransformer
from sem_tools.progress import Progress
from sem_tools.scoring.dataset import Dataset
from sem_tools.scoring.diagnostics import diagnose
from sem_tools.scoring.evaluator import Evaluator, total
from sem_tools.scoring.leaks import giveaway_columns, giveaway_warning
from sem_tools.scoring.racing import Entrant, race
from sem_tools.scoring.stages import Stage
from sem_tools.store import Store
from sem_tools.study.brief import Brief, write_brief
from sem_tools.study.records import Records
from sem_tools.study.trial import BUILT_IN, Trial
from sem_tools.tables.columns import listed
from sem_tools.tables.seals import Seals

MAX_SEARCH_ROWS = 100_000


class Study:
    def __init__(
        self, id: str, problem: Problem, bind: Callable[[], Dataset], store: Store, runner: Runner
    ) -> None:
        self.id, self.problem, self.store, self.runner = id, problem, store, runner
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
        return self.seals.sealed(self.data.layout, self.problem.group, self.problem.time)

    @cached_property
    def training_rows(self) -> np.ndarray:
        return np.flatnonzero(self.data.usable & ~self.sealed)

    @cached_property
    def evaluator(self) -> Evaluator:
        return self.evaluator_on(self.training_rows)

    def evaluator_on(self, rows: np.ndarray) -> Evaluator:
        seed = self.problem.seed
        if len(rows) > MAX_SEARCH_ROWS:
            rows = np.sort(np.random.default_rng(seed).choice(rows, MAX_SEARCH_ROWS, replace=False))
        return Evaluator(
            self.data, self.data.layout.folds(rows, self.problem.folds, seed), self.runner
        )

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
        with self._lock:
            outer = self.runner.cancel
            progress = progress or Progress(cancel=outer)
            self.runner.cancel = progress.cancel
            try:
                yield progress
            finally:
                self.runner.cancel = outer

    def giveaways(self) -> list[str]:
        if self.problem.target is None:
            return []
        return self.records.fact(
            "giveaways", lambda: giveaway_columns(self.data, self.training_rows)
        )

    def warnings(self) -> list[str]:
        notes = [giveaway_warning(name) for name in self.giveaways()]
        if unusable := int((~self.data.usable).sum()):
            notes.append(f"{unusable:,} rows have no {self.problem.target!r} and are left out.")
        return notes

    def trials(self) -> list[Trial]:
        """All trials, by id. The first is the baseline, which is scored on first use."""
        if trials := self.records.trials():
            return trials
        if self.problem.target is None:
            return [self.records.add_trial(Trial(status="checked"))]
        return [self.records.add_trial(Trial(score=total(self.evaluator.run_all([]))))]

    def trial(self, id: int) -> Trial:
        trials = self.trials()
        if not 0 <= id < len(trials):
            raise InputError(f"There is no trial {id}; this study has 0 to {len(trials) - 1}.")
        if trials[id].status == "failed":
            raise InputError(f"Trial {id} failed; choose one that ran.")
        return trials[id]

    def best(self) -> Trial:
        """The best-scoring trial, which may be the baseline; with no target, the latest sound one."""
        sound = [trial for trial in self.trials() if trial.status != "failed"]
        return sound[-1] if self.problem.target is None else max(sound, key=lambda t: t.value)

    def candidate(self) -> Trial:
        """The best trial that has a program, even if it is behind the baseline."""
        if (best := self.best()).programs:
            return best
        baseline = best.score
        gains = {
            trial.id: trial.score.gain_over(baseline).value
            for trial in self.trials()[1:]
            if trial.score and baseline
        }
        return self.trial(max(gains, key=gains.__getitem__)) if gains else best

    def stages(self, programs: Mapping[str, Program], before: str | None = None) -> list[Stage]:
        """The programs in their operators' order, up to the operator called `before`."""
        stages = []
        for name, operator in self.records.operators().items():
            if name == before:
                break
            if name in programs:
                stages.append(Stage(operator, programs[name]))
        return stages

    def input_of(self, operator: str | None, parent: Trial) -> pd.DataFrame:
        """Training rows as they reach an operator; for None, as they leave the last."""
        part = self.evaluator.stages.part(self.stages(parent.programs, before=operator), 0)
        return pd.concat([part.train, part.valid], ignore_index=True)

    def add(self, operator: Operator) -> str:
        """Append an operator unless the study has it already, and return its name."""
        if operator not in self.records.operators().values():
            df = self.input_of(None, self.best()) if self.records.trials() else self.data.X
            operator = operator.bound(df, self.data.tables)
        return self.records.add_operator(operator)

    def operator_name(self, name: str | None) -> str:
        """Check a name; None stands for the operator that was added last."""
        names = list(self.records.operators())
        if not names:
            raise InputError("This study has no operator yet; call one, such as sem_gen_features.")
        if name is not None and name not in names:
            raise InputError(f"This study has no operator {name!r}; it has {listed(names)}.")
        return name or names[-1]

    def ask(
        self,
        operator: str | None = None,
        parent: int | None = None,
        progress: Progress | None = None,
    ) -> Brief:
        """A brief for the next program of `operator`, building on `parent` or on the best trial."""
        with self.working(progress) as progress:
            name = self.operator_name(operator)
            self.open_training_rows()
            return write_brief(self, name, self._parent(parent), progress)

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
            name, base = self.operator_name(operator), self._parent(parent)
            given = [Program(source=p) if isinstance(p, str) else p for p in programs]
            if author != BUILT_IN or not all(map(is_template, given)):
                self.open_training_rows()
            drafts = [
                Trial(
                    parent=base.id,
                    operator=name,
                    author=author,
                    programs={**base.programs, name: p},
                )
                for p in given
            ]
            known = {_key(t): t for t in self.trials() if t.status != "failed"}
            fresh = {_key(d): d for d in drafts if _key(d) not in known}
            progress.say(f"Checking and scoring {len(fresh)} program(s)")
            for key, trial in zip(fresh, self._try(list(fresh.values()), progress), strict=True):
                known[key] = self.records.add_trial(trial)
            return [known[_key(draft)] for draft in drafts]

    def transformer(self, trial: Trial) -> ProgramTransformer:
        """An unfitted transformer that replays a trial."""
        programs = [stage.program for stage in self.stages(trial.programs)]
        data = self.data
        return ProgramTransformer(
            programs, data.setup_for(programs), data.clocks, data.tables or None
        )

    def _parent(self, id: int | None) -> Trial:
        return self.best() if id is None else self.trial(id)

    def _try(self, drafts: list[Trial], progress: Progress) -> Iterator[Trial]:
        rival = self.best().score
        assert rival is not None
        runs = [partial(self.evaluator.run, self.stages(draft.programs)) for draft in drafts]
        entrants = race(runs, len(self.evaluator.folds), rival, progress)
        for draft, entrant in zip(drafts, entrants, strict=True):
            yield self._finished(draft, entrant)

    def _finished(self, draft: Trial, entrant: Entrant) -> Trial:
        if entrant.error:
            return draft.model_copy(update={"status": "failed", "error": str(entrant.error)})
        part = entrant.results[0].part
        confined = not all(map(is_template, draft.programs.values()))
        outcome = {
            "status": "stopped" if entrant.stopped else "scored",
            "score": entrant.score,
            "features": part.reasons,
            "dropped": [name for name in self.data.X if name not in part.train],
            "diagnostics": diagnose(self.evaluator, entrant.results),
            "seconds": min(result.part.seconds for result in entrant.results),
            "ran_in": self.runner.open_sandbox().backend if confined else "process",
        }
        return draft.model_copy(update=outcome)


def _key(trial: Trial) -> frozenset[tuple[str, str]]:
    return frozenset(trial.digests.items())

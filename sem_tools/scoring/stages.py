"""Takes a fold's rows through a trial's programs, checking each contract on the way."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from sem_tools.caching import Memo
from sem_tools.errors import ProgramError
from sem_tools.operators import Augment, Operator
from sem_tools.operators.augment import invalid_cells
from sem_tools.programs.consistency import check_transform, checked_prepare
from sem_tools.programs.program import Program
from sem_tools.programs.runner import Fitted, Runner, RunningStep, needs_sandbox
from sem_tools.programs.runtime import with_columns
from sem_tools.scoring.dataset import Dataset
from sem_tools.tables.columns import listed
from sem_tools.tables.splits import Fold

CACHED_CELLS = 20_000_000


@dataclass(frozen=True)
class Stage:
    operator: Operator
    program: Program


@dataclass(frozen=True)
class Part:
    """One fold's rows after some stages."""

    train: pd.DataFrame
    valid: pd.DataFrame
    reasons: dict[str, str] = field(default_factory=dict)
    """The columns that stages added or replaced."""
    seconds: float = 0.0
    new_labels: pd.Series | None = None
    """The labels of the synthetic rows that end `train`."""
    params: dict[str, Any] = field(default_factory=dict)

    def rows(self) -> pd.DataFrame:
        return pd.concat([self.train, self.valid], ignore_index=True)

    def after(self, fitted: Fitted) -> "Part":
        reasons = {**self.reasons, **fitted.features}
        return replace(
            self,
            train=with_columns(self.train, fitted.train, fitted.drop),
            valid=with_columns(self.valid, fitted.batches[0], fitted.drop),
            reasons={name: reason for name, reason in reasons.items() if name not in fitted.drop},
        )


class Stages:
    def __init__(self, data: Dataset, folds: Sequence[Fold], runner: Runner) -> None:
        self.data, self.folds, self.runner = data, folds, runner
        rows = max(len(fold.train) + len(fold.valid) for fold in folds)
        self._inputs: Memo[Part] = Memo(len(folds))
        self._parts: Memo[Part] = Memo(max(len(folds), CACHED_CELLS // (10 * rows)))

    def part(self, stages: Sequence[Stage], fold: int) -> Part:
        if not stages:
            return self._inputs.get(fold, lambda: self._input(self.folds[fold]))
        key = (fold, *((repr(s.operator), s.program.source) for s in stages))
        return self._parts.get(
            key, lambda: self.run(stages[-1], self.part(stages[:-1], fold), fold)
        )

    def _input(self, fold: Fold) -> Part:
        train, valid = (self.data.X.iloc[rows].reset_index(drop=True) for rows in fold)
        return Part(train, valid)

    def run(self, stage: Stage, part: Part, fold: int) -> Part:
        step = RunningStep(stage.program, self.runner, self.data.clocks)
        if stage.operator.returns == "parameters":
            return replace(part, params={**part.params, **step.params})
        if isinstance(stage.operator, Augment):
            return self._add_rows(stage.operator, step, part, fold)
        return self._change_columns(stage.operator, step, part, fold)

    def _add_rows(self, operator: Augment, step: RunningStep, part: Part, fold: int) -> Part:
        real, started = self.folds[fold].train, time.perf_counter()
        training, df = self.data.training(real), part.train[: len(real)]
        rows, labels = step.new_rows(df, training)
        operator.check_rows(df, rows)
        if training.y is not None:
            classes = self.data.setup.classes
            if (~labels.isin(training.y) if classes else invalid_cells(training.y, labels)).any():
                raise ProgramError(
                    "Every new label must be a class, or lie in the range, that y has."
                )
            labels = pd.concat([part.new_labels, labels])
        train = pd.concat([part.train, rows], ignore_index=True)
        seconds = part.seconds + time.perf_counter() - started
        return replace(part, train=train, new_labels=labels, seconds=seconds)

    def _change_columns(self, operator: Operator, step: RunningStep, part: Part, fold: int) -> Part:
        data, started = self.data, time.perf_counter()
        train, valid = part.train, part.valid
        if step.has_prepare:
            both = part.rows()
            prepared = self.runner.prepared.get(step.program.source, _Prepared)
            both = with_columns(both, prepared.columns(step, both))
            train, valid = both[: len(train)], both[len(train) :].reset_index(drop=True)
        probing = fold == 0 and operator.row_wise and needs_sandbox(step.program)
        training = data.training(self.folds[fold].train)
        fitted = step.fit(train, training, data.tables, [valid], keep_state=probing)
        seconds = time.perf_counter() - started
        for df, columns in ((part.train, fitted.train), (part.valid, fitted.batches[0])):
            operator.check_output(df, columns, fitted.drop)
        self._check_names(fitted)
        if probing:
            when = data.problem.time
            check_transform(step, valid, fitted.batches[0], fitted.state, data.tables, when)
        return replace(part.after(fitted), seconds=part.seconds + seconds)

    def _check_names(self, fitted: Fitted) -> None:
        if taken := [name for name in fitted.features if name in self.data.setup.ignored]:
            raise ProgramError(
                f"{listed(taken)} names the target or an excluded column; rename it."
            )
        if bare := [name for name, reason in fitted.features.items() if not reason.strip()]:
            raise ProgramError(f"Give {listed(bare)} a reason in FEATURES.")


class _Prepared:
    """One program's `prepare` output by row content, so that no row is prepared twice."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: pd.DataFrame | None = None

    def columns(self, step: RunningStep, df: pd.DataFrame) -> pd.DataFrame:
        keys = pd.Index(pd.util.hash_pandas_object(df, index=False))
        with self._lock:
            new = ~keys.duplicated()
            if self._known is not None:
                new &= ~keys.isin(self._known.index)
            if new.any():
                found = checked_prepare(step.prepare, df[new]).set_axis(keys[new])
                self._known = found if self._known is None else pd.concat([self._known, found])
            assert self._known is not None
            return self._known.loc[keys]

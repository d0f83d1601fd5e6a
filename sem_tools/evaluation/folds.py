"""Takes a fold's rows through a trial's steps, checking each contract on the way."""

import re
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from sem_tools.caching import Memo
from sem_tools.errors import ProgramError
from sem_tools.evaluation.dataset import Dataset
from sem_tools.programs.consistency import check_training_values, check_transform, checked_prepare
from sem_tools.programs.program import Program
from sem_tools.programs.recipes import is_template
from sem_tools.programs.runner import Fitted, Runner, StepProxy, needs_sandbox
from sem_tools.programs.runtime import FitContext, with_columns
from sem_tools.tables.columns import listed
from sem_tools.tables.splits import Fold

CACHED_CELLS = 20_000_000
SHARED_PROGRAMS = 16


@dataclass(frozen=True)
class FoldData:
    """One fold's rows after some steps."""

    train: pd.DataFrame
    valid: pd.DataFrame
    reasons: dict[str, str] = field(default_factory=dict)
    """The columns that steps added or replaced."""
    seconds: float = 0.0
    new_labels: pd.Series | None = None
    """The labels of the synthetic rows that end `train`."""
    params: dict[str, Any] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()
    """Columns that the model does not get."""
    asked_drops: tuple[str, ...] = ()
    """Input columns that an author would drop. They stay, and dropping them is judged apart."""

    def rows(self) -> pd.DataFrame:
        return pd.concat([self.train, self.valid], ignore_index=True)

    def after(self, fitted: Fitted) -> "FoldData":
        reasons = {**self.reasons, **fitted.features}
        return replace(
            self,
            train=with_columns(self.train, fitted.train, fitted.drop),
            valid=with_columns(self.valid, fitted.batches[0], fitted.drop),
            reasons={name: reason for name, reason in reasons.items() if name not in fitted.drop},
        )


class FoldStep(Protocol):
    """What the evaluator needs of a step."""

    @property
    def key(self) -> Hashable:
        """Equal for steps that do the same."""

    def run(self, folds: "FoldTransformer", data: FoldData, fold: int) -> FoldData: ...


@dataclass(frozen=True)
class NewColumns:
    """One of our own programs as a step, with no operator's contract to meet."""

    program: Program

    @property
    def key(self) -> Hashable:
        return self.program.source

    def run(self, folds: "FoldTransformer", data: FoldData, fold: int) -> FoldData:
        return folds.change_columns(self.program, data, fold)


@dataclass(frozen=True)
class Without:
    """A last step that keeps these columns from the model."""

    columns: tuple[str, ...]

    @property
    def key(self) -> Hashable:
        return self

    def run(self, folds: "FoldTransformer", data: FoldData, fold: int) -> FoldData:
        return replace(data, hidden=(*data.hidden, *self.columns))


class FoldTransformer:
    """On the first fold it checks programs for consistency, unless `probes` is turned off."""

    def __init__(self, dataset: Dataset, folds: Sequence[Fold], runner: Runner) -> None:
        self.dataset, self.folds, self.runner = dataset, folds, runner
        self.probes, self.is_final = True, False
        rows = max(len(fold.train) + len(fold.valid) for fold in folds)
        self._inputs: Memo[FoldData] = Memo(len(folds))
        room = max(len(folds), CACHED_CELLS // (10 * rows))
        self._outputs: Memo[FoldData] = Memo(room)
        self._on_all_rows: Memo[tuple[Fitted, float]] = Memo(min(room, SHARED_PROGRAMS))

    def after(self, steps: Sequence[FoldStep], fold: int) -> FoldData:
        """A fold's rows after these steps. Trials that start alike share that work."""
        if not steps:
            sides = (self.dataset.X.iloc[rows].reset_index(drop=True) for rows in self.folds[fold])
            return self._inputs.get(fold, lambda: FoldData(next(sides), next(sides)))
        return self.kept(
            steps, fold, lambda: steps[-1].run(self, self.after(steps[:-1], fold), fold)
        )

    def kept(
        self, steps: Sequence[FoldStep], fold: int, compute: Callable[[], FoldData]
    ) -> FoldData:
        """For a caller who can compute what `after` would."""
        return self._outputs.get((fold, *(step.key for step in steps)), compute)

    def proxy(self, program: Program) -> StepProxy:
        return StepProxy(program, self.runner, self.dataset.time_columns, is_final=self.is_final)

    def change_columns(
        self,
        program: Program,
        data: FoldData,
        fold: int,
        check: Callable[[pd.DataFrame, pd.DataFrame, Sequence[str]], None] | None = None,
        row_wise: bool = True,
        may_drop_inputs: bool = True,
    ) -> FoldData:
        """`check` is given each side's input, its new columns and the names that are dropped."""
        dataset, step, started = self.dataset, self.proxy(program), time.perf_counter()
        train, valid = data.train, data.valid
        if step.has_prepare:
            both = data.rows()
            prepared = self.runner.prepared.get(step.program.source, _Prepared)
            both = with_columns(both, prepared.columns(step, both))
            train, valid = both[: len(train)], both[len(train) :].reset_index(drop=True)
        probing = self.probes and fold == 0 and row_wise and needs_sandbox(step.program)
        training = dataset.training(self.folds[fold].train)
        if row_wise and self._runs_once(program) and data is self.after([], fold):
            fitted, seconds = self._share_of(step, fold)
        else:
            fitted = step.fit(train, training, dataset.tables, [valid], keep_state=probing)
            seconds = time.perf_counter() - started
        for df, columns in ((data.train, fitted.train), (data.valid, fitted.batches[0])):
            if check:
                check(df, columns, fitted.drop)
        self._check_names(fitted)
        if probing:
            when = dataset.problem.time
            check_transform(step, valid, fitted.batches[0], fitted.state, dataset.tables, when)
            if "training_values" in program.functions() and training.are_rows_independent():
                leaves_out = partial(check_training_values, step, train, training, dataset.tables)
                self.runner.passed.get(program.source, lambda: leaves_out(fitted.train))
        asked = [] if may_drop_inputs else [name for name in fitted.drop if name in dataset.X]
        fitted = replace(fitted, drop=[name for name in fitted.drop if name not in asked])
        asked_drops = tuple(dict.fromkeys([*data.asked_drops, *asked]))
        return replace(data.after(fitted), seconds=data.seconds + seconds, asked_drops=asked_drops)

    def _runs_once(self, program: Program) -> bool:
        """Whether it learns nothing, and so gives a row the same output in every fold."""
        if is_template(program):
            return {item["kind"] for item in program.recipe or ()} - {"reserved"} == {"summary"}
        return len(self.folds) > 1 and not re.search(r"\b(fit|prepare)\b", program.source)

    def _share_of(self, step: StepProxy, fold: int) -> tuple[Fitted, float]:
        """A fold's part of one pass over all the folds' rows, and of the time that it took."""
        X, tables, is_ours = self.dataset.X, self.dataset.tables, is_template(step.program)
        # Our own lookups cannot tell of a sealed row, so one pass serves every evaluator.
        rows = np.arange(len(X)) if is_ours else self._rows

        def run() -> tuple[Fitted, float]:
            started = time.perf_counter()
            fitted = step.fit(X.iloc[rows].reset_index(drop=True), FitContext(), tables)
            return fitted, time.perf_counter() - started

        whole, seconds = (tables.once if is_ours else self._on_all_rows.get)(
            step.program.source, run
        )
        train, valid = (
            whole.train.iloc[rows.searchsorted(side)].reset_index(drop=True)
            for side in self.folds[fold]
        )
        share = (len(train) + len(valid)) / len(rows)
        return replace(whole, train=train, batches=[valid]), seconds * share

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.unique(np.concatenate([side for fold in self.folds for side in fold]))

    def _check_names(self, fitted: Fitted) -> None:
        if taken := [name for name in fitted.features if name in self.dataset.setup.ignored]:
            raise ProgramError(
                f"{listed(taken)} names the target or an excluded column; rename it."
            ).at(features=taken)
        if bare := [name for name, reason in fitted.features.items() if not reason.strip()]:
            raise ProgramError(f"Give {listed(bare)} a reason in FEATURES.").at(features=bare)


class _Prepared:
    """One program's `prepare` output by row content, so that no row is prepared twice."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: pd.DataFrame | None = None

    def columns(self, step: StepProxy, df: pd.DataFrame) -> pd.DataFrame:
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

"""A problem bound to its tables: checked once, then ready for folds."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.errors import InputError
from sem_tools.problem import Problem, SideTable
from sem_tools.programs.chain import Setup
from sem_tools.programs.program import Program
from sem_tools.programs.runtime import Training
from sem_tools.scoring.metrics import Metric, choose_metric
from sem_tools.scoring.models import Judge, choose_judge
from sem_tools.scoring.target import Target, read_target
from sem_tools.tables.cells import find_date_format
from sem_tools.tables.columns import find_column, kind_of, rows_where
from sem_tools.tables.frames import parse_dates
from sem_tools.tables.options import ReadOptions
from sem_tools.tables.splits import Fold, Layout, codes
from sem_tools.tables.table import Table

MIN_GROUPS = 12
MIN_MOMENTS = 8
MIN_FOCUS_ROWS = 5


@dataclass(frozen=True)
class Goal:
    """What a problem with a target is scored on."""

    target: Target
    metric: Metric
    judge: Judge
    weights: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Dataset:
    problem: Problem
    table: Table
    X: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    setup: Setup
    layout: Layout
    usable: np.ndarray
    everything: Training
    optional_goal: Goal | None
    table_scorer: Callable[[pd.DataFrame], float] | None = None
    """With no target, the user's own score of a program's output."""

    @property
    def goal(self) -> Goal:
        if self.optional_goal is None:
            raise InputError("This study has no target, so no score or verdict; finish with apply.")
        return self.optional_goal

    @property
    def clocks(self) -> dict[str, dict[str, Any]]:
        return history_clocks(self.problem)

    def setup_for(self, programs: Sequence[Program]) -> Setup:
        """With no program to apply, a transformer leaves the input's columns as they are."""
        if not programs:
            return replace(self.setup, date_formats={}, side_tables=[])
        reads_tables = any("tables" in program.source for program in programs)
        return self.setup if reads_tables else replace(self.setup, side_tables=[])

    def focused(self, folds: Sequence[Fold]) -> list[Fold]:
        """The folds, validating on the problem's focus alone."""
        wanted = rows_where(self.table.frame, self.problem.focus)
        folds = [Fold(fold.train, fold.valid[wanted[fold.valid]]) for fold in folds]
        if self.problem.focus and min(len(fold.valid) for fold in folds) < MIN_FOCUS_ROWS:
            raise InputError(f"Too few rows have {self.problem.focus} to score that group.")
        return folds

    def training(self, rows: np.ndarray) -> Training:
        y, groups, times = self.everything.y, self.everything.groups, self.everything.times
        return Training(
            None if y is None else y.iloc[rows].reset_index(drop=True),
            None if groups is None else groups[rows],
            None if times is None else times[rows],
            self.problem.seed,
        )


def history_clocks(problem: Problem) -> dict[str, dict[str, Any]]:
    return {
        name: {"time": side.time, "known_at": side.known_at}
        for name, side in problem.side_tables.items()
        if side.time
    }


def bind(
    problem: Problem, load: Callable[[str], Table], objects: Mapping[str, Any] | None = None
) -> Dataset:
    """Check `problem` against its tables. The result's problem has every name spelled exactly."""
    table = load(problem.table)
    problem = _with_exact_names(problem, table, load)
    frame, splitters = table.frame, [problem.group, problem.time]
    unknown = [problem.target, problem.weight, *problem.exclude]
    ignored = [name for name in dict.fromkeys(unknown) if name and name not in splitters]
    hidden = [name for name in splitters if name and name in unknown]
    if problem.target and problem.group and not problem.time and problem.group not in hidden:
        hidden.append(problem.group)  # A model judged on new groups has no use for their ids.
    X = frame.drop(columns=ignored)
    if X.shape[1] == len(hidden):
        raise InputError("The table has no column left to learn from.")
    formats = {**table.record.date_formats, **_parse_text_dates(X, problem)}
    tables = {name: load(side.table).frame for name, side in problem.side_tables.items()}
    _check_history(problem, X, tables)
    setup = Setup(
        inputs=list(X),
        ignored=ignored,
        hidden=hidden,
        side_tables=list(tables),
        date_formats={name: spelling for name, spelling in formats.items() if name in X},
        group=problem.group,
        time=problem.time,
        seed=problem.seed,
    )
    layout, everything = _layout(X, problem), setup.training(X, None)
    if problem.target is None:
        usable = np.ones(len(X), dtype=bool)
        scorer = (objects or {}).get("metric")
        return Dataset(problem, table, X, tables, setup, layout, usable, everything, None, scorer)
    goal = _goal(frame, problem, objects or {})
    target, labels = goal.target, pd.Series(goal.target.values)
    if target.labels is not None:
        layout = replace(layout, classes=target.values)
        setup = replace(setup, classes=target.labels.tolist())
        if target.task == "multiclass":
            labels = pd.Series(target.labels[target.values])
    positive = str(setup.classes[1]) if target.task == "binary" else None
    problem = problem.model_copy(update={"task": target.task, "positive": positive})
    everything = replace(everything, y=labels)
    return Dataset(problem, table, X, tables, setup, layout, target.known, everything, goal)


def _with_exact_names(problem: Problem, table: Table, load: Callable[[str], Table]) -> Problem:
    frame = table.frame
    roles = {
        role: find_column(name, frame)
        for role in ("target", "group", "time", "weight")
        if (name := getattr(problem, role)) is not None
    }
    if len(set(roles.values())) < len(roles):
        raise InputError("The target, group, time and weight must be different columns.")
    sides = {}
    for name, side in problem.side_tables.items():
        other = load(side.table)
        if problem.target and not side.time and other.record.root == table.record.root:
            raise InputError(f"Side table {name!r} holds the labels; declare its `time`.")
        if side.known_at and not side.time:
            raise InputError(f"Side table {name!r} has `known_at`, so it needs `time` too.")
        sides[name] = SideTable(
            table=other.id,
            on={find_column(a, frame): find_column(b, other.frame) for a, b in side.on.items()},
            time=side.time and find_column(side.time, other.frame),
            known_at={
                find_column(column, other.frame): find_column(when, other.frame)
                for column, when in side.known_at.items()
            },
        )
    exclude = sorted({find_column(name, frame) for name in problem.exclude})
    focus = {find_column(name, frame): value for name, value in problem.focus.items()}
    exact = {**roles, "exclude": exclude, "focus": focus, "side_tables": sides}
    return problem.model_copy(update=exact)


def _parse_text_dates(X: pd.DataFrame, problem: Problem) -> dict[str, str]:
    """Turn text that clearly holds dates into dates, in `X`, and return the formats."""
    formats = {}
    for name in X.select_dtypes("str") if problem.target else ():
        with suppress(InputError):
            if date_format := find_date_format(X[name], ReadOptions()):
                X[name], formats[name] = parse_dates(X[name], date_format), date_format
    return formats


def _layout(X: pd.DataFrame, problem: Problem) -> Layout:
    groups, times = (codes(X[name]) if name else None for name in (problem.group, problem.time))
    if problem.time and (
        kind_of(X[problem.time]) not in ("date", "number") or X[problem.time].hasnans
    ):
        raise InputError(f"The time column {problem.time!r} needs a date or a number in every row.")
    split, least = problem.time or problem.group, MIN_MOMENTS if problem.time else MIN_GROUPS
    if problem.target and split and (count := X[split].nunique()) < least:
        raise InputError(f"{split!r} has {count} values; splitting by it takes {least}.")
    return Layout(groups=groups, times=times)


def _check_history(problem: Problem, X: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> None:
    for name, clock in history_clocks(problem).items():
        if problem.time is None:
            raise InputError(f"Side table {name!r} is history, so the problem needs `time` too.")
        own = X[problem.time]
        for column in (clock["time"], *clock["known_at"].values()):
            other = tables[name][column]
            zoned = {isinstance(c.dtype, pd.DatetimeTZDtype) for c in (own, other)}
            if kind_of(other) != kind_of(own) or len(zoned) > 1:
                raise InputError(
                    f"{column!r} in {name!r} is {other.dtype} and {problem.time!r} is {own.dtype}, "
                    "so they cannot be compared."
                )


def _goal(frame: pd.DataFrame, problem: Problem, objects: Mapping[str, Any]) -> Goal:
    if missing := sorted(set(problem.objects) - set(objects)):
        raise InputError(
            f"This study was made in Python with your own {missing[0]}; "
            "define it again with that object to score more programs."
        )
    target = read_target(frame[problem.target], problem.task, problem.positive)
    weights = None
    if problem.weight:
        weights = pd.to_numeric(frame[problem.weight], errors="coerce").to_numpy(
            float, na_value=np.nan
        )
        used = weights[target.known]
        if not (np.isfinite(used).all() and (used >= 0).all() and used.any()):
            raise InputError(f"The weights in {problem.weight!r} must all be numbers of 0 or more.")
    metric = choose_metric(objects.get("metric", problem.metric), target.task, target.labels)
    estimator = objects.get("estimator", problem.estimator)
    judge = choose_judge(estimator, problem.estimator_params, target.task, target.labels)
    return Goal(target, metric, judge, weights)

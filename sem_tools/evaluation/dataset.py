"""A problem bound to its tables: checked once, then ready for folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sem_tools.blocks.timelines import Tables
from sem_tools.errors import InputError
from sem_tools.evaluation.dated_sides import with_history_declared
from sem_tools.evaluation.entities import Entities, entity_codes
from sem_tools.evaluation.inputs import read_inputs, setup_for, time_columns
from sem_tools.evaluation.target import Target, read_target
from sem_tools.evaluation.user_folds import with_user_folds
from sem_tools.plugins import SPLITTERS
from sem_tools.problem import Problem, SideTable
from sem_tools.programs.program import Program
from sem_tools.programs.runtime import FitContext
from sem_tools.programs.spec import InputSpec
from sem_tools.tables.columns import find_column, kind_of, listed, rows_where
from sem_tools.tables.frames import copy_groups
from sem_tools.tables.overlap import holds_labels
from sem_tools.tables.splits import Fold, Splitter, codes
from sem_tools.tables.table import Table

if TYPE_CHECKING:  # These load scikit-learn, which a study with no target does not need.
    from sem_tools.evaluation.metrics import Metric
    from sem_tools.evaluation.models import DownstreamModel

MIN_GROUPS = 12
MIN_MOMENTS = 8
MIN_SPLIT_MOMENTS = 4  # One to learn from, two to validate on, and one to judge.
MIN_FOCUS_ROWS = 5


@dataclass(frozen=True)
class Goal:
    """What a problem with a target is scored on."""

    target: Target
    metric: "Metric"
    model: "DownstreamModel"
    weights: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Dataset:
    problem: Problem
    table: Table
    X: pd.DataFrame
    side_tables: dict[str, Table]
    tables: Tables
    """The side tables as programs get them."""
    setup: InputSpec
    splitter: Splitter
    usable: np.ndarray
    everything: FitContext
    optional_goal: Goal | None
    table_scorer: Callable[[pd.DataFrame], float] | None = None
    """With no target, the user's own score of a program's output."""

    @property
    def goal(self) -> Goal:
        if self.optional_goal is None:
            raise InputError("This study has no target, so no score or verdict; finish with apply.")
        return self.optional_goal

    @cached_property
    def copies(self) -> np.ndarray:
        """A code for each row, shared by its copies."""
        return copy_groups(self.X)

    @property
    def time_columns(self) -> dict[str, dict[str, Any]]:
        return time_columns(self.problem)

    def setup_for(self, programs: Sequence[Program]) -> InputSpec:
        return setup_for(self.setup, programs)

    def focused(self, folds: Sequence[Fold]) -> list[Fold]:
        """The folds, validating on the problem's focus alone."""
        wanted = rows_where(self.table.frame, self.problem.focus)
        folds = [Fold(fold.train, fold.valid[wanted[fold.valid]]) for fold in folds]
        if self.problem.focus and min(len(fold.valid) for fold in folds) < MIN_FOCUS_ROWS:
            raise InputError(f"Too few rows have {self.problem.focus} to score that group.")
        return folds

    def training(self, rows: np.ndarray) -> FitContext:
        y, groups, times = self.everything.y, self.everything.groups, self.everything.times
        return FitContext(
            None if y is None else y.iloc[rows].reset_index(drop=True),
            None if groups is None else groups[rows],
            None if times is None else times[rows],
            self.problem.seed,
            None if self.everything.known is None else self.everything.known[rows],
        )


def bind(
    problem: Problem,
    load: Callable[[str], Table],
    objects: Mapping[str, Any] | None = None,
    is_new: bool = False,
) -> Dataset:
    """Check `problem` against its tables. The result's problem has every name spelled exactly.

    A stored study keeps the split that it began with, so only a new one looks for repeated rows.
    """
    table, objects = load(problem.table), objects or {}
    if problem.cv:
        if problem.cv not in SPLITTERS:
            raise InputError(
                f"No splitter is registered as {problem.cv!r}; there are {listed(SPLITTERS) or 'none'}."
            )
        objects = {**objects, "cv": SPLITTERS[problem.cv]}
    if problem.horizon and not problem.time:
        raise InputError("`horizon` needs `time`, the column with each row's cut-off.")
    problem = _with_exact_names(problem, table, load)
    sides = {name: load(side.table) for name, side in problem.side_tables.items()}
    if is_new and problem.target:
        problem = with_history_declared(problem, table, sides)
    frame, (X, tables, setup) = table.frame, read_inputs(problem, table, sides)
    splitter, everything = _splitter(X, problem), setup.training(X, None)
    splitter = replace(splitter, known=everything.known)
    if problem.target is None:
        if "cv" in objects:
            raise InputError("`cv` needs a `target` to score.")
        usable, scorer = np.ones(len(X), dtype=bool), objects.get("metric")
        return Dataset(
            problem, table, X, sides, tables, setup, splitter, usable, everything, None, scorer
        )
    goal = _goal(frame, problem, objects)
    target, labels = goal.target, pd.Series(goal.target.values)
    if target.labels is not None:
        splitter = replace(splitter, classes=target.values)
        setup = replace(setup, classes=target.labels.tolist())
        if target.task == "multiclass":
            labels = pd.Series(target.labels[target.values])
    positive = str(setup.classes[1]) if target.task == "binary" else None
    problem = problem.model_copy(update={"task": target.task, "positive": positive})
    copies = copy_groups(X) if is_new or problem.has_copies or problem.together else None
    if is_new and copies is not None:
        problem = _with_repeats(problem, X, target, copies)
    if copies is not None and (problem.together or problem.has_copies):
        units = entity_codes(X, problem.together, copies) if problem.together else copies
        splitter = replace(splitter, units=units)
    if len(problem.together) == 1:
        setup = replace(setup, group=problem.together[0])
    if "cv" in objects:
        splitter = with_user_folds(splitter, objects["cv"], X, target)
    everything = replace(setup.training(X, None), y=labels)
    return Dataset(
        problem, table, X, sides, tables, setup, splitter, target.known, everything, goal
    )


def _with_repeats(problem: Problem, X: pd.DataFrame, target: Target, copies: np.ndarray) -> Problem:
    """Copies share their group and their time, so a split by either keeps them together already."""
    together, has_copies = [], False
    if not (problem.group or problem.time):
        has_copies = bool(copies.max() + 1 < len(X))
        if not (problem.cv or "cv" in problem.objects):
            firsts = np.unique(copies, return_index=True)[1]
            together = Entities(X, target, firsts[target.known[firsts]]).label_owner()
    if problem.never_new:  # Any other column of that entity would name it again.
        known = [name for name in problem.never_new if name in X and together]
        if any(X.groupby(name)[together].nunique().mean().max() < 1.5 for name in known):
            together = []
    return problem.model_copy(update={"together": together, "has_copies": has_copies})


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
        is_safe = not problem.target or side.time or roles["target"] in side.exclude
        if not is_safe and holds_labels(other, table, roles["target"]):
            raise InputError(f"Side table {name!r} holds the labels; declare its `time`.")
        if side.known_at and not side.time:
            raise InputError(f"Side table {name!r} has `known_at`, so it needs `time` too.")
        sides[name] = SideTable(
            **side.model_dump(include={"key", "inherits"}),
            links={find_column(column, other.frame): to for column, to in side.links.items()},
            exclude=[find_column(column, other.frame) for column in side.exclude],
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
    never_new = sorted({find_column(name, frame) for name in problem.never_new})
    exact = {
        **roles,
        "exclude": exclude,
        "never_new": never_new,
        "focus": focus,
        "links": {find_column(name, frame): to for name, to in problem.links.items()},
        "side_tables": sides,
    }
    return problem.model_copy(update=exact)


def _splitter(X: pd.DataFrame, problem: Problem) -> Splitter:
    groups, times = (codes(X[name]) if name else None for name in (problem.group, problem.time))
    if problem.time and (
        kind_of(X[problem.time]) not in ("date", "number") or X[problem.time].hasnans
    ):
        raise InputError(f"The time column {problem.time!r} needs a date or a number in every row.")
    split, least = problem.time or problem.group, MIN_SPLIT_MOMENTS if problem.time else MIN_GROUPS
    if problem.target and split and (count := X[split].nunique()) < least:
        raise InputError(f"{split!r} has {count} values; splitting by it takes {least}.")
    return Splitter(groups=groups, times=times)


def _goal(frame: pd.DataFrame, problem: Problem, objects: Mapping[str, Any]) -> Goal:
    from sem_tools.evaluation.metrics import choose_metric
    from sem_tools.evaluation.models import choose_model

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
    model = choose_model(estimator, problem.estimator_params, target.task, target.labels)
    return Goal(target, metric, model, weights)

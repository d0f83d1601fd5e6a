"""The main job in one call: from a table to judged features, with no model and no sandbox."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sem_tools.errors import InputError, NothingFound, ProgramError, parse_arguments
from sem_tools.evaluation.folds import FoldStep, NewColumns
from sem_tools.export.result import Result
from sem_tools.features.families import SMALL_TABLE_ROWS
from sem_tools.operators import AggFeatures, GenFeatures, Operator
from sem_tools.problem import Problem, Task
from sem_tools.progress import Progress
from sem_tools.study.study import Study
from sem_tools.tables.options import ReadOptions
from sem_tools.trials.trial import BASELINE, Trial
from sem_tools.workspace import Workspace

FEWER_FOLDS_FROM_ROWS = 20_000


def improve(
    table: Any,
    target: Any,
    *,
    seed: int = 0,
    estimator: Any = "lightgbm",
    metric: Any = None,
    task: Task | None = None,
    positive: Any = None,
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    cv: Any = None,
    exclude: Sequence[str] = (),
    never_new: Sequence[str] = (),
    side_tables: Mapping[str, Mapping[str, Any]] | None = None,
    read: ReadOptions | None = None,
    progress: Callable[[str], None] | None = None,
    workspace: Workspace | None = None,
) -> Result:
    """Search for features that predict `target`, and judge them on rows kept from the search.

    Parameters
    ----------
    table : path, or pandas or polars frame
    target : str
    seed : int
    estimator, metric : str or scikit-learn object
        The downstream model and its score. The metric defaults to one that suits the task.
    task : {"binary", "multiclass", "regression"}, optional
        By default it follows from the target.
    positive : optional
        Of two classes, the one of interest.
    group, time, weight : str, optional
        Columns: rows of one group stay on one side of every split, validation is on later times,
        and rows count by their weight.
    cv : scikit-learn splitter or str, optional
        Your own splits, of which the last judges.
    exclude : list of str
        Columns that are unknown at prediction time.
    never_new : list of str
        Id or date columns in which prediction will meet no new entity or no later date, so that
        features need not be safe for such rows.
    side_tables : dict, optional
        By name, a dict with a `table`, its keys `on`, and for history its `time`.
    read : ReadOptions, optional
    progress : callable, optional
        Called with a line of text at each stage. Without it, a notebook shows the lines.
    workspace : Workspace, optional

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.pipeline import make_pipeline
    >>> rooms = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (300, 2)), columns=["w", "l"])
    >>> rooms["rent"] = rooms["w"] * rooms["l"]
    >>> improve(rooms, "rent", estimator=make_pipeline(Ridge())).verdict
    'better'
    """
    workspace = workspace or Workspace()
    loaded = workspace.load(table, read, save=False)
    rows = len(loaded.frame)
    choices = {"estimator": estimator, "metric": metric, "cv": cv}
    objects = {k: v for k, v in choices.items() if not isinstance(v, str | None)}
    sides = {
        name: {**side, "table": workspace.load(side.get("table"), read, save=False).id}
        for name, side in (side_tables or {}).items()
    }
    settings = dict(
        table=loaded.id,
        target=str(target),
        task=task,
        positive=None if positive is None else str(positive),
        group=group,
        time=time,
        weight=weight,
        exclude=_names(exclude),
        never_new=_names(never_new),
        side_tables=sides,
        seed=seed,
        folds=3 if rows >= FEWER_FOLDS_FROM_ROWS else 5,
        judged_by="outer_folds"
        if rows < SMALL_TABLE_ROWS and not (time or sides or cv is not None)
        else "sealed_rows",
        **{k: v for k, v in choices.items() if isinstance(v, str)},
    )
    problem = parse_arguments(Problem, settings)
    return improve_study(workspace.define(problem, **objects), Progress(progress))


def _names(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(map(str, given))


def improve_study(study: Study, progress: Progress) -> Result:
    started, operator = time.perf_counter(), GenFeatures()

    def search_again(rows: np.ndarray) -> list[FoldStep]:
        quiet = Progress(lambda _: None, progress.cancel)
        search = study.search(quiet, study.evaluator.on(study.folds_of(rows)))
        found = search and search.features(operator.k)
        progress.say("  one outer fold searched")
        return [NewColumns(found.program)] if found else []

    with study.working(progress):
        goal = study.data.goal
        progress.say(
            f"{len(study.data.X):,} rows; {goal.target.task}, scored by {goal.metric.name}"
        )
        for warning in study.warnings():
            progress.say(f"Warning: {warning}")
        progress.say("Scoring the baseline")
        trial = study.trial(BASELINE)
        for name, side in study.problem.side_tables.items():
            if not side.on:
                raise InputError(f"Side table {name!r} needs its keys in `on`.")
            progress.say(f"Aggregating {name}")
            richer = _add_if_better(study, AggFeatures(table=name, on=side.on), trial, progress)
            search = study.search(progress)
            trial = trial if richer is trial or (search and search.harmed(richer.steps)) else richer
        trial = _add_if_better(study, operator, trial, progress)
        result = study.judge(trial, progress, search_again)
    return replace(result, seconds=round(time.perf_counter() - started, 1))


def _add_if_better(study: Study, operator: Operator, parent: Trial, progress: Progress) -> Trial:
    try:
        trial = study.write(None, study.add(operator), parent.id, progress)
    except NothingFound:
        return parent
    if trial.error:
        raise ProgramError(f"The built-in author's program failed: {trial.error}")
    return trial if trial.value > parent.value else parent

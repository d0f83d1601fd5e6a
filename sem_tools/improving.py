"""The main job in one call: from a table to judged features, with no model and no sandbox."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from time import monotonic
from typing import Any

import numpy as np

from sem_tools.authors.builtin import builtin_steps, own_table_job
from sem_tools.errors import InputError, ProgramError, parse_arguments
from sem_tools.evaluation.folds import FoldStep, NewColumns
from sem_tools.export.result import Result
from sem_tools.features.families import SMALL_TABLE_ROWS
from sem_tools.operators import Step
from sem_tools.problem import Problem, Question, Task
from sem_tools.progress import Progress
from sem_tools.study.study import Study
from sem_tools.tables.columns import kind_of
from sem_tools.tables.options import ReadOptions
from sem_tools.trials.trial import BASELINE, BUILT_IN, Trial
from sem_tools.workspace import Workspace

OUTER_FOLDS_SECONDS, FULL_MODEL_SECONDS = 40, 12
OUTER_FOLDS_ROWS, OUTER_FOLDS_CELLS = 1200, 20_000
SEARCH_SHARE = 0.45
CELLS_PER_SECOND, TEXT_CELLS, LEAST_WIDTH, LEAST_ROWS = 12_000, 20, 10, 512


def improve(
    table: Any,
    target: Any,
    *,
    database: Any = None,
    horizon: Any = None,
    corrections: Mapping[str, Mapping[str, Any]] | None = None,
    seed: int = 0,
    estimator: Any = "auto",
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
    time_budget: float | None = None,
    read: ReadOptions | None = None,
    progress: Callable[[str], None] | None = None,
    workspace: Workspace | None = None,
) -> Result:
    """Search for features that predict `target`, and judge them on rows kept from the search.

    Parameters
    ----------
    table : path, pandas or polars frame, or Question
    target : str
    database : dict of frames, folder, SQLite or DuckDB file, or PostgreSQL URL, optional
        Tables to build features from. Their keys, links and times are inferred.
    horizon : Timedelta or str, optional
        How long after its `time` a row's label is known, such as "30d".
    corrections : dict, optional
        To what is inferred, by table: its `key`, `links`, `time`, `known_at`, `exclude`, or `use` off.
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
    time_budget : float, optional
        Seconds in which to finish. The search is cut short, and fewer rows are used if need be.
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
    started, workspace = monotonic(), workspace or Workspace()
    if time_budget is not None and not (
        isinstance(time_budget, Real) and 0 < time_budget < math.inf
    ):
        raise InputError("`time_budget` must be a number of seconds above 0.")
    linked: dict[str, Any] = {}
    given = table if isinstance(table, Question) else workspace.load(table, read, save=False)
    if isinstance(given, Question) or not (database is horizon is corrections is None):
        Progress(progress).say("Reading the tables")
        when = {"target": str(target), "time": time, "horizon": horizon}
        linked = workspace.link(
            given, database, **when, corrections=corrections, read=read, save=False
        )
    loaded = workspace.table(linked["table"]) if isinstance(given, Question) else given
    rows, is_hurried = len(loaded.frame), (time_budget or math.inf) < OUTER_FOLDS_SECONDS
    # Outer folds make the most of few rows, and take six searches.
    is_small = rows < OUTER_FOLDS_ROWS or (
        rows < SMALL_TABLE_ROWS and loaded.frame.size <= OUTER_FOLDS_CELLS
    )
    is_outer = is_small and not (is_hurried or time or side_tables or linked or cv is not None)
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
        folds=5 if is_outer else 3,
        judged_by="outer_folds" if is_outer else "sealed_rows",
        **{k: v for k, v in choices.items() if isinstance(v, str)},
    )
    settings |= {**linked, "side_tables": {**linked.get("side_tables", {}), **sides}}
    problem = parse_arguments(Problem, settings)
    study = workspace.define(problem, **objects)
    return improve_study(workspace, study, Progress(progress), time_budget, started)


def _names(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(map(str, given))


def improve_study(
    workspace: Workspace,
    study: Study,
    progress: Progress,
    time_budget: float | None = None,
    started: float | None = None,
) -> Result:
    started, searching = started or monotonic(), progress
    operator, trial = own_table_job(study), Trial()
    if time_budget:
        study = _affordable(workspace, study, time_budget, started, progress)
        left = started + time_budget - monotonic()
        searching = replace(progress, deadline=monotonic() + SEARCH_SHARE * left)

    def search_again(rows: np.ndarray) -> list[FoldStep]:
        quiet = replace(
            searching, listener=lambda _: None, deadline=started + (time_budget or math.inf) * 0.8
        )
        search = study.search(quiet, rows=rows)
        found = search and search.features(operator.k)
        progress.say("  one outer fold searched")
        return [NewColumns(found.program)] if found else []

    def add_if_better(step: Step) -> Step | None:
        nonlocal trial
        (told,) = study.tell([step.program], step.operator, trial.id, BUILT_IN, progress)
        if told.error:
            raise ProgramError(f"The built-in author's program failed: {told.error}")
        trial = max(trial, told, key=lambda each: each.value)
        return told.own_step if trial is told else None

    with study.working(progress):
        goal = study.data.goal
        progress.say(
            f"{len(study.data.X):,} rows; {goal.target.task}, scored by {goal.metric.name}"
        )
        for warning in study.warnings():
            progress.say(f"Warning: {warning}")
        progress.say("Scoring the baseline")
        trial = study.trial(BASELINE)
        problem = study.data.problem
        loose = [name for name, side in problem.side_tables.items() if not side.on]
        if loose and not problem.links:
            raise InputError(f"Side table {loose[0]!r} needs its keys in `on`.")
        builtin_steps(study, [], searching, add_if_better)
        result = study.judge(trial, progress, search_again)
    return replace(result, seconds=round(monotonic() - started, 1))


def _affordable(
    workspace: Workspace, study: Study, seconds: float, started: float, progress: Progress
) -> Study:
    """The study, or one like it with as few rows, and as light a model, as the time allows."""
    data, changes = study.data, dict[str, Any]()
    width = sum(TEXT_CELLS if kind_of(cells) == "text" else 1 for _, cells in data.X[:5000].items())
    outputs = max(1, len(data.setup.classes) / 2)
    cells = max(width, LEAST_WIDTH) ** 0.8 * outputs * (1 + len(study.shifts()))
    left = seconds - 2 * (monotonic() - started)  # Defining a study again takes as long.
    # A power of two, so that a second run most likely finds the same study.
    rows = 2 ** int(math.log2(max(left * CELLS_PER_SECOND / cells, LEAST_ROWS)))
    if rows < len(study.training_rows):
        changes["max_rows"] = rows
        progress.say(f"To keep to the time budget, no model learns from over {rows:,} rows")
    if study.problem.estimator == "auto" and seconds < FULL_MODEL_SECONDS * outputs**0.5:
        changes["estimator_params"] = {"quick": True, **study.problem.estimator_params}
    return workspace.redefine(study, **changes) if changes else study

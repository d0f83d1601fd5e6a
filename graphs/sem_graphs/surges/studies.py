"""The study of a log: its rows are the table, and its records the history behind them."""

import numpy as np
import pandas as pd

from sem_graphs.surges.log import Log
from sem_graphs.surges.rows import CUT_OFF, ENTITY, LABEL, Rows
from sem_graphs.surges.sentences import rule_sentence
from sem_tools import Problem, SideTable, Study, Workspace
from sem_tools.errors import InputError
from sem_tools.evaluation import MIN_MOMENTS
from sem_tools.tables import SEALED_ONE_IN, Splitter

MOST_FOLDS = 4
# Surges are rare, and larger trees would learn single ones.
SMALL_TREES = {
    "num_leaves": 3,
    "extra_trees": True,
    "colsample_bytree": 0.3,
    "reg_lambda": 10,
    "min_child_samples": 40,
}


def study_of(rows: Rows, workspace: Workspace) -> Study:
    """The same log and rule always give the same study. Its last quarter is sealed."""
    usage, folds = rows.log.usage, _folds(rows)
    where = f" and {usage.region}" if usage.region else ""
    problem = Problem(
        table=workspace.load(rows.table()).id,
        target=LABEL,
        time=CUT_OFF,
        group=ENTITY,
        exclude=[CUT_OFF, ENTITY],
        folds=folds,
        description=f"One row for each {usage.entity}{where} and {usage.period}, as known when that "
        f"{usage.period} began. Predict whether it brings a surge. {rule_sentence(usage)}",
        column_notes=rows.meanings,
        side_tables={"log": _history(rows.log, workspace)},
        estimator_params=SMALL_TREES,
    )
    return workspace.define(problem)


def _history(log: Log, workspace: Workspace) -> SideTable:
    """Only the columns that the user named: another, such as a job's cost, may be known later."""
    usage, on = log.usage, {key: getattr(log.usage, key) for key in log.keys}
    columns = {usage.time: log.clock.times(log.start), **log.others}
    columns |= {usage.quantity: log.demand} if usage.quantity else {}
    later: dict[str, pd.Index | np.ndarray] = {}
    if usage.kind == "held":
        end = np.where(log.end < log.periods, log.end, np.nan)
        later = {"released": log.clock.times(end), f"{usage.period}s_held": end - log.start}
    frame = log.keys.iloc[log.series].rename(columns=on).assign(**columns | later)
    table = workspace.load(frame[log.start < log.periods].reset_index(drop=True))
    return SideTable(
        table=table.id, on=on, time=usage.time, known_at=dict.fromkeys(later, "released")
    )


def _folds(rows: Rows) -> int:
    """The most folds that each have rows with a surge and without."""
    y, splitter = rows.labels[rows.labelled], Splitter(times=rows.period[rows.labelled])
    usage, periods = rows.log.usage, len(set(rows.period[rows.labelled]))
    if periods < MIN_MOMENTS:
        raise InputError(
            f"The log gives labels for {periods} {usage.period}s, and a backtest takes "
            f"{MIN_MOMENTS}: {MIN_MOMENTS + usage.window} whole {usage.period}s of log. Use a "
            "longer log, a shorter `period` or a smaller `window`."
        )
    parts = splitter.parts(np.arange(len(y)), SEALED_ONE_IN, 0)
    searched = np.flatnonzero(parts < parts.max())
    for count in range(MOST_FOLDS, 1, -1):
        folds = splitter.folds(searched, count, 0)
        if len(folds) > 1 and all(np.ptp(y[fold.train]) * np.ptp(y[fold.valid]) for fold in folds):
            return count
    raise InputError(
        f"{y.sum():.0f} of {len(y):,} rows are surges. To learn from, there must be rows with and "
        "without one all through the log; change `ratio` or `period`, or use a longer log."
    )

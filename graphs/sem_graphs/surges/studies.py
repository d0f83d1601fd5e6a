"""The study of a log's rows, and the rules for which of them may judge it."""

import json

import numpy as np

from sem_graphs.surges.rows import CUT_OFF, ENTITY, LABEL, Rows
from sem_graphs.surges.sentences import rule_sentence
from sem_tools import Study
from sem_tools.digests import digest
from sem_tools.errors import InputError
from sem_tools.evaluation import MIN_MOMENTS
from sem_tools.problem import Problem
from sem_tools.tables import SEALED_ONE_IN, Splitter
from sem_tools.trials import Trial
from sem_tools.workspace import Workspace

MOST_FOLDS = 4
# With few surges, trees score two sets of columns too noisily to tell them apart.
DOWNSTREAM_MODEL = {"estimator": "linear", "estimator_params": {"C": 0.02, "max_iter": 500}}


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
        **DOWNSTREAM_MODEL,
    )
    return workspace.define(problem)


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


def unseen_rows(rows: Rows, study: Study) -> np.ndarray:
    """The mask of `rows` that are sealed, and that no author was ever shown."""
    mask = rows.labelled.copy()
    mask[rows.labelled] = study.sealed & ~study.seals.opened()
    return mask


def count_look(study: Study, trial: Trial) -> int:
    """Which look at the sealed rows this trial's backtest is. Verdicts share the count."""
    root = study.data.table.record.root
    key = digest("backtest", sorted((step.name, step.program.digest) for step in trial.steps))
    with (storage := study.storage).transaction():
        storage.add_look(root, key, json.dumps({"look": storage.count_looks(root) + 1}))
    return json.loads(storage.look(root, key) or "")["look"]

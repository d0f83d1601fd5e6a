"""Scores steps on new entities and on later rows, beside the model without them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sem_tools.errors import InputError
from sem_tools.evaluation.dataset import Dataset
from sem_tools.evaluation.evaluator import Evaluator, total
from sem_tools.evaluation.folds import FoldStep
from sem_tools.evaluation.intervals import Score
from sem_tools.evaluation.shifts import Shift
from sem_tools.parallel import parallel_map
from sem_tools.tables.splits import Fold, Splitter

MIN_PERIODS = 6


def blocks_for(
    data: Dataset, shifts: Sequence[Shift], folds: Sequence[Fold], splitter: Splitter
) -> Splitter:
    """A few periods say nothing of how periods vary, so then entities or rows are resampled."""
    rows = np.concatenate([fold.valid for fold in folds])
    if splitter.times is None or len(np.unique(splitter.times[rows])) >= MIN_PERIODS:
        return splitter
    entity = next((shift for shift in shifts if shift.kind == "new_entities"), None)
    return entity.splitter(data) if entity else replace(data.splitter, times=None)


def shifted_scores(
    evaluator: Evaluator, shift: Shift, shifts: Sequence[Shift], steps: Sequence[Sequence[FoldStep]]
) -> tuple[Score, Score, int] | None:
    """Scores with each fold's steps and with none, and their rows; None if those are too few."""
    data = evaluator.data
    with suppress(InputError):
        if cut := shift.folds(data, evaluator.folds):
            folds = [fold for _, fold in cut]
            blocks = blocks_for(data, shifts, folds, shift.splitter(data))
            shifted = evaluator.on(folds, blocks, data.goal.model.quick)
            shifted.transformer.probes = False  # These are rows that `evaluator` has checked on.
            baseline = total(shifted.run_all([]))
            results = parallel_map(lambda f: shifted.run(steps[cut[f][0]], f), range(len(cut)))
            return total(results), baseline, sum(len(fold.valid) for fold in shifted.folds)
    return None

"""Scores programs on new entities and on later rows, beside the model without them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sem_tools.errors import InputError
from sem_tools.parallel import side_by_side
from sem_tools.scoring.evaluator import Evaluator, total
from sem_tools.scoring.intervals import Score
from sem_tools.scoring.shifts import Shift
from sem_tools.scoring.stages import Stage
from sem_tools.tables.splits import Fold, Splitter

if TYPE_CHECKING:
    from sem_tools.study.study import Study

SEARCH_HARM_ALPHA = 0.2
MIN_PERIODS = 6


def blocks_for(study: "Study", folds: Sequence[Fold], splitter: Splitter) -> Splitter:
    """A few periods say nothing of how periods vary, so then entities or rows are resampled."""
    rows = np.concatenate([fold.valid for fold in folds])
    if splitter.times is None or len(np.unique(splitter.times[rows])) >= MIN_PERIODS:
        return splitter
    entity = next((shift for shift in study.shifts() if shift.kind == "new_entities"), None)
    return entity.splitter(study.data) if entity else replace(study.data.splitter, times=None)


def shifted_scores(
    study: "Study", shift: Shift, folds: Sequence[Fold], stages: Sequence[Sequence[Stage]]
) -> tuple[Score, Score, int] | None:
    """Scores with each fold's stages and with none, and their rows; None if those are too few."""
    data = study.data
    cut = shift.folds(data, folds)
    narrowed = [fold for _, fold in cut]
    with suppress(InputError):
        if cut:
            evaluator = study.evaluator_for(
                narrowed, blocks_for(study, narrowed, shift.splitter(data))
            )
            baseline = total(evaluator.run_all([]))
            results = side_by_side(lambda f: evaluator.run(stages[cut[f][0]], f), range(len(cut)))
            return total(results), baseline, sum(len(fold.valid) for fold in evaluator.folds)
    return None


def harmed(study: "Study", evaluator: Evaluator, stages: Sequence[Stage]) -> list[Shift]:
    """The shifts under which `stages` do harm, on the rows of a search."""
    last, splitter = evaluator.folds[-1], study.data.splitter
    rows = np.union1d(*last)
    fold = Fold(rows, rows) if splitter.is_random and splitter.groups is None else last
    found = []
    for shift in study.shifts():
        if shift.column not in study.problem.never_new:
            scores = shifted_scores(study, shift, [fold], [stages])
            if scores and scores[0].gain_over(scores[1], SEARCH_HARM_ALPHA).high < 0:
                found.append(shift)
    return found

"""Whether a gain is the feature's own.

A paired interval covers the luck of the validation rows. It does not cover the luck of a refit, or
what a model that samples columns gains from a second copy of a strong one.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from sem_graphs.eureka.control import added_by
from sem_graphs.eureka.indicators import MAX_ROWS, likeness, ranks_of
from sem_tools.blocks import number
from sem_tools.evaluation import diagnose
from sem_tools.trials import Trial

if TYPE_CHECKING:
    from sem_tools import Study

# Shuffling a feature costs at least what it gains, but for noise.
LEAST_IMPORTANCE = 0.5
ALIKE = 0.98


def is_own_gain(study: "Study", trial: Trial, parent: Trial) -> bool:
    added, last = added_by(trial, parent), len(study.evaluator.folds) - 1
    if are_copies(study, study.evaluator.transformer.after(trial.steps, last).valid, added):
        return False
    return _importance(study, trial, added) >= LEAST_IMPORTANCE * trial.gain(parent)


def are_copies(study: "Study", df: pd.DataFrame, added: list[str]) -> bool:
    """By rank and by value: a linear model does gain from a logarithm."""
    df = df[:: -(-len(df) // MAX_ROWS)]
    ranks = ranks_of(df.drop(columns=[*added, *study.data.setup.hidden]))
    return all(
        any(
            abs(number(df[name]).corr(number(df[other]))) > ALIKE
            and (df[name].isna() == df[other].isna()).mean() > ALIKE
            for other in ranks.columns[likeness(df[name], ranks) > ALIKE]
        )
        for name in added
    )


def _importance(study: "Study", trial: Trial, added: list[str]) -> float:
    """A trial records it for only so many features."""
    found = trial.permutation_importance
    if not found.keys() >= set(added):
        only = dict.fromkeys(added, "")
        results = study.evaluator.run_all(trial.steps)
        results = [replace(each, part=replace(each.part, reasons=only)) for each in results]
        found = diagnose(study.evaluator, results).permutation_importance
    return sum(found.get(name, 0.0) for name in added)

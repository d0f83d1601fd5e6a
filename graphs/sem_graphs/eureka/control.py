"""What a candidate is compared with: its parent, with columns of noise in the candidate's place.

Any new column changes which columns the trees draw and when boosting stops. Against the parent's own
fit, all candidates would share that one fit's luck, which can be far more than a feature is worth.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sem_tools.evaluation import FoldData, Score
from sem_tools.parallel import parallel_map
from sem_tools.trials import Trial

if TYPE_CHECKING:
    from sem_tools import Study

DRAWS = 2


def control_of(study: "Study", trial: Trial, parent: Trial) -> Score:
    """The parent's mean score with as many columns of noise as the trial adds."""
    evaluator, width = study.evaluator, len(added_by(trial, parent))

    def on(fold: int) -> Score:
        part = evaluator.transformer.after(parent.steps, fold)
        scores = [evaluator.fit(with_noise(part, width, n), fold).score for n in range(DRAWS)]
        return Score(
            folds=np.mean([score.folds for score in scores], axis=0).tolist(),
            replicates=np.mean([score.replicates for score in scores], axis=0).tolist(),
        )

    def measure() -> dict[str, object]:
        return Score.joined(parallel_map(on, range(len(evaluator.folds)))).model_dump()

    return Score(**study.records.fact(f"eureka control {parent.id} {width}", measure))


def added_by(trial: Trial, parent: Trial) -> list[str]:
    return [name for name in trial.features if name not in parent.features]


def with_noise(part: FoldData, width: int, seed: int = 0) -> FoldData:
    # A table that was made up from the same small seed must not meet its own columns here.
    chance = np.random.default_rng([seed, *b"control"])
    sides = (part.train, part.valid)
    noise = {
        f"eureka noise {n}": [pd.Series(chance.normal(size=len(df)), df.index) for df in sides]
        for n in range(width)
    }
    return with_added(part, noise)


def with_added(part: FoldData, columns: Mapping[str, list[pd.Series]]) -> FoldData:
    """Each column has its training values, then its validation values."""
    train, valid = (
        df.assign(**{name: pair[side] for name, pair in columns.items()})
        for side, df in enumerate((part.train, part.valid))
    )
    return replace(
        part, train=train, valid=valid, reasons=part.reasons | dict.fromkeys(columns, "")
    )

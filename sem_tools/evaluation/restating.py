"""Finds the features that are really models: they follow the target, and read most other columns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sem_tools.errors import ProgramError
from sem_tools.tables.columns import listed
from sem_tools.tables.splits import Fold

if TYPE_CHECKING:  # These load scikit-learn, which showing a study does not need.
    from sem_tools.evaluation.evaluator import Evaluator, FoldResult
    from sem_tools.evaluation.folds import FoldStep

MIN_CORRELATION = 0.6
MIN_COLUMNS, MAX_COLUMNS = 4, 60
FITTED_ROWS, PROBED_ROWS = 2000, 40


def models_among(
    evaluator: "Evaluator",
    steps: Sequence["FoldStep"],
    result: "FoldResult",
    entities: Sequence[str],
) -> list[str]:
    """`result` is the first fold's. Each input column is changed in turn, to see who reads it.

    Entities do not count: what is known of a customer is information.
    """
    from sem_tools.evaluation.folds import FoldData, FoldTransformer

    data, fold = evaluator.data, evaluator.folds[0]
    names = [name for name in data.X if name not in {*data.setup.hidden, *entities}][:MAX_COLUMNS]
    if len(names) < MIN_COLUMNS:
        return []
    made = result.part.valid[[name for name in result.part.reasons if name not in data.X]]
    predicted = pd.DataFrame(result.prediction.values).rank()
    predicted = predicted.loc[:, predicted.nunique() > 1]
    suspects = [
        name
        for name, ranks in made.select_dtypes("number").rank().items()
        if ranks.nunique() > 2
        if predicted.corrwith(ranks).abs().max() > MIN_CORRELATION
    ]
    if not suspects:
        return []
    train = fold.train[:: -(-len(fold.train) // FITTED_ROWS)]
    rows = np.random.default_rng(0).choice(train, (2, PROBED_ROWS))
    usual, others = (data.X.iloc[some].reset_index(drop=True) for some in rows)
    probes = pd.concat([usual, *(usual.assign(**{n: others[n]}) for n in names)], ignore_index=True)
    folds = FoldTransformer(data, [Fold(train, train)], evaluator.transformer.runner)
    folds.probes = False
    part = FoldData(data.X.iloc[train].reset_index(drop=True), probes)
    try:
        for step in steps:
            part = step.run(folds, part, 0)
    except ProgramError:  # It may refuse rows that cannot be.
        return []

    def columns_read(feature: str) -> int:
        first, *changed = np.split(
            part.valid[feature].to_numpy(float, na_value=np.nan), len(names) + 1
        )
        return sum(not np.allclose(first, each, rtol=1e-6, equal_nan=True) for each in changed)

    return [
        name for name in suspects if columns_read(name) >= max(MIN_COLUMNS, len(names) // 2 + 1)
    ]


def model_warning(names: Sequence[str]) -> str:
    verb = "is" if len(names) == 1 else "are each"
    return f"{listed(names)} {verb} a model of most other columns, not new information."

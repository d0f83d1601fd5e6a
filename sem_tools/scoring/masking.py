"""Measures an imputation by hiding cells whose values are known."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sem_tools.operators import FillNA
from sem_tools.parallel import side_by_side
from sem_tools.scoring.stages import Stage, Stages
from sem_tools.tables.columns import differing, kind_of


def masked_measures(stages: Stages, chain: Sequence[Stage]) -> dict[str, float]:
    """Hide the column that the chain's last stage fills, in each fold's validation rows."""
    operator = chain[-1].operator
    assert isinstance(operator, FillNA)
    name = operator.column

    def refill(fold: int) -> pd.DataFrame:
        part = stages.part(chain[:-1], fold)
        truth = part.valid[name]
        hidden = part.valid.assign(**{name: truth.mask(truth.notna())})
        filled = stages.run(chain[-1], replace(part, valid=hidden), fold).valid[name]
        operator.check_existing(part.train[name], hidden[name], filled)
        return pd.DataFrame({"truth": truth, "guess": filled})[truth.notna()]

    cells = pd.concat(side_by_side(refill, range(len(stages.folds))), ignore_index=True)
    if cells.empty:
        return {}
    truth, guess = cells["truth"], cells["guess"].infer_objects()
    measures = {"masked_cells": len(cells), "filled_share": float(guess.notna().mean())}
    if kind_of(truth) == "number" and truth.nunique() > 10:
        truth = truth.astype(float).replace([np.inf, -np.inf], np.nan)
        errors = guess.astype(float).fillna(truth.mean()) - truth
        return {
            **measures,
            "rmse": float(np.sqrt((errors**2).mean())),
            "rmse_of_mean": float(truth.std(ddof=0)),
        }
    return {
        **measures,
        "accuracy": float(1 - differing(truth, guess, 1e-9).mean()),
        "accuracy_of_mode": float(truth.value_counts(normalize=True).max()),
    }

"""Forecasts with a rolling origin: each step learns only what was known as it began."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone

from sem_graphs.surges.model import Calibration, SurgeModel
from sem_graphs.surges.rows import CUT_OFF, ENTITY, LABEL, Rows
from sem_tools.errors import ProgramError
from sem_tools.programs import ProgramTransformer
from sem_tools.progress import Progress
from sem_tools.trials import MAX_SEARCH_ROWS

WARM_UP_STEPS, JUDGED_STEPS = 4, 8

Inputs = Callable[[pd.DataFrame, pd.DataFrame], tuple[pd.DataFrame, pd.DataFrame]]
"""From the rows to learn from and the rows to forecast, the model's columns for each."""


@dataclass(frozen=True)
class Forecast:
    probabilities: np.ndarray
    """One for each row; NaN before the first origin."""
    inputs: pd.DataFrame
    contributions: pd.DataFrame
    """Like `inputs`, for the rows of the last step; in log-odds."""


def plain(train: pd.DataFrame, ahead: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    return train.drop(columns=[ENTITY, CUT_OFF, LABEL]), ahead.drop(
        columns=[ENTITY, CUT_OFF, LABEL]
    )


def todays_counts(train: pd.DataFrame, ahead: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    names = train.filter(regex="^(demand_(peak|now|rises|added|removed)|other_.*_peak)$").columns
    return train[names], ahead[names]


def searched(transformer: ProgramTransformer) -> Inputs:
    return partial(_transformed, transformer)


def _transformed(
    transformer: ProgramTransformer, train: pd.DataFrame, ahead: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    fresh = clone(transformer)
    try:
        return fresh.fit_transform(train, train[LABEL].astype(int)), fresh.transform(ahead)
    except ProgramError as error:  # Its own text could quote a sealed row.
        raise ProgramError(
            f"The features failed on later periods: {error.without_data}. Make them cope with "
            "new entities, missing values and extremes, or choose another trial."
        ) from None


def origins_for(rows: Rows, judged_from: int) -> list[int]:
    """A few early steps to calibrate on, then the judged periods, then the one to warn of."""
    first, end = rows.period[0], rows.log.periods
    early = np.linspace(first + (judged_from - first) / 3, judged_from, WARM_UP_STEPS + 1)
    judged = np.linspace(judged_from, end, JUDGED_STEPS + 1)
    return sorted({int(origin) for origin in (*early, *judged)})


def split_at(rows: Rows, origin: int) -> pd.DataFrame:
    """The rows whose period was over, and whose label was therefore known, at `origin`."""
    return rows.frame[rows.labelled & (rows.period < origin)].tail(MAX_SEARCH_ROWS)


def roll(rows: Rows, inputs: Inputs, origins: Sequence[int], progress: Progress) -> Forecast:
    """Refit at each origin, calibrate on the steps before it, and forecast up to the next."""
    scores, probabilities = np.full((2, len(rows.frame)), np.nan)
    for origin, following in zip(origins, [*origins[1:], np.inf], strict=True):
        progress.check()
        train, step = split_at(rows, origin), (origin <= rows.period) & (rows.period < following)
        if train[LABEL].nunique() < 2 or not step.any():
            continue
        learn, ahead = inputs(train, rows.frame[step])
        model = SurgeModel().fit(learn, train[LABEL].to_numpy(int))
        earlier = rows.labelled & ~np.isnan(scores)
        calibration = Calibration.fit(
            scores[earlier], rows.labels[earlier], model.own_scores, train[LABEL].mean()
        )
        scores[step] = model.scores(ahead)
        probabilities[step] = calibration.probabilities(scores[step])
    return Forecast(probabilities, ahead, calibration.slope * model.contributions(ahead))

"""The study's model on a trial's features: probabilities, and what each column adds to them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from sem_graphs.surges.features import AMOUNTS
from sem_graphs.surges.rows import ENTITY, LABEL, REGION
from sem_tools import Study, Trial
from sem_tools.errors import ProgramError
from sem_tools.tables import kind_of
from sem_tools.trials import MAX_SEARCH_ROWS


@dataclass(frozen=True)
class Forecast:
    probabilities: pd.Series
    inputs: pd.DataFrame
    typical: pd.DataFrame
    """Medians: of the series' own past for amounts, as sizes differ, and else of all rows."""
    contributions: pd.DataFrame
    """The log-odds that a row would lose if this column had its typical value."""


def forecast(study: Study, trial: Trial, known: pd.DataFrame, ahead: pd.DataFrame) -> Forecast:
    """Learn from the labelled rows among `known`, and forecast the rows `ahead`."""
    known = known.dropna(subset=LABEL).tail(MAX_SEARCH_ROWS)
    features, y = study.transformer(trial), known[LABEL].astype(int)
    try:
        learned, inputs = features.fit_transform(known, y), features.transform(ahead)
    except ProgramError as error:  # Its own text could quote a sealed row.
        raise ProgramError(
            f"The features failed on later periods: {error.without_data}. Make them cope with "
            "new entities, missing values and extremes, or choose another trial."
        ) from None
    own = study.data.goal.model
    model = make_pipeline(clone(own.encoder), own.tuned(trial.params)).fit(learned, y)
    typical = pd.DataFrame({name: _typical(cells) for name, cells in learned.items()}, ahead.index)
    keys = list(known.filter([ENTITY, REGION]))
    amounts = known.set_index(keys).filter(regex=f"{AMOUNTS}|^demand_threshold$")
    typical.update(ahead[keys].join(amounts.groupby(keys).median(), keys).drop(columns=keys))

    def chances(rows: pd.DataFrame) -> np.ndarray:
        return model.predict_proba(rows)[:, 1].clip(1e-9, 1 - 1e-9)

    found = pd.Series(chances(inputs), inputs.index)
    pushes = {n: logit(found) - logit(chances(inputs.assign(**{n: typical[n]}))) for n in learned}
    return Forecast(found, inputs, typical, pd.DataFrame(pushes))


def _typical(cells: pd.Series) -> object:
    if kind_of(cells) == "number":
        return cells.astype(float).median()
    return cells.mode(dropna=False).iloc[0]

"""One row for each series and period: what was known as it began, and whether it was a surge."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sem_graphs.surges.features import History
from sem_graphs.surges.log import Log
from sem_tools.errors import InputError

ENTITY, REGION, CUT_OFF, LABEL = "entity", "region", "cut_off", "surge"


@dataclass(frozen=True)
class Rows:
    log: Log
    frame: pd.DataFrame
    """In order of time. The label is missing where it is not known yet, or readings are missing."""
    period: np.ndarray
    """For each row, the place on the log's clock of the period that it looks ahead to."""
    series: np.ndarray
    meanings: dict[str, str]
    peaks: pd.DataFrame
    never: dict[str, np.ndarray]
    """For each time since an event, the rows before which there was none."""

    @property
    def labels(self) -> np.ndarray:
        return self.frame[LABEL].to_numpy()

    @property
    def labelled(self) -> np.ndarray:
        return ~np.isnan(self.labels)

    @property
    def upcoming(self) -> np.ndarray:
        return self.period == self.log.periods

    def table(self) -> pd.DataFrame:
        """The labelled rows, which are what a study is made of."""
        return self.frame[self.labelled].astype({LABEL: int}).reset_index(drop=True)


def build_rows(log: Log) -> Rows:
    usage = log.usage
    if log.periods < usage.window:
        raise InputError(
            f"The log covers {log.periods} whole {usage.period}(s), which is too few. Use a "
            "shorter `period`, or set `time_unit` if its times are numbers but not seconds."
        )
    history = History(log)
    exists = history.known & history.threshold.notna() & (history.cut_off >= usage.window)
    last, series = np.nonzero(exists.to_numpy())
    columns, meanings = {CUT_OFF: log.clock.starts()[last + 1]}, {}
    for name, values, meaning in history.features():
        columns[name], meanings[name] = values.to_numpy(float)[last, series].round(9), meaning
    columns[LABEL] = history.surged.shift(-1).to_numpy()[last, series]
    frame = log.keys.iloc[series].reset_index(drop=True).assign(**columns)
    never = {name: mask.to_numpy()[last, series] for name, mask in history.never().items()}
    return Rows(log, frame, last + 1, series, meanings, history.demand.peak, never)

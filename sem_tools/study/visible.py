"""The parts of a study's tables that an author may look at."""

from typing import TYPE_CHECKING

import pandas as pd

from sem_tools.programs.jobs import history_as_of
from sem_tools.tables.seals import Seals

if TYPE_CHECKING:
    from sem_tools.study.study import Study


def visible_side_tables(study: "Study") -> dict[str, pd.DataFrame]:
    """Without rows that have yet to judge a study, and what history has from the sealed period."""
    data, visible = study.data, {}
    for name, table in data.side_tables.items():
        seals = Seals(study.store, table)
        frame = data.tables[name][~seals.judging()]
        if name in data.clocks:
            start = data.X[study.problem.time][study.sealed].min()
            frame = history_as_of(frame, data.clocks[name], start)
        seals.open(table.frame.index.isin(frame.index))
        visible[name] = frame
    return visible


def visible_tables(study: "Study") -> dict[str, pd.DataFrame]:
    """The training rows under the name "data", and the side tables under theirs."""
    study.open_training_rows()
    return {**visible_side_tables(study), "data": study.data.table.frame[~study.sealed]}

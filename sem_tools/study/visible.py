"""The parts of a study's tables that an author may look at."""

from typing import TYPE_CHECKING

import pandas as pd

from sem_tools.programs.jobs import history_as_of

if TYPE_CHECKING:
    from sem_tools.study.study import Study


def visible_side_tables(study: "Study") -> dict[str, pd.DataFrame]:
    """History is cut where the sealed period starts, as what follows can hold its labels."""
    data = study.data
    return {
        name: history_as_of(
            table, data.clocks[name], data.X[study.problem.time][study.sealed].min()
        )
        if name in data.clocks
        else table
        for name, table in data.tables.items()
    }


def visible_tables(study: "Study") -> dict[str, pd.DataFrame]:
    """The training rows under the name "data", and the side tables under theirs."""
    study.open_training_rows()
    return {**visible_side_tables(study), "data": study.data.table.frame[~study.sealed]}

"""A side table of dated events is history, whether or not the user says so."""

from collections.abc import Mapping
from contextlib import suppress

import pandas as pd

from sem_tools.blocks.lookups import key_numbers
from sem_tools.errors import InputError
from sem_tools.problem import Problem
from sem_tools.tables.cells import find_date_format
from sem_tools.tables.columns import kind_of, listed
from sem_tools.tables.frames import parse_dates
from sem_tools.tables.options import ReadOptions
from sem_tools.tables.table import Table

LATER_SHARE = 0.02


def with_history_declared(problem: Problem, table: Table, sides: Mapping[str, Table]) -> Problem:
    """Taken whole, such a table would tell each row what happened after it."""
    undeclared = [name for name, side in problem.side_tables.items() if side.time is None]
    own = _dates(table.frame[[problem.time]] if problem.time else table.frame) if undeclared else {}
    if not own:
        return problem
    moments = max(own.values(), key=lambda dates: dates.median())
    declared = dict(problem.side_tables)
    for name in undeclared:
        side, frame = declared[name], sides[name].frame
        on = side.on or {c: c for c in frame if c in table.frame and c not in own}
        keys, partners = key_numbers(table.frame, frame, on)
        if on and not pd.Series(partners[partners >= 0]).duplicated().any():
            continue  # One row for each key describes it, and is no list of events.
        first = moments.groupby(keys).min().reindex(partners).set_axis(frame.index)
        later = [c for c, dates in _dates(frame).items() if (dates >= first).mean() > LATER_SHARE]
        if len(later) == 1 and problem.time:
            declared[name] = side.model_copy(update={"time": later[0]})
        elif later:
            raise InputError(
                f"Side table {name!r} has events from after the rows that they belong to, in "
                f"{listed(later)}. Give the problem and the side table a `time` each, or give the "
                "side table the `time` '' if all of it is known at prediction time."
            )
    return problem.model_copy(update={"side_tables": declared})


def _dates(frame: pd.DataFrame) -> dict[str, pd.Series]:
    found = {name: column for name, column in frame.items() if kind_of(column) == "date"}
    for name, column in frame.select_dtypes("str").items():
        with suppress(InputError):
            if date_format := find_date_format(column, ReadOptions()):
                found[name] = parse_dates(column, date_format)
    return {name: pd.to_datetime(c, utc=True) for name, c in found.items() if c.notna().any()}

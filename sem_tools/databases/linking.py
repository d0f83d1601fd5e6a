"""The fields of a problem, from its rows and a database."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from sem_tools.databases.schema import Database
from sem_tools.errors import InputError
from sem_tools.problem import Question, in_days
from sem_tools.programs.inferring import text_date_formats
from sem_tools.tables.columns import find_column
from sem_tools.tables.frames import with_dates
from sem_tools.tables.table import Table


def link_database(
    rows: Table | Question,
    source: Any,
    target: str,
    time: str | None,
    horizon: Any,
    corrections: Any,
    take_in: Callable[[Any], Table],
    resolve: Callable[[Any], Path],
    keep: Callable[[Table], Table],
) -> dict[str, Any]:
    if isinstance(rows, Question) and (source is None or horizon is None):
        raise InputError("A question needs a `database` and a `horizon`.")
    if source is None and corrections:
        raise InputError("`corrections` corrects a `database`; give one.")
    if isinstance(rows, Table):  # Before any slow reading.
        target, time = find_column(target, rows.frame), time and find_column(time, rows.frame)
        dated = _dated(rows.frame, time)
        days = _horizon(horizon, dated, time)
    database = None if source is None else Database.open(source, corrections, take_in, resolve)
    if isinstance(rows, Question):
        from sem_tools.databases.questions import labelled_rows

        assert database is not None
        time, days = time or "cutoff", in_days(horizon, "horizon")
        database.align_times(None, days)
        rows = keep(take_in(labelled_rows(rows, database, target, time, days)))
        dated = _dated(rows.frame, time)
    elif database and time and dated[time].dtype.kind == "M":
        database.align_times(dated[time], days)
    fields = {"table": rows.id, "target": target, "time": time, "horizon": days}
    if database is None:
        return fields
    sides, links = database.sides(dated, target, time, keep)
    if time and not days and any(side.time for side in sides.values()):
        database.notes.append("With no `horizon`, each label is taken to be known at once.")
    return {**fields, "side_tables": sides, "links": links, "notes": database.notes}


def _dated(frame: pd.DataFrame, time: str | None) -> pd.DataFrame:
    return with_dates(frame, text_date_formats(frame[[time]] if time else frame))


def _horizon(horizon: Any, rows: pd.DataFrame, time: str | None) -> float | None:
    if horizon is None:
        return None
    if time is None:
        raise InputError("`horizon` needs `time`, the column with each row's cut-off.")
    if rows[time].dtype.kind not in "iuf":
        return in_days(horizon, "horizon")
    number = pd.to_numeric(str(horizon), errors="coerce")
    if not number > 0:
        raise InputError(f"{time!r} holds numbers, so give `horizon` as a number in the same unit.")
    return float(number)

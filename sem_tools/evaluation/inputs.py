"""What programs get from a problem's tables, and how later rows are brought to the same form."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import pandas as pd

from sem_tools.blocks.timelines import Tables
from sem_tools.errors import InputError
from sem_tools.problem import Problem
from sem_tools.programs.history import History
from sem_tools.programs.inferring import history_reach, infer_schema, tables_read, text_date_formats
from sem_tools.programs.program import Program
from sem_tools.programs.schema import InputSchema
from sem_tools.programs.spec import InputSpec
from sem_tools.tables.columns import kind_of
from sem_tools.tables.frames import with_dates
from sem_tools.tables.source import DELIMITED, EXCEL
from sem_tools.tables.table import Table


def read_inputs(
    problem: Problem, table: Table, sides: Mapping[str, Table]
) -> tuple[pd.DataFrame, Tables, InputSpec]:
    """The input columns, the side tables, and what a transformer must know of them."""
    frame, splitters = table.frame, [problem.group, problem.time]
    unknown = [problem.target, problem.weight, *problem.exclude]
    ignored = [name for name in dict.fromkeys(unknown) if name and name not in splitters]
    hidden = [name for name in splitters if name and name in unknown]
    if problem.target and problem.group and not problem.time and problem.group not in hidden:
        hidden.append(problem.group)  # A model judged on new groups has no use for their ids.
    X = frame.drop(columns=ignored)
    if X.shape[1] == len(hidden):
        raise InputError("The table has no column left to learn from.")
    formats = text_date_formats(X) if problem.target else {}
    X = with_dates(X, formats)
    tables = Tables(
        {
            name: side.frame.drop(columns=problem.side_tables[name].exclude)
            for name, side in sides.items()
        }
    )
    _check_history(problem, X, tables)
    setup = InputSpec(
        inputs=list(X),
        ignored=ignored,
        hidden=hidden,
        side_tables=list(tables),
        date_formats=formats,
        group=problem.group,
        time=problem.time,
        horizon=problem.horizon,
        seed=problem.seed,
        inherits={n: side.inherits for n, side in problem.side_tables.items() if side.inherits},
        schema=_schema_of(X, table, problem),
        side_schemas={
            name: _schema_of(tables[name], side, problem) for name, side in sides.items()
        },
        history={
            name: replace(History(**clock).fitted(tables, name, X[problem.time]), start=None)
            for name, clock in time_columns(problem).items()
        },
    )
    return X, tables, setup


def setup_for(setup: InputSpec, programs: Sequence[Program]) -> InputSpec:
    """What these programs need. With none, text that holds dates stays as it is."""
    if not programs:
        types = {n: t for n, t in setup.schema.types.items() if n not in setup.date_formats}
        setup = replace(setup, date_formats={}, schema=replace(setup.schema, types=types))
    read = tables_read(programs, setup.side_tables)
    inherits = {name: parent for name, parent in setup.inherits.items() if name in read}
    parents = [parent for _, parent, _, _ in inherits.values()]
    history = {
        name: replace(clock, reach=history_reach(programs, name, setup.side_tables))
        for name, clock in setup.history.items()
        if name in read
    }
    names = [name for name in setup.side_tables if name in read or name in parents]
    schemas = {name: setup.side_schemas[name] for name in names}
    return replace(
        setup, side_tables=names, side_schemas=schemas, history=history, inherits=inherits
    )


def time_columns(problem: Problem) -> dict[str, dict[str, Any]]:
    return {
        name: {"time": side.time, "known_at": side.known_at}
        for name, side in problem.side_tables.items()
        if side.time
    }


def _schema_of(frame: pd.DataFrame, table: Table, problem: Problem) -> InputSchema:
    record = table.record
    schema = infer_schema(frame, record.date_formats, record.number_formats)
    schema = replace(
        schema, conversions={n: h for n, h in record.conversions.items() if n in frame}
    )
    if problem.target is None:  # A gap that is to be filled or cleaned must stay a gap.
        schema = replace(schema, gaps={})
    suffix = PurePath(record.name.lower().removesuffix(".gz")).suffix
    if suffix not in DELIMITED + EXCEL or not record.source or record.origin:
        return schema
    trimmed = not (record.options.as_text or record.media_folder)  # A path must keep its accents.
    return replace(schema, trimmed=trimmed, blank_is_gap=True)


def _check_history(problem: Problem, X: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> None:
    for name, clock in time_columns(problem).items():
        if problem.time is None:
            raise InputError(f"Side table {name!r} is history, so the problem needs `time` too.")
        own = X[problem.time]
        for column in (clock["time"], *clock["known_at"].values()):
            other = tables[name][column]
            zoned = {isinstance(c.dtype, pd.DatetimeTZDtype) for c in (own, other)}
            if kind_of(other) != kind_of(own) or len(zoned) > 1:
                raise InputError(
                    f"{column!r} in {name!r} is {other.dtype} and {problem.time!r} is {own.dtype}, "
                    "so they cannot be compared."
                )

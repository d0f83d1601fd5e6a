"""What programs get from a problem's tables, and how later rows are brought to the same form."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from sem_tools.errors import InputError
from sem_tools.problem import Problem
from sem_tools.programs.chain import Setup
from sem_tools.programs.program import Program
from sem_tools.tables.cells import find_date_format
from sem_tools.tables.columns import kind_of
from sem_tools.tables.frames import parse_dates
from sem_tools.tables.options import ReadOptions
from sem_tools.tables.table import Table


def read_inputs(
    problem: Problem, table: Table, sides: Mapping[str, Table]
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame], Setup]:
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
    formats = {**table.record.date_formats, **_parse_text_dates(X, problem)}
    tables = {name: side.frame for name, side in sides.items()}
    _check_history(problem, X, tables)
    setup = Setup(
        inputs=list(X),
        ignored=ignored,
        hidden=hidden,
        side_tables=list(tables),
        date_formats={name: spelling for name, spelling in formats.items() if name in X},
        group=problem.group,
        time=problem.time,
        seed=problem.seed,
    )
    return X, tables, setup


def setup_for(setup: Setup, programs: Sequence[Program]) -> Setup:
    """With no program to apply, a transformer leaves the input's columns as they are."""
    if not programs:
        return replace(setup, date_formats={}, side_tables=[])
    reads_tables = any("tables" in program.source for program in programs)
    return setup if reads_tables else replace(setup, side_tables=[])


def history_clocks(problem: Problem) -> dict[str, dict[str, Any]]:
    return {
        name: {"time": side.time, "known_at": side.known_at}
        for name, side in problem.side_tables.items()
        if side.time
    }


def _parse_text_dates(X: pd.DataFrame, problem: Problem) -> dict[str, str]:
    """Turn text that clearly holds dates into dates, in `X`, and return the formats."""
    formats = {}
    for name in X.select_dtypes("str") if problem.target else ():
        with suppress(InputError):
            if date_format := find_date_format(X[name], ReadOptions()):
                X[name], formats[name] = parse_dates(X[name], date_format), date_format
    return formats


def _check_history(problem: Problem, X: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> None:
    for name, clock in history_clocks(problem).items():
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

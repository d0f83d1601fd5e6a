"""Read-only SQL over frames that the caller hands in, and over nothing else."""

import json
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal

import duckdb
import pandas as pd

from sem_tools.errors import InputError
from sem_tools.tables.profile import within

MAX_SECONDS = 20
MAX_ROWS = 200
MAX_CELL_CHARACTERS = 300
LOCKED_DOWN: dict = {
    "enable_external_access": False,
    "python_enable_replacements": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "2GB",
    "temp_directory": "",
}


@contextmanager
def locked_down(
    frames: Mapping[str, pd.DataFrame], seconds: float, **settings: int
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection that reaches these frames and nothing else, and is interrupted after `seconds`."""
    with duckdb.connect(config=LOCKED_DOWN | settings) as db:
        # DuckDB draws the bar on standard output, where it would corrupt a reply.
        db.execute(
            "SET enable_progress_bar = false; SET TimeZone = 'UTC'; SET lock_configuration = true"
        )
        for name, frame in frames.items():
            db.register(name, frame)
        timer = threading.Timer(seconds, db.interrupt)
        timer.start()
        try:
            yield db
        finally:
            timer.cancel()


def run_query(
    sql: str, frames: Mapping[str, pd.DataFrame], budget: int, offset: int = 0
) -> tuple[list[str], str]:
    """Return the header and rows as JSON arrays, and advice if any were cut to fit `budget`."""
    try:
        # On one thread, rows come in the same order each time, so that pages fit together.
        with locked_down(frames, MAX_SECONDS, threads=1) as db:
            kinds = [statement.type for statement in db.extract_statements(sql)]
            if kinds != [duckdb.StatementType.SELECT]:
                raise InputError(f"Send one SELECT statement; the tables are {list(frames)}.")
            result = db.sql(sql).limit(MAX_ROWS + 1, offset).to_arrow_table()
    except duckdb.InterruptException as error:
        raise InputError(f"The query ran past {MAX_SECONDS} s; make it simpler.") from error
    except duckdb.Error as error:
        raise InputError(f"{str(error)[:600]}\nThe tables are {list(frames)}.") from error
    # As many columns as leave room for the header and the first row.
    firsts = (
        _line([name, *column[:1].to_pylist()])
        for name, column in zip(result.column_names, result.columns, strict=True)
    )
    shown = result.select(range(max(1, len(within(firsts, budget)))))
    rows = [shown.column_names, *zip(*(c.to_pylist() for c in shown.columns), strict=True)]
    lines = within(map(_line, rows[: MAX_ROWS + 1]), budget)
    if shown.num_columns < result.num_columns:
        return lines, f"{shown.num_columns} of {result.num_columns} columns fit: select fewer."
    more = f"There are more rows: aggregate, or call again with offset={offset + len(lines) - 1}."
    return lines, more if len(lines) < len(rows) else ""


def _line(row: Iterable[object]) -> str:
    return json.dumps([_cell(value) for value in row], ensure_ascii=False)


def _cell(value: object) -> object:
    if isinstance(value, Decimal):  # As DuckDB gives a sum of whole numbers.
        if value == value.to_integral_value():
            return int(value)
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    if isinstance(value, int | float | None):
        return value
    text = str(value)
    return text if len(text) <= MAX_CELL_CHARACTERS else f"{text[:MAX_CELL_CHARACTERS]}... (cut)"

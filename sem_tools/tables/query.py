"""Read-only SQL over frames that the caller hands in, and over nothing else."""

import json
import threading
from collections.abc import Mapping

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
    "lock_configuration": True,
}


def run_query(sql: str, frames: Mapping[str, pd.DataFrame], budget: int) -> tuple[list[str], bool]:
    """Return the header and rows as JSON arrays, and whether rows were cut to fit `budget`."""
    with duckdb.connect(config=LOCKED_DOWN) as db:
        for name, frame in frames.items():
            db.register(name, frame)
        timer = threading.Timer(MAX_SECONDS, db.interrupt)
        timer.start()
        try:
            kinds = [statement.type for statement in db.extract_statements(sql)]
            if kinds != [duckdb.StatementType.SELECT]:
                raise InputError(f"Send one SELECT statement; the tables are {list(frames)}.")
            result = db.sql(sql).limit(MAX_ROWS + 1).to_arrow_table()
        except duckdb.InterruptException as error:
            raise InputError(f"The query ran past {MAX_SECONDS} s; make it simpler.") from error
        except duckdb.Error as error:
            raise InputError(f"{str(error)[:600]}\nThe tables are {list(frames)}.") from error
        finally:
            timer.cancel()
    rows = [result.column_names, *zip(*(c.to_pylist() for c in result.columns), strict=True)]
    texts = (
        json.dumps([_cell(v) for v in row], ensure_ascii=False) for row in rows[: MAX_ROWS + 1]
    )
    lines = within(texts, budget)
    return lines, len(lines) < len(rows)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.8g}")
    if isinstance(value, int | None):
        return value
    text = str(value)
    return text if len(text) <= MAX_CELL_CHARACTERS else f"{text[:MAX_CELL_CHARACTERS]}... (cut)"

"""Reads a user's file into a frame."""

import json
import tempfile
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import charset_normalizer
import duckdb
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from sem_tools.errors import InputError
from sem_tools.tables.cells import type_dates
from sem_tools.tables.columns import listed
from sem_tools.tables.frames import as_frame
from sem_tools.tables.grid import from_grid
from sem_tools.tables.limits import (
    MAX_ROW_BYTES,
    check_parquet,
    check_size,
    check_width,
    check_workbook,
    unpack,
)
from sem_tools.tables.numbers import EXACT_IN_FLOAT
from sem_tools.tables.options import ReadOptions
from sem_tools.tables.table import Reading

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
KNOWN = DELIMITED + EXCEL + PARQUET + JSON_LINES
USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
UNPACK_ERRORS = (EOFError, BadZipFile, ZlibError)
READ_ERRORS = (OSError, ValueError, pa.ArrowException, duckdb.Error, CalamineError, *UNPACK_ERRORS)


def read_table(path: Path, options: ReadOptions | None = None) -> Reading:
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    check_size(path, path.stat().st_size)
    is_packed = path.suffix.lower() == ".gz"
    name = path.stem if is_packed else path.name
    if Path(name).suffix.lower() not in KNOWN:
        raise InputError(
            f"{path.name} is not a kind of file that can be read; use one of {', '.join(KNOWN)}."
        )
    try:
        with tempfile.TemporaryDirectory() as folder:
            plain = unpack(path, Path(folder, name)) if is_packed else path
            return _read(plain, options or ReadOptions(), Path(folder, "as-utf8"))
    except InputError:
        raise
    except READ_ERRORS as error:
        cause = str(error).strip().partition("\n")[0]
        if "Maximum line size" in str(error):
            cause = (
                f"a row is longer than the limit of {MAX_ROW_BYTES:,} bytes; save it as Parquet."
            )
        raise InputError(f"{path.name} cannot be read: {cause}") from error


def _read(path: Path, options: ReadOptions, copy: Path) -> Reading:
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        check_parquet(path)
        frame = pd.read_parquet(path)
        return Reading(as_frame(frame.reset_index(drop=not any(frame.index.names))))
    if suffix in EXCEL:
        check_workbook(path)
        return from_grid(_read_sheet(path, options.sheet), options, separator=",")
    encoding = _copy_as_utf8(path, copy, options.encoding)
    reading = (_read_json_lines if suffix in JSON_LINES else _read_delimited)(copy, options)
    if not encoding.startswith("utf"):
        reading.notes.append(
            f"The text was read as {encoding}; the option `encoding` changes that."
        )
    return reading


def _read_json_lines(path: Path, options: ReadOptions) -> Reading:
    try:
        frame = pd.read_json(path, lines=True, dtype=False, precise_float=True)
    except ValueError as error:
        raise ValueError(f"each line must be one JSON object ({error}).") from error
    check_width(frame.shape[1])
    reading = Reading(frame := as_frame(frame))
    for name in frame.select_dtypes("float"):
        if frame[name].hasnans and frame[name].abs().max() >= EXACT_IN_FLOAT:
            # Beside a null, pandas makes floats of long ids, which loses their last digits.
            lines = filter(bytes.strip, path.read_bytes().splitlines())
            cells = pd.Series([json.loads(line).get(name) for line in lines], dtype=object)
            frame[name] = as_frame(cells).iloc[:, 0]
    if not options.as_text:
        type_dates(reading, options)
    return reading


def _read_sheet(path: Path, sheet: str | None) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="calamine"
    )
    filled = [name for name, cells in sheets.items() if not cells.empty]
    if sheet is None and len(filled) == 1:
        sheet = filled[0]
    if sheet not in filled:
        raise InputError(f"Set the option `sheet`: {path.name} has {listed(filled) or 'no data'}.")
    check_width(int(sheets[sheet].ne("").any().sum()))
    return sheets[sheet]


def _read_delimited(path: Path, options: ReadOptions) -> Reading:
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")  # It would go to standard output.
        dialect = """header = false, null_padding = true, parallel = false, comment = '',
                     quote = '"', escape = '"'"""
        sniff = f"SELECT Delimiter, len(Columns) FROM sniff_csv(?, {dialect}, all_varchar = true)"
        ((separator, width),) = db.execute(sniff, [str(path)]).fetchall()
        check_width(width)
        # Left to detect by itself, DuckDB would skip leading rows that do not fit, without a word.
        read = f"FROM read_csv(?, {dialect}, auto_detect = false, sep = ?, columns = ?)"
        columns = {f"c{place}": "VARCHAR" for place in range(width)}
        grid = db.sql(read, params=[str(path), separator, columns]).to_arrow_table().to_pandas()
    return from_grid(grid, options, separator)


def _copy_as_utf8(path: Path, copy: Path, encoding: str | None) -> str:
    choices = [encoding] if encoding else USUAL_ENCODINGS
    text = charset_normalizer.from_path(path, cp_isolation=choices, threshold=1.0).best()
    if text is None:
        raise InputError(f"{path.name} is not {listed(choices, 'or')} text; set `encoding`.")
    is_utf8 = text.encoding in ("utf_8", "ascii") and not text.bom
    copy.write_bytes((text.raw if is_utf8 else str(text).encode()).replace(b"\r\n", b"\n"))
    return text.encoding

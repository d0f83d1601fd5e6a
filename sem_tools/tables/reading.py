"""Reads a user's file into a frame."""

import gzip
import tempfile
from pathlib import Path

import charset_normalizer
import duckdb
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from sem_tools.errors import InputError
from sem_tools.tables.cells import Reading, type_columns
from sem_tools.tables.columns import listed
from sem_tools.tables.frames import as_frame
from sem_tools.tables.options import ReadOptions

MAX_FILE_BYTES = 4 * 2**30
MAX_COLUMNS = 5000
DELIMITED = (".csv", ".tsv", ".tab", ".txt")
EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
TOTAL_LABEL = r"(?i:(grand )?totals?|sum|summe|gesamt):?"
USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
READ_ERRORS = (OSError, EOFError, ValueError, pa.ArrowException, duckdb.Error, CalamineError)


def read_table(path: Path, options: ReadOptions | None = None) -> Reading:
    options = options or ReadOptions()
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    _check_size(path, path.stat().st_size)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if suffix in PARQUET:
            frame = pd.read_parquet(path)
            return Reading(as_frame(frame.reset_index(drop=not any(frame.index.names))))
        if suffix in JSON_LINES:
            return Reading(as_frame(_read_json_lines(path)))
        if suffix in EXCEL:
            return _from_grid(_read_sheet(path, options.sheet), options, separator=",")
        if suffix in DELIMITED:
            return _read_delimited(path, options)
    except InputError:
        raise
    except READ_ERRORS as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{path.name} cannot be read: {cause}") from error
    known = ", ".join(DELIMITED + EXCEL + PARQUET + JSON_LINES)
    raise InputError(f"{path.name} is not a kind of file that can be read; use one of {known}.")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path.name} holds more than the limit of {MAX_FILE_BYTES >> 30} GiB.")
    if size == 0:
        raise InputError(f"{path.name} is empty.")


def _read_json_lines(path: Path) -> pd.DataFrame:
    return pd.read_json(path, lines=True, dtype=False, precise_float=True)


def _read_sheet(path: Path, sheet: str | None) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="calamine"
    )
    filled = [name for name, cells in sheets.items() if not cells.empty]
    if sheet is None and len(filled) == 1:
        sheet = filled[0]
    if sheet not in filled:
        raise InputError(f"Set the option `sheet`: {path.name} has {listed(filled) or 'no data'}.")
    return sheets[sheet]


def _read_delimited(path: Path, options: ReadOptions) -> Reading:
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as db:
        copy = Path(folder, "table.csv")
        encoding = _copy_as_utf8(path, copy, options.encoding)
        dialect = """header = false, null_padding = true, parallel = false, comment = '',
                     quote = '"', escape = '"'"""
        sniff = f"SELECT Delimiter, len(Columns) FROM sniff_csv(?, {dialect}, all_varchar = true)"
        ((separator, width),) = db.execute(sniff, [str(copy)]).fetchall()
        check_width(width)
        # Left to detect by itself, DuckDB would skip leading rows that do not fit, without a word.
        read = f"FROM read_csv(?, {dialect}, auto_detect = false, sep = ?, columns = ?)"
        columns = {f"c{place}": "VARCHAR" for place in range(width)}
        grid = db.sql(read, params=[str(copy), separator, columns]).to_arrow_table().to_pandas()
    reading = _from_grid(grid, options, separator)
    if not encoding.startswith("utf"):
        reading.notes.append(
            f"The text was read as {encoding}; the option `encoding` changes that."
        )
    return reading


def _copy_as_utf8(path: Path, copy: Path, encoding: str | None) -> str:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        raw = file.read(MAX_FILE_BYTES + 1)
    _check_size(path, len(raw))
    choices = [encoding] if encoding else USUAL_ENCODINGS
    text = charset_normalizer.from_bytes(raw, cp_isolation=choices, threshold=1.0).best()
    if text is None:
        raise InputError(f"{path.name} is not {listed(choices, 'or')} text; set `encoding`.")
    copy.write_text(str(text).replace("\r\n", "\n"), encoding="utf-8", newline="\n")
    return text.encoding


def _from_grid(grid: pd.DataFrame, options: ReadOptions, separator: str) -> Reading:
    """Find the header in a grid of text cells, then type what lies under it."""
    for name in grid:
        cells = grid[name].astype("str")
        cells = cells if options.as_text else cells.str.strip()
        grid[name] = cells.mask(cells == "")
    grid = grid.dropna(how="all").dropna(how="all", axis=1)
    filled = grid.head(50).notna().sum(axis=1).to_numpy()
    if len(filled) < 2:
        raise InputError("The file has no rows under its header.")
    above = int((filled > filled.max() / 2).argmax())
    header, body = grid.iloc[above], grid.iloc[above + 1 :]
    _check_header(header, body)
    # A label that no other row has, on the last row, is a spreadsheet's sum and not a record.
    labels = body.iloc[:, 0].str.fullmatch(TOTAL_LABEL).to_numpy()
    has_total = not options.as_text and labels.sum() == 1 and bool(labels[-1])
    body = body[:-1] if has_total else body
    names = [f"Unnamed: {i}" if pd.isna(name) else name.strip() for i, name in enumerate(header)]
    reading = Reading(as_frame(body.set_axis(names, axis=1)))
    if above:
        reading.notes.append(f"{above} title row(s) above the header were left out.")
    if has_total:
        reading.notes.append("The last row holds totals, and was left out.")
    if len(set(names)) < len(names):
        reading.notes.append("Repeated column names got a suffix, such as '.1'.")
    if not options.as_text:
        type_columns(reading, options, separator)
    return reading


def _check_header(header: pd.Series, body: pd.DataFrame) -> None:
    if pd.isna(header.iloc[-1]):
        row = int(body.iloc[:, -1].notna().to_numpy().argmax()) + 1
        raise InputError(
            f"Data row {row} has more cells than the header has names; "
            "name every column, and quote cells that hold the separator."
        )
    if header.str.fullmatch(r"-?\d+[.,]\d+").mean() >= 0.5:
        raise InputError("The first row holds numbers; add a header row that names the columns.")

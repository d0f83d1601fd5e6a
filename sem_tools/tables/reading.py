"""Reads a user's file into a frame."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from sem_tools.errors import InputError
from sem_tools.tables.cells import composed, type_columns, type_dates
from sem_tools.tables.delimited import Delimited, find_separator
from sem_tools.tables.frames import EXACT_IN_FLOAT, as_frame
from sem_tools.tables.grid import find_table
from sem_tools.tables.limits import check_size, unpack
from sem_tools.tables.media import holds_media
from sem_tools.tables.options import ReadOptions
from sem_tools.tables.regular import regular_grid
from sem_tools.tables.source import DELIMITED, EXCEL, JSON_LINES, PARQUET, Source, json_objects
from sem_tools.tables.spelling import decimal_mark
from sem_tools.tables.table import Reading, Table

KNOWN = DELIMITED + EXCEL + PARQUET + JSON_LINES
UNPACK_ERRORS = (EOFError, BadZipFile, ZlibError)
READ_ERRORS = (OSError, ValueError, pa.ArrowException, CalamineError, *UNPACK_ERRORS)


def read_table(path: Path, options: ReadOptions | None = None) -> Reading:
    return read_source(open_source(path), options or ReadOptions())


def open_source(path: Path) -> Source:
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    check_size(path.name, path.stat().st_size)
    is_packed = path.suffix.lower() == ".gz"
    name = path.stem if is_packed else path.name
    if Path(name).suffix.lower() not in KNOWN:
        raise InputError(
            f"{path.name} is not a kind of file that can be read; use one of {', '.join(KNOWN)}."
        )
    with _naming(path.name):
        return Source(name, unpack(path) if is_packed else path.read_bytes())


def read_source(source: Source, options: ReadOptions, like: Table | None = None) -> Reading:
    """With `like`, a column that it has too is read as it was there, whatever the cells suggest."""
    with _naming(source.name):
        if source.suffix in PARQUET:
            return Reading(_parquet_frame(source.arrow()))
        reading, separator = _untyped(source, options)
        typed = type_dates if separator is None else partial(type_columns, separator=separator)
        if options.as_text:
            return reading
        if like:
            _type_like(reading, options, like, typed)
        else:
            typed(reading, options)
        return reading


def options_like(source: Source, own: ReadOptions, like: Table) -> ReadOptions:
    """The options that `like` was read with, except where `own` or the file itself says otherwise."""
    theirs = like.record.options.model_dump()
    with _naming(source.name):
        if source.suffix not in EXCEL or theirs["sheet"] not in source.sheet_names():
            theirs["sheet"] = None
    if theirs["encoding"] and source.is_unicode():
        theirs["encoding"] = None
    orders = {_order(spelling) for spelling in like.record.date_formats.values()} - {None}
    if len(orders) == 1:
        theirs["dates"] = theirs["dates"] or orders.pop()
    return ReadOptions(**theirs | own.model_dump(exclude_none=True, exclude={"as_text"}))


def _order(date_format: str) -> str | None:
    if "%m" not in date_format or date_format.startswith("%Y"):
        return None
    return "day_first" if date_format.startswith("%d") else "month_first"


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise InputError(f"{name} cannot be read: {cause}") from error


def _untyped(source: Source, options: ReadOptions) -> tuple[Reading, str | None]:
    """With the separator, which hints at the decimal mark. JSON has its own numbers, so has none."""
    if source.suffix in EXCEL:
        found = find_table(source.sheet(options.sheet), options.as_text)
        return Reading(found.cells, found.notes), ","
    text, encoding = source.text(options.encoding)
    notes = [f"The text was read as {encoding}; the option `encoding` changes that."]
    notes = [] if encoding.startswith("utf") else notes
    if source.suffix in JSON_LINES:
        return Reading(_json_frame(json_objects(text)), notes), None
    separator = find_separator(text)
    grid = regular_grid(text, separator) or Delimited.split(text, separator).grid()
    del text  # It can be a copy of the file.
    found = find_table(grid, options.as_text)
    return Reading(found.cells, found.notes + notes), separator.decode()


def _type_like(
    reading: Reading,
    options: ReadOptions,
    like: Table,
    typed: Callable[[Reading, ReadOptions], None],
) -> None:
    cells = reading.frame
    texts = cells.select_dtypes("str").columns.intersection(like.frame.select_dtypes("str").columns)
    columns = dict(cells.items()) | {
        n: composed(cells[n]) for n in texts if not holds_media(cells[n])
    }
    rest = cells.columns.difference(texts, sort=False)
    learned = options.model_copy(update={"decimal": options.decimal or decimal_mark(like)})
    # What does not read in the known spelling, and any further column, gets a reading of its own.
    for names, chosen in ((rest.intersection(like.frame.columns), learned), (rest, options)):
        reading.frame = pd.DataFrame({n: columns[n] for n in names if columns[n].dtype == "str"})
        typed(reading, chosen)
        columns |= dict(reading.frame.items())
    reading.frame = pd.DataFrame(columns)
    reading.date_formats = like.record.date_formats | reading.date_formats
    reading.number_formats = like.record.number_formats | reading.number_formats


def _json_frame(objects: pd.DataFrame) -> pd.DataFrame:
    frame = as_frame(objects)
    plain = {}
    for name, cells in frame.select_dtypes(["Int64", "UInt64", "boolean"]).items():
        if not cells.hasnans:
            plain[name] = cells.dtype.numpy_dtype
        elif cells.dtype != "boolean" and cells.abs().max() < EXACT_IN_FLOAT:
            plain[name] = float
    return frame.astype(plain)


def _parquet_frame(table: pa.Table) -> pd.DataFrame:
    for place, column in enumerate(table.columns):
        if "binary" in str(column.type) and not column.type.num_fields and not _is_text(column):
            digits = [None if cell is None else cell.hex() for cell in column.to_pylist()]
            table = table.set_column(place, table.column_names[place], pa.array(digits))
    frame = table.to_pandas(
        types_mapper=lambda kind: pd.ArrowDtype(kind) if kind.num_fields else None
    )
    frame = as_frame(frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True))
    for name, field in zip(frame, parquet_fields(table), strict=True):
        if field and pa.types.is_integer(table[field].type) and frame[name].dtype == float:
            frame[name] = as_frame(pa.table({name: table[field]}))[name]  # pandas rounds long ids.
    return frame


def _is_text(column: pa.ChunkedArray) -> bool:
    try:
        column.cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True


def parquet_fields(table: pa.Table) -> list[str | None]:
    """The field behind each column of the frame. A named range has none: it is only metadata."""
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    levels = table[:0].to_pandas().index if any(isinstance(i, str) for i in index) else None
    fields = [name for name in table.column_names if name not in index]
    if levels is not None:
        return [*(i for i in index if i in table.column_names and any(levels.names)), *fields]
    ranges = [range(i["start"], i["stop"], i["step"]) for i in index if i["name"]]
    return [*(None for rows in ranges if len(rows) == len(table)), *fields]

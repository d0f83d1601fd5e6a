"""Writes tables, never over an existing file and never as formulas."""

import os
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sem_tools.errors import InputError
from sem_tools.tables.delimited import CHUNK_LINES
from sem_tools.tables.matching import matches
from sem_tools.tables.numbers import SYMBOL
from sem_tools.tables.spelling import plain_text

SEPARATORS = {".csv": b",", ".tsv": b"\t"}
FORMULA = "(?s)\\s*[=+\\-@\uff1d\uff0b\uff0d\uff20].+|[\t\r].*"  # Full-width signs count too.
HARMLESS = (  # Amounts and telephone numbers.
    rf"\s*[+-]({SYMBOL})?[\d.,' \x{{a0}}]*\d([eE][+-]?\d+)?[ \x{{a0}}]?({SYMBOL})?|-inf"
    r"|\+\d[\d ()./-]{6,}\d"
)


def write_whole(contents: Mapping[Path, Callable[[BinaryIO], object]]) -> None:
    """Let each function write its new file. All of the files appear, each complete, or none does."""
    drafts = {path: path.with_name(f".{uuid.uuid4().hex}.part") for path in contents}
    try:
        with ExitStack() as undo:
            for path, write in contents.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                with drafts[path].open("xb") as file:
                    undo.callback(drafts[path].unlink, missing_ok=True)
                    write(file)
                    file.flush()
                    os.fsync(file.fileno())
            for path, draft in drafts.items():
                path.touch(exist_ok=False)  # Claims the name, since a rename would overwrite.
                undo.callback(path.unlink)
                draft.replace(path)
            undo.pop_all()
    except OSError as error:
        if os.path.lexists(path):
            raise InputError(f"{path} already exists; name a new file.") from error
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error


def check_new_table_path(path: Path) -> None:
    if path.suffix.lower() not in (*SEPARATORS, ".parquet"):
        raise InputError(f"{path.name} must end in .csv, .tsv or .parquet.")
    if os.path.lexists(path):
        raise InputError(f"{path} already exists; name a new file.")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """For a frame that came from no file."""
    check_new_table_path(path)
    if path.suffix.lower() == ".parquet":
        write_whole({path: lambda file: frame.to_parquet(file, index=False)})
    else:
        write_whole({path: lambda file: file.write(as_delimited(frame, path))})


def as_delimited(frame: pd.DataFrame, path: Path) -> bytes:
    separator = SEPARATORS[path.suffix.lower()]
    header = as_fields(defused(pd.Series(frame.columns, dtype="str")), separator)
    columns = [as_fields(defused(plain_text(cells)), separator) for _, cells in frame.items()]
    if len(columns) == 1:  # An empty line would be no record.
        columns = [pc.replace_substring_regex(columns[0], "^$", '""')]
    return (
        separator.join(header.to_pylist()) + b"\n" + concatenated(joined(columns, separator), b"\n")
    )


def defused(cells: pd.Series) -> pd.Series:
    """With an apostrophe before each text that a spreadsheet would run."""
    risky = matches(cells, FORMULA).copy()
    risky[risky] = ~matches(cells[risky], HARMLESS)
    return cells.mask(risky, "'" + cells[risky]) if risky.any() else cells


def as_fields(cells: pd.Series, separator: bytes, quote_all: bool = False) -> pa.Array:
    cells = cells.fillna("")
    quote = matches(cells, "(?s).+" if quote_all else f'(?s).*["\r\n\\x{separator.hex()}].*')
    if quote.any():
        cells = cells.mask(quote, '"' + cells[quote].str.replace('"', '""') + '"')
    return pa.chunked_array(pa.array(cells)).combine_chunks().cast(pa.large_binary())


def concatenated(lines: pa.Array, ending: bytes = b"") -> bytes:
    parts = (lines[start : start + CHUNK_LINES] for start in range(0, len(lines), CHUNK_LINES))
    return b"".join(ending.join(part.to_pylist()) + ending for part in parts)


def joined(fields: list[pa.Array], separator: bytes) -> pa.Array:
    """Lines, which end early where the remaining fields are null."""
    mark = pa.scalar(separator, pa.large_binary())
    return pc.binary_join_element_wise(*fields, mark, null_handling="skip")

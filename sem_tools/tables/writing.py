"""Writes tables, never over an existing file and never as formulas."""

import os
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from sem_tools.errors import InputError

SEPARATORS = {".csv": ",", ".tsv": "\t"}
FORMULA = "(?s)\\s*[=+\\-@\uff1d\uff0b\uff0d\uff20].+|[\t\r].*"  # Full-width signs count too.
HARMLESS = r"[+-]?[\d.,]*\d%?([eE][+-]?\d+)?"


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
    if path.exists():
        raise InputError(f"{path} already exists; name a new file.")


def write_table(frame: pd.DataFrame, path: Path) -> int:
    """Return how many cells got a leading apostrophe, which stops a spreadsheet from running them."""
    check_new_table_path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            if path.suffix.lower() == ".parquet":
                frame.to_parquet(file, index=False)
                return 0
            texts = frame.select_dtypes(["str", "string", "object", "category"]).astype("str")
            safe = {name: _defused(cells) for name, cells in texts.items()}
            header = list(_defused(pd.Series(frame.columns, dtype="str")))
            separator = SEPARATORS[path.suffix.lower()]
            frame.assign(**safe).to_csv(file, index=False, header=header, sep=separator)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error
    return sum(int(((safe[name] != cells) & cells.notna()).sum()) for name, cells in texts.items())


def _defused(cells: pd.Series) -> pd.Series:
    return cells.mask(cells.str.fullmatch(FORMULA) & ~cells.str.fullmatch(HARMLESS), "'" + cells)

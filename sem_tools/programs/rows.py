"""Short cuts for a lone row, where building frames would take longer than the features do.

A row is a dict of arrays of one cell. Where a function here is in doubt it gives None, and the
caller goes the way of a batch.
"""

import functools
import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.tables.frames import EXACT_IN_FLOAT

PYTHON_TYPES = {
    kind: type(kind().item())
    for kind in (np.float64, np.float32, np.int64, np.int32, np.int16, np.int8, np.bool_)
}
ONE_ROW = pd.RangeIndex(1)
ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?")


def frame_of(row: Mapping[str, Any], index: pd.Index | None = None) -> pd.DataFrame:
    """A copy of the row. With no `index` it is for a program, under a header that is quick to search."""
    header, index = ("object", ONE_ROW.view()) if index is None else ("str", index.view())
    if not hasattr(pd.api, "internals"):  # It is new in pandas 3.
        return pd.DataFrame(row, index, copy=True)
    blocks, alike = [], dict[Any, dict[int, Any]]()
    for place, cells in enumerate(row.values()):
        if isinstance(cells, np.ndarray):
            alike.setdefault(cells.dtype, {})[place] = cells
        else:
            blocks.append((cells.copy(), np.array([place])))
    blocks += [(np.array([*each.values()]), np.array([*each])) for each in alike.values()]
    columns = _header(tuple(row), header).view()
    return pd.api.internals.create_dataframe_from_blocks(blocks, index, columns)


@functools.lru_cache(maxsize=256)
def _header(names: tuple[str, ...], dtype: str) -> pd.Index:
    return pd.Index(names, dtype)


def cells_of(df: pd.DataFrame) -> dict[str, Any]:
    """The first row as Python objects."""
    first = df.iloc[0]  # The quicker way, but it brings plain numbers to one type.
    cells = first.values if first.dtype == object else df.to_numpy(object)[0]
    plain = [PYTHON_TYPES[type(c)](c) if type(c) in PYTHON_TYPES else c for c in cells]
    return dict(zip(df.columns.tolist(), plain, strict=True))


def row_of(df: pd.DataFrame) -> dict[str, Any]:
    return {name: _array_of(column) for name, column in df.items()}


def _array_of(column: pd.Series) -> Any:
    return column.values if isinstance(column.dtype, np.dtype) else column.array


def plain_row(result: Any, names: Mapping[str, str]) -> dict[str, Any] | None:
    """A program's result, if that is a dict of these features with one finite value each."""
    if type(result) is not dict or result.keys() != names.keys():
        return None
    row = {}
    for name in names:
        cells = result[name]
        if type(cells) is pd.Series and cells.index.tolist() == [0]:
            cells = _array_of(cells)
        elif type(cells) is pd.arrays.NumpyExtensionArray:
            cells = np.asarray(cells)
        kind = cells.dtype.kind if type(cells) is np.ndarray else ""
        is_number = kind in ("f", "i", "b") and cells.shape == (1,) and not math.isinf(cells[0])
        is_text = isinstance(cells, pd.arrays.ArrowStringArray) and len(cells) == 1
        if not (is_number or is_text) or type(name) is not str:
            return None
        row[name] = cells
    return row


def plain_cell(cell: Any, dtype: Any, date_format: str) -> Any:
    """The cell as an array of this type, if it needs no mending."""
    kind = type(cell)
    if isinstance(dtype, pd.CategoricalDtype):
        if kind is str and cell in dtype.categories:
            return pd.Categorical.from_codes([dtype.categories.get_loc(cell)], dtype=dtype)
    elif isinstance(dtype, pd.StringDtype):
        if cell is None or (kind is str and is_tidy_text(cell)):
            return _text_cell(cell, dtype)
    elif dtype.kind == "M":
        return _plain_date(cell, dtype, date_format)
    elif dtype.kind in "iufb" and not isinstance(dtype, pd.SparseDtype):
        if not isinstance(dtype, np.dtype):
            return (
                pd.array([cell], dtype) if cell is None or _fits(cell, dtype.numpy_dtype) else None
            )
        if _fits(cell, dtype):
            return np.array([cell], dtype)
        if cell is None and dtype.kind != "b":
            return np.array([np.nan], dtype if dtype.kind == "f" else float)
    return None


@functools.lru_cache(maxsize=1024)
def _text_cell(cell: str | None, dtype: Any) -> Any:
    """Most texts are levels, which come again. `frame_of` hands out copies only."""
    return dtype.construct_array_type()._from_sequence([cell], dtype=dtype)


def _fits(cell: Any, dtype: np.dtype) -> bool:
    if dtype.kind == "b" or type(cell) not in (int, float) or not abs(cell) < EXACT_IN_FLOAT:
        return dtype.kind == "b" and type(cell) is bool
    if dtype.kind == "f":
        return dtype.itemsize > 2
    return cell % 1 == 0 and (limits := np.iinfo(dtype)).min <= cell <= limits.max


def is_tidy_text(cell: str) -> bool:
    """Whether it is not blank, has no spaces around it, and no accent apart from its letter."""
    return cell == cell.strip() != "" and unicodedata.is_normalized("NFC", cell)


def _plain_date(cell: Any, dtype: Any, date_format: str) -> Any:
    if type(cell) is str:
        with suppress(ValueError):
            if ISO_MOMENT.fullmatch(cell) and not date_format.startswith("%Y-%d"):
                cell = datetime.fromisoformat(cell)
            else:
                cell = datetime.strptime(cell, date_format)
    if type(cell) not in (datetime, pd.Timestamp) or not 1700 < cell.year < 2200:
        return None
    if isinstance(dtype, np.dtype):
        return None if cell.tzinfo else np.array([getattr(cell, "asm8", cell)], dtype)
    return pd.array([cell], dtype) if cell.tzinfo and dtype.unit == "us" else None

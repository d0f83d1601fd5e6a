"""A table: loaded once, never changed, known by an id that its content decides."""

import hashlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_extension_array_dtype
from pandas.core.util.hashing import combine_hash_arrays
from pydantic import BaseModel

from sem_tools.digests import digest
from sem_tools.notebook import card
from sem_tools.tables.options import ReadOptions
from sem_tools.tables.text_column import TEXT, map_columns

if TYPE_CHECKING:
    from sem_tools.tables.source import Source

HASHED_AT_ONCE = 2**14
SAMPLE_CELLS = 500


@dataclass
class Reading:
    """A table as read, with all that was decided on the way."""

    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    date_formats: dict[str, str] = field(default_factory=dict)
    number_formats: dict[str, dict[str, str]] = field(default_factory=dict)


class TableRecord(BaseModel):
    id: str
    name: str
    root: str
    """The table that this one was derived from, row for row, and whose seal it shares."""
    media_folder: str | None = None
    """Where the image or audio files that it names may lie."""
    notes: list[str] = []
    date_formats: dict[str, str] = {}
    number_formats: dict[str, dict[str, str]] = {}
    conversions: dict[str, dict[str, Any]] = {}
    """How a database's times were brought to one kind: their `unit`, or `zone` and `next_day`."""
    options: ReadOptions = ReadOptions()
    source: str | None = None
    """The workspace's copy of the file, which has the cells as they were typed."""
    origin: str | None = None
    """For a derived table, the one that was read from `source`."""


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """What `Workspace.load` gives. It never changes.

    Attributes
    ----------
    id : str
        Decided by the content. A `Problem` names its tables by it.
    frame : pandas.DataFrame
    record : TableRecord
        Its `notes` tell what was decided in reading.

    Examples
    --------
    >>> from sem_tools import Workspace
    >>> Workspace().load(pd.DataFrame({"age": [31, 47]})).frame.shape
    (2, 1)
    """

    record: TableRecord
    frame: pd.DataFrame
    file: "Source | None" = None
    """Only until the catalog has it."""

    @property
    def id(self) -> str:
        return self.record.id

    def __repr__(self) -> str:
        rows, columns = self.frame.shape
        return f"Table {self.id} ({self.record.name}): {rows:,} rows, {columns:,} columns"

    def _repr_html_(self) -> str:
        """No cell is shown, because some rows are sealed."""
        columns = [{"Column": name, "Type": dtype} for name, dtype in self.frame.dtypes.items()]
        return card(repr(self), self.record.notes, columns)


def table_id(frame: pd.DataFrame) -> str:
    """Stored studies depend on it. The rows' hashes are those of pandas' `hash_pandas_object`."""
    hashes = map_columns(_cell_hashes, (column for _, column in frame.items()), len(frame))
    cells = hashlib.sha256(combine_hash_arrays(hashes, frame.shape[1]))
    return "t" + digest(list(frame), list(map(str, frame.dtypes)), cells.hexdigest(), length=10)


def _cell_hashes(column: pd.Series) -> np.ndarray:
    """pandas looks for the distinct texts first, which is a waste where most are."""
    if column.dtype != TEXT or not _is_varied(cells := pa.array(column.array)):
        return pd.util.hash_array(
            column.array if is_extension_array_dtype(column) else column.values
        )
    hashes = np.empty(len(cells), np.uint64)
    for start in range(0, len(cells), HASHED_AT_ONCE):
        texts = cells[start : start + HASHED_AT_ONCE].cast(pa.large_binary()).fill_null(b"")
        hashes[start : start + HASHED_AT_ONCE] = pd.util.hash_array(
            np.array(texts), categorize=False
        )
    hashes[np.array(cells.is_null())] = np.iinfo(np.uint64).max
    return hashes


def _is_varied(texts: pa.Array) -> bool:
    first = texts[:SAMPLE_CELLS]
    return len(first.unique()) > 0.9 * len(first)

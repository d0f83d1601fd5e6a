"""Tables that travel apart from a call, so that they are sent once."""

import threading
import weakref
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ._errors import UnsupportedValue
from ._wire.blob import Blob
from ._wire.channel import MOST_DESCRIPTORS
from ._wire.encode import encode
from ._wire.message import Writer

_LARGE_CELLS = 1 << 15
_MOST_SNAPSHOTS = 4


@dataclass(frozen=True, eq=False, repr=False)
class SharedTable:
    """A snapshot of a frame, or a selection of its rows. Make one with `Sandbox.share`."""

    _blob: Blob
    _length: int
    _rows: np.ndarray | None = None

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"<SharedTable of {self._length} rows>"

    def take(self, row_positions: ArrayLike) -> "SharedTable":
        """A view that arrives as these rows, in this order, with a fresh RangeIndex."""
        rows = np.asarray(row_positions)
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
            raise TypeError("Row positions must be a one-dimensional sequence of integers.")
        if rows.size and not -len(self) <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"A row position lies outside a table of {len(self)} rows.")
        rows = rows.astype(np.int64)
        return SharedTable(self._blob, len(rows), rows if self._rows is None else self._rows[rows])


class Snapshots:
    """The bytes last sent for a few large frames, each kept for as long as its frame lives."""

    def __init__(self) -> None:
        self._recent: OrderedDict[int, tuple[Blob, weakref.ref[pd.DataFrame]]] = OrderedDict()
        self._lock = threading.RLock()  # A frame may be collected while this is held.

    def of(self, frame: pd.DataFrame) -> Blob:
        key, parts = id(frame), encode(frame)
        blob, _ = self._forget(key)
        # Comparing every byte is the only sure way to notice a change made in place.
        if blob is None or not blob.holds(parts):
            blob = Blob(parts)
        with self._lock:
            self._recent[key] = blob, weakref.ref(frame, lambda _: self._forget(key))
            while len(self._recent) > _MOST_SNAPSHOTS:
                self._recent.popitem(last=False)
        return blob

    def clear(self) -> None:
        with self._lock:
            self._recent.clear()

    def _forget(self, key: int) -> tuple[Blob | None, object]:
        with self._lock:
            return self._recent.pop(key, (None, None))


def pack_request(request: dict[str, Any], snapshots: Snapshots) -> list[Blob]:
    """The request, followed by the tables that it refers to by their place in this list."""
    numbers: dict[Blob, int] = {}
    writer = Writer()

    def refer_to_table(value: Any) -> Any:
        rows = None
        if isinstance(value, SharedTable):
            blob = value._blob
            if value._rows is not None:
                rows = ["array", value._rows.dtype.str, [len(value)], writer.add(value._rows)]
        elif isinstance(value, pd.DataFrame) and value.size >= _LARGE_CELLS:
            if len(numbers) >= _MOST_SNAPSHOTS:
                return None
            blob = snapshots.of(value)
        else:
            return None
        return ["table", numbers.setdefault(blob, len(numbers) + 1), rows]

    parts = encode(request, writer, refer_to_table)
    if len(numbers) >= MOST_DESCRIPTORS:
        raise UnsupportedValue(f"A call can take at most {MOST_DESCRIPTORS - 1} shared tables.")
    return [Blob(parts), *numbers]

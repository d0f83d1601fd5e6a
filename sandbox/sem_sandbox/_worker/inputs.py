"""A call's arguments and tables, as mapped in its child."""

import mmap
import os
from typing import Any

import numpy as np

from .._wire.blob import Bytes, map_privately, same_bytes
from .._wire.decode import decode
from .._wire.message import Place, Reader

_WORTH_LOOKING_UP = 1 << 16
# Bits 63 and 61 of an entry in /proc/self/pagemap.
_PRESENT, _FILE_PAGE = 4, 1


class Inputs:
    def __init__(self, descriptors: list[int], pagemap: int | None) -> None:
        self._descriptors = descriptors
        self._pagemap = pagemap
        self._known: dict[tuple[int, bytes], list[tuple[Bytes, Place]]] = {}

    def request(self) -> dict[str, Any]:
        return dict(decode(Reader(self._map(0)), self._table))

    def find(self, part: Bytes) -> Place | None:
        """Where the host already has these bytes, so an unchanged column need not travel back."""
        if len(part) >= _WORTH_LOOKING_UP:
            for known, place in self._known.get(_outline(part), ()):
                if self._is_unwritten(known) and same_bytes(known, part):
                    return place
        return None

    def _table(self, number: int, rows: np.ndarray | None) -> Any:
        data = self._map(number)
        reader = Reader(data)
        frame = decode(reader, trusted=True)
        if rows is None:
            for part in reader.served:
                start = part.ctypes.data - data.ctypes.data
                place = [start, start + len(part), number]
                self._known.setdefault(_outline(part), []).append((part, place))
            return frame
        # Nothing refers to the mapping after this, so the other rows leave the address space.
        return frame.reset_index(drop=True).take(rows).reset_index(drop=True)

    def _map(self, number: int) -> Bytes:
        descriptor = self._descriptors[number]
        return map_privately(descriptor, os.fstat(descriptor).st_size)

    def _is_unwritten(self, part: Bytes) -> bool:
        """A write to a private mapping turns the file's page into an anonymous one."""
        if self._pagemap is None:
            return False
        first = part.ctypes.data // mmap.PAGESIZE
        count = (part.ctypes.data + len(part) - 1) // mmap.PAGESIZE - first + 1
        try:
            entries = np.frombuffer(os.pread(self._pagemap, 8 * count, 8 * first), np.uint64)
        except OSError:
            return False
        flags = entries >> 61
        return len(flags) == count and bool(np.all((flags == 0) | (flags == _PRESENT | _FILE_PAGE)))


def _outline(part: Bytes) -> tuple[int, bytes]:
    return len(part), part[:64].tobytes()

"""A call's arguments and tables, as mapped in its child."""

import mmap
import os
from typing import Any

import numpy as np

from .._wire.blob import Bytes, map_privately
from .._wire.decode import decode
from .._wire.message import Place, Reader

_WORTH_LOOKING_UP = 1 << 16
# Bits 63 and 61 of an entry in /proc/self/pagemap.
_PRESENT, _FILE_PAGE = 4, 1


class Inputs:
    def __init__(self, descriptors: list[int], pagemap: int | None) -> None:
        self._descriptors = descriptors
        self._pagemap = pagemap
        self._whole_tables: list[tuple[int, Bytes]] = []

    def request(self) -> dict[str, Any]:
        return dict(decode(Reader(self._map(0)), self._table))

    def find(self, part: Bytes) -> Place | None:
        """Where the host already has these bytes, so an unchanged column need not travel back."""
        if len(part) < _WORTH_LOOKING_UP:
            return None
        for number, table in self._whole_tables:
            start = part.ctypes.data - table.ctypes.data
            if 0 <= start <= len(table) - len(part) and self._is_unwritten(part):
                return [start, start + len(part), number]
        return None

    def _table(self, number: int, rows: np.ndarray | None) -> Any:
        data = self._map(number)
        frame = decode(Reader(data))
        if rows is None:
            self._whole_tables.append((number, data))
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

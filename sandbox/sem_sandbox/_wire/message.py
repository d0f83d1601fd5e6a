"""The byte layout of one value: a length, a JSON tree, then the raw buffers that it points to.

There is no pickle, no compression and no metadata that could choose a class to build.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from .blob import Bytes

_ALIGNMENT = 64
_LENGTH_BYTES = 8
# Parsed JSON takes many times its own size in memory, so it weighs more against the size cap.
_TREE_WEIGHT = 16
_UNLIMITED = 1 << 62

# A buffer is [start, stop] in its own message, or [start, stop, table] in one of the call's tables.
Place = list[int]


class TooLarge(Exception):
    """A message passed the size cap."""


class Writer:
    def __init__(self, find_in_tables: Callable[[Bytes], Place | None] = lambda _: None) -> None:
        self._find_in_tables = find_in_tables
        self._parts: list[Bytes] = []
        self._end = 0
        self.weight = 0

    def add(self, data: Any) -> Place:
        """Refer to a contiguous buffer, without copying it."""
        part = np.frombuffer(data, np.uint8)
        self.weight += len(part)
        if place := self._find_in_tables(part):
            return place
        start = self._end
        padding = np.zeros(-len(part) % _ALIGNMENT, np.uint8)
        self._parts += [part, padding]
        self._end += len(part) + len(padding)
        self.weight += len(padding)
        return [start, start + len(part)]

    def finish(self, tree: Any) -> list[Bytes]:
        text = json.dumps(tree, separators=(",", ":"), check_circular=False).encode()
        text += b" " * (-(len(text) + _LENGTH_BYTES) % _ALIGNMENT)
        self.weight += len(text) * _TREE_WEIGHT
        head = len(text).to_bytes(_LENGTH_BYTES, "little") + text
        return [np.frombuffer(head, np.uint8), *self._parts]


class Reader:
    """Hands out buffers against a budget, so that a small message cannot unfold into a huge one."""

    def __init__(
        self,
        data: Bytes,
        budget: int = _UNLIMITED,
        read_table: Callable[[int, int, int], Bytes] | None = None,
    ) -> None:
        self.cap = self._budget = budget
        self._read_table = read_table
        self.served: list[Bytes] = []
        length = int.from_bytes(data[:_LENGTH_BYTES].tobytes(), "little")
        if length > len(data):
            raise ValueError("the message is cut short")
        self._spend(length * _TREE_WEIGHT)
        self.tree = json.loads(data[_LENGTH_BYTES : _LENGTH_BYTES + length].tobytes())
        self._body = data[_LENGTH_BYTES + length :]

    def get(self, place: Place) -> Bytes:
        match place:
            case [int(start), int(stop)] if 0 <= start <= stop <= len(self._body):
                self._spend(stop - start)
                self.served.append(self._body[start:stop])
                return self.served[-1]
            case [int(start), int(stop), int(table)] if 0 <= start < stop and self._read_table:
                self._spend(stop - start)
                return self._read_table(table, start, stop)
        raise ValueError("a buffer lies outside the message")

    def _spend(self, size: int) -> None:
        self._budget -= size
        if self._budget < 0:
            raise TooLarge

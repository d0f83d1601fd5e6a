"""A column of text, with the quick ways to ask about all its cells.

A pattern costs about as much for each cell as parsing the file does. So the first cells settle most
questions, and most others are answered from the column's bytes.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sem_tools.tables.matching import FIRST_CELLS, MISSING_MARKS, matched

MARKS_START_WITH = {ord(mark[0]) for mark in MISSING_MARKS.to_pylist()}
SIDE_BY_SIDE_FROM_ROWS = 50_000
SCANNED_AT_ONCE = 2**18
"""Bytes, which stay in the cache."""
T = TypeVar("T")
R = TypeVar("R")
TEXT = pd.StringDtype("pyarrow", na_value=np.nan)


class TextColumn:
    def __init__(self, name: str, cells: pa.Array) -> None:
        self.name, self.cells = name, cells
        self.offsets, self.bytes = buffers_of(cells)
        if cells.null_count and pc.sum(pc.binary_length(cells)).as_py() != len(self.bytes):
            self.cells = cells.take(np.arange(len(cells)))  # Drops the bytes of missing cells.
            self.offsets, self.bytes = buffers_of(self.cells)

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        return cls(column.name, in_one_piece(pa.array(column.array, pa.large_string())))

    @cached_property
    def series(self) -> pd.Series:
        return pd.Series(for_pandas(self.cells), name=self.name)

    @cached_property
    def first(self) -> list[str]:
        """The first filled cells."""
        head = self.cells[: 4 * FIRST_CELLS].drop_null() if self.cells.null_count else self.cells
        return (head if len(head) >= FIRST_CELLS else self.cells.drop_null())[
            :FIRST_CELLS
        ].to_pylist()

    @cached_property
    def starts_and_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each cell that has any text lies in `bytes`."""
        starts, ends = self.offsets[:-1], self.offsets[1:]
        return (starts, ends) if (filled := ends > starts).all() else (starts[filled], ends[filled])

    @cached_property
    def first_bytes(self) -> np.ndarray:
        return self.bytes.take(self.starts_and_ends[0])

    @cached_property
    def ends_in_digits(self) -> bool:
        return bool(are_digits(self.bytes.take(self.starts_and_ends[1] - 1)).all())

    @cached_property
    def is_digits(self) -> bool:
        """Whether each cell that is not missing consists of digits."""
        is_filled = len(self.first_bytes) + self.cells.null_count == len(self.cells)
        return is_filled and self.ends_in_digits and bool(are_digits(self.bytes).all())

    @cached_property
    def coded(self) -> tuple["TextColumn", np.ndarray]:
        """The distinct cells in their order, and each cell's place there, or -1."""
        coded = self.cells.dictionary_encode()
        return TextColumn(self.name, coded.dictionary), coded.indices.fill_null(-1).to_numpy()

    def count_first(self, pattern: str) -> int:
        """How many of the first filled cells match."""
        return sum(map(bool, map(re.compile(pattern, re.ASCII).fullmatch, self.first)))

    def first_match(self, pattern: str) -> bool:
        """Whether there are filled cells, and the first ones match."""
        return bool(self.first) and all(map(re.compile(pattern, re.ASCII).fullmatch, self.first))

    def all_match(self, pattern: str) -> bool:
        return self.first_match(pattern) and (
            len(self.first) < FIRST_CELLS or matched(self.cells, pattern).false_count == 0
        )

    def any_match(self, pattern: str) -> bool:
        return bool(self.count_first(pattern) or matched(self.cells, pattern).true_count)

    def has_any(self, *texts: bytes) -> bool:
        """Whether one of these occurs in the bytes, which know no borders between cells."""
        if not len(self.bytes) or self.bytes.max() < min(map(max, texts)):
            return False
        size = SCANNED_AT_ONCE + max(map(len, texts))
        parts = (self.bytes[at : at + size] for at in range(0, len(self.bytes), SCANNED_AT_ONCE))
        return any(text in part for part in map(np.ndarray.tobytes, parts) for text in texts)

    def without_missing_marks(self) -> "TextColumn":
        if self.ends_in_digits or not any(
            map(self.first_bytes.tobytes().__contains__, MARKS_START_WITH)
        ):
            return self
        if not (marked := pc.is_in(self.cells, MISSING_MARKS)).true_count:
            return self
        return TextColumn(self.name, pc.if_else(marked, None, self.cells))


def map_columns(work: Callable[[T], R], columns: Iterable[T], rows: int) -> Iterator[R]:
    """On Arrow's share of the cores, if the columns are long enough to gain by it."""
    if rows < SIDE_BY_SIDE_FROM_ROWS:
        yield from map(work, columns)
        return
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        yield from pool.map(work, columns)


def are_digits(characters: np.ndarray) -> np.ndarray:
    return characters - np.uint8(ord("0")) < 10


def in_one_piece(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(cells, pa.Array):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def buffers_of(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each cell starts, and the bytes of them all."""
    _, offsets, data = cells.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(cells) + 1, 8 * cells.offset)
    text = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return offsets - offsets[0] if offsets[0] else offsets, text


def for_pandas(cells: pa.Array) -> pd.arrays.ArrowStringArray:
    return pd.arrays.ArrowStringArray(cells, dtype=TEXT)


def trimmed(cells: pa.Array) -> pa.Array:
    """Without outer white space. Most columns have none, and need no copy."""
    offsets, text = buffers_of(cells)
    # As signed numbers, the bytes of all characters beyond ASCII lie below a space.
    signed = text.view(np.int8)
    if not len(text) or signed.min() > ord(" "):
        return cells
    edges = (signed.take(places, mode="clip") for places in (offsets, offsets - 1))
    return cells if all(edge.min() > ord(" ") for edge in edges) else pc.utf8_trim_whitespace(cells)


def only_where(is_kept: np.ndarray, cells: pa.Array) -> pa.Array:
    """The other cells are missing. No text is copied."""
    flags = np.packbits(np.pad(is_kept, (cells.offset, 0)), bitorder="little")
    buffers = [pa.py_buffer(flags), *cells.buffers()[1:]]
    return pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)

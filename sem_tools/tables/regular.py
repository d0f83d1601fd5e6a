"""The grid of delimited text that needs no forgiving, which Arrow splits several times as fast."""

import codecs

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from sem_tools.tables.delimited import DECLARED, SAMPLE_BYTES
from sem_tools.tables.limits import MAX_COLUMNS, check_width
from sem_tools.tables.text_column import SCANNED_AT_ONCE, TextColumn, in_one_piece

BLOCK_BYTES, BLOCK_BYTES_A_COLUMN = 2**23, 2**14


def regular_grid(text: bytes, separator: bytes) -> list[pa.Array] | None:
    """What `Delimited.grid` gives, if lines have equally many fields and quotes are by the book."""
    if DECLARED.match(text) or text.startswith(codecs.BOM_UTF8):
        return None
    data, has_quotes = np.frombuffer(text, np.uint8), b'"' in text
    if b"\r" in text and (data.take(_places(data, b"\r") + 1, mode="clip") != ord("\n")).any():
        return None
    if has_quotes and not _are_by_the_book(data, separator):
        return None
    unquoted = b"".join(text[:SAMPLE_BYTES].split(b'"', 2 * MAX_COLUMNS)[::2])
    check_width(width := unquoted.partition(b"\n")[0].count(separator) + 1)
    names, block = list(map(str, range(width))), max(BLOCK_BYTES, BLOCK_BYTES_A_COLUMN * width)
    try:
        columns = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(column_names=names, block_size=block, use_threads=len(text) > block),
            csv.ParseOptions(
                delimiter=separator.decode(),
                quote_char='"' if has_quotes else False,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        ).columns
    except pa.ArrowInvalid:
        return None
    for place in range(width):  # One at a time, so that the pieces are freed.
        columns[place] = in_one_piece(columns[place])
    return _with_line_breaks(columns, separator) if has_quotes else columns


def _places(data: np.ndarray, character: bytes) -> np.ndarray:
    starts = range(0, len(data), SCANNED_AT_ONCE)
    parts = (data[start : start + SCANNED_AT_ONCE] == ord(character) for start in starts)
    return np.concatenate(
        [np.flatnonzero(part) + at for at, part in zip(starts, parts, strict=True)]
    )


def _are_by_the_book(data: np.ndarray, separator: bytes) -> bool:
    """Whether each quote opens a field, closes one, or is doubled inside one."""
    quotes, is_border = _places(data, b'"'), np.isin(np.arange(256), list(separator + b'"\r\n'))
    beside = (data.take(places, mode="clip") for places in (quotes[::2] - 1, quotes[1::2] + 1))
    return len(quotes) % 2 == 0 and all(is_border.take(each).all() for each in beside)


def _with_line_breaks(columns: list[pa.Array], separator: bytes) -> list[pa.Array] | None:
    """None if a record holds what could be other records, which `Delimited` looks into."""
    broken = [n for n, cells in enumerate(columns) if TextColumn("", cells).has_any(b"\n")]
    if not broken:
        return columns
    breaks = np.sum([pc.count_substring(columns[n], "\n").to_numpy() for n in broken], axis=0)
    rows = np.flatnonzero(breaks)
    inner = sum(pc.count_substring(cells.take(rows), separator).to_numpy() for cells in columns)
    if len(columns) > 1 and (inner == breaks[rows] * (len(columns) - 1)).any():
        return None
    for place in broken:
        columns[place] = pc.replace_substring(columns[place], "\r\n", "\n")
    return columns

"""Splits delimited text into lines and fields that keep every byte, quotes included.

The readers of DuckDB, Arrow and pandas drop the quotes, so a file cannot be written again as it
was, and each lets one stray quote swallow the records after it.
"""

import re
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sem_tools.tables.limits import check_width

SEPARATORS = (b"\t", b";", b"|", b",")  # A tie goes to the first: prose and numbers hold commas.
NO_SEPARATOR = b"\x1f"  # For one column, whose cells may hold any of the others.
STAND_INS = b"\xfd\xfe\xff"  # For a separator, CR and LF inside quotes. UTF-8 has no such bytes.
SAMPLE_BYTES = 2**20
SAMPLE_LINES = 1000
CHUNK_LINES = 2**17
DECLARED = re.compile(rb'(?i)"?sep=([\t -~])"?[\r\n]')
QUOTED = '^"([^"]|"")*"$'
NUMERAL = re.compile(rb"-?[\d.,]+")
ALIGNED_NUMBERS = re.compile(rb"\S +[+-]?\d*\.?\d+(?!\S)")


@dataclass(frozen=True)
class Delimited:
    separator: bytes
    newline: bytes
    lines: pa.Array
    """Each without its `newline`, and with stand-ins inside quotes."""

    @classmethod
    def split(cls, text: bytes) -> Self:
        """From UTF-8."""
        separator = _separator(text[:SAMPLE_BYTES])
        masked = _masked(text, separator)
        newline = b"\r" if b"\r" in masked and b"\n" not in masked else b"\n"
        lines = pc.split_pattern(pa.array([masked], pa.large_binary()), newline).flatten()
        split = cls(separator, newline, lines)
        if STAND_INS[2:] in masked:
            split._check_quotes()
        return split

    def fields(self) -> list[pa.ChunkedArray]:
        """A column for each place, null where a line is too short. The last has the lines' rest."""
        top = pc.count_substring(self.lines[:SAMPLE_LINES], self.separator)
        check_width(width := pc.max(top).as_py() + 1)
        chunks = []
        for start in range(0, len(self.lines), CHUNK_LINES):
            lines = self.lines[start : start + CHUNK_LINES]
            if pc.any(crlf := pc.ends_with(lines, b"\r")).as_py():
                lines = pc.if_else(crlf, pc.binary_slice(lines, 0, -1), lines)
            split = pc.split_pattern(lines, self.separator, max_splits=width)
            starts, counts = split.offsets.to_numpy()[:-1], np.diff(split.offsets)
            places = (pa.array(starts + place, mask=counts <= place) for place in range(width + 1))
            chunks.append([split.values.take(place) for place in places])
        return [pa.chunked_array(column) for column in zip(*chunks, strict=True)]

    def grid(self) -> pd.DataFrame:
        """The fields' text, a row for each line."""
        columns = [self._unquoted(column) for column in self.fields()]
        columns[-1] = pc.ascii_rtrim(columns[-1], self.separator.decode())
        if DECLARED.match(self.lines[0].as_py() + b"\n"):
            columns = [pa.chunked_array([pa.nulls(1, c.type), *c[1:].chunks]) for c in columns]
        return pd.DataFrame({i: pd.array(c, dtype="str") for i, c in enumerate(columns)})

    def unmasked(self, text: bytes) -> bytes:
        return text.translate(bytes.maketrans(STAND_INS, self.separator + b"\r\n"))

    def _unquoted(self, fields: pa.ChunkedArray) -> pa.ChunkedArray:
        if any(b'"' in bytes(chunk.buffers()[2] or b"") for chunk in fields.chunks):
            bare = pc.ascii_trim(fields.cast(pa.large_string(), safe=False), " ").cast(fields.type)
            inner = pc.replace_substring(pc.binary_slice(bare, 1, -1), '""', '"')
            fields = pc.if_else(pc.match_substring_regex(bare, QUOTED), inner, fields)
            if pc.any(pc.match_substring_regex(fields, b"[%b]" % STAND_INS)).as_py():
                fields = pc.replace_substring(fields, STAND_INS[1:], b"\n")
                for stand_in, byte in zip(STAND_INS, self.separator + b"\r\n", strict=True):
                    fields = pc.replace_substring(fields, bytes([stand_in]), bytes([byte]))
        return fields.cast(pa.large_string())

    def _check_quotes(self) -> None:
        """Two stray quotes can pair up, and then whole records look like one cell."""
        spanning = pc.match_substring(self.lines, STAND_INS[2:])
        for place, line in zip(
            np.flatnonzero(spanning), self.lines.filter(spanning).to_pylist(), strict=True
        ):
            rows = [row.split(self.separator) for row in self.unmasked(line).splitlines()]
            if {len(row) for row in rows} == {line.count(self.separator) + 1} != {1} and (
                len(rows) > 2 or all(b'"' in row for row in rows)
            ):
                before = pc.count_substring(self.lines[:place], STAND_INS[2:]).to_numpy().sum()
                raise ValueError(
                    f"a quote in line {place + before + 1} is closed {len(rows) - 1} line(s) later, "
                    "and takes in what look like records; close it or remove it."
                )


def _masked(text: bytes, separator: bytes) -> bytes:
    """With stand-ins inside quotes. A quote that does not close at a field's end is plain text."""
    stand_ins = bytes.maketrans(separator + b"\r\n", STAND_INS)
    ends = re.escape(separator) + b"\r\n"
    opening = rb'"(?:(?<![^%b]")|(?<=[%b] "))' % (ends, ends)
    inside = rb'(?:[^"%b]++|"")*+[%b](?:[^"]++|"")*+' % (ends, ends)
    closing = rb'"(?= *(?:[%b]|\Z))' % ends
    return re.sub(opening + inside + closing, lambda field: field[0].translate(stand_ins), text)


def _separator(sample: bytes) -> bytes:
    if declared := DECLARED.match(sample):
        return declared[1]
    scores = {mark: _score(_uncommented(_masked(sample, mark)), mark) for mark in SEPARATORS}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    header, *lines = _uncommented(sample) or [b""]
    aligned = [line for line in lines if ALIGNED_NUMBERS.search(line)]
    if len(aligned) > len(lines) / 2 and len(header.split()) == len(aligned[0].split()):
        raise ValueError("its columns are set apart by spaces; save it with commas or tabs.")
    if re.fullmatch(rb'".*[,;\t]\S.*"', header):
        raise ValueError("each line is in quotes, as one cell; save it with a cell for each value.")
    return NO_SEPARATOR


def _uncommented(sample: bytes) -> list[bytes]:
    lines = [line for line in sample.splitlines() if line.strip()]
    return ([line for line in lines if not line.startswith(b"#")] or lines)[:SAMPLE_LINES]


def _score(lines: list[bytes], separator: bytes) -> float:
    """How many lines `separator` splits, with the longest run counted twice; 0 if it is no table."""
    counts = [line.count(separator) for line in lines]
    weights = [float(count > 0) for count in counts]
    if separator == b",":  # Before a space it is prose, unless most lines have as many.
        if len(lines) > 1 and not counts[0] and all(map(NUMERAL.fullmatch, lines[1:])):
            return 0
        is_regular = sum(a == b > 0 for a, b in pairwise(counts)) >= (len(lines) - 1) / 2
        for place, line in enumerate(lines):
            if counts[place] == line.count(b", ") > 0:
                weights[place] = 0.75 if is_regular else 0
    score = sum(weights) + max((sum(run) for _, run in groupby(weights, bool)), default=0)
    return score if score and (counts[0] or score > max(2, len(lines) / 5)) else 0

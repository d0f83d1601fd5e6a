"""Splits delimited text into lines and fields that keep every byte, quotes included.

The readers of DuckDB, Arrow and pandas drop the quotes, so a file cannot be written again as it
was, and each lets one stray quote swallow the records after it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby, islice, pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sem_tools.tables.limits import check_width

SEPARATORS = (b"\t", b";", b"|", b",")  # A tie goes to the first: prose and numbers hold commas.
NO_SEPARATOR = b"\x1f"  # For one column, whose cells may hold any of the others.
STAND_INS = b"\xfd\xfe\xff"  # For a separator, CR and LF inside quotes. UTF-8 has no such bytes.
SAMPLE_BYTES = 2**18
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
    """Each with its ending, and with stand-ins inside quotes."""

    @classmethod
    def split(cls, text: bytes, separator: bytes) -> Self:
        """From UTF-8."""
        masked = _masked(text, separator)
        newline = b"\r" if b"\r" in masked and b"\n" not in masked else b"\n"
        ends = np.flatnonzero(np.frombuffer(masked, np.uint8) == ord(newline)) + 1
        starts = np.concatenate([[0], ends[ends < len(masked)], [len(masked)]])
        buffers = [None, pa.py_buffer(starts), pa.py_buffer(masked)]
        lines = pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, buffers)
        split = cls(separator, newline, lines)
        if STAND_INS[2:] in masked:
            split._check_quotes()
        return split

    def fields(
        self, read: Callable[[pa.Array], pa.Array] = lambda raw: raw
    ) -> list[pa.ChunkedArray]:
        """A column for each place, null where a line is too short. The last has the lines' rest."""
        top = pc.count_substring(self.lines[:SAMPLE_LINES], self.separator)
        check_width(width := pc.max(top).as_py() + 1)
        chunks = []
        for start in range(0, len(self.lines), CHUNK_LINES):
            lines = _trimmed(self.lines[start : start + CHUNK_LINES], "\r\n")
            split = pc.split_pattern(lines, self.separator, max_splits=width)
            starts, counts = split.offsets.to_numpy()[:-1], np.diff(split.offsets)
            places = (pa.array(starts + place, mask=counts <= place) for place in range(width + 1))
            chunks.append([read(split.values.take(place)) for place in places])
        return [pa.chunked_array(column) for column in zip(*chunks, strict=True)]

    def grid(self) -> list[pa.ChunkedArray]:
        """The fields' text: a column for each place, with a cell for each line."""
        columns = self.fields(self._unquoted)
        columns[-1] = pc.ascii_rtrim(columns[-1], self.separator.decode())
        if DECLARED.match(self.lines[0].as_py()):
            columns = [pa.chunked_array([pa.nulls(1, c.type), *c[1:].chunks]) for c in columns]
        return columns

    def endings(self) -> pa.Array:
        """What ends each line. The last one may have nothing."""
        endings = pa.array([b"", self.newline, b"\r\n", b"\r\r\n"], pa.large_binary())
        return endings.take(
            sum(np.asarray(pc.ends_with(self.lines, e), int) for e in endings[1:].to_pylist())
        )

    def unmasked(self, text: bytes) -> bytes:
        return text.translate(bytes.maketrans(STAND_INS, self.separator + b"\r\n"))

    def _unquoted(self, fields: pa.Array) -> pa.Array:
        text = bytes(fields.buffers()[2] or b"")
        if quotes := text.count(b'"'):
            bare = _trimmed(fields, " ") if b' "' in text or b'" ' in text else fields
            inner = pc.binary_slice(bare, 1, -1)
            quoted = pc.and_(pc.starts_with(bare, '"'), pc.ends_with(bare, '"'))
            quoted = pc.and_(quoted, pc.greater(pc.binary_length(bare), 1))
            if quotes != 2 * quoted.true_count:  # Some are doubled, or stray.
                quoted = pc.match_substring_regex(bare, QUOTED)
                inner = pc.replace_substring(inner, '""', '"')
            fields = pc.if_else(quoted, inner, fields)
            meanings = [b"\n", self.separator, b"\r", b"\n"]
            for stand_in, byte in zip(
                [b"\xfe\xff", b"\xfd", b"\xfe", b"\xff"], meanings, strict=True
            ):
                if stand_in in text:
                    fields = pc.replace_substring(fields, stand_in, byte)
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


def _trimmed(cells: pa.Array, characters: str) -> pa.Array:
    return pc.ascii_trim(cells.view(pa.large_string()), characters).view(pa.large_binary())


def _masked(text: bytes, separator: bytes) -> bytes:
    """With stand-ins inside quotes. A quote that does not close at a field's end is plain text."""
    stand_ins = bytes.maketrans(separator + b"\r\n", STAND_INS)
    ends = re.escape(separator) + b"\r\n"
    needed = rb'(^|[%b]) ?"([^"%b]|"")*[%b]' % (ends, ends, ends)
    if (
        b'"' not in text
        or not pc.match_substring_regex(pa.scalar(text, pa.large_binary()), needed).as_py()
    ):
        return text  # Arrow's search is several times as fast as the one below.
    opening = rb'"(?:(?<![^%b]")|(?<=[%b] "))' % (ends, ends)
    inside = rb'(?:[^"%b]++|"")*+[%b](?:[^"]++|"")*+' % (ends, ends)
    closing = rb'"(?= *(?:[%b]|\Z))' % ends
    return re.sub(opening + inside + closing, lambda field: field[0].translate(stand_ins), text)


def find_separator(text: bytes) -> bytes:
    sample = text[:SAMPLE_BYTES]
    if declared := DECLARED.match(sample):
        return declared[1]
    marks = [mark for mark in SEPARATORS if mark in sample]
    scores = {mark: _score(_uncommented(_masked(sample, mark)), mark) for mark in marks}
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
    lines = list(filter(bytes.strip, sample.splitlines()))
    plain = (line for line in lines if not line.startswith(b"#"))
    return list(islice(plain, SAMPLE_LINES)) or lines[:SAMPLE_LINES]


def _score(lines: list[bytes], separator: bytes) -> float:
    """How many lines `separator` splits, with the longest run counted twice; 0 if it is no table."""
    counts = [line.count(separator) for line in lines]
    weights = [float(count > 0) for count in counts]
    if separator == b",":  # Before a space it is prose, unless most lines have as many.
        if len(lines) > 1 and not counts[0] and all(map(NUMERAL.fullmatch, lines[1:])):
            return 0
        spaced = [n if n == line.count(b", ") else 0 for n, line in zip(counts, lines, strict=True)]
        is_regular = sum(a == b > 0 for a, b in pairwise(spaced)) >= (len(lines) - 2) / 2
        for place in np.flatnonzero(spaced):
            weights[place] = 0.75 if is_regular and len(lines) > 1 else 0
    score = sum(weights) + max((sum(run) for _, run in groupby(weights, bool)), default=0)
    return score if score and (counts[0] or score > max(2, len(lines) / 5)) else 0

"""A loaded table's own file, written again with only the cells replaced that a step changed."""

import codecs
import io
import json
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sem_tools.errors import InputError
from sem_tools.tables.changes import touched
from sem_tools.tables.columns import differing
from sem_tools.tables.delimited import NO_SEPARATOR, Delimited, find_separator
from sem_tools.tables.grid import find_table
from sem_tools.tables.matching import all_match
from sem_tools.tables.reading import parquet_fields
from sem_tools.tables.source import DELIMITED, EXCEL, JSON_LINES, Source, json_objects
from sem_tools.tables.spelling import decimal_mark, plain_text, spelled
from sem_tools.tables.table import Table
from sem_tools.tables.writing import (
    SEPARATORS,
    as_delimited,
    as_fields,
    concatenated,
    defused,
    joined,
)

BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
ARROW_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)


class Original:
    """For a table with no file. A `frame` below has its rows in order, and perhaps more after them."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def typed(self, name: str) -> pd.Series:
        """A column's cells as they were typed."""
        return plain_text(self.table.frame[name])

    def cells(self, frame: pd.DataFrame, name: str) -> pd.Series:
        """A column of `frame` as text."""
        edits = self._edits(frame, name)
        if name not in self.table.frame:
            return edits
        cells = self.typed(name).reindex(frame.index)
        return cells.mask(cells.index.isin(edits.index), edits) if len(edits) else cells

    def changes(self, before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
        """A row for each cell that differs between two versions, counted from 1."""
        parts = [pd.DataFrame(columns=["row", "column", "before", "after"])]
        for name in before.columns.intersection(after.columns):
            if touched(before[name], after[name][: len(before)]).any():
                old, new = (self.cells(f, name)[: len(before)] for f in (before, after))
                part = {"row": before.index + 1, "column": name, "before": old, "after": new}
                parts.append(pd.DataFrame(part)[differing(old.fillna(""), new.fillna(""))])
        return pd.concat(parts[1:] or parts, ignore_index=True)

    def written(self, frame: pd.DataFrame, path: Path) -> tuple[bytes, list[str]]:
        """The file that holds `frame`, and what its reader should know."""
        if path.suffix.lower() != ".parquet":
            return self._delimited(frame, path)
        file = io.BytesIO()
        try:
            pq.write_table(self._arrow(frame), file)
        except pa.ArrowException as error:
            raise InputError("Parquet cannot hold this table; name a .csv file.") from error
        return file.getvalue(), []

    def _delimited(self, frame: pd.DataFrame, path: Path) -> tuple[bytes, list[str]]:
        cells = pd.DataFrame({name: self.cells(frame, name) for name in frame})
        return as_delimited(cells, path), _guard_note(cells[name] for name in cells)

    def _arrow(self, frame: pd.DataFrame) -> pa.Table:
        texts = frame.select_dtypes("str").columns
        typed = {name: self.cells(frame, name).where(frame[name].notna()) for name in texts}
        return pa.Table.from_pandas(frame.assign(**typed), preserve_index=False)

    def _new_values(self, frame: pd.DataFrame, name: str) -> pd.Series:
        """The cells of a column that the file does not hold already."""
        known, values = self.table.frame, frame[name]
        is_new = np.ones(len(frame), dtype=bool)
        if name in known:
            is_new[: len(known)] = touched(known[name], values[: len(known)])
        return values[is_new]

    def _edits(self, frame: pd.DataFrame, name: str) -> pd.Series:
        values = self._new_values(frame, name)
        if name not in self.table.frame or values.empty:
            return plain_text(values, self._decimal)
        return spelled(values, self.typed(name), self.table, self._decimal)

    @cached_property
    def _decimal(self) -> str:
        return decimal_mark(self.table) or "."


class _Grid(Original):
    def __init__(self, table: Table, grid: list[pa.Array]) -> None:
        super().__init__(table)
        self.grid, self.found = grid, find_table(grid, table.record.options.as_text)
        if self.found.cells.shape != table.frame.shape:
            raise InputError(f"{table.record.name} is read differently now; load it again.")

    def typed(self, name: str) -> pd.Series:
        return pd.Series(self.grid[self.found.places[name]].take(self.found.records), dtype="str")


class _Sheet(_Grid):
    def typed(self, name: str) -> pd.Series:
        cells = super().typed(name)
        is_day = all_match(cells, r"(\d{4}-\d\d-\d\d 00:00:00)?")
        return cells.str.removesuffix(" 00:00:00") if is_day else cells


class _Text(_Grid):
    def __init__(self, table: Table, source: Source) -> None:
        text, self.encoding = source.text(table.record.options.encoding)
        self.source, self.file = source, Delimited.split(text, find_separator(text))
        super().__init__(table, self.file.grid())

    def _delimited(self, frame: pd.DataFrame, path: Path) -> tuple[bytes, list[str]]:
        own, asked = self.file.separator, SEPARATORS[path.suffix.lower()]
        edits = {name: self._edits(frame, name) for name in frame}
        if own == NO_SEPARATOR:
            keeps_form = list(frame) == list(self.table.frame)
        else:  # The ending .csv goes with any separator, unless it replaces one that means tabs.
            keeps_form = own == asked or (asked == b"," and self.source.suffix in (".csv", ".txt"))
        notes = _guard_note(new for new in edits.values() if len(new))
        if not keeps_form:
            return self._plain(frame, edits, asked), notes
        separator = asked if own == NO_SEPARATOR else own
        text = self.file.unmasked(self._lines(frame, edits, separator))
        has_mark = self.source.data.startswith(BYTE_ORDER_MARKS) and not "".encode(self.encoding)
        marked = codecs.BOM_UTF8 + text if has_mark else text
        try:
            return marked if self.encoding == "utf-8" else marked.decode().encode(
                self.encoding
            ), notes
        except UnicodeError:
            notes.append(f"The file is in UTF-8, since {self.encoding} lacks some new characters.")
            return codecs.BOM_UTF8 + text, notes

    def _plain(self, frame: pd.DataFrame, edits: dict[str, pd.Series], separator: bytes) -> bytes:
        columns = []
        for name, new in edits.items():
            heading = pd.Series([name], dtype="str")
            cells = pd.concat(
                [heading, self.typed(name)] if name in self.found.places else [defused(heading)]
            )
            old, fields = as_fields(cells, separator), as_fields(defused(new), separator)
            columns.append(_replaced(old, new.index + 1, fields, len(frame) + 1))
        return concatenated(joined(columns, separator), b"\n")

    def _lines(self, frame: pd.DataFrame, edits: dict[str, pd.Series], separator: bytes) -> bytes:
        """The table's lines, made again from their fields, among all the others as they are."""
        found, lines = self.found, self.file.lines
        rows = np.concatenate([[found.header, *found.others], found.records])
        start, added, last = 1 + len(found.others), len(frame) - len(found.records), rows[-1]
        taken = pa.concat_arrays([pa.array(rows), pa.nulls(added, pa.int64())])
        fields, new_columns = self.file.fields(), []
        for place, column in enumerate(fields):
            fields[place] = column.take(taken)
        for name, new in edits.items():
            if name not in found.places:
                top = as_fields(defused(pd.Series([name, *[""] * (start - 1)])), separator)
                new_columns.append(pa.chunked_array([top, as_fields(defused(new), separator)]))
            elif len(new):
                old = fields[found.places[name]]
                is_quoted = pc.all(pc.starts_with(old[start : start + 50], '"')).as_py()
                cells = as_fields(defused(new), separator, is_quoted)
                fields[found.places[name]] = _replaced(old, new.index + start, cells, len(old))
        end = max(found.places.values()) + 1
        dropped = {place for name, place in found.places.items() if name not in frame}
        kept = [column for place, column in enumerate(fields[:end]) if place not in dropped]
        made = joined(_padded([*kept, *new_columns, *fields[end:]]), separator)
        del fields, kept, new_columns
        # New rows end like the header, and the file's last record passes its ending on to theirs.
        like = np.concatenate([rows[:-1], np.full(added, found.header), [last]])
        made = joined([made, pa.chunked_array([self.file.endings().take(like)])], b"")
        order = np.arange(len(lines))
        order[rows] = len(lines) + np.arange(len(rows))
        order = np.insert(order, last + 1, len(lines) + len(rows) + np.arange(added))
        return concatenated(pa.chunked_array([lines, *made.chunks]).take(order))


class _Columnar(Original):
    """For a file with types of its own. `fields` names the field behind each column."""

    def __init__(self, table: Table, arrow: pa.Table, fields: dict[str, str | None]) -> None:
        super().__init__(table)
        self.arrow, self.fields = arrow, fields

    def typed(self, name: str) -> pd.Series:
        if field := self.fields[name]:
            kind = self.arrow[field].type
            if pa.types.is_decimal(kind):
                exact = [c if c is None else f"{c:f}" for c in self.arrow[field].to_pylist()]
                return pd.Series(exact, dtype="str")
            if kind in (pa.string(), pa.large_string()) or pa.types.is_integer(kind):
                return pd.Series(pd.array(self.arrow[field].cast(pa.large_string()), dtype="str"))
        return super().typed(name)

    def _edits(self, frame: pd.DataFrame, name: str) -> pd.Series:
        edits, field = super()._edits(frame, name), self.fields.get(name)
        kind = self.arrow[field].type if field else pa.null()
        if pa.types.is_decimal(kind) and frame[name].dtype.kind in "iuf":
            return edits.map(lambda n: f"{Decimal(n):.{kind.scale}f}", "ignore").astype("str")
        return edits

    def _arrow(self, frame: pd.DataFrame) -> pa.Table:
        names = {field: name for name, field in self.fields.items()}
        columns, fields = [], []
        for field, column in zip(self.arrow.schema, self.arrow.columns, strict=True):
            if field.name not in names:  # An index with no name.
                more = pa.nulls(len(frame) - len(column), field.type)
                column = pa.chunked_array([*column.chunks, more])
            elif names[field.name] in frame:
                column = self._column(frame, names[field.name], column)
            else:
                continue
            columns.append(column)
            nullable = field.nullable or column.null_count > 0
            fields.append(field.with_type(column.type).with_nullable(nullable))
        for name in frame:
            if not (self.fields.get(name) or name in names) and len(self._new_values(frame, name)):
                columns.append(pa.array(frame[name]))
                fields.append(pa.field(name, columns[-1].type))
        return pa.table(columns, pa.schema(fields, self._metadata(pa.schema(fields))))

    def _column(self, frame: pd.DataFrame, name: str, old: pa.ChunkedArray) -> pa.ChunkedArray:
        """In its own type if the new values fit, and else in the first that loses no old one."""
        values = self._new_values(frame, name)
        if values.empty:
            return old
        kind = old.type.value_type if pa.types.is_dictionary(old.type) else old.type
        is_text = pa.types.is_decimal(kind) or kind in (pa.string(), pa.large_string())
        new = pa.array(self._edits(frame, name) if is_text else values)
        if kind.num_fields:
            with suppress(*ARROW_ERRORS):  # Programs get lists and structs as JSON.
                new = pa.array([c and json.loads(c) for c in new.to_pylist()], kind)
        fits = not (pa.types.is_boolean(kind) and new.type != kind)  # Any number casts to a flag.
        for wanted in (kind, new.type) if fits else (new.type,):
            with suppress(*ARROW_ERRORS):
                cells = (
                    new.cast(wanted) if new.null_count < len(new) else pa.nulls(len(new), wanted)
                )
                column = _replaced(old.cast(wanted), values.index, cells, len(frame))
                return (
                    column.dictionary_encode().cast(old.type)
                    if wanted == kind != old.type
                    else column
                )
        return pa.chunked_array(pa.array(self.cells(frame, name)))

    def _metadata(self, schema: pa.Schema) -> dict[bytes, bytes]:
        """The file's own, less what pandas noted of columns that are gone or of another type."""
        metadata = dict(self.arrow.schema.metadata or {})
        if noted := self.arrow.schema.pandas_metadata:
            same = {(f.name, f.type) for f in schema} & {
                (f.name, f.type) for f in self.arrow.schema
            }
            names = {name for name, _ in same}
            noted["columns"] = [c for c in noted["columns"] if c.get("field_name") in names]
            noted["index_columns"] = [
                index
                for index in noted["index_columns"]
                if (index in names if isinstance(index, str) else index["name"] not in schema.names)
            ]
            metadata[b"pandas"] = json.dumps(noted).encode()
        return metadata


class _JsonLines(_Columnar):
    def __init__(self, table: Table, source: Source) -> None:
        self.text, columns = source.text(table.record.options.encoding)[0], {}
        for name, values in json_objects(self.text).items():
            try:
                columns[name] = pa.array(values, from_pandas=True)
            except ARROW_ERRORS:  # Values of several types.
                columns[name] = pa.array(table.frame[name])
        super().__init__(table, pa.table(columns), {name: name for name in columns})

    def typed(self, name: str) -> pd.Series:
        cells = self._numbers_as_typed[name]
        is_text = cells.map(type).eq(str)
        flags = cells[cells.map(type).eq(bool)].astype("str").str.lower()
        others = plain_text(self.table.frame[name])
        return cells.where(is_text).astype("str").fillna(flags).fillna(others)

    @cached_property
    def _numbers_as_typed(self) -> pd.DataFrame:
        return json_objects(self.text, parse_int=str, parse_float=str)


def original_of(table: Table, source: Source) -> Original:
    if source.suffix in DELIMITED:
        return _Text(table, source)
    if source.suffix in EXCEL:
        return _Sheet(table, source.sheet(table.record.options.sheet))
    if source.suffix in JSON_LINES:
        return _JsonLines(table, source)
    arrow = source.arrow()
    return _Columnar(table, arrow, dict(zip(table.frame, parquet_fields(arrow), strict=True)))


def _replaced(old: pa.Array, places: pd.Index, new: pa.Array, length: int) -> pa.Array:
    """`old` with `new` at `places`, which include all those beyond its end."""
    order = np.arange(length)
    order[places] = len(old) + np.arange(len(new))
    chunks = [*pa.chunked_array(old).chunks, *pa.chunked_array(new).chunks]
    return pa.chunked_array(chunks).take(order)


def _padded(fields: list[pa.Array]) -> list[pa.Array]:
    """A short line is filled up only as far as its last field."""
    goes_on, padded = pa.scalar(False), []
    for column in reversed(fields[1:]):
        goes_on = pc.or_(goes_on, pc.is_valid(column))
        needs_fill = column.null_count and pc.any(goes_on).as_py()
        padded.append(pc.if_else(goes_on, column.fill_null(b""), column) if needs_fill else column)
    return [fields[0].fill_null(b""), *reversed(padded)]


def _guard_note(columns: Iterable[pd.Series]) -> list[str]:
    count = sum(int(differing(cells, defused(cells)).sum()) for cells in columns)
    return [f"{count:,} cells got a leading ' so that no spreadsheet runs them."] if count else []

"""The tables of a workspace: their records, and the copies that outlive the process."""

import os
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from sem_tools.caching import Memo
from sem_tools.digests import digest
from sem_tools.errors import InputError
from sem_tools.storage import Storage
from sem_tools.tables.disclosure import Disclosure
from sem_tools.tables.frames import as_frame
from sem_tools.tables.limits import check_width
from sem_tools.tables.media import anchor_media, media_columns
from sem_tools.tables.options import ReadOptions
from sem_tools.tables.originals import Original, original_of
from sem_tools.tables.reading import open_source, options_like, read_source
from sem_tools.tables.seals import Seals
from sem_tools.tables.source import DELIMITED, PARQUET, Source
from sem_tools.tables.table import Reading, Table, TableRecord, table_id

TABLES_IN_MEMORY = 8
WRITTEN_AT_ONCE, PACKED_AT_ONCE = 2**14, 2**20
QUICK_PACKING = -20
"""A zstd level. The default one takes as long as `read_csv` on digits."""


class TableCatalog:
    def __init__(self, storage: Storage, disclosure: Disclosure) -> None:
        self._storage, self._disclosure = storage, disclosure
        self._folder = storage.path.with_name("tables")
        self._recent: Memo[Table] = Memo(TABLES_IN_MEMORY)
        self._unsaved: dict[str, Table] = {}
        self._unsaved_files: dict[str, Source] = {}

    def take_in(self, source: Any, options: ReadOptions | None) -> Table:
        """From a resolved path, or a frame."""
        if isinstance(source, Path):
            file = open_source(source)
            return from_file(file, source.name, source.parent, options or ReadOptions())
        frame = as_frame(source)
        return _table(Reading(frame), "frame", Path.cwd() if media_columns(frame) else None)

    def read_like(self, given: Table | Path, like: Table) -> Table:
        """A file, or the file behind a table, read as `like` was. It is kept as a table."""
        if isinstance(given, Table) and (given.id == like.id or not self._can_be_reread(given)):
            return given
        name = given.name if isinstance(given, Path) else given.record.name
        is_missing = isinstance(given, Path) and not given.is_file()
        with self._disclosure.reading(None if is_missing else name):
            table = self._read_like(given, name, like)
        if isinstance(given, Table) and len(given.frame) == len(table.frame):
            table.record.root = given.record.root
        return table if table is given else self.keep(table)

    def derive(self, source: Table, frame: pd.DataFrame, name: str) -> Table:
        """Keep `frame`, which has the rows of `source` in their order."""
        record = self.record(source.id)
        update = {"id": table_id(frame), "name": name, "notes": []}
        if record.source:
            origin = self.get(record.origin or record.id)
            if origin.id in self._unsaved:  # The new table outlives the process, and needs it.
                self.keep(replace(origin, file=self._unsaved_files.get(record.source)))
            if update["id"] == table_id(origin.frame):
                return origin
            update["origin"] = origin.id
        return self.keep(Table(record.model_copy(update=update), frame))

    def original(self, table: Table) -> Original:
        """The cells that `table` goes back to, as they were typed."""
        record = self.record(table.id)  # A table of 0.2.0 gets its file when that is loaded again.
        if not record.source:
            return Original(table)
        origin = (
            Table(self.record(record.origin), self.get(record.origin).frame)
            if record.origin
            else Table(record, table.frame)
        )
        return original_of(origin, self._file(origin.record))

    def seals(self, table: Table) -> Seals:
        return Seals(self._storage, table, self.get)

    def keep(self, table: Table, save: bool = True) -> Table:
        file, table = table.file, Table(self._register(table.record), table.frame)
        if not save:
            self._unsaved[table.id] = table
            self._unsaved_files |= {str(table.record.source): file} if file else {}
        else:  # Also where a copy exists, which mends a damaged one.
            with ThreadPoolExecutor(1) as beside:
                name = f"{table.record.source}.zst"
                packing = file and beside.submit(self._save, name, partial(_pack, file.data))
                self._save(f"{table.id}.parquet", partial(_write_typed, table.frame))
                if packing:
                    packing.result()
        table.record.notes = self._disclosure.reader_notes(table.record.notes)
        self._recent.get(table.id, lambda: table)
        return table

    def get(self, id: str) -> Table:
        return self._unsaved.get(id) or self._recent.get(id, lambda: self._read(id))

    def _register(self, record: TableRecord) -> TableRecord:
        """The same values keep their id and their seal. Spelled another way, they get a second id."""
        with self._storage.transaction():
            if text := self._storage.table(record.id):
                known = TableRecord.model_validate_json(text)
                record.root = known.root
                if known.source and not record.source:
                    record = known
                elif (known.source or record.origin) and _spelling(known) != _spelling(record):
                    record.id = "t" + digest(record.id, _spelling(record), length=10)
            self._storage.put_table(record.id, record.model_dump_json())
        return record

    def _read_like(self, given: Table | Path, name: str, like: Table) -> Table:
        like = Table(self.record(like.id), like.frame)
        folder: Path | None
        if isinstance(given, Path):
            file, folder, own = open_source(given), given.parent, ReadOptions()
        else:
            record = self.record(given.id)
            folder, own = Path(record.media_folder) if record.media_folder else None, record.options
            if not record.origin:
                file = self._file(record)
            else:
                path = Path(name).with_suffix(".csv")
                file = Source(path.name, self.original(given).written(given.frame, path)[0])
        return from_file(file, name, folder, options_like(file, own, like), like)

    def _can_be_reread(self, table: Table) -> bool:
        """Whether the table has cells that could be read in another way."""
        record = self.record(table.id)
        key = record.source or ""
        return key.endswith(DELIMITED) if record.origin else bool(key) and not key.endswith(PARQUET)

    def record(self, id: str) -> TableRecord:
        if (stored := self._storage.table(id)) is None:
            raise _unknown(id)
        return TableRecord.model_validate_json(stored)

    def _read(self, id: str) -> Table:
        record, path = self.record(id), self._folder / f"{id}.parquet"
        if not path.exists():
            raise _unknown(id)
        try:
            table = Table(record, pd.read_parquet(path, page_checksum_verification=True))
        except (OSError, ValueError, KeyError, pa.ArrowException) as error:
            raise _damaged(record) from error
        table.record.notes = self._disclosure.reader_notes(table.record.notes)
        return table

    def _file(self, record: TableRecord) -> Source:
        key = str(record.source)
        if key in self._unsaved_files:
            return self._unsaved_files[key]
        try:
            with pa.input_stream(self._folder / f"{key}.zst") as packed:
                file = Source(Path(record.name).stem + Path(key).suffix, packed.read())
        except (OSError, pa.ArrowException) as error:
            raise _damaged(record) from error
        if file.key() != key:
            raise _damaged(record)
        return file

    def _save(self, name: str, write: Callable[[Path], object]) -> None:
        draft = self._folder / f"{uuid.uuid4().hex}.part"
        try:
            try:
                write(draft)
                draft.replace(self._folder / name)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else "it cannot be written"
            raise InputError(
                f"{self._folder} cannot take a copy of the table: {cause}. Free space there or "
                "make it writable, or set SEM_TOOLS_HOME to another folder."
            ) from error


def from_file(
    file: Source, name: str, folder: Path | None, options: ReadOptions, like: Table | None = None
) -> Table:
    with ThreadPoolExecutor(1) as beside:
        key, reading = beside.submit(file.key), read_source(file, options, like)
    table = _table(
        reading, name, folder if folder and anchor_media(reading.frame, folder) else None
    )
    table.record.options, table.record.source = options, key.result()
    return replace(table, file=file)


def _table(reading: Reading, name: str, media_folder: Path | None) -> Table:
    check_width(reading.frame.shape[1])
    if reading.frame.empty:
        raise InputError("The table has no rows.")
    id = table_id(reading.frame)
    record = TableRecord(
        id=id,
        name=name,
        root=id,
        media_folder=str(media_folder) if media_folder else None,
        notes=reading.notes,
        date_formats=reading.date_formats,
        number_formats=reading.number_formats,
    )
    return Table(record, reading.frame)


def _spelling(record: TableRecord) -> tuple[object, ...]:
    return record.source, record.origin, record.options.as_text, record.options.sheet


def _write_typed(frame: pd.DataFrame, path: Path) -> None:
    """Dictionaries and statistics take longer than the rest, and nothing here needs them."""
    frame.to_parquet(
        path,
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
        write_batch_size=WRITTEN_AT_ONCE,
    )


def _pack(data: bytes, path: Path) -> None:
    codec, view = pa.Codec("zstd", QUICK_PACKING), memoryview(data)
    with path.open("wb") as file:  # Frames that follow each other read as one stream.
        for start in range(0, len(data), PACKED_AT_ONCE):
            file.write(codec.compress(view[start : start + PACKED_AT_ONCE]))


def _unknown(id: str) -> InputError:
    return InputError(f"There is no table {id!r} here; call load_table, and pass the id.")


def _damaged(record: TableRecord) -> InputError:
    way = "run the `apply` that made it" if record.origin else f"load {record.name}"
    return InputError(
        f"The workspace's copy of table {record.id!r} is damaged or gone; {way} again to mend it."
    )

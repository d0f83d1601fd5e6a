"""The tables of a workspace: their records, and the copies that outlive the process."""

import uuid
from pathlib import Path
from typing import Any

import pandas as pd

from sem_tools.caching import Memo
from sem_tools.errors import InputError
from sem_tools.store import Store
from sem_tools.tables.frames import as_frame
from sem_tools.tables.limits import check_width
from sem_tools.tables.media import anchor_media, media_columns
from sem_tools.tables.options import ReadOptions
from sem_tools.tables.reading import read_table
from sem_tools.tables.table import Reading, Table, TableRecord, table_id
from sem_tools.withholding import ASK_THE_USER

TABLES_IN_MEMORY = 8


class TableCatalog:
    def __init__(self, store: Store, folder: Path, schema_only: bool) -> None:
        self._store, self._folder, self._schema_only = store, folder, schema_only
        self._recent: Memo[Table] = Memo(TABLES_IN_MEMORY)
        self._unsaved: dict[str, Table] = {}

    def take_in(self, source: Any, options: ReadOptions | None) -> Table:
        """From a resolved path, or a frame."""
        is_file = isinstance(source, Path)
        reading = read_table(source, options) if is_file else Reading(as_frame(source))
        check_width(reading.frame.shape[1])
        if reading.frame.empty:
            raise InputError("The table has no rows.")
        folder = source.parent if is_file else Path.cwd()
        has_media = anchor_media(reading.frame, folder) if is_file else media_columns(reading.frame)
        id = table_id(reading.frame)
        record = TableRecord(
            id=id,
            name=source.name if is_file else "frame",
            root=id,
            media_folder=str(folder) if has_media else None,
            notes=reading.notes,
            date_formats=reading.date_formats,
            number_formats=reading.number_formats,
        )
        return Table(record, reading.frame)

    def keep(self, table: Table, save: bool = True) -> Table:
        with self._store.transaction() as db:
            query = "SELECT json_extract(record, '$.root') FROM tables WHERE id = ?"
            for (root,) in db.execute(query, [table.id]).fetchall():
                table.record.root = root  # The same rows, loaded again, keep their seal.
            db.execute(
                "REPLACE INTO tables VALUES (?, ?)", [table.id, table.record.model_dump_json()]
            )
        if not save:
            self._unsaved[table.id] = table
        elif not (path := self._path(table.id)).exists():
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            table.frame.to_parquet(draft)
            draft.replace(path)
        self._withhold_notes(table)
        self._recent.get(table.id, lambda: table)
        return table

    def get(self, id: str) -> Table:
        return self._unsaved.get(id) or self._recent.get(id, lambda: self._read(id))

    def _read(self, id: str) -> Table:
        stored = self._store.first("SELECT record FROM tables WHERE id = ?", id)
        if stored is None or not self._path(id).exists():
            raise InputError(f"There is no table {id!r} here; call load_table, and pass the id.")
        table = Table(TableRecord.model_validate_json(stored), pd.read_parquet(self._path(id)))
        self._withhold_notes(table)
        return table

    def _withhold_notes(self, table: Table) -> None:
        if self._schema_only and table.record.notes:
            table.record.notes = [f"What the reader decided is withheld. {ASK_THE_USER}"]

    def _path(self, id: str) -> Path:
        return self._folder / f"{id}.parquet"

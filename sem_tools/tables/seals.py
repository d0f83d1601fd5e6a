"""Which rows of a table are kept for verdicts, and which an author has been shown.

A table has one seal for each way of splitting it, fixed on first use and independent of any seed,
so that a new study cannot reshuffle rows into view. A row that was ever shown judges nothing.
"""

import json

import numpy as np

from sem_tools.store import Store
from sem_tools.tables.splits import Layout
from sem_tools.tables.table import Table

SEALED_ONE_IN = 4
SEAL_SEED = 20270101


class Seals:
    def __init__(self, store: Store, table: Table) -> None:
        self._store, self._root, self._rows = store, table.record.root, len(table.frame)

    def sealed(self, layout: Layout, group: str | None, time: str | None) -> np.ndarray:
        """The mask of rows held back under this split."""
        split = json.dumps({"time": time} if time else {"group": group})
        query = "SELECT mask FROM seals WHERE root = ? AND split = ?"
        if self._store.first(query, self._root, split) is None:
            parts = layout.parts(np.arange(self._rows), SEALED_ONE_IN, SEAL_SEED)
            mask = _pack(parts == parts.max(initial=0))
            self._store.write(
                "INSERT OR IGNORE INTO seals VALUES (?, ?, ?)", self._root, split, mask
            )
        return self._unpack(self._store.first(query, self._root, split))

    def opened(self) -> np.ndarray:
        return self._unpack(self._store.first("SELECT mask FROM opened WHERE root = ?", self._root))

    def open(self, mask: np.ndarray) -> None:
        with self._store.transaction() as db:
            stored = db.execute("SELECT mask FROM opened WHERE root = ?", [self._root]).fetchone()
            merged = mask | self._unpack(stored and stored[0])
            db.execute("INSERT OR REPLACE INTO opened VALUES (?, ?)", [self._root, _pack(merged)])

    def open_unsealed(self) -> np.ndarray:
        """Open and return the rows that can be shown without spoiling any seal of the table."""
        stored = self._store.column("SELECT mask FROM seals WHERE root = ?", self._root)
        seals = [self._unpack(mask) for mask in stored] or [self.sealed(Layout(), None, None)]
        visible = self.opened() | ~np.any(seals, axis=0)
        self.open(visible)
        return visible

    def _unpack(self, packed: bytes | None) -> np.ndarray:
        if packed is None:
            return np.zeros(self._rows, dtype=bool)
        return np.unpackbits(np.frombuffer(packed, np.uint8), count=self._rows).astype(bool)


def _pack(mask: np.ndarray) -> bytes:
    return np.packbits(mask).tobytes()

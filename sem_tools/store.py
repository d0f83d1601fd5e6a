"""The workspace's SQLite file: its schema, version and transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sem_tools.errors import InputError, WorkspaceError

FORMAT_VERSION = 1
HOME_VARIABLE = "SEM_TOOLS_HOME"

_DAMAGED = "is damaged. Restore it from a backup"
_READ_ONLY = "cannot be written. Give yourself write access to it and to its folder"
FAULTS = {
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_FULL: "cannot grow, as the disk is full. Free some space",
    sqlite3.SQLITE_IOERR: "cannot be read or written. Check its disk, and free some space",
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_CANTOPEN: _READ_ONLY,
    sqlite3.SQLITE_PERM: _READ_ONLY,
    sqlite3.SQLITE_BUSY: "is held by another process. Try again when that has ended",
}

SCHEMA = (
    "CREATE TABLE tables (id TEXT PRIMARY KEY, record TEXT NOT NULL)",
    "CREATE TABLE seals (root TEXT, split TEXT, mask BLOB NOT NULL, PRIMARY KEY (root, split))",
    "CREATE TABLE opened (root TEXT PRIMARY KEY, mask BLOB NOT NULL)",
    "CREATE TABLE studies (id TEXT PRIMARY KEY, problem TEXT NOT NULL)",
    "CREATE TABLE operators (study TEXT, name TEXT, record TEXT NOT NULL, UNIQUE (study, name))",
    "CREATE TABLE trials (study TEXT, id INTEGER, record TEXT NOT NULL, PRIMARY KEY (study, id))",
    "CREATE TABLE looks (root TEXT, key TEXT, record TEXT NOT NULL, PRIMARY KEY (root, key))",
    "CREATE TABLE exchanges (study TEXT, key TEXT, prompt TEXT, reply TEXT, usage TEXT NOT NULL)",
    "CREATE INDEX exchanges_by_key ON exchanges (study, key)",
    "CREATE TABLE jobs (id TEXT PRIMARY KEY, tool TEXT, arguments TEXT NOT NULL, outcome TEXT)",
    "CREATE TABLE answers (key TEXT PRIMARY KEY, cells TEXT NOT NULL)",
    "CREATE TABLE programs (key TEXT PRIMARY KEY, record TEXT NOT NULL)",
    "CREATE TABLE facts (study TEXT, name TEXT, record TEXT NOT NULL, PRIMARY KEY (study, name))",
)


class Store:
    """Opens a connection for each use, so that threads and processes can share the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self.transaction() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} is in the newer format {version}; upgrade sem-tools to open it."
                )
            if version == 0:
                for statement in SCHEMA:
                    db.execute(statement)
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Hold the write lock, so that a read followed by a write cannot interleave."""
        with self._connect() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def write(self, statement: str, *values: object) -> None:
        with self.transaction() as db:
            db.execute(statement, values)

    def column(self, query: str, *values: object) -> list[Any]:
        with self._connect() as db:
            return [row[0] for row in db.execute(query, values)]

    def first(self, query: str, *values: object) -> Any:
        return next(iter(self.column(query, *values)), None)

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with (
            explaining_faults(self.path),
            closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as db,
        ):
            yield db


@contextmanager
def explaining_faults(path: Path) -> Iterator[None]:
    """Turn what SQLite says of a damaged, full or read-only file into a message with a way out."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # Without its extended part.
        if code not in FAULTS:
            raise
        raise WorkspaceError(
            f"The workspace's file {path} {FAULTS[code]}, or set {HOME_VARIABLE} to another "
            f"folder to start a new workspace ({error})."
        ) from error

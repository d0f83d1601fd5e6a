"""The workspace's SQLite file. Every statement is here, behind an operation with a name.

Records are JSON text that callers own. `add_*` never changes a record that exists, `put_*` replaces it.
"""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sem_tools.errors import InputError, WorkspaceError
from sem_tools.migrations import study_to_version_2

FORMAT_VERSION = 2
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


class Storage:
    """Connects for each use, so that threads and processes can share the file."""

    def __init__(self, path: Path) -> None:
        self.path, self._thread = path, threading.local()
        with self.transaction():
            version = self._value("PRAGMA user_version")
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} is in the newer format {version}; upgrade sem-tools to open it."
                )
            if version == 0:
                for statement in SCHEMA:
                    self._rows(statement)
            if version == 1:
                self._migrate_from_version_1()
            if version < FORMAT_VERSION:
                self._rows(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make this thread's operations one atomic change, with no other writer in between."""
        with self._connection() as db:
            if db.in_transaction:
                yield
                return
            with db:
                db.execute("BEGIN IMMEDIATE")
                yield

    # Tables, and which of their rows are sealed or were shown

    def table(self, id: str) -> str | None:
        return self._value("SELECT record FROM tables WHERE id = ?", id)

    def put_table(self, id: str, record: str) -> None:
        self._rows("REPLACE INTO tables VALUES (?, ?)", id, record)

    def seals(self, root: str) -> dict[str, bytes]:
        """By the description of its split, oldest first."""
        return dict(self._rows("SELECT split, mask FROM seals WHERE root = ? ORDER BY rowid", root))

    def add_seal(self, root: str, split: str, mask: bytes) -> None:
        self._rows("INSERT OR IGNORE INTO seals VALUES (?, ?, ?)", root, split, mask)

    def opened(self, root: str) -> bytes | None:
        return self._value("SELECT mask FROM opened WHERE root = ?", root)

    def put_opened(self, root: str, mask: bytes) -> None:
        self._rows("REPLACE INTO opened VALUES (?, ?)", root, mask)

    def roots_with_masks(self) -> list[str]:
        return self._column("SELECT root FROM seals UNION SELECT root FROM opened")

    def roots_with_targets(self) -> list[str]:
        return self._column(
            """SELECT json_extract(record, '$.root') FROM studies JOIN tables
               ON tables.id = json_extract(problem, '$.table')
               WHERE json_extract(problem, '$.target') IS NOT NULL"""
        )

    def look(self, root: str, key: str) -> str | None:
        return self._value("SELECT record FROM looks WHERE root = ? AND key = ?", root, key)

    def count_looks(self, root: str, content: str | None = None) -> int:
        """At this table, and at any other with this digest of its content."""
        query = """SELECT count(json_extract(record, '$.look')) FROM looks
                   WHERE root = ? OR json_extract(record, '$.content') = ?"""
        return self._value(query, root, content)

    def add_look(self, root: str, key: str, record: str) -> None:
        self._rows("INSERT OR IGNORE INTO looks VALUES (?, ?, ?)", root, key, record)

    # Studies

    def study_ids(self) -> list[str]:
        return self._column("SELECT id FROM studies ORDER BY id")

    def problem(self, study: str) -> str | None:
        return self._value("SELECT problem FROM studies WHERE id = ?", study)

    def put_problem(self, study: str, problem: str) -> None:
        self._rows("REPLACE INTO studies VALUES (?, ?)", study, problem)

    def operators(self, study: str) -> dict[str, str]:
        """By name, oldest first."""
        query = "SELECT name, record FROM operators WHERE study = ? ORDER BY rowid"
        return dict(self._rows(query, study))

    def put_operator(self, study: str, name: str, record: str) -> None:
        """One that is replaced keeps its place."""
        statement = """INSERT INTO operators VALUES (?, ?, ?)
                       ON CONFLICT (study, name) DO UPDATE SET record = excluded.record"""
        self._rows(statement, study, name, record)

    def remove_operator(self, study: str, name: str) -> None:
        self._rows("DELETE FROM operators WHERE study = ? AND name = ?", study, name)

    def trials(self, study: str, start: int = 0) -> list[str]:
        query = "SELECT record FROM trials WHERE study = ? AND id >= ? ORDER BY id"
        return self._column(query, study, start)

    def add_trial(self, study: str, id: int, record: str) -> None:
        self._rows("INSERT INTO trials VALUES (?, ?, ?)", study, id, record)

    def fact(self, owner: str, name: str) -> str | None:
        return self._value("SELECT record FROM facts WHERE study = ? AND name = ?", owner, name)

    def facts(self, owner: str, prefix: str = "") -> dict[str, str]:
        """Those whose name starts with `prefix`, in the order in which they were last written."""
        query = "SELECT name, record FROM facts WHERE study = ? AND name LIKE ? ORDER BY rowid"
        return dict(self._rows(query, owner, f"{prefix}%"))

    def add_fact(self, owner: str, name: str, record: str) -> None:
        self._rows("INSERT OR IGNORE INTO facts VALUES (?, ?, ?)", owner, name, record)

    def put_fact(self, owner: str, name: str, record: str) -> None:
        self._rows("REPLACE INTO facts VALUES (?, ?, ?)", owner, name, record)

    # What models were told, and what they answered

    def add_exchange(
        self, study: str | None, key: str | None, prompt: str, reply: str | None, details: str
    ) -> None:
        values = (study, key, prompt, reply, details)
        self._rows("INSERT INTO exchanges VALUES (?, ?, ?, ?, ?)", *values)

    def reply(self, study: str, key: str) -> str | None:
        query = "SELECT reply FROM exchanges WHERE study = ? AND key = ? AND reply IS NOT NULL"
        return self._value(query, study, key)

    def prompts(self, study: str) -> list[str]:
        return self._column("SELECT prompt FROM exchanges WHERE study = ?", study)

    def usage(self, study: str) -> list[str]:
        return self._column("SELECT usage FROM exchanges WHERE study = ?", study)

    def log(self, after: int, most: int) -> list[tuple[int, str | None, str, str]]:
        """The number, study, text and details of the entries that follow a number."""
        query = "SELECT rowid, study, prompt, usage FROM exchanges WHERE rowid > ? ORDER BY rowid LIMIT ?"
        return self._rows(query, after, most)

    def answers(self, keys: Sequence[str]) -> dict[str, str]:
        query = "SELECT key, cells FROM answers WHERE key IN (SELECT value FROM json_each(?))"
        return dict(self._rows(query, json.dumps(keys)))

    def put_answer(self, key: str, cells: str) -> None:
        self._rows("REPLACE INTO answers VALUES (?, ?)", key, cells)

    def program(self, key: str) -> str | None:
        return self._value("SELECT record FROM programs WHERE key = ?", key)

    def put_program(self, key: str, record: str) -> None:
        self._rows("REPLACE INTO programs VALUES (?, ?)", key, record)

    # Calls that outlast a client's patience

    def job(self, id: str) -> tuple[str, str, str | None] | None:
        """Its tool, its arguments, and its outcome if it has ended."""
        query = "SELECT tool, arguments, outcome FROM jobs WHERE id = ?"
        return next(iter(self._rows(query, id)), None)

    def add_job(self, id: str, tool: str, arguments: str) -> None:
        self._rows("INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, NULL)", id, tool, arguments)

    def put_outcome(self, id: str, outcome: str | None) -> None:
        self._rows("UPDATE jobs SET outcome = ? WHERE id = ?", outcome, id)

    def _migrate_from_version_1(self) -> None:
        for study in self.study_ids():
            old = self.operators(study), self.trials(study), self.facts(study)
            operators, trials, facts = study_to_version_2(*old)
            self._rows("DELETE FROM operators WHERE study = ?", study)
            self._rows("DELETE FROM trials WHERE study = ?", study)
            for name, record in operators.items():
                self.put_operator(study, name, record)
            for id, record in enumerate(trials):
                self.add_trial(study, id, record)
            for name, record in facts.items():
                self.put_fact(study, name, record)

    def _rows(self, statement: str, *values: object) -> list[Any]:
        with self._connection() as db:
            return db.execute(statement, values).fetchall()

    def _column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self._rows(query, *values)]

    def _value(self, query: str, *values: object) -> Any:
        return next(iter(self._column(query, *values)), None)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if db := getattr(self._thread, "db", None):
            yield db
            return
        with (
            explaining_faults(self.path),
            closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as db,
        ):
            self._thread.db = db
            try:
                yield db
            finally:
                self._thread.db = None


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

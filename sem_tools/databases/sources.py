"""Reads a database's tables, and the keys and links that it declares. Nothing is ever written."""

import io
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from sem_tools.errors import InputError
from sem_tools.tables.frames import as_frame
from sem_tools.tables.limits import check_database
from sem_tools.urls import without_password

SQLITE_START = b"SQLite format 3\0"
PLAIN_NUMBER = r"-?(0|[1-9]\d{0,14})(\.\d+)?"
LONGEST_BINARY_ID = 32
POSTGRES_TYPES = {
    16: pa.bool_(),
    **dict.fromkeys([20, 21, 23], pa.int64()),
    **dict.fromkeys([700, 701, 1700], pa.float64()),
    **dict.fromkeys([1082, 1114], pa.timestamp("us")),
    1184: pa.timestamp("us", "UTC"),
}
POSTGRES_TABLES = """
SELECT c.oid, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = ANY(current_schemas(false)) AND c.relkind IN ('r', 'p') AND NOT c.relispartition
AND pg_table_is_visible(c.oid) AND has_table_privilege(c.oid, 'SELECT') ORDER BY 2"""
POSTGRES_CONSTRAINTS = """
SELECT k.conrelid, own.attname, k.confrelid, other.attname FROM pg_constraint k
JOIN pg_attribute own ON own.attrelid = k.conrelid AND own.attnum = k.conkey[1]
LEFT JOIN pg_attribute other ON other.attrelid = k.confrelid AND other.attnum = k.confkey[1]
WHERE k.contype IN ('p', 'f') AND cardinality(k.conkey) = 1 ORDER BY k.contype DESC"""


@dataclass
class Contents:
    frames: dict[str, pd.DataFrame] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    links: dict[tuple[str, str], str] = field(default_factory=dict)
    """By table and column, the table that is linked to. Keys of several columns are left out."""

    def add(self, table: str, column: str, parent: str | None, key: str | None) -> None:
        """A primary key, or with `parent` a foreign one."""
        parent = parent and next((n for n in self.frames if n.lower() == parent.lower()), "")
        if parent:
            self.links[table, column] = parent
            self.keys |= {parent: key} if key else {}
        elif parent is None:
            self.keys.setdefault(table, column)


def read_file(path: Path) -> Contents:
    with path.open("rb") as file:
        start = file.read(len(SQLITE_START))
    if start != SQLITE_START and start[8:12] != b"DUCK":
        raise InputError(
            f"{path.name} is not a SQLite or DuckDB file; for other files, name their folder."
        )
    return _read_sqlite(path) if start == SQLITE_START else _read_duckdb(path)


def _read_sqlite(path: Path) -> Contents:
    found = Contents()
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            listed = (
                "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
            )
            for name in _sized(db, [name for (name,) in db.execute(listed)]):
                rows = db.execute(f"SELECT * FROM {quoted_name(name)}")
                cells = pd.DataFrame(
                    rows.fetchall(), columns=[c[0] for c in rows.description], dtype=object
                )
                typed = as_frame({column: _untyped(values) for column, values in cells.items()})
                found.frames[name] = as_frame(pa.table({c: pa.array(v) for c, v in typed.items()}))
            for name in found.frames:
                keys = db.execute(
                    "SELECT name FROM pragma_table_info(?) WHERE pk", [name]
                ).fetchall()
                if len(keys) == 1:
                    found.add(name, keys[0][0], None, None)
                links = 'SELECT "from", "table", "to" FROM pragma_foreign_key_list(?) GROUP BY id HAVING count(*) = 1'
                for link in db.execute(links, [name]).fetchall():
                    found.add(name, *link)
    except sqlite3.Error as error:
        raise InputError(f"{path.name} cannot be read: {error}") from error
    return found


def _untyped(cells: pd.Series) -> pd.Series:
    """SQLite takes any value in any column, and a file that it imports becomes text throughout."""
    if pd.api.types.infer_dtype(cells) in ("integer", "floating", "mixed-integer-float", "empty"):
        return cells
    values = [_spelled(cell) if isinstance(cell, bytes) else cell for cell in cells]
    cells = pd.Series([None if cell == "" else cell for cell in values], dtype=object)
    parts = (cells.dropna().head(100), cells.dropna())
    if all(part.astype("str").str.fullmatch(PLAIN_NUMBER).all() for part in parts):
        return pd.to_numeric(cells)
    return cells


def _spelled(blob: bytes | None) -> str | None:
    """A short one may be an id. A long one, such as a picture, makes no feature."""
    return blob.hex() if blob and len(blob) <= LONGEST_BINARY_ID else None


def _read_duckdb(path: Path) -> Contents:
    import duckdb

    found = Contents()
    try:
        with duckdb.connect(path, read_only=True, config={"enable_external_access": False}) as db:
            db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            listed = db.execute("SELECT table_name FROM duckdb_tables() WHERE schema_name = 'main'")
            for name in _sized(db, [name for (name,) in listed.fetchall()]):
                table = db.sql(f"FROM {quoted_name(name)}").to_arrow_table()
                for place, column in enumerate(table.schema):
                    if pa.types.is_binary(column.type):
                        text = pa.array(map(_spelled, table[place].to_pylist()), pa.string())
                        table = table.set_column(place, column.name, text)
                found.frames[name] = as_frame(table)
            constraints = db.execute(
                "SELECT table_name, constraint_column_names[1], referenced_table, referenced_column_names[1] "
                "FROM duckdb_constraints() WHERE schema_name = 'main' AND len(constraint_column_names) = 1 "
                "AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY') ORDER BY constraint_type DESC"
            )
            for constraint in constraints.fetchall():
                found.add(*constraint)
    except duckdb.Error as error:
        raise InputError(f"{path.name} cannot be read: {error}") from error
    return found


def read_postgres(url: str) -> Contents:
    """The tables on the search path, from one snapshot."""
    import psycopg

    found = Contents()
    try:
        with psycopg.connect(url, connect_timeout=20) as db:
            db.read_only, db.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
            db.execute("SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'")
            names: dict[int, str] = dict(db.execute(POSTGRES_TABLES).fetchall())
            for name in _sized(db, names.values()):
                found.frames[name] = _copied(db, name)
            for table, column, parent, key in db.execute(POSTGRES_CONSTRAINTS).fetchall():
                if table in names and (not parent or parent in names):
                    found.add(names[table], column, names.get(parent), key)
            return found
    except psycopg.ProgrammingError as error:
        # Its words on a malformed URL quote parts of it.
        cause = (
            str(error)
            if error.sqlstate
            else "the URL is malformed; percent-encode its special characters"
        )
    except (psycopg.Error, pa.ArrowException) as error:
        cause = str(error) if url.count("@") < 2 else "percent-encode any @ in the URL as %40"
    raise InputError(f"{without_password(url)} cannot be read: {' '.join(cause.split())[:300]}")


def _copied(db: Any, name: str) -> pd.DataFrame:
    from pyarrow import csv

    query, text = f"SELECT * FROM {quoted_name(name)}", io.BytesIO()
    columns = db.execute(f"{query} LIMIT 0").description
    with db.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)") as copy:
        text.writelines(copy)
    text.seek(0)
    types = csv.ConvertOptions(
        column_types={c.name: POSTGRES_TYPES.get(c.type_code, pa.string()) for c in columns},
        null_values=["", "infinity", "-infinity"],
        true_values=["t"],
        false_values=["f"],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    lines = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    return as_frame(csv.read_csv(text, parse_options=lines, convert_options=types))


def _sized(db: Any, names: Iterable[str]) -> list[str]:
    names, cells = sorted(names), 0
    for name in map(quoted_name, names):
        ((rows,),) = db.execute(f"SELECT count(*) FROM {name}").fetchall()
        nothing = db.execute(f"SELECT * FROM {name} LIMIT 0")
        cells += rows * len(nothing.description)
        nothing.fetchall()  # DuckDB takes no other query until a result is finished.
    check_database(len(names), cells)
    return names


def quoted_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

"""How large a file may be, checked before it fills the memory."""

import gzip
import io
import zipfile
from pathlib import Path

import pyarrow.parquet as pq

from sem_tools.errors import InputError

MAX_FILE_BYTES = 4 * 2**30
MAX_COLUMNS = 5000
MAX_TABLES, MAX_DATABASE_CELLS = 60, 4 * 10**8
MAX_PARQUET_CELLS = 10**9
# Real tables pack about tenfold, and a bomb a thousandfold.
MAX_EXPANSION = 100
ANY_EXPANSION_BYTES = 256 * 2**20
CHUNK_BYTES = 2**22


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Keep fewer of them."
        )


def check_database(tables: int, cells: int = 0) -> None:
    if tables > MAX_TABLES or cells > MAX_DATABASE_CELLS:
        raise InputError(
            f"The database has more than the limit of {MAX_TABLES} tables or {MAX_DATABASE_CELLS:,} "
            "cells. Give the tables that matter, for a sample of the entities; features.sql then runs on all."
        )


def check_size(name: str, size: int, unpacked: int = 0) -> None:
    if size == 0:
        raise InputError(f"{name} is empty.")
    if max(size, unpacked) > MAX_FILE_BYTES:
        raise InputError(
            f"{name} holds more than the limit of {MAX_FILE_BYTES >> 30} GiB; take a sample."
        )
    if unpacked > max(ANY_EXPANSION_BYTES, MAX_EXPANSION * size):
        raise InputError(
            f"{name} unpacks to more than {MAX_EXPANSION} times its size, which is the limit "
            f"above {ANY_EXPANSION_BYTES >> 20} MiB. If you trust it, save it as plain CSV."
        )


def unpack(path: Path) -> bytes:
    with path.open("rb") as file, gzip.open(file) as packed, io.BytesIO() as plain:
        while chunk := packed.read(CHUNK_BYTES):
            plain.write(chunk)
            check_size(path.name, file.tell(), plain.tell())
        check_size(path.name, plain.tell())
        return plain.getvalue()


def check_workbook(name: str, data: bytes) -> None:
    if zipfile.is_zipfile(io.BytesIO(data)):  # All but the old .xls are.
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_size(name, len(data), sum(part.file_size for part in archive.infolist()))


def check_parquet(name: str, metadata: pq.FileMetaData) -> None:
    check_width(columns := len(metadata.schema.to_arrow_schema()) - _hidden_indexes(metadata))
    if metadata.num_rows * columns > MAX_PARQUET_CELLS:
        raise InputError(
            f"{name} holds more than the limit of {MAX_PARQUET_CELLS:,} cells; take a sample."
        )


def _hidden_indexes(metadata: pq.FileMetaData) -> int:
    return sum(name.startswith("__index_level_") for name in metadata.schema.names)

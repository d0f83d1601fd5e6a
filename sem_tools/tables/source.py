"""A user's file as bytes, and as the lines, sheet or Arrow table that hold its cells untouched."""

import codecs
import hashlib
import io
import json
import re
import zipfile
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook

from sem_tools.errors import InputError
from sem_tools.tables.columns import listed
from sem_tools.tables.limits import check_parquet, check_width, check_workbook

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
BYTE_ORDERS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
LONG_NUMBER_CELL = re.compile(rb'(<c r="\w+"(?: s="\d+")?)(?: t="n")?(><v>-?\d{16,}</v>)')


@dataclass(frozen=True, repr=False)
class Source:
    name: str
    """Without any `.gz`, since `data` is unpacked."""
    data: bytes

    @property
    def suffix(self) -> str:
        return PurePath(self.name).suffix.lower()

    def key(self) -> str:
        """The name of its copy in a workspace."""
        return hashlib.sha256(self.data).hexdigest()[:20] + self.suffix

    def is_unicode(self) -> bool:
        """Whether the bytes show that they are UTF-8 or UTF-16. ASCII could be anything."""
        return self.data[:2] in BYTE_ORDERS or self._is_mostly_utf8()

    def text(self, encoding: str | None) -> tuple[bytes, str]:
        """In UTF-8 with no byte order mark, and the name of the encoding that it was in."""
        named = encoding or BYTE_ORDERS.get(self.data[:2])
        if not named and _is_utf8(self.data) and b"\0" not in self.data[:4000].partition(b"\n")[0]:
            return self.data.removeprefix(codecs.BOM_UTF8), "utf-8"
        for choice in [named] if named else ["utf-8", "cp1252"]:
            try:
                text, name = self.data.decode(choice), codecs.lookup(choice).name
            except UnicodeDecodeError as error:
                if choice == "utf-8" and self._is_mostly_utf8():
                    line = self.data.count(b"\n", 0, error.start) + 1
                    raise ValueError(
                        f"line {line} is not UTF-8 like the rest; mend it, or set `encoding`."
                    ) from None
                continue
            except LookupError:
                raise InputError(f"{choice!r} is not known; set another `encoding`.") from None
            if named or "\0" not in text[:1000].partition("\n")[0]:
                utf8 = self.data if name == "utf-8" else text.encode()
                return utf8.removeprefix(codecs.BOM_UTF8), name.removesuffix("-sig")
        raise InputError(
            f"{self.name} is not {named or 'UTF-8 or Windows-1252'} text; set `encoding`."
        )

    def arrow(self) -> pa.Table:
        file = pq.ParquetFile(pa.BufferReader(self.data))
        check_parquet(self.name, file.metadata)
        return file.read()

    def sheet_names(self) -> list[str]:
        return CalamineWorkbook.from_filelike(io.BytesIO(self.data)).sheet_names

    def sheet(self, name: str | None) -> list[pa.Array]:
        """Its columns, as text."""
        check_workbook(self.name, self.data)
        sheets = pd.read_excel(
            self._with_long_numbers_as_text(),
            sheet_name=None,
            header=None,
            dtype=str,
            na_filter=False,
            engine="calamine",
        )
        filled = [title for title, cells in sheets.items() if not cells.empty]
        if name is None and len(filled) == 1:
            name = filled[0]
        if name not in filled:
            raise InputError(
                f"Set the option `sheet`: {self.name} has {listed(filled) or 'no data'}."
            )
        check_width(int(sheets[name].ne("").any().sum()))
        return [
            pa.array(cells.astype("str"), pa.large_string()) for _, cells in sheets[name].items()
        ]

    def _is_mostly_utf8(self) -> bool:
        text = self.data.decode(errors="replace")
        return len(text) - len(text.encode("ascii", "ignore")) > 2 * text.count("\ufffd")

    def _with_long_numbers_as_text(self) -> io.BytesIO:
        """Calamine makes a float of every number, which would run long ids together."""
        if self.suffix not in (".xlsx", ".xlsm") or not zipfile.is_zipfile(io.BytesIO(self.data)):
            return io.BytesIO(self.data)
        copy = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(self.data)) as book, zipfile.ZipFile(copy, "w") as new:
            for part in book.namelist():
                new.writestr(part, LONG_NUMBER_CELL.sub(rb'\1 t="str"\2', book.read(part)))
        return copy


def _is_utf8(data: bytes) -> bool:
    """Without the copy that decoding makes."""
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def json_objects(text: bytes, **parsers: Any) -> pd.DataFrame:
    """A row for each line of JSON, with Python's own values."""
    decode, objects = json.JSONDecoder(**parsers).decode, []
    for number, line in enumerate(map(bytes.decode, text.splitlines()), 1):
        try:
            objects += [{**decode(line)}] if line.strip() else []
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError(f"line {number} is not one JSON object.") from error
    check_width(len(set().union(*objects)))
    return pd.DataFrame(objects, dtype=object)

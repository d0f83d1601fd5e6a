"""Rebuild a value from a message that may be hostile. Anything malformed raises."""

import datetime as dt
import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray
from pandas.api.internals import create_dataframe_from_blocks

from .blob import Bytes
from .encode import MASKED_ARRAYS, RAW_KINDS, is_flat
from .message import Place, Reader, TooLarge

_RAW_DTYPE = re.compile(rf"[<>|][{RAW_KINDS}][1-9]\d*(\[[1-9]?\d*[A-Za-z]+\])?")
# pandas warns about, and is slow on, frames of more than 100 separate blocks.
_MOST_BLOCKS = 64


def decode(reader: Reader, table: Callable[..., Any] | None = None, trusted: bool = False) -> Any:
    """`table` resolves the nodes that stand for a table sent apart from the message.

    `trusted` is for what the host wrote, and skips the check that reads every string.
    """
    return _Decoder(reader.get, reader.cap, table, trusted).value(reader.tree)


class _Decoder:
    """Has one `_tag` method for each tag."""

    def __init__(
        self,
        get: Callable[[Place], Bytes],
        cap: int,
        table: Callable[..., Any] | None = None,
        trusted: bool = False,
    ) -> None:
        self.get, self.cap, self.table, self.trusted = get, cap, table, trusted

    def value(self, node: Any) -> Any:
        if isinstance(node, list):
            tag, *fields = node
            return _BUILDERS[tag](self, *fields)
        _require(not isinstance(node, dict))
        return node

    def expect(self, node: Any, kind: Any) -> Any:
        value = self.value(node)
        _require(isinstance(value, kind))
        return value

    def vector(self, node: Any, kinds: str) -> np.ndarray:
        array = self.expect(node, np.ndarray)
        _require(array.ndim == 1 and array.dtype.kind in kinds and array.dtype.isnative)
        return array

    def column(self, node: Any) -> Any:
        values = self.expect(node, np.ndarray | ExtensionArray)
        _require(values.ndim == 1)
        if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
            return pd.array(values, copy=False)  # Refuses the units that pandas cannot hold.
        return values

    def labels(self, node: Any) -> pd.Index:
        """Copied, so that labels do not keep the whole of their table mapped."""
        return _Decoder(lambda place: self.get(place).copy(), self.cap).expect(node, pd.Index)

    def check_length(self, length: int) -> None:
        if length > self.cap:
            raise TooLarge

    def _table(self, number: int, rows: Any) -> Any:
        if self.table is None:
            raise ValueError("a result cannot refer to a table")
        return self.table(number, self.value(rows))

    def _list(self, items: list[Any]) -> list[Any]:
        return [*map(self.value, items)]

    def _tuple(self, items: list[Any]) -> tuple[Any, ...]:
        return tuple(self._list(items))

    def _dict(self, items: dict[str, Any]) -> dict[str, Any]:
        return {key: self.value(item) for key, item in items.items()}

    def _bytes(self, place: Place) -> bytes:
        return self.get(place).tobytes()

    def _scalar(self, array: Any) -> Any:
        return self.expect(array, np.ndarray).reshape(())[()]

    def _timestamp(self, moment: Any, zone: Any) -> pd.Timestamp:
        stamp = pd.Timestamp(self.expect(moment, np.datetime64))
        return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(_tzinfo(zone))

    def _duration(self, length: Any) -> pd.Timedelta:
        return pd.Timedelta(self.expect(length, np.timedelta64))

    def _interval(self, left: Any, right: Any, closed: str) -> pd.Interval:
        return pd.Interval(self.value(left), self.value(right), closed)

    def _array(self, dtype: str, shape: list[int], place: Place) -> np.ndarray:
        _require(_RAW_DTYPE.fullmatch(dtype) is not None)
        self.check_length(math.prod(max(length, 1) for length in shape[:64]))
        raw = self.get(place)
        array = raw.view(dtype).reshape(shape)
        if array.dtype.kind == "b":
            _require(raw.max(initial=0) <= 1)
        elif array.dtype.kind == "U":
            _require(raw.view(f"{dtype[0]}u4").max(initial=0) <= 0x10FFFF)
        return array if array.flags.aligned else array.copy()

    def _objects(self, shape: list[int], items: list[Any]) -> np.ndarray:
        self.check_length(max(shape, default=0))
        return np.fromiter(map(self.value, items), object, len(items)).reshape(shape)

    def _arrow(self, kind: Any, length: int, places: list[Place | None]) -> pa.Array:
        kind = _arrow_type(kind)
        _require(is_flat(kind))
        buffers = [None if place is None else pa.py_buffer(self.get(place)) for place in places]
        array = pa.Array.from_buffers(kind, length, buffers)
        array.validate(full=not self.trusted)
        return array

    def _arrow_values(self, kind: Any, values: Any) -> pa.Array:
        return pa.array(self.expect(values, list), _arrow_type(kind))

    def _arrow_column(self, array: Any) -> ExtensionArray:
        return pd.arrays.ArrowExtensionArray(self.expect(array, pa.Array))

    def _text(self, storage: str, uses_na: bool, text: Any) -> ExtensionArray:
        dtype = pd.StringDtype(storage, pd.NA if uses_na else np.nan)
        if storage == "pyarrow":
            return pd.arrays.ArrowStringArray(self.expect(text, pa.Array), dtype=dtype)
        values = self.vector(text, "O")
        _require(all(value is None or type(value) is str for value in values))
        return pd.array(values, dtype)

    def _categorical(self, codes: Any, levels: Any, ordered: bool) -> ExtensionArray:
        categories = self.labels(levels)
        self.check_length(len(categories) * 8)
        return pd.Categorical.from_codes(self.vector(codes, "i"), categories, ordered)

    def _zoned(self, moments: Any, zone: Any) -> ExtensionArray:
        naive = pd.array(self.vector(moments, "M"), copy=False)
        return naive.tz_localize("UTC").tz_convert(_tzinfo(zone))

    def _periods(self, ordinals: Any, frequency: str) -> ExtensionArray:
        return pd.arrays.PeriodArray(self.vector(ordinals, "i"), dtype=pd.PeriodDtype(frequency))

    def _intervals(self, left: Any, right: Any, closed: str) -> ExtensionArray:
        _require(left[0] == right[0] == "index")
        return pd.arrays.IntervalArray.from_arrays(self.value(left), self.value(right), closed)

    def _sparse(self, dense: Any, fill: Any) -> ExtensionArray:
        return pd.arrays.SparseArray(self.vector(dense, "biufO"), fill_value=self.value(fill))

    def _masked(self, filled: Any, mask: Any) -> ExtensionArray:
        values = self.vector(filled, "biuf")
        return MASKED_ARRAYS[values.dtype.kind](values, self.vector(mask, "b"))

    def _range_index(self, name: Any, start: int, stop: int, step: int) -> pd.Index:
        self.check_length(len(range(start, stop, step)))
        return pd.RangeIndex(start, stop, step, name=self.value(name))

    def _index(self, name: Any, column: Any, frequency: str | None) -> pd.Index:
        values = self.column(column)
        index = pd.Index(values, values.dtype, False, self.value(name), tupleize_cols=False)
        return index if frequency is None else type(index)(index, freq=frequency)

    def _multi_index(self, levels: list[Any], codes: list[Any]) -> pd.Index:
        indexes = [*map(self.labels, levels)]
        positions = [self.vector(node, "i") for node in codes]
        _require(all(len(a) <= len(b) for a, b in zip(indexes, positions, strict=True)))
        return pd.MultiIndex(indexes, positions, names=[level.name for level in indexes])

    def _series(self, name: Any, index: Any, column: Any) -> pd.Series:
        values, rows = self.column(column), self.expect(index, pd.Index)
        _require(len(values) == len(rows))
        return pd.Series(values, rows, values.dtype, self.value(name), copy=False)

    def _frame(self, names: Any, index: Any, columns: list[Any]) -> pd.DataFrame:
        header, rows = self.labels(names), self.expect(index, pd.Index)
        _require(len(header) == len(columns))
        blocks = []
        for position, values in enumerate(map(self.column, columns)):
            _require(len(values) == len(rows))
            if isinstance(values, np.ndarray):
                values = values.astype(object) if values.dtype.kind in "SU" else values
                values = values.reshape(1, len(rows))
            blocks.append((values, np.array([position], np.intp)))
        frame = create_dataframe_from_blocks(blocks, rows, header)
        return frame.copy() if len(blocks) > _MOST_BLOCKS else frame


_BUILDERS: dict[str, Callable[..., Any]] = {
    **{name[1:]: method for name, method in vars(_Decoder).items() if re.match("_[a-z]", name)},
    "int": lambda _, digits: int(digits, 16),
    "na": lambda _: pd.NA,
    "nat": lambda _: pd.NaT,
    "decimal": lambda _, text: Decimal(str(text)),
    "period": lambda _, ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    "date": lambda _, ordinal: dt.date.fromordinal(ordinal),
    "timedelta": lambda _, days, seconds, micros: dt.timedelta(days, seconds, micros),
    "time": lambda _, *fields: _clock_reading(dt.time, *fields),
    "datetime": lambda _, *fields: _clock_reading(dt.datetime, *fields),
}


def _clock_reading(kind: Any, text: str, zone: Any, fold: int) -> Any:
    return kind.fromisoformat(text).replace(tzinfo=_tzinfo(zone), fold=fold)


def _arrow_type(node: Any) -> pa.DataType:
    match node:
        case str() if "view" not in node.lower():
            return pa.type_for_alias(node)
        case ["timestamp", unit, zone]:
            return pa.timestamp(unit, _tzinfo(zone))
        case ["decimal", precision, scale] if abs(scale) <= 38:
            return pa.decimal128(precision, scale)
        case ["list", item]:
            return pa.list_(_arrow_type(item))
        case ["large_list", item]:
            return pa.large_list(_arrow_type(item))
        case ["dictionary", index, item, ordered]:
            return pa.dictionary(_arrow_type(index), _arrow_type(item), ordered)
    raise ValueError("unknown Arrow type")


def _tzinfo(zone: str | float | None) -> dt.tzinfo | None:
    # Never hand pandas the name itself: it would open any file for "dateutil//some/path".
    if isinstance(zone, str):
        return ZoneInfo(zone)
    return None if zone is None else dt.timezone(dt.timedelta(seconds=zone))


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("a part of the message does not fit its place")

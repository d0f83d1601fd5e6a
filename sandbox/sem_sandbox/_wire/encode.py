"""Turn a value into a tree of `[tag, ...]` nodes and raw buffers. `decode` is the inverse."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.frequencies import to_offset

from .._errors import UnsupportedValue
from .blob import Bytes
from .message import Writer

RAW_KINDS = "biufcmMSU"
MASKED_ARRAYS: dict[str, Any] = {
    "b": pd.arrays.BooleanArray,
    "i": pd.arrays.IntegerArray,
    "u": pd.arrays.IntegerArray,
    "f": pd.arrays.FloatingArray,
}


def encode(
    value: Any, writer: Writer | None = None, substitute: Callable[[Any], Any] = lambda _: None
) -> list[Bytes]:
    """The parts of a message. `substitute` may return a node to stand in for a value."""
    writer = writer or Writer()
    try:
        return writer.finish(_Encoder(writer, substitute).value(value))
    except RecursionError:
        raise _unsupported("A value that is circular or nested this deeply") from None


def is_flat(kind: pa.DataType) -> bool:
    """Whether an Arrow array of this type is wholly described by its own buffers."""
    return kind.num_fields == 0 and not pa.types.is_dictionary(kind) and not pa.types.is_null(kind)


class _Encoder:
    def __init__(self, writer: Writer, substitute: Callable[[Any], Any]) -> None:
        self.add = writer.add
        self.substitute = substitute

    def value(self, value: Any) -> Any:
        if value is None or type(value) in (bool, float, str):
            return value
        if type(value) is int:
            return value if value.bit_length() <= 64 else ["int", hex(value)]
        if node := self.substitute(value):
            return node
        match value:
            case list() | tuple():
                return ["list" if isinstance(value, list) else "tuple", [*map(self.value, value)]]
            case dict():
                if not all(isinstance(key, str) for key in value):
                    raise _unsupported("A dict with keys that are not strings")
                return ["dict", {key: self.value(item) for key, item in value.items()}]
            case bytes() | bytearray():
                return ["bytes", self.add(value)]
            case pd.DataFrame():
                columns = [self.column(column) for _, column in value.items()]
                return ["frame", self.index(value.columns), self.index(value.index), columns]
            case pd.Series():
                name = self.value(value.name)
                return ["series", name, self.index(value.index), self.column(value)]
            case pd.Index():
                return self.index(value)
            case pd.api.extensions.ExtensionArray():
                return self.column(pd.Series(value, dtype=value.dtype, copy=False))
            case np.ndarray() if not isinstance(value, np.ma.MaskedArray):
                return self.array(np.asarray(value))
            case np.generic():
                return ["scalar", self.array(np.asarray(value))]
        return self.cell(value)

    def cell(self, value: Any) -> Any:
        """The other things that object columns commonly hold."""
        if value is pd.NA or value is pd.NaT:
            return ["na" if value is pd.NA else "nat"]
        match value:
            case pd.Timestamp():
                return ["timestamp", self.value(value.asm8), _zone(value.tzinfo)]
            case pd.Timedelta():
                return ["duration", self.value(value.asm8)]
            case pd.Period():
                return ["period", int(value.ordinal), value.freqstr]
            case pd.Interval():
                return ["interval", self.value(value.left), self.value(value.right), value.closed]
            case dt.datetime() | dt.time():
                tag = "time" if isinstance(value, dt.time) else "datetime"
                text = value.replace(tzinfo=None).isoformat()
                return [tag, text, _zone(value.tzinfo), value.fold]
            case dt.date():
                return ["date", value.toordinal()]
            case dt.timedelta():
                return ["timedelta", value.days, value.seconds, value.microseconds]
            case Decimal():
                return ["decimal", str(value)]
        raise _unsupported(f"A value of type {type(value).__name__}")

    def array(self, array: np.ndarray) -> Any:
        if array.dtype == object:
            return ["objects", array.shape, [*map(self.value, array.ravel())]]
        if array.dtype.kind not in RAW_KINDS:
            raise _unsupported(f"An array of dtype {array.dtype}")
        raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        return ["array", array.dtype.str, array.shape, self.add(raw)]

    def column(self, column: pd.Series | pd.Index) -> Any:
        dtype = column.dtype
        if isinstance(dtype, np.dtype):
            return self.array(column.to_numpy())
        values = column.array
        match dtype:
            case pd.StringDtype():
                if dtype.storage == "pyarrow":
                    text = self.arrow(pa.array(values))
                else:
                    text = self.array(values.to_numpy(object, na_value=None))
                return ["text", dtype.storage, dtype.na_value is pd.NA, text]
            case pd.ArrowDtype():
                return ["arrow_column", self.arrow(pa.array(values))]
            case pd.CategoricalDtype():
                levels = self.index(dtype.categories)
                return ["categorical", self.array(values.codes), levels, bool(dtype.ordered)]
            case pd.DatetimeTZDtype():
                return ["zoned", self.array(values.tz_convert(None).to_numpy()), _zone(dtype.tz)]
            case pd.PeriodDtype():
                return ["periods", self.array(values.asi8), values.freqstr]
            case pd.IntervalDtype():
                left, right = self.index(values.left), self.index(values.right)
                return ["intervals", left, right, values.closed]
            case pd.SparseDtype():
                return ["sparse", self.array(values.to_dense()), self.value(dtype.fill_value)]
        if type(values) in MASKED_ARRAYS.values():
            # Filling also wipes the values that a mask only hides.
            filled = values.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
            return ["masked", self.array(filled), self.array(values.isna())]
        raise _unsupported(f"A column of dtype {dtype}")

    def index(self, index: pd.Index) -> Any:
        if isinstance(index, pd.MultiIndex):
            index = index.remove_unused_levels()
            return [
                "multi_index",
                [*map(self.index, index.levels)],
                [*map(self.array, index.codes)],
            ]
        name = self.value(index.name)
        if isinstance(index, pd.RangeIndex):
            return ["range_index", name, index.start, index.stop, index.step]
        frequency = None
        if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) and index.freq is not None:
            # A custom calendar has no name that would rebuild it.
            named = not index.freqstr.startswith("<") and to_offset(index.freqstr) == index.freq
            frequency = index.freqstr if named else None
        return ["index", name, self.column(index), frequency]

    def arrow(self, array: pa.Array | pa.ChunkedArray) -> Any:
        kind = _arrow_type(array.type)
        if not is_flat(array.type):
            return ["arrow_values", kind, self.value(array.to_pylist())]
        if isinstance(array, pa.ChunkedArray):
            array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
        if array.offset or array.get_total_buffer_size() > array.nbytes:
            # The buffers of a slice still hold the rows around it.
            array = pa.concat_arrays([array])
        buffers = [None if buffer is None else self.add(buffer) for buffer in array.buffers()]
        return ["arrow", kind, len(array), buffers]


def _arrow_type(kind: pa.DataType) -> Any:
    if pa.types.is_timestamp(kind) and kind.tz:
        return ["timestamp", kind.unit, _zone(pa.scalar(0, kind).as_py().tzinfo)]
    if pa.types.is_decimal128(kind):
        return ["decimal", kind.precision, kind.scale]
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return ["list" if pa.types.is_list(kind) else "large_list", _arrow_type(kind.value_type)]
    if pa.types.is_dictionary(kind):
        return ["dictionary", str(kind.index_type), _arrow_type(kind.value_type), kind.ordered]
    try:
        if "view" not in str(kind):
            return str(pa.type_for_alias(str(kind)))
    except ValueError:
        pass
    raise _unsupported(f"A column of Arrow type {kind}")


def _zone(zone: dt.tzinfo | None) -> str | float | None:
    """A zone's IANA name, or its fixed offset in seconds."""
    if zone is None:
        return None
    if name := zone.key if isinstance(zone, ZoneInfo) else getattr(zone, "zone", None):
        return name
    if (offset := zone.utcoffset(None)) is not None:
        return offset.total_seconds()
    raise _unsupported(f"The time zone {zone!r}, which has no IANA name,")


def _unsupported(what: str) -> UnsupportedValue:
    return UnsupportedValue(
        f"{what} cannot cross the sandbox boundary. Use None, bool, int, float, str, bytes, numpy "
        "arrays, Series and DataFrames, or lists, tuples and string-keyed dicts of them."
    )

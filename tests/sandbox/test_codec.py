"""Values survive the trip, and hostile messages do not."""

import datetime as dt
import json
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from sem_sandbox import UnsupportedValue
from sem_sandbox._wire.decode import decode
from sem_sandbox._wire.encode import encode
from sem_sandbox._wire.message import Reader, TooLarge

IDENTITY = "def same(value): return value"
MOMENTS = st.datetimes(dt.datetime(1980, 1, 1), dt.datetime(2100, 1, 1))
INT64 = st.integers(-(2**63), 2**63 - 1)
ZONES = [ZoneInfo("Europe/Berlin"), dt.UTC, dt.timezone(dt.timedelta(minutes=-210))]
CELLS = st.one_of(
    st.sampled_from([None, pd.NA, pd.NaT, np.float32(1.5), Decimal("1.10"), 10**30, "\ud800"]),
    *(st.booleans(), st.integers(), st.floats(), st.text(), st.binary(), st.dates(), st.times()),
    *(MOMENTS, MOMENTS.map(pd.Timestamp), st.timedeltas(), st.lists(st.integers(), max_size=2)),
)
COLUMNS = {
    "bool": st.booleans(),
    "int8": st.integers(-128, 127),
    "int64": INT64,
    "uint64": st.integers(0, 2**64 - 1),
    "float32": st.floats(width=32),
    "float64": st.floats(),
    "complex128": st.complex_numbers(allow_nan=False),
    "object": CELLS,
    **{
        dtype: st.none() | values
        for dtype, values in {
            "Int64": INT64,
            "Float64": st.floats(),
            "boolean": st.booleans(),
            "str": st.text(),
            "string[pyarrow]": st.text(),
            "string[python]": st.text(),
            "category": st.text(max_size=2),
            pd.CategoricalDtype([3, 1, 2], ordered=True): st.sampled_from([1, 2]),
            "datetime64[s]": MOMENTS,
            "datetime64[ns]": MOMENTS,
            "timedelta64[us]": st.timedeltas(dt.timedelta(-999), dt.timedelta(999)),
            "period[M]": MOMENTS.map(lambda moment: pd.Period(moment, "M")),
            "interval[float64, right]": st.integers(0, 9).map(lambda n: pd.Interval(n, n + 0.5)),
            "Sparse[float64]": st.floats(),
            "int64[pyarrow]": INT64,
            "bool[pyarrow]": st.booleans(),
            "date32[pyarrow]": st.dates(),
            pd.ArrowDtype(pa.timestamp("us", "Asia/Tokyo")): MOMENTS,
            pd.ArrowDtype(pa.decimal128(9, 2)): st.decimals(-99, 99, places=2),
            pd.ArrowDtype(pa.list_(pa.string())): st.lists(st.text(), max_size=2),
            **{
                pd.DatetimeTZDtype("us", zone): MOMENTS.map(lambda m: m.replace(tzinfo=dt.UTC))
                for zone in ZONES
            },
        }.items()
    },
}


def columns(dtype, rows):
    cells = st.lists(COLUMNS[dtype], min_size=rows, max_size=rows)
    return cells.map(lambda values: pd.Series(values, dtype=dtype))


@st.composite
def frames(draw):
    rows = draw(st.integers(0, 6))
    dtypes = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=6))
    frame = pd.concat([draw(columns(dtype, rows)) for dtype in dtypes], axis=1)
    frame.columns = [draw(st.sampled_from(["a", "b", 7, ("x", 1)])) for _ in dtypes]
    keys = st.sampled_from(["int64", "str", "category", "Int64"]).flatmap(
        lambda d: columns(d, rows)
    )
    frame.index = draw(
        st.just(pd.RangeIndex(5, 5 + 2 * rows, 2, name="row"))
        | st.just(pd.date_range("2024-03-30", periods=rows, tz="Europe/Berlin"))
        | keys.map(pd.Index)
        | st.lists(keys, min_size=2, max_size=2).map(pd.MultiIndex.from_arrays)
    )
    return frame.iloc[draw(st.sampled_from([slice(None), slice(1, None), slice(None, None, -1)]))]


def round_trip(value):
    return decode(Reader(np.concatenate(encode(value))))


def message(tree, body=b""):
    text = json.dumps(tree).encode()
    return np.frombuffer(len(text).to_bytes(8, "little") + text + body, np.uint8).copy()


@pytest.mark.parametrize("dtype", COLUMNS, ids=str)
@given(data=st.data())
def test_every_dtype_survives(dtype, data):
    column = data.draw(st.integers(0, 9).flatmap(lambda rows: columns(dtype, rows)))
    copy = round_trip(column.to_frame("a"))["a"].rename(None)
    pd.testing.assert_series_equal(copy, column, check_exact=True)
    assert list(map(repr, round_trip(column))) == list(map(repr, column))


@given(frame=frames())
def test_frames_survive_the_sandbox(box, frame):
    for given_as in (frame, box.share(frame)):
        copy = box.call(IDENTITY, "same", given_as)
        pd.testing.assert_frame_equal(copy, frame, check_exact=True)


@given(hnp.arrays(hnp.scalar_dtypes() | hnp.unicode_string_dtypes(), hnp.array_shapes(min_dims=0)))
def test_arrays_survive(array):
    np.testing.assert_array_equal(round_trip(array.T), array.T, strict=True)


@given(
    st.recursive(
        CELLS,
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
        max_leaves=8,
    )
)
def test_nested_values_survive(value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (0, 3), (2, 300)])
def test_empty_and_wide_frames_survive(shape):
    frame = pd.DataFrame(np.ones(shape))
    pd.testing.assert_frame_equal(round_trip(frame), frame)


@pytest.mark.parametrize("value", [{1: 2}, {1}, len, np.ma.array([1]), np.zeros(1, "i4,i4")])
def test_other_values_are_refused(value):
    with pytest.raises(UnsupportedValue, match="cannot cross"):
        encode(value)


def test_values_that_are_sliced_or_masked_away_are_not_sent():
    text = pd.Series(["hidden-1", "shown", "hidden-2"])
    masked = pd.Series([int.from_bytes(b"hidden-3", "little"), 1], dtype="Int64")
    masked[0] = pd.NA
    sent = np.concatenate(encode([text[1:2], masked])).tobytes()
    assert b"shown" in sent
    assert b"hidden" not in sent


ROWS = ["range_index", None, 0, 2, 1]
TWO_BYTES = ["array", "|i1", [2], [0, 2]]
HOSTILE = {
    "unknown tag": ["eval", "1"],
    "private tag": ["_init__", 1, 2],
    "object pointers": ["array", "|O8", [1], [0, 8]],
    "structured dtype": ["array", "<i4,O", [1], [0, 12]],
    "buffer past the end": ["bytes", [0, 999]],
    "negative buffer": ["bytes", [-8, 4]],
    "shape past the buffer": ["array", "<i8", [99], [0, 8]],
    "endless empty array": ["array", "<i8", [10**12, 0], [0, 0]],
    "endless range": ["range_index", None, 0, 10**15, 1],
    "repeated buffer": ["list", [["bytes", [0, 64]]] * 600],
    "invalid booleans": ["array", "|b1", [2], [0, 2]],
    "invalid code points": ["array", "<U1", [1], [0, 4]],
    "text offsets past the data": ["arrow", "string", 1, [None, [0, 8], [0, 4]]],
    "arrow length past the data": ["arrow", "int64", 10**6, [None, [0, 8]]],
    "endless nulls": ["arrow", "null", 10**12, [None]],
    "extension type": ["arrow", "extension<arrow.py_extension_type>", 0, []],
    "category code out of range": ["categorical", TWO_BYTES, ROWS, False],
    "level code out of range": ["multi_index", [ROWS], [TWO_BYTES]],
    "ragged frame": ["frame", ROWS, ROWS, [TWO_BYTES, ["array", "|i1", [3], [0, 3]]]],
    "zone that is a path": ["datetime", "2020-01-01", "dateutil//usr/share/zoneinfo/UTC", 0],
    "zone that climbs": ["datetime", "2020-01-01", "../zoneinfo/UTC", 0],
    "another call's table": ["table", 1, None],
    "buffer of a table": ["bytes", [0, 8, 1]],
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_messages_are_rejected(name):
    with pytest.raises((ValueError, KeyError, TooLarge)):
        decode(Reader(message(HOSTILE[name], b"\x7f" * 64), budget=200_000))


@given(frame=frames(), random=st.randoms())
def test_a_damaged_message_raises_or_gives_a_sound_frame(frame, random):
    sound = np.concatenate(encode(frame))
    for _ in range(8):
        data = sound.copy()
        data[random.randrange(len(data))] = random.choice(b"0189-\xff")
        try:
            value = decode(Reader(data, budget=1 << 20))
        except Exception:
            continue
        assert all(len(column.copy()) == len(value) for _, column in value.items())

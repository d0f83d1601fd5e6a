"""Frames of any library enter with their values whole, and copies of a row are told from chance."""

import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sem_tools.blocks.lookups import as_text
from sem_tools.programs.runtime import FitContext
from sem_tools.tables.frames import as_frame, copy_groups

LONG = 10**17 + 1
ARROW = pa.table(
    {
        "id": [LONG, None],
        "count": [3, None],
        "decimal_id": pa.array([Decimal(LONG), None], pa.decimal128(20, 0)),
        "longer_id": pa.array([Decimal(10**30 + 1), None], pa.decimal128(38, 0)),
        "price": [Decimal("1.50"), None],
        "day": [datetime.date(2024, 2, 29), None],
        "at": pa.array([0, None], pa.timestamp("us", "Europe/Berlin")),
        "flag": [True, None],
        "word": ["a", None],
        "level": pa.array(["a", None]).dictionary_encode(),
        "list": [[LONG, None], None],
        "struct": [{"é": [1.5]}, None],
    }
)
ROUTES = {
    "arrow": lambda: ARROW,
    "arrow-backed": lambda: ARROW.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pytest.importorskip("polars").from_arrow(ARROW),
}


@pytest.mark.parametrize("route", ROUTES)
def test_typed_tables_enter_whole(route):
    frame = as_frame(ROUTES[route]())
    assert frame.iloc[1].isna().all()
    assert frame["id"][0] == frame["decimal_id"][0] == LONG
    assert frame["longer_id"][0] == str(10**30 + 1)
    assert frame.dtypes[["count", "price", "flag", "word", "level"]].tolist() == [
        *(float, float, "boolean", "str", "category")
    ]
    assert frame["day"].dt.day[0] == 29 and frame["at"].dt.hour[0] == 1
    assert json.loads(frame["list"][0]) == [LONG, None]
    assert frame["struct"][0] == '{"é": [1.5]}'


def test_python_objects_enter_whole():
    cells = {"id": [LONG, np.nan], "huge": [10**30, None], "array": [np.arange(2000), None]}
    frame = as_frame(pd.DataFrame(cells, dtype=object))
    assert frame["id"][0] == LONG and frame["huge"][0] == str(10**30)
    assert json.loads(frame["array"][0]) == list(range(2000))


@pytest.mark.parametrize("dtype", [float, "Int64", "category", object, "float32"])
def test_a_number_has_one_text(dtype):
    text = as_text(pd.Series([7, None]).astype(dtype))
    assert text[0] == "7" and pd.isna(text[1])


def test_copies_share_an_inner_fold():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.normal(size=100), "b": rng.integers(0, 3, 100)})
    df = pd.concat([rows] * 3, ignore_index=True)
    assert (copy_groups(df) == np.tile(np.arange(100), 3)).all()
    for learn, fill in FitContext().inner_folds(df):
        assert not set(df["a"][learn]) & set(df["a"][fill])


@pytest.mark.parametrize(("columns", "levels"), [(3, 2), (1, 30), (2, 8)])
def test_equal_rows_of_coarse_columns_are_no_copies(columns, levels):
    df = pd.DataFrame(np.random.default_rng(0).integers(0, levels, (1000, columns)))
    assert (copy_groups(df) == np.arange(1000)).all()

"""Which columns of digits are numbers, and how their spelling is recorded."""

import pandas as pd
import pytest

from sem_tools import ReadOptions
from sem_tools.tables.reading import read_table


def read(tmp_path, separator=",", decimal=None, **columns):
    pd.DataFrame({"k": "k", **columns}).to_csv(tmp_path / "t.csv", index=False, sep=separator)
    return read_table(tmp_path / "t.csv", ReadOptions(decimal=decimal))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["1,2", "3,4"]),
        ("x", ["1,2", "9,12", "7"]),
        ("x", ["+14155550001", "+442071838750"]),
        ("x", ["1.1", "1.10", "2.0"]),
        ("version", ["3.9", "3.10", "3.11"]),
        ("x", ["1E5", "12E3"]),
        ("x", ["1E5", "204"]),
    ],
)
def test_lists_and_codes_keep_their_text(tmp_path, name, cells):
    reading = read(tmp_path, **{name: cells})
    assert reading.frame[name].tolist() == cells
    assert "`decimal`" in " ".join(reading.notes)


@pytest.mark.parametrize(
    ("cells", "settings", "values"),
    [
        (["1,2", "3,4"], {"separator": ";"}, [1.2, 3.4]),
        (["1,2", "3,4"], {"separator": "\t"}, [1.2, 3.4]),
        (["1,2", "3,4"], {"decimal": ","}, [1.2, 3.4]),
        (["1,2", "3,4"], {"other": ["2,05", "1,5"]}, [1.2, 3.4]),
        (["-1,2", "3,4"], {}, [-1.2, 3.4]),
        ([f"{n},5" for n in range(30)], {}, [n + 0.5 for n in range(30)]),
        (["1.5", "1.50", "2.05"], {}, [1.5, 1.5, 2.05]),
        (["1.10", "2.25"], {}, [1.1, 2.25]),
        (["+5", "-3"], {}, [5, -3]),
        (["1E+05", "2.5E3"], {}, [1e5, 2500]),
        (["1E5", "2E3"], {"decimal": "."}, [1e5, 2000]),
    ],
)
def test_numbers_are_still_numbers(tmp_path, cells, settings, values):
    assert read(tmp_path, x=cells, **settings).frame["x"].tolist() == values


def test_each_columns_spelling_is_recorded(tmp_path):
    assert read(tmp_path, a=["$1,200.50"], b=["12%"], c=["7"]).number_formats == {
        "a": {"decimal": ".", "symbol": "$", "group": ","},
        "b": {"decimal": ".", "symbol": "%", "group": ""},
        "c": {"decimal": ".", "symbol": ""},
    }
    assert read(tmp_path, ";", a=["1.200,5"]).number_formats == {
        "a": {"decimal": ",", "symbol": "", "group": "."}
    }

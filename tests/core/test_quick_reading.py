"""The quick ways through the reader give what the patterns and the forgiving splitter give."""

import csv
import hashlib
import io
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sem_tools.digests import digest
from sem_tools.tables import read_table, text_column
from sem_tools.tables.catalog import PACKED_AT_ONCE
from sem_tools.tables.delimited import Delimited
from sem_tools.tables.margins import NUMBER_OR_DATE
from sem_tools.tables.matching import matched
from sem_tools.tables.numbers import plain_numbers
from sem_tools.tables.regular import regular_grid
from sem_tools.tables.table import table_id
from sem_tools.tables.text_column import TextColumn

seeded = settings(derandomize=True, max_examples=200, deadline=None)


@seeded
@given(st.text("0159.,-+eEx ", min_size=1, max_size=6), st.sampled_from(".,"))
@example("5.e3", ".")
@example("0x10", ".")
@example("-01", ".")
@example("1.5", ",")
def test_a_late_cell_is_a_plain_number_just_if_it_is_written_as_one(cell, mark):
    cells = pa.array(["7"] * 60 + [None, cell, "0"], pa.large_string())[1:]
    numbers = plain_numbers(TextColumn("n", cells), mark)
    if re.fullmatch(rf"-?(0|[1-9]\d*)(\{mark}\d+)?(e[+-]?\d+)?", cell):
        assert numbers.to_pylist()[-3:] == [None, float(cell.replace(",", ".")), 0]
    else:
        assert numbers is None


@seeded
@given(
    st.lists(
        st.lists(st.text('ab ,"\r\n', max_size=4), min_size=3, max_size=3), min_size=1, max_size=4
    ),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", '"', "\r", ",", "\n"]),
    st.integers(0, 30),
)
def test_arrow_splits_text_as_the_forgiving_splitter_does_or_leaves_it(rows, ending, slip, place):
    csv.writer(file := io.StringIO(), lineterminator=ending).writerows(rows)
    text = (file.getvalue()[:place] + slip + file.getvalue()[place:]).encode()
    if (quick := regular_grid(text, b",")) is None:
        assert slip or re.search("[\r\n]", "".join(map("".join, rows)))
        return
    *columns, rest = Delimited.split(text, b",").grid()
    assert [cells.to_pylist() for cells in quick] == [c.fill_null("").to_pylist() for c in columns]
    assert rest.null_count == len(rest)


@seeded
@given(st.lists(st.none() | st.text(max_size=5), min_size=1, max_size=12))
def test_an_id_comes_from_the_hashes_that_pandas_gives_the_rows(texts):
    frame = pd.DataFrame({"text": pd.Series(texts, dtype="str"), "n": 1.5})
    frame["day"] = pd.Timestamp("2024-01-02", tz="UTC")
    rows = hashlib.sha256(pd.util.hash_pandas_object(frame, index=False).to_numpy()).hexdigest()
    assert table_id(frame) == "t" + digest(list(frame), [*map(str, frame.dtypes)], rows, length=10)


@pytest.mark.parametrize("time", ["", " 10:11", "T10:11:12.5", "T10:11:12Z", " 10:11:12+02:00"])
def test_iso_dates_are_those_that_pandas_reads(tmp_path, time):
    cells = [f"2024-02-0{day}{time}" for day in (1, 2)] + [None]
    pd.DataFrame({"at": cells, "n": 1}).to_csv(tmp_path / "t.csv", index=False)
    expected = pd.to_datetime(pd.Series(cells, name="at"), utc=time.endswith(("Z", ":00")))
    pd.testing.assert_series_equal(read_table(tmp_path / "t.csv").frame["at"], expected)


def test_columns_that_are_read_side_by_side_keep_their_order(tmp_path, monkeypatch):
    frame = pd.DataFrame(np.arange(600).reshape(30, 20)).add_prefix("n").assign(text="a")
    frame.to_csv(tmp_path / "t.csv", index=False)
    id = table_id(frame)
    monkeypatch.setattr(text_column, "SIDE_BY_SIDE_FROM_ROWS", 1)
    assert table_id(read_table(tmp_path / "t.csv").frame) == id


@settings(seeded, max_examples=40)
@given(st.lists(st.text("1aZ_ é", max_size=6), max_size=3))
def test_letters_match_alike_in_ascii_and_beyond(texts):
    cells = pa.array(texts, pa.large_string())
    expected = pc.match_substring_regex(cells, f"^(?:{NUMBER_OR_DATE})$")
    assert matched(cells, NUMBER_OR_DATE).equals(expected)


def test_text_is_found_across_the_parts_that_are_scanned():
    cells = pa.array(["a" * (text_column.SCANNED_AT_ONCE - 1), "\u00a0é"], pa.large_string())
    assert TextColumn("", cells).has_any("\u00a0".encode())
    assert not TextColumn("", cells).has_any("ä".encode())


def test_a_file_that_is_packed_in_parts_comes_back_whole(tmp_path, workspace):
    text = "n,word\n" + "".join(f"{n}.50,w{n}\n" for n in range(PACKED_AT_ONCE // 8))
    (tmp_path / "t.csv").write_text(text)
    table = workspace.load(tmp_path / "t.csv")
    assert (
        workspace.tables.original(table).written(table.frame, tmp_path / "o.csv")[0]
        == text.encode()
    )

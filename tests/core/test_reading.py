import gzip

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sem_tools import InputError, ReadOptions
from sem_tools.tables.query import run_query
from sem_tools.tables.reading import read_table

CLEAN = "zip,country,price,day,name\n01234,NA,1234.5,2024-01-13,Zoë\n99501,DE,2.25,2024-02-01,#2\n"
EXPECTED = pd.DataFrame(
    {
        "zip": ["01234", "99501"],
        "country": ["NA", "DE"],
        "price": [1234.5, 2.25],
        "day": pd.to_datetime(["2024-01-13", "2024-02-01"]),
        "name": ["Zoë", "#2"],
    }
)
GERMAN = "zip;country;price;day;name\r\n01234;NA;1.234,5;13.01.2024;Zoë\r\n99501;DE;2,25;01.02.2024;#2\r\n"


def read(tmp_path, content, name="t.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / name, ReadOptions(**options))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", CLEAN),
        ("T.CSV", CLEAN.encode("utf-8-sig")),
        ("t[1].csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("t.txt", CLEAN.replace(",", "\t").encode("utf-16")),
        ("t.csv", GERMAN.encode("cp1252")),
        ("t.csv", "Sales report\n\n" + CLEAN.replace("Zoë\n", "Zoë\n\n,,,,\n")),
        ("t.csv", "Sales report,,,,\n,,,,\n" + CLEAN),
        ("t.csv", CLEAN.replace(",", ", ")),
        ("t.csv", CLEAN.replace("\n", "\r\n", 1) + "Total,,1236.75,,\n"),
        ("t.csv", CLEAN.replace("2024-01-13", "1/13/2024").replace("2024-02-01", "2/1/2024")),
        ("t.csv", CLEAN.replace("2024-01-13", "13 Jan 2024").replace("2024-02-01", "1 Feb 2024")),
        ("t.csv", CLEAN.replace("1234.5", '"1,234.5"')),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_as_users_save_it_reads_like_the_clean_one(tmp_path, name, content):
    pd.testing.assert_frame_equal(read(tmp_path, content, name).frame, EXPECTED)


def test_excel_parquet_and_json_lines_read_alike(tmp_path):
    EXPECTED.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    EXPECTED.to_parquet(tmp_path / "t.parquet")
    EXPECTED.drop(columns="day").to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    for name in ("t.xlsx", "t.parquet", "t.jsonl"):
        frame = read_table(tmp_path / name).frame
        pd.testing.assert_frame_equal(frame, EXPECTED.drop(columns=["day"] * ("json" in name)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,d\n1,01/02/2024\n2,03/04/2024\n", "'01/02/2024' could have the day or the month"),
        ("a;b\n1.234;x\n2.500;y\n", "'1.234' could hold a decimal mark"),
        ("a,b,c\n1,2,3\n4,5,6,7\n8,9,0\n", "Data row 2 has more cells"),
        ("1.5,2.5\n3.5,4.5\n", "add a header"),
        ("a,b\n", "no rows"),
        ("", "empty"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_options_settle_what_is_ambiguous(tmp_path):
    frame = read(tmp_path, "a;d\n1.234;01/02/2024\n", decimal=",", dates="day_first").frame
    assert frame.iloc[0].tolist() == [1234, pd.Timestamp("2024-02-01")]


def test_missing_marks_are_announced_and_long_ids_keep_their_digits(tmp_path):
    reading = read(tmp_path, "n,id,long\nNA,9007199254740993,123456789012345678901\n2,,1\n")
    assert reading.notes == ["In 'n', 'NA' was read as missing."]
    assert reading.frame.iloc[0, 1:].tolist() == [9007199254740993, "123456789012345678901"]


@given(
    st.lists(st.floats(allow_nan=False), min_size=2, max_size=6),
    st.text('ab ,;"\n#é', max_size=8),
    st.sampled_from([",", ";", "\t"]),
)
def test_written_frames_come_back(tmp_path_factory, numbers, text, separator):
    frame = pd.DataFrame({"x": [0.5, *numbers], "text": f"<{text}>", "n": 1})
    written = frame.to_csv(index=False, sep=separator)
    pd.testing.assert_frame_equal(read(tmp_path_factory.mktemp("t"), written).frame, frame)


@pytest.mark.parametrize(
    "sql",
    [
        "from read_csv('{0}')",
        "from '{0}'",
        "copy data to '{0}2'",
        "select 1; select 2",
        "from EXPECTED",
    ],
)
def test_a_query_reaches_no_file_and_changes_nothing(tmp_path, sql):
    (tmp_path / "t.csv").write_text(CLEAN)
    with pytest.raises(InputError):
        run_query(sql.format(tmp_path / "t.csv"), {"data": EXPECTED}, 1000)
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]

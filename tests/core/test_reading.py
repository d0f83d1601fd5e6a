import csv
import gzip
import zipfile

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sem_tools import InputError, ProgramError, ReadOptions
from sem_tools.programs.program import Program
from sem_tools.tables import limits
from sem_tools.tables.query import run_query
from sem_tools.tables.reading import read_table
from sem_tools.tables.table import table_id
from sem_tools.tables.writing import write_table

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
        ("t.csv", CLEAN.replace("1234.5", '"$1,234.50"').replace("2.25", " $ 2.25 ")),
        ("t.csv", GERMAN.replace(",5;", ",50\u00a0€;").replace("2,25", "2,25 €").encode("cp1252")),
        ("t.csv", CLEAN.replace("1234.5", "123450%").replace("2.25", "225 %")),
        ("t.csv", CLEAN.replace("ë", "e\u0308")),
        ("t.csv", CLEAN.replace("name\n", "name\n,,EUR,,\n")),
        ("t.csv", "Place,,Sale,Time,\n" + CLEAN),
        ("t.csv", "Exported by,Sales,on Monday\n" + CLEAN),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_as_users_save_it_reads_like_the_clean_one(tmp_path, name, content):
    pd.testing.assert_frame_equal(read(tmp_path, content, name).frame, EXPECTED)


def test_excel_parquet_and_json_lines_read_alike(tmp_path):
    EXPECTED.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    EXPECTED.to_parquet(tmp_path / "t.parquet")
    EXPECTED.to_json(tmp_path / "t.jsonl.gz", orient="records", lines=True, date_format="iso")
    for name in ("t.xlsx", "t.parquet", "t.jsonl.gz"):
        pd.testing.assert_frame_equal(read_table(tmp_path / name).frame, EXPECTED)


def test_json_lines_keep_long_ids_and_name_doubtful_dates(tmp_path):
    lines = '\ufeff{"id": 9007199254740993, "date": "01/02/2024"}\n\n{"date": "03/02/2024"}\n'
    reading = read(tmp_path, lines, "t.jsonl")
    assert reading.frame.iloc[0].tolist() == [9007199254740993, "01/02/2024"]
    assert "`dates`" in reading.notes[0]
    assert "in quotes" in read(tmp_path, '{"price": "1.5"}', "t.jsonl").notes[0]


def test_a_table_keeps_the_id_that_it_had_in_the_first_release(tmp_path):
    content = (
        "n,x,ok,maybe,day,zip,text\n1,-0.5,TRUE,,2024-01-13,007,é\nNA,1e3,false,true,,12,12 kg\n"
    )
    assert table_id(read(tmp_path, content).frame) == "t4b2a43e0ef"


def column(tmp_path, cells, name="x", **options):
    reading = read(tmp_path, pd.DataFrame({"k": "k", name: cells}).to_csv(index=False), **options)
    return reading.frame[name].tolist(), " ".join(reading.notes)


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (["(1,200.50)", "3", "4.5-"], [-1200.5, 3, -4.5], "read as negative"),
        (["($5)", "$(6)", "-$7", "$-8", "$ -", "$1,200"], [-5, -6, -7, -8, 0, 1200], "currency $"),
        (["12.3%", "(5%)", "100%"], [0.123, -0.05, 1], "divided by 100"),
        (["12,5 EUR", "7 EUR"], [12.5, 7], "currency EUR"),
        ([45304, 45323], [45304, 45323], "serial dates"),
    ],
)
def test_a_spreadsheets_number_formats_are_read_and_named(tmp_path, cells, values, note):
    found, notes = column(tmp_path, cells)
    assert found == values
    assert note in notes


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        (["12 kg", "3.5 kg", "40g"], "units"),
        (["$5", "€6"], "units"),
        (["5%", "0.05"], "units"),
        (["(415)", "(212)"], "brackets"),
        (["1", "about 2", "3"], "data row 2"),
        (["13/01/24", "01/02/24"], "two-digit years"),
        (["2024-01-13", "01/02/2024"], "one spelling"),
        (["New York", "New\u00a0York"], "no-break spaces"),
        (["007", "012"], ""),
        (["NA", "DE"], ""),
    ],
)
def test_what_stays_text_is_named_and_not_quoted(tmp_path, cells, note):
    found, notes = column(tmp_path, cells)
    assert found == cells
    assert note in notes if note else not notes
    assert not any(cell in notes for cell in cells if len(cell) > 1)


@pytest.mark.parametrize("cell", ["01/02/24", "1.2.24", "1-Feb-24", "01/02/24 00:00"])
def test_the_option_dates_settles_two_digit_years(tmp_path, cell):
    assert column(tmp_path, [cell], dates="day_first")[0] == [pd.Timestamp("2024-02-01")]


def test_a_spreadsheets_errors_are_missing_values(tmp_path):
    reading = read(tmp_path, "a,b\nx,1\ny,#DIV/0!\n")
    assert reading.frame["b"].isna().tolist() == [False, True]
    assert reading.notes == ["In 'b', '#DIV/0!' was read as missing."]


@pytest.mark.parametrize("first", ["Al,unknown", ",NA", ",12 or so"])
def test_a_first_record_is_not_taken_for_units(tmp_path, first):
    assert len(read(tmp_path, f"name,age\n{first}\nBo,3\nCy,4\n").frame) == 3


def test_a_bomb_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ANY_EXPANSION_BYTES", 2**20)
    zeros = b"0,0\n" * 2**21
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/worksheets/sheet1.xml", zeros)
    for name in ("t.csv.gz", "t.jsonl.gz"):  # A reader that went on would meet the damaged end.
        (tmp_path / name).write_bytes(gzip.compress(zeros) + b"damaged")
    for name in ("t.xlsx", "t.csv.gz", "t.jsonl.gz"):
        with pytest.raises(InputError, match="more than 100 times its size"):
            read_table(tmp_path / name)


def test_each_limit_is_stated_in_its_refusal(tmp_path, monkeypatch):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="4 GiB"):
        read_table(tmp_path / "big.csv")
    EXPECTED.to_csv(tmp_path / "t.csv")
    EXPECTED.to_excel(tmp_path / "t.xlsx")
    EXPECTED.to_parquet(tmp_path / "t.parquet")
    EXPECTED.to_json(tmp_path / "t.jsonl", orient="records", lines=True, date_format="iso")
    monkeypatch.setattr(limits, "MAX_PARQUET_CELLS", 9)
    with pytest.raises(InputError, match="9 cells"):
        read_table(tmp_path / "t.parquet")
    monkeypatch.setattr(limits, "MAX_COLUMNS", 4)
    for path in tmp_path.glob("t.*"):
        with pytest.raises(InputError, match="the limit is 4"):
            read_table(path)
    with pytest.raises(ProgramError, match="50,000 characters"):
        Program(source="#" * 50_001).check_form()


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet", "t.jsonl"])
def test_a_damaged_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        read(tmp_path, gzip.compress(CLEAN.encode())[:10] + b"damaged" * 9, name, encoding="cp850")


@given(
    st.sampled_from(["=", "+", "-", "@", "\uff1d", " =", "\t", "\n="]), st.text("A1(,)", max_size=5)
)
def test_no_written_cell_or_name_starts_a_formula(tmp_path_factory, start, rest):
    text, path = f"{start}A{rest}", tmp_path_factory.mktemp("t") / "t.csv"
    write_table(pd.DataFrame({text: [text], "kind": pd.Categorical([text]), "n": [-1.5]}), path)
    with path.open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [[f"'{text}", "kind", "n"], [f"'{text}"] * 2 + ["-1.5"]]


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


def test_a_sum_of_whole_numbers_is_a_number():
    lines, _ = run_query("select sum(n), 1.5 from data", {"data": pd.DataFrame({"n": [2, 3]})}, 100)
    assert lines[1] == "[5, 1.5]"


def test_repeated_codes_are_not_called_numbers_with_units(tmp_path):
    assert not column(tmp_path, ["1Fam", "2Story", "1Fam", "Duplex"] * 20)[1]

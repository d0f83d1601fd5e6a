"""A cell that no step touched comes out as it went in, and the changes file lists all the others."""

import csv
import io
import json
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sem_tools import InputError, ReadOptions, Workspace
from sem_tools.applying import marked, write_result

STORED = Path(__file__).parents[1] / "stored" / "0.2.0"
ROWS = 4
SPELLINGS = [
    ["007", "12", ""],
    ["1.50", "2", "NA", "1e3"],
    ["$1,200.50", "($3.00)", "$ -"],
    ["+14155550001", "+49 151 2345 678"],
    ["13/01/2024", "25/12/2023", ""],
    ["2024-03-01T02:00:00+05:30", "2024-03-01T02:00:00Z"],
    ["TRUE", "false"],
    ["9007199254740993", ""],
    [" padded ", "Zoe\u0308", "=1+1", 'a "b"', "a,b;c\td", "two\r\nlines", ""],
]
ARROW_COLUMNS = [
    (pa.int64(), st.integers(-(2**63) + 1, 2**63 - 1)),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.float32(), st.floats(width=32, allow_nan=False)),
    (pa.decimal128(20, 2), st.decimals(-(10**17), 10**17, places=2)),
    (pa.list_(pa.int64()), st.lists(st.integers(0, 2**62), max_size=3)),
    (pa.struct({"a": pa.string()}), st.fixed_dictionaries({"a": st.text(max_size=3)})),
    (pa.dictionary(pa.int32(), pa.string()), st.sampled_from(["a", "=b"])),
    (pa.date32(), st.dates(date(1900, 1, 1), date(2100, 1, 1))),
    (pa.timestamp("ms", "Asia/Kolkata"), st.just(datetime(2024, 1, 1, tzinfo=UTC))),
    (pa.binary(), st.sampled_from([b"\xff", b"a"])),
    (pa.bool_(), st.booleans()),
]
JSON_VALUES = [
    st.integers(0, 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from(["13/01/2024", "25/12/2023"]),
    st.sampled_from([" a ", "e\u0308", "007"]),
    st.lists(st.integers(0, 2**62), min_size=1, max_size=2),
]


def column_of(cells):
    return st.lists(cells, min_size=ROWS, max_size=ROWS)


typed_columns = st.tuples(*(column_of(st.sampled_from(cells)) for cells in SPELLINGS))
some_rows = st.sets(st.integers(0, ROWS - 1))


def rewrite(path, out, change, **options):
    """The new file's bytes, the listed changes and the reply."""
    workspace = Workspace(path.with_name("home"))
    table, out = workspace.load(path, ReadOptions(**options)), path.with_name(out)
    written = write_result(workspace, table, change(table.frame), out)
    listed = [row for name in written.files[1:] for row in rows_of(Path(name).read_bytes())[1:]]
    return out.read_bytes(), listed, written


def rows_of(data):
    return list(csv.reader(io.StringIO(data.decode(), newline="")))


def renaming(rows):
    return lambda df: df.assign(key=df["key"].mask(df.index.isin(rows), "new"))


def keys(renamed=()):
    return ["new" if row in renamed else f"k{row}" for row in range(ROWS)]


def renamings(rows):
    return [[str(row + 1), "key", f"k{row}", "new"] for row in sorted(rows)]


@settings(max_examples=10)
@given(
    typed_columns,
    some_rows,
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([("", ""), ("# Made up, for a test\n\n", "\nSource: us")]),
)
def test_delimited_text_keeps_every_other_byte(
    tmp_path_factory, columns, rows, separator, newline, quoting, encoding, margins
):
    def file(first):
        text = io.StringIO()
        writer = csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting)
        writer.writerows([["key", *"aabcdefg", "h "], *zip(first, *columns, strict=True)])
        return text.getvalue().join(margins).encode(encoding)

    (path := tmp_path_factory.mktemp("t") / "t.csv").write_bytes(file(keys()))
    data, listed, _ = rewrite(path, "out.csv", renaming(rows), decimal=".")
    assert (data, listed) == (file(keys(rows)), renamings(rows))


@settings(max_examples=10)
@given(st.tuples(*(column_of(st.none() | cells) for _, cells in ARROW_COLUMNS)), some_rows)
def test_parquet_keeps_every_other_value_and_type(tmp_path_factory, columns, rows):
    pairs = zip(columns, ARROW_COLUMNS, strict=True)
    table = pa.table({str(kind): pa.array(cells, kind) for cells, (kind, _) in pairs})
    path = tmp_path_factory.mktemp("t") / "t.parquet"
    pq.write_table(table.append_column("key", [keys()]), path)
    data, listed, _ = rewrite(path, "out.parquet", renaming(rows))
    new, old = pq.read_table(pa.BufferReader(data)), pq.read_table(path)
    assert new.schema == old.schema
    assert (new.to_pydict(), listed) == (old.to_pydict() | {"key": keys(rows)}, renamings(rows))


@settings(max_examples=10)
@given(st.tuples(*(column_of(st.none() | cells) for cells in JSON_VALUES)), some_rows)
def test_json_lines_keep_every_other_value(tmp_path_factory, columns, rows):
    def records(first):
        return [
            dict(zip(["key", *"abcde"], r, strict=True)) for r in zip(first, *columns, strict=True)
        ]

    path = tmp_path_factory.mktemp("t") / "t.jsonl"
    path.write_text("\n".join(map(json.dumps, records(keys()))))
    data, listed, _ = rewrite(path, "out.parquet", renaming(rows))
    assert pq.read_table(pa.BufferReader(data)).to_pylist() == records(keys(rows))
    assert listed == renamings(rows)
    texts = [
        ["" if v is None else v if isinstance(v, str) else json.dumps(v) for v in record.values()]
        for record in records(keys(rows))
    ]
    assert rows_of(rewrite(path, "text.csv", renaming(rows))[0])[1:] == texts


@settings(max_examples=10)
@given(typed_columns, some_rows)
def test_a_sheet_keeps_every_other_cell(tmp_path_factory, columns, rows):
    path = tmp_path_factory.mktemp("t") / "t.xlsx"
    cells = {"key": keys(), **dict(zip("abcdefgh", columns, strict=False))}
    pd.DataFrame(cells | {"day": date(2024, 1, 13), "n": 2}).to_excel(path, index=False)
    data, listed, _ = rewrite(path, "out.csv", renaming(rows), decimal=".")
    wanted = pd.DataFrame(cells | {"key": keys(rows), "day": "2024-01-13", "n": "2"})
    assert (rows_of(data)[1:], listed) == (wanted.to_numpy().tolist(), renamings(rows))


@pytest.mark.parametrize(
    ("cells", "value", "text"),
    [
        (["19", "21"], 20.0, "20"),
        (["19", "21"], 20.5, "20,5"),
        (["1,50", "2,25"], 3.0, "3,00"),
        (["1.234,5 €", "2,5 €"], -2000.25, "-2.000,25 €"),
        (["12,5%", "7%"], 0.123, "12,3%"),
        (["TRUE", "FALSE"], True, "TRUE"),
        (["13.01.2024", "14.01.2024"], pd.Timestamp("2024-02-01"), "01.02.2024"),
        (["2024-01-13", "2024-01-14"], pd.Timestamp("2024-02-01 10:30"), "2024-02-01 10:30:00"),
        (
            ["2024-03-01T02:00+05:30"] * 2,
            pd.Timestamp("2024-01-01T00:00Z"),
            "2024-01-01T05:30+05:30",
        ),
        (["a", "=b"], "=c;d", '"\'=c;d"'),
    ],
)
def test_a_new_cell_is_spelled_like_its_column(tmp_path, cells, value, text):
    lines = f"v;x\n{cells[0]};0,5\n{cells[1]};1,5\n@;2,5\n"
    (tmp_path / "t.csv").write_text(lines.replace("@", ""), encoding="utf-8")
    data, listed, _ = rewrite(tmp_path / "t.csv", "out.csv", lambda df: df.fillna({"v": value}))
    assert (data.decode(), listed) == (lines.replace("@", text), [["3", "v", "", text.strip('"')]])


def test_the_same_value_in_another_type_is_no_change(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n20,x\n1.50,x\n7 kg,x\n")
    data, listed, written = rewrite(
        tmp_path / "t.csv", "o.csv", lambda df: df.assign(a=[20, 1.5, 7])
    )
    assert (data, listed) == (b"a,b\n20,x\n1.50,x\n7,x\n", [["3", "a", "7 kg", "7"]])
    assert "1 cell changed in 3 rows." in written.lines


def test_columns_and_rows_come_and_go_between_the_files_other_lines(tmp_path):
    old = 'Käse;;\r\nname;junk;kg;\r\n;;kg;\r\n"Al" B;x;1,5;\r\n\r\nBo;y;2\r\nCy\r\nTotal;;3,5;\r\nSource: us'
    (path := tmp_path / "t.csv").write_bytes(old.encode("cp1252"))

    def change(df):
        df = df.drop(columns="junk").assign(half=df["kg"] / 2)
        return marked(df, df[1:2].assign(kg=2.5))

    assert rewrite(path, "out.csv", change)[0].decode("cp1252") == (
        'Käse;;\r\nname;kg;half;synthetic;\r\n;kg;;;\r\n"Al" B;1,5;0,75;False;\r\n\r\nBo;2;1;False\r\n'
        "Cy;;;False\r\nBo;2,5;1;True\r\nTotal;3,5;;;\r\nSource: us"
    )
    data, _, written = rewrite(path, "pl.csv", lambda df: df.assign(town="Łódź"))
    assert "Bo;y;2;Łódź" in data.decode() and "UTF-8" in written.lines[0]
    tabs = b'name\tjunk\tkg\n"""Al"" B"\tx\t1,5\nBo\ty\t2\nCy\t\t\n'
    assert rewrite(path, "out.tsv", lambda df: df)[0] == tabs


def test_one_column_can_get_a_second(tmp_path):
    (path := tmp_path / "t.csv").write_text("remark\nfine\nwell, yes\nno\n")
    data = rewrite(path, "out.csv", lambda df: df.assign(n=1))[0]
    assert data == b'remark,n\nfine,1\n"well, yes",1\nno,1\n'


def test_parquet_keeps_the_type_of_a_changed_column_and_its_index(tmp_path):
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None], "Int16"),
            "mean": pd.array([1, None], "Int64"),
            "price": [Decimal("1234567890123456.78"), None],
            "kind": pd.Categorical(["a", None]),
            "day": [date(2024, 1, 1), None],
        }
    )
    fills = {"n": 2, "mean": 1.5, "price": 1 / 3, "kind": "b", "day": pd.Timestamp("2024-02-02")}
    for place, index in enumerate([pd.Index(["x", "y"], name="id"), pd.RangeIndex(2, name="id")]):
        frame.set_axis(index).to_parquet(path := tmp_path / f"{place}.parquet")
        data, listed, _ = rewrite(
            path,
            f"out{place}.parquet",
            lambda df: df.astype({"mean": float, "kind": "str"}).fillna(fills),
        )
        new = pd.read_parquet(io.BytesIO(data))
        assert new.index.equals(index) and new.index.name == "id"
        assert list(map(str, new.dtypes)) == ["Int16", "float64", "object", "category", "object"]
        assert new["price"].tolist() == [Decimal("1234567890123456.78"), Decimal("0.33")]
        assert [row[3] for row in listed] == ["2", "1.5", "0.33", "b", "2024-02-02"]
    text = rewrite(path, "out.csv", lambda df: df.assign(note="=x"))[0]
    assert rows_of(text)[1] == ["0", "1", "1", "1234567890123456.78", "a", "2024-01-01", "'=x"]
    more = rewrite(path, "more.parquet", lambda df: marked(df, df[:1]))[0]
    assert pd.read_parquet(io.BytesIO(more))["id"].tolist() == [0, 1, 0]


def test_text_goes_into_parquet_as_typed(tmp_path):
    (tmp_path / "a.png").touch()
    (path := tmp_path / "t.csv").write_text("file,name,x\na.png, e\u0308,1.50\na.png,,2\n", "utf-8")
    new = pq.read_table(pa.BufferReader(rewrite(path, "out.parquet", lambda df: df)[0]))
    assert new.to_pydict() == {"file": ["a.png"] * 2, "name": [" e\u0308", None], "x": [1.5, 2]}


def test_each_spelling_comes_out_through_a_chain_after_its_file_is_gone(tmp_path):
    texts = ["a,b,c\n1.50,x,y\n%s,%s,y\n", "a;b;c\n1,50;x;y\n%s;%s;y\n"]
    ids = []
    for text in texts:
        (tmp_path / "t.csv").write_text(text % ("NA", "old"))
        table = Workspace().load(tmp_path / "t.csv")
        ids.append(write_result(Workspace(), table, table.frame.fillna({"a": 2}), None).table)
    (tmp_path / "t.csv").unlink()
    for id, text, two in zip(ids, texts, ["2.00", "2,00"], strict=True):
        table, out = Workspace().table(id), tmp_path / f"{id}.csv"
        written = write_result(Workspace(), table, table.frame.replace("old", "new"), out)
        assert out.read_text() == text % (two, "new")
        assert Path(written.files[1]).read_text() == "row,column,before,after\n2,b,old,new\n"


def test_a_table_of_an_earlier_release_keeps_its_id_and_gains_its_cells(tmp_path):
    shutil.copytree(STORED / "workspace", tmp_path / "old")
    workspace, before = Workspace(tmp_path / "old"), set((tmp_path / "old/tables").iterdir())
    id = Workspace().load(STORED / "churn.csv").id
    assert tmp_path / f"old/tables/{id}.parquet" in before
    table = workspace.table(id)
    write_result(workspace, table, table.frame, tmp_path / "plain.csv")
    pd.testing.assert_frame_equal(Workspace().load(tmp_path / "plain.csv").frame, table.frame)
    (tmp_path / "t.csv").write_bytes(b"# Kept\n" + (STORED / "churn.csv").read_bytes())
    assert workspace.load(tmp_path / "t.csv").id == id
    write_result(workspace, table, table.frame, tmp_path / "typed.csv")
    assert (tmp_path / "typed.csv").read_bytes() == (tmp_path / "t.csv").read_bytes()


@pytest.mark.parametrize("ending", ["parquet", "zst"])
def test_loading_again_mends_a_damaged_copy(tmp_path, workspace, ending):
    def write():
        table = Workspace().table(id)
        write_result(Workspace(), table, table.frame, tmp_path / "out.csv")

    (path := tmp_path / "t.csv").write_text("a,b\n1,2.50\n")
    id = workspace.load(path).id
    next((workspace.home / "tables").glob(f"*.{ending}")).write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"damaged or gone; load t\.csv again"):
        write()
    Workspace().load(path)
    write()
    assert (tmp_path / "out.csv").read_text() == path.read_text()


def test_a_full_workspace_is_named_and_holds_no_half_copy(workspace, monkeypatch):
    def fill(self, path, **_):
        path.write_bytes(b"half")
        raise OSError(28, "")

    monkeypatch.setattr(pd.DataFrame, "to_parquet", fill)
    with pytest.raises(InputError, match=r"No space left.*SEM_TOOLS_HOME"):
        workspace.load(pd.DataFrame({"a": [1]}))
    assert not list((workspace.home / "tables").iterdir())

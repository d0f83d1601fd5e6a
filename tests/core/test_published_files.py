"""Files as offices publish them: with comments, titles, notes and stray quotes around the records."""

import json
import zipfile
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sem_tools import InputError, ReadOptions
from sem_tools.tables.reading import read_table

YEARS = pd.DataFrame({"year": range(1990, 1996), "place": list("ABCABC"), "n": range(6)})
NAMES = pd.DataFrame({"name": ["Al", "Bo Li", "Cy"], "town": ["Oslo", "Rome", "Lima"]})
WIDE = pd.DataFrame({"region": ["North", "South", "East"], "2019": [1, 2, 3], "2020": [4, 5, 6]})
ABOVE = [
    "",
    "# Free to use\n# Ask before you copy, sell, print or change them\n#\n",
    "# Revised, moved, dropped\n",
    "# Revised, dropped\n",
    '# He said, "no\n',
    "# a comment; with; semicolons\n" * 300,
    "Population by region, sex, and age\n\n",
    "People of the island, by town\n",
    "Table 1\nSheep: whole island, by day, in 1,000s, final, revised\n",
    '"Table 2: sheep, goats"\n\n',
]
BELOW = [
    "",
    '"---"\n"Dataset: made up"\n' + '"A line of the caveats."\n' * 20,
    "\nSource: Made-up office, 2020\n",
    "\nStatistics Utopia\n",
    '__________\n"Until 1900: north only\n\nFrom 1901: all."\n(c) Office, 2020\nAs of: today\n',
    "Source: a survey{pad}\n* provisional{pad}\n",
    "# End, at last, of the data\n",
    "Figures may not add up, because of rounding, to the totals, shown above.\n",
]


def read(tmp_path, content, name="t.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / name, ReadOptions(**options)).frame


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("table", [YEARS, NAMES, WIDE], ids=["years", "names", "wide"])
def test_what_lies_around_the_records_is_left_out(tmp_path, table, separator):
    records, pad = table.to_csv(index=False, sep=separator), separator * (table.shape[1] - 1)
    around = [*((text, "") for text in ABOVE), *(("", text) for text in BELOW)]
    around += [(ABOVE[1], BELOW[4]), (ABOVE[-2], BELOW[2]), (f"sep={separator}\r\n", "")]
    for above, below in around:
        frame = read(tmp_path, above + records + below.format(pad=pad))
        assert frame.to_dict("list") == table.to_dict("list"), (above, below)


@pytest.mark.parametrize(
    ("content", "names", "firsts"),
    [
        ("id,a,b\n1,x,y\n2,x,y\n3\n", "id a b", [1, 2, 3]),
        ("id,a,b\n1,x,y\n2,x,y\n\n3,,\nSource: us\n", "id a b", [1, 2, 3]),
        ("name,age\nAl,1\nBo,2\nCy Li\n", "name age", ["Al", "Bo", "Cy Li"]),
        ("name,age\nAl,1\nBo,2\nCy, 3\n", "name age", ["Al", "Bo", "Cy"]),
        ("film,n\nUp,1\nIt,2\nAlien: Covenant,\n", "film n", ["Up", "It", "Alien: Covenant"]),
        ("kind,n\nSink,1\nPipe,2\nSource,3\n", "kind n", ["Sink", "Pipe", "Source"]),
        ("a,b,c,d\n1,2\n3,4\n5,6,7,8\n9\n", "a b c d", [1, 3, 5, 9]),
        ("a,b\n1,2,\n3,4,,,\n", "a b", [1, 3]),
        ("a,b\r1,2\r3,4\r", "a b", [1, 3]),
        ("a,b\n1,2\n# moved, see above\n3,4\n", "a b", [1, 3]),
        ("hex,n\n#f00,1\n#0f0,2\n#00f\n", "hex n", ["#f00", "#0f0", "#00f"]),
        ("#,name\n1,Al\n2,Bo\n", "# name", [1, 2]),
        ("#id,name\nx,Al\ny,Bo\n", "#id name", ["x", "y"]),
        ("# Readings\n#year,mean\n1800,3\n1801,4\n", "#year mean", [1800, 1801]),
        ("#rank,name\n#1,Al\n#2,Bo\nout,Cy\n", "#rank name", ["#1", "#2", "out"]),
        ("a, b\n1, 5\n2, 6\n10,15\n11,16\n", "a b", [1, 2, 10, 11]),
        ("name, town\nAl,Oslo\nBo,Rome\n", "name town", ["Al", "Bo"]),
        ("Title,Sheep\nUnit,head\n\nyear,n\n1800,3\n1801,4\n", "year n", [1800, 1801]),
        ("a,b,c\nx,1,2\ny,3,4\n\nUnit,tonnes\nMade,2020\n", "a b c", ["x", "y"]),
        ("a,b\nx,1\ny\0,2\n", "a b", ["x", "y\0"]),
        ("Title,GDP\nCode,ABMI\nUnit,m\n1990,1\n1991,2\n1992,3\n", "Title GDP", [1990, 1991, 1992]),
        ("a,b\n---,---\n1,x\n2,y\n(2 rows)\n", "a b", [1, 2]),
        ("a,b\n1,x\na,b\n2,y\n", "a b", [1, 2]),
        ("Sheep, by day\na;b\n1;0,5\n2;1,5\nStand: 1.1.2020, 12:00\n", "a b", [1, 2]),
        ("# Made up\nv\n1\n2\n\nSource: us\n", "v", [1, 2]),
        ("name,n\n\nAl,2000\nBo,3\nCy,4\n", "name n", ["Al", "Bo", "Cy"]),
        ("tags,n\na;b,1\nc;d,2\n", "tags n", ["a;b", "c;d"]),
        ("name;x\nLi, Al;1,5\nWu, Bo;2,5\n", "name x", ["Li, Al", "Wu, Bo"]),
        ("price\n1,50\n2,05\n3\n", "price", [1.5, 2.05, 3]),
        ("remark\nfine\nwell, yes\nno\n", "remark", ["fine", "well, yes", "no"]),
        ('a,n\n"Old" mill,1\n5" nail,2\n"x,y",3\n', "a n", ['"Old" mill', '5" nail', "x,y"]),
        ('a,n\n"Old mill,1\nb,2\n"x,y",3\n', "a n", ['"Old mill', "b", "x,y"]),
        ('n,a\n1,"open\n2,b\n3,c\n', "n a", [1, 2, 3]),
    ],
)
def test_no_record_is_lost_or_made_up(tmp_path, content, names, firsts):
    frame = read(tmp_path, content)
    assert (list(frame), frame.iloc[:, 0].tolist()) == (names.split(), firsts)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('a,b,c\n1,"Old,2\n3,x,4\n5,12",6\n', "quote in line 2"),
        ('a,b,c\n1,x,2\n3,",4\n5,",6\n', "quote in line 3"),
        ("1800,-.17,.2\n1801,-.18,.3\n", "add a header"),
        ("2024-01-01,5,17\n2024-01-02,6,18\n", "add a header"),
        ("a,b\n1,2\n3,4\n\nc,d,e\n5,6,7\n", "more cells"),
        ("year  mean\n1800  3.5\n1801  3.6\n", "by spaces"),
        ('"a,b"\n"1,2"\n', "as one cell"),
        ("# A comment\n# and another\na,b\n", "no rows"),
        ("a,b\n1,é\n".encode("utf-16-le"), "`encoding`"),
        ("a,b\n1,é\n2,ü\n".encode() + b"3,\xe9\n", "line 4"),
        (b"a,b\n1,\x81\n", "`encoding`"),
    ],
)
def test_a_refusal_gives_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path, content)
    assert "/" not in str(refusal.value)


@pytest.mark.parametrize("cell", ["Acme™", "✓", "≥5", "x €"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_read_as_unicode(tmp_path, cell, encoding):
    assert read(tmp_path, f"n,v\n1,{cell}\n".encode(encoding))["v"].tolist() == [cell]


def test_notes_under_a_sheet_are_left_out(tmp_path):
    notes = pd.DataFrame({"year": [None, "Source: our survey", "1) Provisional"]})
    pd.concat([YEARS, notes]).to_excel(tmp_path / "t.xlsx", index=False)
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.xlsx").frame, YEARS)


@pytest.mark.parametrize("first", [2**53 + 1, 2**63 + 1, 10**25 + 1])
def test_long_ids_survive_every_route(tmp_path, first):
    ids = [first, None, first + 1]
    records = [{"k": "k", "id": id} for id in ids]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "t.csv").write_text("k,id\n" + "".join(f"k,{id or ''}\n" for id in ids))
    columns = {"decimal": pa.array([id and Decimal(id) for id in ids], pa.decimal128(30, 0))}
    if first < 2**64:
        columns["whole"] = pa.array(ids, pa.uint64() if first > 2**63 else pa.int64())
    for name, column in columns.items():
        pq.write_table(pa.table({"id": column}), tmp_path / f"t.{name}.parquet")
    pd.DataFrame({"k": "k", "id": [111, None, 222]}).to_excel(tmp_path / "short.xlsx", index=False)
    with (
        zipfile.ZipFile(tmp_path / "short.xlsx") as short,
        zipfile.ZipFile(tmp_path / "t.xlsx", "w") as book,
    ):
        for part in short.namelist():
            cells = short.read(part).replace(b">111<", b">%d<" % first)
            book.writestr(part, cells.replace(b">222<", b">%d<" % (first + 1)))
    for path in tmp_path.glob("t.*"):
        found = read_table(path).frame["id"].dropna().astype("str").tolist()
        assert found == [str(first), str(first + 1)], path.name

"""The same facts give the same values, however they arrive."""

import io
import json
import os
import pickle
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.pipeline import make_pipeline
from support import QUICK, imported, study_of

from sem_tools import InputError, Problem, ReadOptions, SideTable, Workspace, default_model
from sem_tools.export.module import render_module
from sem_tools.programs import recipes
from sem_tools.programs import templates as t
from sem_tools.programs.expressions import formula
from sem_tools.programs.inferring import without_values
from sem_tools.programs.program import Program
from sem_tools.programs.spec import InputSpec
from sem_tools.programs.table_templates import Aggregate
from sem_tools.programs.transformer import ProgramTransformer
from sem_tools.tables.frames import as_frame

ROWS = 120
Y = np.random.default_rng(1).integers(0, 2, ROWS)
BRANCHES = "branch,rent\n001,$1200\n002,$5.50\n017,($3)\n"
FEATURES = [
    formula(left="income", sign="*", right="rate"),
    t.TargetMean(by=("region", "branch")),
    t.Frequency(by=("note", "vip")),
    t.Frequency(by=("day",)),
    t.TextCount(column="note", what="length"),
    t.TextCount(column="phone", what="length"),
    t.DatePart(column="at", part="hour"),
    t.DateGap(start="day", end="at"),
    t.WordScore(column="note"),
    t.Scorecard(columns=("income", "age", "region", "branch", "note", "vip")),
    Aggregate(table="branches", on=(("branch", "branch"),), column="rent", statistic="sum"),
]
PROGRAM = recipes.program_for(FEATURES)


def text_of_file():
    rng = np.random.default_rng(0)
    at = pd.date_range("2024-03-25", periods=ROWS, freq="7h", tz="Europe/Oslo")
    columns = {
        "income": [f"${value:,.2f}" for value in rng.normal(5000, 3000, ROWS)],
        "rate": [f"{value:.1f}%" for value in rng.uniform(1, 30, ROWS)],
        "age": rng.integers(20, 70, ROWS),
        "debt": rng.choice(["1.5", "?", "", "20"], ROWS),
        "region": rng.choice(["NA", "EU", " AS "], ROWS),
        "branch": rng.choice(["001", "002", "017"], ROWS),
        "phone": rng.choice(["+14155550001", "+442071838750"], ROWS),
        "note": rng.choice(["late again", "paid", ""], ROWS),
        "vip": rng.choice(["TRUE", "false"], ROWS),
        "day": at.strftime("%d/%m/%Y"),
        "at": [moment.isoformat() for moment in at],
        "y": Y,
    }
    return pd.DataFrame(columns).to_csv(index=False)


TEXT = text_of_file()


def raw(**options):
    return pd.read_csv(io.StringIO(TEXT), **options).drop(columns="y")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("schema")


@pytest.fixture(scope="module")
def data(folder):
    (folder / "t.csv").write_text(TEXT)
    (folder / "branches.csv").write_text(BRANCHES)
    workspace = Workspace(folder / "home")
    sides = {"branches": SideTable(table=workspace.load(folder / "branches.csv").id)}
    table = workspace.load(folder / "t.csv").id
    return workspace.define(Problem(table=table, target="y", side_tables=sides)).data


@pytest.fixture(scope="module")
def export(data, folder):
    source = render_module({"p": PROGRAM}, data.setup_for([PROGRAM]), [])
    (folder / "features.py").write_text(source)
    return imported(folder / "features.py").Features


@pytest.fixture(scope="module")
def fitted(export, data):
    return export(data.tables).fit(data.X, Y)


def assert_same(got, want):
    """Value for value, in whichever types."""
    got = as_frame(got)
    cells = [f[list(want)].astype(object).to_numpy(na_value=None).tolist() for f in (got, want)]
    for ours, theirs in zip(*cells, strict=True):
        assert ours == [pytest.approx(c) if isinstance(c, float) else c for c in theirs]


ROUTES = {
    "read_csv": lambda X: raw(),
    "as text": lambda X: raw(dtype=str, keep_default_na=False),
    "spaces in the header": lambda X: raw().add_prefix(" "),
    "other order": lambda X: X.iloc[:, ::-1],
    "floats and objects": lambda X: X.astype({"age": float, "vip": object, "income": object}),
    "numbers as text": lambda X: X.astype({"age": str, "rate": str, "income": str, "vip": str}),
    "categories": lambda X: X.astype(dict.fromkeys(["age", "note", "branch"], "category")),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow-backed": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "local time": lambda X: X.assign(at=X["at"].dt.tz_convert("Asia/Tokyo").dt.as_unit("ns")),
    "python dates": lambda X: X.assign(day=X["day"].dt.date),
    "arrow": pa.Table.from_pandas,
    "polars": pl.from_pandas,
    "polars read_csv": lambda X: pl.read_csv(io.StringIO(TEXT)),
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_gives_the_same_values(export, data, fitted, route):
    X, sides = ROUTES[route](data.X), {"branches": pd.read_csv(io.StringIO(BRANCHES))}
    assert_same(fitted.transform(X, sides), fitted.transform(data.X))
    if route in ("read_csv", "as text", "other order", "categories", "polars"):
        assert_same(export(sides).fit(X, Y).transform(X), fitted.transform(data.X))


@pytest.mark.parametrize("route", [route for route in ROUTES if "csv" not in route][2:])
def test_the_default_model_takes_every_typed_route(data, route):
    model = default_model("binary", min_child_samples=2, **QUICK).fit(data.X, Y)
    assert (model.predict_proba(ROUTES[route](data.X)) == model.predict_proba(data.X)).all()


def test_one_json_row_with_a_null_anywhere(export, data):
    pipeline = make_pipeline(export(data.tables), default_model("binary", **QUICK)).fit(data.X, Y)
    row = json.loads(data.X.to_json(orient="records", date_format="iso"))[0]
    whole = pipeline[0].transform(X := data.X[:12])
    for name in X:
        batch = X.assign(**{name: X[name].convert_dtypes().mask(X.index == 0)})
        want = pipeline[0].transform(batch)
        assert pd.isna(want[name][0])
        assert_same(want[1:], whole[1:])
        for given in ({**row, name: None}, pd.DataFrame([{**row, name: None}])):
            assert_same(got := pipeline[0].transform(given), want[:1])
        assert (pipeline[1].predict_proba(got) == pipeline[1].predict_proba(want)[:1]).all()


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("income", "€1234"),
        ("income", "1234 or so"),
        ("age", "1,234"),
        ("age", pd.Timestamp("1934-01-01")),
        ("vip", 1234),
        ("at", 1234000000000),
        ("at", "1234000000000"),
        ("at", "2024-03-25 12:34"),
        ("at", pd.Timestamp("2024-03-25 12:34")),
        ("day", "12/34/2024"),
        ("day", "2024-03-25T12:34:00Z"),
        ("branch", 1.234e17),
    ],
)
def test_what_cannot_be_read_is_named_and_not_quoted(data, fitted, name, cell):
    with pytest.raises(ValueError, match=f"Column '{name}'") as refusal:
        fitted.transform(data.X[:1].assign(**{name: cell}))
    assert "34" not in str(refusal.value)
    assert refusal.value.__cause__ is None


def test_a_side_tables_fault_names_table_and_column(data):
    features = ProgramTransformer([PROGRAM], data.setup_for([PROGRAM]))
    with pytest.raises(InputError, match="'rent' of 'branches'"):
        features.fit(data.X, Y, {"branches": pd.DataFrame({"branch": [1], "rent": ["free"]})})


def from_file(workspace, tmp_path, columns, separator=","):
    """A transformer with no program, the table as it was read, and the file through read_csv."""
    frame = pd.DataFrame({name: np.resize(cells, ROWS) for name, cells in columns.items()})
    frame.assign(y=Y).to_csv(path := tmp_path / "t.csv", index=False, sep=separator)
    data = study_of(workspace, path).data
    return ProgramTransformer([], data.setup), data.X, pd.read_csv(path, sep=separator)


def test_decimal_commas(workspace, tmp_path):
    columns = {"price": ["1.234,5", "7"], "count": ["1.200", "13"]}
    features, X, given = from_file(workspace, tmp_path, columns, ";")
    assert_same(features.fit_transform(given.assign(count=X["count"])), X)
    assert features.transform({"price": "7.5", "count": "2.000"}).iloc[0].tolist() == [7.5, 2000]
    with pytest.raises(ValueError, match=r"'count'.*thousands"):
        features.transform(given)


@pytest.mark.parametrize(("as_text", "word"), [(False, "é"), (True, " e\u0301")])
def test_text_is_tidied_as_the_reader_tidied_it(workspace, tmp_path, as_text, word):
    (tmp_path / "t.csv").write_text("a,b\n" + "x, e\u0301\nx,\n" * 30, encoding="utf-8")
    table = workspace.load(tmp_path / "t.csv", ReadOptions(as_text=as_text))
    features = ProgramTransformer([], workspace.define(Problem(table=table.id)).data.setup)
    out = features.fit_transform(pd.read_csv(tmp_path / "t.csv", keep_default_na=False))
    assert out["b"][:2].fillna("gap").tolist() == [word, "gap"]


def test_codes_come_back_from_their_levels_or_are_refused(workspace, tmp_path):
    features, X, given = from_file(workspace, tmp_path, {"version": ["1.10", "1.1", "2.20"]})
    with pytest.raises(ValueError, match="'version'"):
        features.fit(given)
    assert features.fit(X).transform({"version": 2.2})["version"][0] == "2.20"
    for doubtful in (1.1, 3.1):
        with pytest.raises(ValueError, match="'version'"):
            features.transform({"version": doubtful})


def test_a_level_lost_among_true_gaps_is_refused(workspace, tmp_path):
    features, X, given = from_file(workspace, tmp_path, {"land": ["NA", "DE", ""], "n": [1]})
    assert features.fit(X).transform(X[2:3])["land"].isna().all()
    with pytest.raises(ValueError, match=r"'land'.*keep_default_na"):
        features.transform(given)


def test_one_rows_gap_leaves_the_other_rows_whole_numbers():
    source = "FEATURES = {'f': '.'}\ndef transform(df):\n    return {'f': df['n'].astype(str)}"
    namespace = {"__name__": __name__}
    exec(render_module({"p": Program(source=source)}, InputSpec(), []), namespace)
    features = namespace["Features"]().fit(pd.DataFrame({"n": [7, 8]}))
    out = features.transform(pd.DataFrame({"n": [7, None, 7.5, 8]}, index=[9, 9, 1, 0]))
    assert out["f"].fillna("").tolist() == ["7", "", "7.5", "8"]


def test_untouched_columns_come_out_as_they_went_in():
    frame = pl.DataFrame(
        {
            "id": [None, 10**17 + 1],
            "small": pl.Series([None, 1], dtype=pl.Int8),
            "price": pl.Series(["1.10", None]).cast(pl.Decimal(10, 2)),
            "day": pl.Series(["2024-01-01", None]).str.to_date(),
            "kind": pl.Series(["b", None], dtype=pl.Enum(["b", "a"])),
            "list": [[1, None], None],
            "struct": [{"a": 1}, None],
            "flag": [True, None],
            "nothing": [None, None],
        }
    )
    features = pickle.loads(pickle.dumps(ProgramTransformer().fit(frame)))
    assert (out := features.transform(frame)).schema == frame.schema
    assert out.equals(frame)
    for backed in (True, False):
        X = frame.drop("nothing").to_pandas(use_pyarrow_extension_array=backed).drop(columns="flag")
        pd.testing.assert_frame_equal(ProgramTransformer().fit_transform(X), X)


def test_kept_inputs_are_not_dropped_but_an_excluded_one_stays_hidden(data):
    program = recipes.program_for([FEATURES[0], t.Drop(columns=("income",))])
    setup = replace(data.setup_for([program]), hidden=["phone"], kept=["income"])
    out = ProgramTransformer([program], setup).fit_transform(data.X, Y)
    assert list(out) == [*data.X.columns.drop("phone"), "income_times_rate"]


def test_an_export_lists_no_level_and_in_schema_only_mode_no_piece_of_a_cell(data):
    def settings(mode=lambda spec: spec):
        source = render_module({"p": PROGRAM}, mode(data.setup_for([PROGRAM])), [])
        return source.partition("class Features")[2]

    assert not any(level in settings() for level in ("EU", "017", "paid", "4155"))
    assert all(piece in settings() for piece in ('"NA"', "$"))
    assert not any(piece in settings(without_values) for piece in ('"NA"', "$"))


ON_PANDAS_2 = """
import json, pandas as pd
from features import Features
assert pd.__version__.startswith("2")
X, sides = pd.read_csv("t.csv"), {"branches": pd.read_csv("branches.csv")}
features = Features(sides)
out = [features.fit_transform(X, X["y"]), *map(features.transform, json.load(open("rows.json")))]
pd.concat([part.iloc[:, -%d:] for part in out]).to_csv("out.csv", index=False)
assert not pd.get_option("future.infer_string")
"""


def test_pandas_2_gives_the_same_values(export, data, folder):
    if not (python := os.environ.get("SEM_TOOLS_PANDAS2_PYTHON")):
        pytest.skip("Set SEM_TOOLS_PANDAS2_PYTHON to a Python with pandas 2 and scikit-learn.")
    row = json.loads(data.X.to_json(orient="records", date_format="iso"))[0]
    rows = [{**row, name: None} for name in row]
    (folder / "rows.json").write_text(json.dumps(rows))
    script = [python, "-E", "-W", "error", "-c", ON_PANDAS_2 % len(FEATURES)]
    ran = subprocess.run(script, cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    features = export(data.tables)
    want = pd.concat([features.fit_transform(data.X, Y), *map(features.transform, rows)])
    assert_same(pd.read_csv(folder / "out.csv"), want.iloc[:, -len(FEATURES) :])

"""Reading a database, inferring its schema, and building rows from a question."""

import json
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
from shop import START, lapses, shop, shop_study

import sem_tools
from sem_cli import main
from sem_tools import InputError, Question
from sem_tools.problem import describe_links, in_days

TABLES = shop()
SCHEMA = [
    "data: customer_id -> customers",
    "customers: key id; region_id -> region; taken as always known",
    "items: order_id -> orders; product_id -> products; customer_id -> customers; known from placed",
    "orders: key id; customer_id -> customers; known from placed; total known from shipped; stars known from shipped",
    "prices: region_id -> region; known from week",
    "products: key id; taken as always known",
]
# No name says what links to what.
DECLARED = """
CREATE TABLE folk (n INTEGER PRIMARY KEY, plan TEXT);
CREATE TABLE visits (who INTEGER REFERENCES folk (n), seen TIMESTAMP, spent NUMERIC(8, 2), note TEXT);
INSERT INTO folk VALUES (1, 'free'), (2, NULL);
INSERT INTO visits VALUES (1, '2024-01-13 10:00:00', 2.5, 'a,"b"'), (2, '2024-02-14 11:30:00', NULL, NULL);
"""


def schema_of(workspace, database, rows=None, **options):
    rows = workspace.load(lapses(TABLES) if rows is None else rows)
    fields = workspace.link(
        rows, database, **{"target": "lapses", "time": "cutoff", "horizon": "30d", **options}
    )
    return describe_links(sem_tools.Problem(**fields)), fields


def test_keys_links_and_times_are_inferred_from_frames_and_from_a_folder(workspace, tmp_path):
    assert schema_of(workspace, TABLES)[0] == SCHEMA
    for place, (name, frame) in enumerate({**TABLES, "task": lapses(TABLES)}.items()):
        frame.to_csv(tmp_path / f"{name}.csv", index=False, sep=";,"[place % 2])
    lines, fields = schema_of(workspace, tmp_path)
    assert lines == SCHEMA and "'task' seems to hold labelled rows" in fields["notes"][0]


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "postgres"])
def test_declared_constraints_are_taken_and_nothing_is_written(workspace, tmp_path, request, kind):
    source = tmp_path / "shop.db"
    if kind == "sqlite":
        with closing(sqlite3.connect(source)) as db:
            db.executescript(DECLARED)
    elif kind == "duckdb":
        with duckdb.connect(source) as db:
            db.execute(DECLARED)
    else:
        with psycopg.connect(url := request.getfixturevalue("postgres")) as db:
            db.execute(f"CREATE SCHEMA declared; SET search_path = declared; {DECLARED}")
        source = f"{url}&options=-csearch_path%3Ddeclared"
    before = kind == "postgres" or source.read_bytes()
    rows = lapses(TABLES).rename(columns={"customer_id": "person"})
    lines, fields = schema_of(
        workspace, source, rows, corrections={"data": {"links": {"person": "folk"}}}
    )
    assert lines[1:] == [
        "folk: key n; taken as always known",
        "visits: who -> folk; known from seen",
    ]
    visits = workspace.table(fields["side_tables"]["visits"].table).frame
    assert visits.iloc[0].tolist() == [1, pd.Timestamp("2024-01-13 10:00"), 2.5, 'a,"b"']
    assert visits.iloc[1].isna().sum() == 2 and before in (
        True,
        kind == "postgres" or source.read_bytes(),
    )


def test_a_password_reaches_no_message_and_no_file(postgres, workspace, tmp_path, capsys):
    with psycopg.connect(postgres) as db:
        db.execute(f"CREATE SCHEMA secret; SET search_path = secret; {DECLARED}")
    lapses(TABLES).rename(columns={"customer_id": "who"}).to_csv(tmp_path / "rows.csv", index=False)
    table = workspace.load(tmp_path / "rows.csv").id
    words = ["define_problem", "--table", table, "--target", "lapses", "--time", "cutoff"]
    words += ["--corrections", json.dumps({"data": {"links": {"who": "folk"}}}), "--database"]
    url = f"{postgres}&options=-csearch_path%3Dsecret"
    assert main([*words, url]) == 0
    for wrong in (
        url.replace("zqx", "zqx2"),
        url.replace("zqx", "zqx%z"),
        url.replace("postgresql", "mysql"),
    ):
        assert main([*words, wrong]) == 1
    printed = "".join(capsys.readouterr())
    assert "authentication failed" in printed and "zqx" not in printed
    assert not any(
        b"zqx" in path.read_bytes() for path in workspace.home.rglob("*") if path.is_file()
    )


def test_what_a_snapshot_may_have_learned_later_is_left_out(workspace):
    last = TABLES["orders"].groupby("customer_id")["placed"].max().reindex(range(150))
    left = last.where(last < START + pd.Timedelta(days=250))
    customers = TABLES["customers"].assign(
        left_on=left, status=np.where(left.isna(), "active", "gone")
    )
    lines, _ = schema_of(workspace, {**TABLES, "customers": customers})
    assert lines[1].endswith("without left_on, status")
    lines, _ = schema_of(
        workspace, {**TABLES, "customers": TABLES["customers"].assign(lapses=left.notna())}
    )
    assert lines[1].endswith("without lapses")


def test_rows_link_to_events_by_a_shared_column_with_no_table_of_its_own(workspace):
    rows = lapses(TABLES).assign(shop=lambda df: "s" + (df["customer_id"] % 3).astype("str"))
    orders = TABLES["orders"].assign(shop=lambda df: "s" + (df["customer_id"] % 3).astype("str"))
    assert (
        schema_of(workspace, {"orders": orders}, rows)[0][0]
        == "data: customer_id -> customer; shop -> shop"
    )


def test_the_rows_may_themselves_be_what_other_tables_link_to(workspace):
    rows = TABLES["customers"][["id", "plan"]].assign(lapses=lambda df: df["id"] % 2)
    orders = TABLES["orders"][["id", "customer_id", "total"]]
    lines, _ = schema_of(workspace, {"orders": orders}, rows, time=None, horizon=None)
    assert lines == [
        "data: id -> customer",
        "orders: key id; customer_id -> customer; taken as always known",
    ]


def test_the_user_corrects_the_schema_and_is_told_of_mistakes(workspace):
    told = {"orders": {"known_at": {"stars": "shipped"}}, "prices": {"use": False}}
    lines, _ = schema_of(workspace, TABLES, corrections=told)
    assert lines[3].endswith("placed; stars known from shipped") and len(lines) == 5
    epochs = TABLES["prices"].assign(timestamp=1.7e8 + np.arange(172)).drop(columns="week")
    for options, message in [
        ({"corrections": {"order": {}}}, "no table 'order'"),
        ({"corrections": {"orders": {"key": "customer_id"}}}, "repeats"),
        ({"database": {**TABLES, "prices": epochs}}, "seems to say when"),
        ({"database": {"products": TABLES["products"]}}, "No column of the rows links"),
        ({"database": "nowhere.db"}, "no database at"),
        ({"time": None, "horizon": None}, "holds dated events"),
        ({"time": None}, "needs `time`"),
        ({"horizon": 30}, "length of time"),
        ({"horizon": "1m"}, "length of time"),
    ]:
        with pytest.raises(InputError, match=message):
            schema_of(workspace, **{"database": TABLES, **options})


def test_a_horizon_is_read_as_people_type_it():
    spans = ["14d", "14 D", "2w", "2 weeks", "14 days", "336h", pd.Timedelta(days=14)]
    assert {in_days(span, "horizon") for span in spans} == {14}


@pytest.mark.parametrize("days", [30, 45])
def test_no_fold_learns_a_label_that_is_not_yet_known(workspace, days):
    study = shop_study(workspace, TABLES, horizon=f"{days}d")
    cutoffs = study.data.X["cutoff"].to_numpy()
    inner = study.data.everything.inner_folds(study.data.X)
    for train, valid in [*study.evaluator.folds, (study.training_rows, study.sealed), *inner]:
        assert cutoffs[train].max() + np.timedelta64(days, "D") <= cutoffs[valid].min()


def test_a_question_gives_each_customer_seen_so_far_the_label_of_the_horizon(workspace):
    question = Question(
        entity="customers", period="28d", label="select coalesce(sum(o.total), 0) from Orders o"
    )
    fields = workspace.link(question, TABLES, target="spend", horizon="14d")
    rows, orders = workspace.table(fields["table"]).frame, TABLES["orders"]
    assert (
        rows["cutoff"].nunique() >= 9
        and rows["cutoff"].max() + pd.Timedelta(days=14) <= orders["placed"].max()
    )
    for cutoff, some in rows.groupby("cutoff"):
        assert set(some["customer_id"]) == set(orders["customer_id"][orders["placed"] < cutoff])
        coming = orders[orders["placed"].between(cutoff, cutoff + pd.Timedelta(days=14), "left")]
        due = some["customer_id"].map(coming.groupby("customer_id")["total"].sum()).fillna(0)
        assert np.allclose(some["spend"], due)
    for label, message in [
        ("DROP TABLE orders", "one SELECT"),
        ("SELECT nope FROM orders", "cannot be computed"),
    ]:
        with pytest.raises(InputError, match=message):
            workspace.link(
                question.model_copy(update={"label": label}), TABLES, target="y", horizon="14d"
            )


def tables_of(workspace, fields):
    return {name: workspace.table(side.table).frame for name, side in fields["side_tables"].items()}


def test_empty_files_are_left_out_and_a_bad_one_is_named(workspace, tmp_path):
    for name, frame in TABLES.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "calls.csv").write_text("customer_id,at\n")
    (tmp_path / "notes.csv").touch()
    TABLES["orders"][:0].to_parquet(tmp_path / "returns.parquet")
    lines, fields = schema_of(workspace, tmp_path)
    assert lines == SCHEMA
    assert fields["notes"][0] == "Left out as empty: 'calls', 'notes' and 'returns'."
    (tmp_path / "calls.csv").write_text("customer_id,at\n1,01/02/2024\n2,03/04/2024\n")
    with pytest.raises(InputError, match=r"In the table 'calls': .* the day or the month first"):
        schema_of(workspace, tmp_path)


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_binary_ids_link_and_pictures_are_ignored(workspace, tmp_path, kind):
    with closing((sqlite3 if kind == "sqlite" else duckdb).connect(tmp_path / "app.db")) as db:
        db.execute("CREATE TABLE customers (id BLOB, photo BLOB)")
        db.executemany(
            "INSERT INTO customers VALUES (?, ?)",
            [(bytes([200, n]), b"\xff" * 99) for n in range(9)],
        )
        db.commit()
    rows = pd.DataFrame({"customer_id": ["c801", "c802"], "cutoff": START, "lapses": [0, 1]})
    lines, fields = schema_of(workspace, tmp_path / "app.db", rows)
    assert lines[0] == "data: customer_id -> customers"
    assert tables_of(workspace, fields)["customers"]["photo"].isna().all()


def test_a_file_that_sqlite_imported_as_text_gets_its_types_back(workspace, tmp_path):
    orders = TABLES["orders"].assign(zip="01234")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        for name, frame in {**TABLES, "orders": orders}.items():
            frame.astype("str").mask(frame.isna(), "").to_sql(name, db, index=False)
    lines, fields = schema_of(workspace, tmp_path / "shop.db")
    assert lines[:3] == SCHEMA[:3]
    read = tables_of(workspace, fields)["orders"]
    pd.testing.assert_frame_equal(read, orders, check_dtype=False, check_exact=False)


@pytest.mark.parametrize(
    "spell",
    [
        lambda at: at.dt.as_unit("s").astype("int64"),
        lambda at: at.dt.as_unit("ms").astype("int64"),
        lambda at: at.dt.strftime("%Y%m%d").astype(int),
        lambda at: (
            at.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin").map(pd.Timestamp.isoformat)
        ),
    ],
)
def test_times_as_numbers_or_with_a_zone_make_history(workspace, spell):
    at = TABLES["orders"]["placed"].dt.normalize()
    visits = pd.DataFrame({"customer_id": TABLES["orders"]["customer_id"], "SEEN_DT": spell(at)})
    lines, fields = schema_of(workspace, {"visits": visits})
    assert lines[1].endswith("known from SEEN_DT")
    assert (tables_of(workspace, fields)["visits"]["SEEN_DT"] == at).all()
    spec = workspace.define(sem_tools.Problem(**fields)).data.setup.side_schemas["visits"]
    for fresh in (visits, visits.assign(SEEN_DT=at)):
        assert (spec.read(fresh, "visits", ValueError)["SEEN_DT"] == at).all()


def test_a_short_horizon_asks_for_the_zone_and_a_day_is_known_when_it_is_over(workspace):
    noon = pd.Timestamp("2024-06-02 12:00", tz="Asia/Tokyo")
    rows = pd.DataFrame({"user_id": [1, 2], "cutoff": noon, "lapses": [0, 1]})
    days = pd.DataFrame({"user_id": [1, 1, 2], "day": pd.Timestamp("2024-06-02")})
    database = {"days": days, "clicks": days.assign(day=pd.Timestamp("2024-06-02 13:00"))}
    for corrections, message in [({}, "Say in which zone"), ({"zone": "Mars"}, "not a time zone")]:
        with pytest.raises(InputError, match=message):
            schema_of(workspace, database, rows, horizon="1d", corrections={"data": corrections})
    told = {"data": {"zone": "Asia/Tokyo"}}
    read = tables_of(
        workspace, schema_of(workspace, database, rows, horizon="1d", corrections=told)[1]
    )
    assert [(read[name]["day"][0] - noon).total_seconds() / 3600 for name in database] == [12, 1]

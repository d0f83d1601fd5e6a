"""Features from linked tables are as of each row's time, in Python and in SQL."""

import shutil

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
from shop import every_summary, lapses, shop, shop_study
from support import imported

import sem_tools
from sem_cli import main
from sem_tools import Program, Question, Step, Trial
from sem_tools.blocks import run_sql
from sem_tools.export.sql import render_sql
from sem_tools.operators import AggFeatures
from sem_tools.programs.queries import as_python

TABLES = shop()
QUERY = """
-- units_30d: Recent buyers go on buying.
SELECT d.row_id, COALESCE(SUM(i.Units), 0) AS units_30d FROM data d LEFT JOIN items i
ON i.customer_id = d.customer_id AND i.placed < d.cutoff AND i.placed >= d.cutoff - INTERVAL 30 DAY
GROUP BY d.row_id
"""


@pytest.fixture(autouse=True)
def long_programs(monkeypatch):
    monkeypatch.setattr("sem_tools.programs.program.MAX_SOURCE_CHARACTERS", 10**6)


def features_of(study, step, tables, rows):
    transformer = study.transformer(Trial(steps=[step])).fit(rows, rows["lapses"])
    return transformer.transform(rows, tables)[list(step.program.literal("FEATURES"))]


def assert_same(found, expected):
    for name, due in expected.items():
        if due.dtype.kind == "O":
            assert found[name].fillna("").tolist() == due.fillna("").tolist(), name
        else:
            np.testing.assert_allclose(
                found[name].astype(float), due.astype(float), 1e-6, 1e-6, err_msg=name
            )


def test_nothing_at_or_after_a_cutoff_moves_an_earlier_feature(workspace):
    study, rows = shop_study(workspace, TABLES), lapses(TABLES)
    items, step = every_summary(study)
    assert {item.statistic for item in items} >= {
        "latest",
        "since",
        "std",
        "share",
        "distinct",
        "since_first",
    }
    assert any(item.path.via for item in items) and any(item.path.whole_days for item in items)
    cutoff, rng = rows["cutoff"].unique()[4], np.random.default_rng(1)
    orders, parts, prices = (TABLES[name].copy() for name in ("orders", "items", "prices"))
    later, unshipped = orders["placed"] >= cutoff, orders["shipped"] >= cutoff
    orders.loc[later, "customer_id"] = rng.integers(0, 150, later.sum())
    orders.loc[unshipped, ["total", "stars"]] = 1e15
    orders.loc[unshipped, "shipped"] += pd.Timedelta(days=2)
    parts.loc[parts["order_id"].isin(orders["id"][later]), ["units", "product_id"]] = 9
    prices.loc[prices["week"] >= cutoff.normalize(), "index"] = np.nan
    changed = {"orders": orders.sample(frac=1, random_state=0), "items": parts, "prices": prices}
    before, after = (features_of(study, step, tables, rows) for tables in (None, changed))
    earlier = rows["cutoff"] <= cutoff
    pd.testing.assert_frame_equal(before[earlier], after[earlier], rtol=1e-12)
    assert not before[~earlier].equals(after[~earlier])


def on_duckdb(sql, tables, request):
    with duckdb.connect() as db:
        for name, frame in tables.items():
            db.register(name, frame)
        return db.sql(sql).df()


def on_postgres(sql, tables, request):
    types = {"i": "bigint", "f": "float8", "b": "boolean", "M": "timestamp", "O": "text"}
    with psycopg.connect(request.getfixturevalue("postgres")) as db:
        for name, frame in tables.items():
            columns = ", ".join(f'"{c}" {types[dtype.kind]}' for c, dtype in frame.dtypes.items())
            db.execute(f'CREATE TEMP TABLE "{name}" ({columns})')
            with db.cursor().copy(f'COPY "{name}" FROM STDIN (FORMAT csv)') as copy:
                copy.write(frame.to_csv(index=False, header=False))
        found = db.execute(f"ANALYZE; SET jit = off; {sql}")
        while found.description is None:
            found.nextset()
        return pd.DataFrame(found.fetchall(), columns=[column.name for column in found.description])


def on_spark(sql, tables, request):
    spark = pytest.importorskip("pyspark.sql")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java.")
    folder = request.getfixturevalue("tmp_path")
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.shuffle.partitions": 1,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.warehouse.dir": str(folder),
    }
    with (
        spark.SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session
    ):
        for name, frame in tables.items():
            frame.to_parquet(folder / name, coerce_timestamps="us")
            session.read.parquet(str(folder / name)).createOrReplaceTempView(name)
        return pd.DataFrame([row.asDict() for row in session.sql(sql).collect()])


@pytest.mark.parametrize(
    ("dialect", "run"), [("duckdb", on_duckdb), ("postgres", on_postgres), ("spark", on_spark)]
)
def test_the_sql_gives_the_same_values(workspace, request, dialect, run):
    study, rows = shop_study(workspace, TABLES), lapses(TABLES)
    step = every_summary(study)[1]
    query = Step(name="query", operator=AggFeatures(), program=as_python(Program(source=QUERY)))
    expected = features_of(study, step, None, rows)
    expected["units_30d"] = run_sql(rows, study.data.tables, QUERY)
    sql = render_sql(
        study.data, [step, query], dict.fromkeys([*expected, "other"], "Why.\nNot SQL"), dialect
    )
    assert "written in Python: other" in sql
    found = run(sql, {**TABLES, "data": rows}, request)
    assert_same(found.sort_values(["cutoff", "customer_id"], ignore_index=True), expected)


def test_an_agents_query_is_confined_and_held_to_the_cutoff(workspace, confined):
    study = shop_study(workspace, TABLES)
    assert "items: order_id -> orders" in study.ask(study.add(AggFeatures())).text
    good, *bad = study.tell(
        [
            QUERY,
            QUERY.replace("i.placed < d.cutoff", "i.placed < d.cutoff + INTERVAL 20 DAY"),
            QUERY.replace("-- units_30d", "-- units"),
            "-- n: Why.\nSELECT row_id, (SELECT count(*) FROM read_csv('notes.csv')) AS n FROM data",
        ]
    )
    assert good.error is None
    assert good.gain(study.trial(0)) > 0.05 and good.ran_in != "process"
    for trial, words in zip(bad, ("own time or later", "a reason", "disabled"), strict=True):
        assert words in trial.error
    assert "units_30d" in study.judge(good).sql()


def test_the_example_ends_in_a_gain(tmp_path, capsys):
    assert main(["example", "--out", str(tmp_path / "out")]) == 0
    assert capsys.readouterr().out.startswith("Better") and (tmp_path / "out/features.sql").exists()


def test_improve_goes_from_a_question_to_an_export_that_needs_only_its_tables(tmp_path):
    question = Question(entity="customers", period="28d", label="SELECT count(*) = 0 FROM orders")
    tables = shop(customers=500)
    notes = pd.DataFrame({"customer_id": [1], "text": ["hello"]})
    result = sem_tools.improve(
        question, "lapses", horizon="28d", database={**tables, "notes": notes}
    )
    assert result.verdict == "better" and len(result.exported.features) <= 40
    folder, rows = result.export(tmp_path / "out"), result.study.data.table.frame
    assert "The tables and their links" in (folder / "report.html").read_text()
    features = imported(folder / "features.py").Features(tables).fit(rows, rows["lapses"])
    expected = features.transform(rows)
    pd.testing.assert_frame_equal(features.transform(rows[-1:]), expected[-1:])
    found = on_duckdb((folder / "features.sql").read_text(), {**tables, "data": rows}, None)
    found = found.sort_values(["cutoff", "customer_id"], ignore_index=True)
    assert_same(found, expected[[name for name in result.exported.features if name in found]])
    assert result.pipeline.predict_proba(rows[-5:]).shape == (5, 2)


@pytest.mark.parametrize("cutoffs", [4, 7])
def test_a_few_cutoffs_are_enough_and_their_intervals_have_width(workspace, cutoffs):
    rows = lapses(TABLES)
    rows = rows[rows["cutoff"].rank(method="dense") > 8 - cutoffs]
    when = {"time": "cutoff", "horizon": "28d", "workspace": workspace}
    result = sem_tools.improve(rows, "lapses", database=TABLES, **when)
    searched = result.trial.score.gain_over(result.study.trial(0).score)
    assert result.exported.features and result.evidence.gain.value > 0
    assert searched.low < searched.value - 0.01

"""The search, the backtest, the warnings and their files."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from surge_support import USAGE, fewer_refits  # noqa: F401 (a fixture for every test)

from sem_graphs import langchain_tools
from sem_graphs.surges import forecast_surges, rolling, simulated_log
from sem_graphs.surges.backtest import Scorer, backtest
from sem_graphs.surges.model import Calibration, SurgeModel
from sem_graphs.surges.studies import count_look
from sem_graphs.surges.tools import warn_of_surges
from sem_tools import InputError, Workspace
from sem_tools.operators import GenFeatures, Step
from sem_tools.programs.program import Program
from sem_tools.progress import Progress
from sem_tools.tools import compact_schema
from sem_tools.trials.trial import Trial

HOSTILE = '=HYPERLINK("x")<script>alert(1)</script>'
RATIO = """
import pandas as pd
FEATURES = {"cpus_each": "CPUs run ahead.", "size": "A category."}
def transform(df):
    return pd.DataFrame({
        "cpus_each": df["other_vcpus_peak"] / df["demand_peak"],
        "size": (df["demand_peak"] > 90).map({True: "large", False: "small"}),
    })
"""


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    """A run with no search, on a log with a name that is a formula and a script."""
    log = simulated_log(customers=5, days=70).replace({"simulated-01": HOSTILE})
    return forecast_surges(
        log, **USAGE, rounds=0, workspace=Workspace(tmp_path_factory.mktemp("home"))
    )


def test_nothing_is_found_once_the_precursor_is_taken_out():
    log = simulated_log(precursor=False)
    assert log["gpus"].equals(simulated_log()["gpus"])
    outlook = forecast_surges(log, **USAGE)
    assert len(outlook.study.trials()) > 5
    assert (outlook.backtest.verdict, outlook.trial.features) == ("nothing_found", {})
    assert outlook.backtest.methods["plain"].auc.value < 0.65


def test_no_later_label_or_row_reaches_a_forecast(quick):
    rows, origins = quick.rows, [30, 45, 60]
    frame = rows.frame.copy()
    frame.loc[rows.period >= 45, "surge"] = 1 - frame["surge"]
    frame.loc[rows.period > 45, list(rows.meanings)] *= 3
    before, after = (
        rolling.roll(version, rolling.plain, origins, Progress()).probabilities
        for version in (rows, replace(rows, frame=frame))
    )
    known = (rows.period >= 30) & (rows.period <= 45)
    assert np.array_equal(before[known], after[known])
    assert not np.allclose(before[rows.period > 45], after[rows.period > 45])


def test_the_backtest_is_on_the_sealed_periods_alone(quick):
    searched = quick.study.data.X["cut_off"].iloc[quick.study.training_rows]
    assert searched.max() < pd.Timestamp(quick.backtest.first)
    assert quick.backtest.rows == quick.study.sealed.sum()
    assert sum(band.rows for band in quick.backtest.calibration) == quick.backtest.rows


def test_each_new_set_of_features_spends_a_look(quick):
    steps = [
        Step(name="f", operator=GenFeatures(), program=Program(source=f"x = {n}"))
        for n in (1, 2, 1)
    ]
    trials = [Trial(steps=[step]) for step in steps]
    assert [count_look(quick.study, trial) for trial in trials] == [1, 2, 1]


def test_scores_ties_and_verdicts(quick):
    rows = quick.rows
    scorer, truth = Scorer(rows, rows.labelled & (rows.period > 5)), np.nan_to_num(rows.labels)
    noise = np.random.default_rng(0).random(len(truth))
    fair, perfect = (noise + 0.2 * truth) / 2, (noise + truth) / 2
    test = backtest(rows, scorer, {"searched": perfect, "plain": fair, "flat": 0 * truth}, 0.025)
    assert test.verdict == "better"
    assert test.methods["plain"].auc.value == pytest.approx(
        roc_auc_score(scorer.y, fair[scorer.judged])
    )
    assert test.methods["flat"].precision[3].value == pytest.approx(scorer.y.mean())
    days_with_one = pd.Series(scorer.y).groupby(scorer.period).max().mean()
    assert test.methods["searched"].precision[1].value == pytest.approx(days_with_one)
    harmed = backtest(rows, scorer, {"searched": fair, "plain": perfect}, 0.025)
    assert (harmed.verdict, harmed.used) == ("worse", "plain")
    assert (
        backtest(rows, scorer, {"searched": fair, "plain": fair}, 0.025).verdict == "no_clear_gain"
    )


def test_calibration_mends_overconfident_scores():
    rng = np.random.default_rng(0)
    odds = rng.normal(-3, 1, 20_000)
    true = 1 / (1 + np.exp(-odds))
    y, scores = rng.random(len(true)) < true, 3 * odds + 4
    found = Calibration.fit(scores, y, scores, y.mean()).probabilities(scores)
    assert np.abs(found - true).mean() < 0.005


def test_contributions_add_up_to_the_score(quick):
    table = quick.rows.table()
    X, _ = rolling.plain(table, table)
    model = SurgeModel().fit(X, table["surge"].to_numpy())
    rest = model.scores(X) - model.contributions(X).sum(axis=1)
    assert np.ptp(rest) < 1e-9 < np.ptp(model.scores(X))


def test_no_reason_counts_more_periods_than_the_log_has(quick):
    everyone = np.flatnonzero(quick.rows.upcoming)
    pushes = (quick.forecast.contributions * 0).assign(demand_since_surge=1.0)
    outlook = replace(quick, forecast=replace(quick.forecast, contributions=pushes))
    shown = {value for ((_, value, _),) in outlook.reasons(everyone)}
    assert "never in the log" in shown
    assert max(map(float, shown - {"never in the log"})) < quick.rows.log.periods


def test_files_keep_text_as_text_and_are_never_overwritten(quick, tmp_path):
    folder = quick.save(tmp_path / "out")
    table, page = pd.read_csv(folder / "warnings.csv"), (folder / "warnings.html").read_text()
    assert table["probability"].is_monotonic_decreasing
    assert (len(table), set(table["period"])) == (10, {"2026-03-12"})
    assert f"'{HOSTILE}" in set(table["entity"])
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert page.count("<svg") == 22
    for name in ("backtest.json", "memory.json"):
        assert json.loads((folder / name).read_text())["format_version"] == 1
    with pytest.raises(InputError, match="already exists"):
        quick.save(folder)


@pytest.mark.parametrize(
    ("days", "ratio", "message"), [(10, 1.1, "11 whole days"), (30, 9, "0 of 270 rows are surges")]
)
def test_a_log_that_cannot_be_learned_from_is_refused(days, ratio, message):
    with pytest.raises(InputError, match=message):
        forecast_surges(simulated_log(customers=5, days=days), **USAGE, ratio=ratio)


def test_an_agent_adds_features_and_gets_warnings_that_use_them(confined, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated_log(customers=15, days=40).to_csv("log.csv", index=False)
    tools = {tool.name: tool for tool in langchain_tools()}

    def call(name, **arguments):
        reply = tools[name].invoke(arguments)
        assert len(reply) < 5000 or name == "sem_gen_features"
        return json.loads(reply)

    assert len(json.dumps(compact_schema(warn_of_surges.arguments))) < 1500
    table = call("load_table", path="log.csv")["table"]
    first = call("warn_of_surges", log=table, **USAGE)
    assert len(first["warnings"]) == 10
    assert "demand_jump_rate" in call("sem_gen_features", study=first["study"])["brief"]
    (told,) = call("submit_programs", study=first["study"], programs=[RATIO], parent=0)["trials"]
    second = call("warn_of_surges", log="log.csv", **USAGE, trial=told["trial"])
    assert (second["study"], second["features"]) == (first["study"], ["cpus_each", "size"])
    assert "cpus_each = " in second["warnings"][0]
    assert "searched features" in second["summary"]
    assert (tmp_path / second["folder"] / "warnings.html").exists()
    for outside in ({"log": "../log.csv"}, {"out": "../out"}):
        assert "is outside" in tools["warn_of_surges"].invoke({"log": table, **USAGE, **outside})

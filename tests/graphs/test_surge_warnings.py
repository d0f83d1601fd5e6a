"""The search, the backtest, the warnings and their files."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.metrics import roc_auc_score
from surge_support import USAGE

from sem_graphs import langchain_tools
from sem_graphs.surges import forecast_surges, retrain_surges, simulated_log
from sem_graphs.surges.backtest import HeldOut, backtest
from sem_graphs.surges.forecast import forecast
from sem_graphs.surges.reasons import meanings
from sem_graphs.surges.search import choose_trial
from sem_graphs.surges.tools import warn_of_surges
from sem_graphs.surges.usage import Search
from sem_tools import InputError, Workspace
from sem_tools.progress import Progress
from sem_tools.tools import compact_schema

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


@pytest.fixture(scope="module")
def requests(tmp_path_factory):
    """Days with the same total, of which those with one large request come before a surge."""
    rng, records = np.random.default_rng(0), []
    for team, warned in enumerate(rng.random((24, 37)) < 0.15):
        for day in range(1, 37):
            sizes = [17, 1, 1, 1] if warned[day] else rng.permutation([4, 5, 5, 6])
            sizes = [*sizes, *[5, 5] * int(warned[day - 1])]
            records += [(team, day * 86_400 + 3600 * n, size) for n, size in enumerate(sizes)]
    log = pd.DataFrame(records, columns=["team", "at", "gpus"])
    usage = {"entity": "team", "time": "at", "quantity": "gpus", "kind": "events"}
    workspace = Workspace(tmp_path_factory.mktemp("home"))
    usage["until"] = 37 * 86_400
    return log, workspace, forecast_surges(log, **usage, rounds=1, workspace=workspace)


def test_the_database_search_finds_what_daily_totals_hide(requests):
    *_, outlook = requests
    test, verdict = outlook.backtest, outlook.study.judge(outlook.trial.id).evidence
    assert any("log_" in name for name in outlook.trial.features)
    assert (test.verdict, test.gain, verdict.look) == ("better", verdict.gain, 1)
    assert test.methods["searched"].auc.value == pytest.approx(verdict.result)
    assert test.methods["plain"].auc.value == pytest.approx(verdict.baseline)
    assert verdict.result > 0.95 > 0.8 > verdict.baseline


def test_features_from_the_log_are_carried_on_and_a_retired_one_stays_out(requests):
    log, workspace, outlook = requests
    later = retrain_surges(outlook, log, until=37 * 86_400, rounds=0, workspace=workspace)
    assert later.trial.features == outlook.trial.features
    memory = outlook.memory.model_copy(deep=True)
    memory.lessons.retired = [name for name in memory.features if "log_" in name][:1]
    trial, notes = choose_trial(workspace, outlook.study, Search(rounds=1), memory, Progress())
    assert not notes
    assert set(memory.features) - set(trial.features) == set(memory.lessons.retired)


def test_the_page_and_the_sentences_name_no_feature(requests, quick):
    for outlook, first_day in ((requests[-1], "day 9"), (quick, "2026-02-12")):
        page = re.sub(r"<style>.*?</style>|<[^>]*>", " ", outlook._repr_html_(), flags=re.S)
        assert first_day in page
        for text in (page, str(outlook), *outlook.warnings["why"]):
            assert not re.search(r"\w_\w|units of time|of log|this entity", text)
    said = meanings(quick.rows, {"x": "other_vcpus_peak per unit of demand_now."})["x"]
    assert said == "Peak vcpus in the last day per unit of gpus in use now"


def test_nothing_is_found_once_the_precursor_is_taken_out():
    log = simulated_log(precursor=False)
    assert log["gpus"].equals(simulated_log()["gpus"])
    outlook = forecast_surges(log, **USAGE)
    assert len(outlook.study.trials()) > 5
    assert (outlook.backtest.verdict, outlook.trial.features) == ("nothing_found", {})
    assert outlook.backtest.methods["plain"].auc.value < 0.65


def test_no_later_label_or_row_reaches_a_forecast(quick):
    later = quick.rows.frame["cut_off"] >= "2026-02-15"
    log = simulated_log(customers=5, days=70).replace({"simulated-01": HOSTILE})
    log.loc[log["day"] >= "2026-02-15", "gpus"] *= np.linspace(1, 3, 250) ** np.resize(
        [1, 2, 0], 250
    )
    other = forecast_surges(log, **USAGE, rounds=0)
    first = (quick.rows.frame["cut_off"][later] == "2026-02-15").to_numpy()[:250]
    before, after = (
        HeldOut(outlook.study, later[quick.rows.labelled].to_numpy()).forecasts(None)["plain"]
        for outlook in (quick, other)
    )
    assert np.array_equal(before[first], after[first])
    assert not np.allclose(before[~first], after[~first])


def test_the_backtest_is_on_the_sealed_periods_alone(quick):
    searched = quick.study.data.X["cut_off"].iloc[quick.study.training_rows]
    assert searched.max() < pd.Timestamp(quick.backtest.first)
    assert quick.backtest.rows == quick.study.sealed.sum()
    assert sum(band.rows for band in quick.backtest.calibration) == quick.backtest.rows


def test_scores_and_ties(quick):
    held = HeldOut(quick.study, quick.rows.period[quick.rows.labelled] > 20)
    noise = np.random.default_rng(0).random(len(held.y))
    fair, perfect = (noise + 0.2 * held.y) / 2, (noise + held.y) / 2
    method = held.method(fair, perfect)
    assert method.auc.value == pytest.approx(roc_auc_score(held.y, fair))
    assert method.lead.value == pytest.approx(1 - method.auc.value)
    assert held.method(0 * fair, perfect).precision[3].value == pytest.approx(held.y.mean())
    days_with_one = pd.Series(held.y).groupby(held.periods).max().mean()
    assert held.method(perfect, perfect).precision[1].value == pytest.approx(days_with_one)


@pytest.mark.parametrize(("word", "gain"), [("worse", 0.1), ("no_clear_gain", -0.01)])
def test_features_that_measured_as_a_loss_are_not_used(requests, word, gain):
    *_, outlook = requests
    verdict = outlook.study.judge(outlook.trial.id).evidence
    changes = {"verdict": word, "gain": verdict.gain.model_copy(update={"value": gain})}
    held = HeldOut(outlook.study, outlook.study.sealed)
    test = backtest(outlook.rows, held, outlook.trial, verdict.model_copy(update=changes))
    assert (test.verdict, test.used) == (word, "plain")


def test_a_contribution_is_the_odds_lost_at_the_typical_value(quick):
    made, ahead = quick.forecast, quick.rows.frame[quick.rows.upcoming]
    name = made.contributions.abs().sum().idxmax()
    usual = forecast(
        quick.study, quick.trial, quick.rows.frame, ahead.assign(**{name: made.typical[name]})
    )
    lost = logit(made.probabilities) - logit(usual.probabilities)
    assert np.ptp(lost) > 0.01
    assert np.allclose(lost, made.contributions[name])
    own = quick.rows.table().groupby(["entity", "region"])["demand_peak"].median()
    assert made.typical["demand_peak"].tolist() == own.tolist()


def test_no_reason_counts_more_periods_than_the_log_has(quick):
    pushes = (quick.forecast.contributions * 0).assign(demand_since_surge=1.0)
    outlook = replace(quick, forecast=replace(quick.forecast, contributions=pushes))
    shown = {reason.value for (reason,) in outlook.reasons(outlook.ranked())}
    shown.remove("it has not happened in the log")
    assert max(map(float, shown)) < quick.rows.log.periods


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
    # The verdict leaves out `size`, which adds nothing.
    assert (second["study"], second["features"]) == (first["study"], ["cpus_each"])
    assert "CPUs run ahead: " in second["warnings"][0]
    assert "searched features" in second["summary"]
    assert (tmp_path / second["folder"] / "warnings.html").exists()
    for outside in ({"log": "../log.csv"}, {"out": "../out"}):
        assert "is outside" in tools["warn_of_surges"].invoke({"log": table, **USAGE, **outside})

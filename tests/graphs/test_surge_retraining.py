"""Feedback, rewards and decay, through the example and the command."""

import json
import re
import runpy
from pathlib import Path

import pandas as pd
import pytest
from surge_support import USAGE

from sem_cli import main
from sem_graphs.surges import forecast_surges, retrain_surges, simulated_log
from sem_graphs.surges.feedback import corrected, read_feedback
from sem_graphs.surges.memory import Lessons
from sem_graphs.surges.review import Reviewer
from sem_graphs.surges.search import choose_trial
from sem_graphs.surges.usage import Search
from sem_tools import InputError, ReadOptions, Workspace
from sem_tools.programs.program import Program
from sem_tools.progress import Progress


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("SEM_TOOLS_HOME", str(folder / "home"))
        return runpy.run_path(str(Path(__file__).parents[2] / "examples/surges.py"))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    log = simulated_log(customers=5, days=40).replace(
        {"simulated-01": "=1+1", "simulated-02": "007"}
    )
    return forecast_surges(
        log, **USAGE, rounds=0, workspace=Workspace(tmp_path_factory.mktemp("home"))
    )


def precursors(names):
    return {name for name in names if "vcpus" in name}


def test_the_graph_finds_the_precursor(example):
    outlook = example["outlook"]
    assert precursors(outlook.trial.features)
    assert outlook.backtest.used == "searched"
    assert outlook.backtest.gain.value > 0.02
    assert outlook.backtest.methods["searched"].auc.value > 0.94
    assert outlook.backtest.calibration_error < 0.03
    assert outlook.backtest.brier < outlook.backtest.constant_brier
    assert "vcpus" in outlook.warnings["why"][0]


def test_a_precursor_that_stopped_working_is_retired_and_not_found_again(example):
    found, later = precursors(example["outlook"].trial.features), example["later"]
    assert found <= set(later.review.retired) <= set(later.memory.lessons.retired)
    assert not found & {name for trial in later.study.trials() for name in trial.features}
    assert later.review.adoption_rate == 0.5
    assert found <= set(later.memory.lessons.rewards)


def test_a_precursor_that_still_works_is_kept_and_its_periods_judge_nothing(example):
    outlook = example["outlook"]
    later = retrain_surges(outlook, simulated_log(days=80), rounds=0)
    kept = set(outlook.trial.features) - set(later.review.retired)
    assert precursors(kept)
    assert set(later.trial.features) == kept
    assert later.review.live_gain.low > 0
    assert later.backtest.verdict == "not_judged"
    assert "searched" not in later.backtest.methods


def test_rewards_follow_what_happened_and_what_was_acted_on(example):
    outlook, warned = example["outlook"], example["outlook"].memory.warned

    def reward(warnings, **said):
        answers = read_feedback(warnings.assign(**said), outlook.rows, warned, ReadOptions())
        review, _ = Reviewer(outlook.rows, outlook.memory, outlook.study, Progress()).review(
            answers
        )
        assert not review.retired
        return review.rewards[min(precursors(outlook.trial.features))]

    assert reward(outlook.top(5), happened="yes", acted="no") == pytest.approx(0.6)
    assert reward(outlook.top(5), happened="no", acted="yes") == pytest.approx(0.4)
    # The feature raised the first warnings, so it is their outcome that counts.
    assert reward(outlook.warnings, happened=outlook.warnings["rank"] <= 25) > 0.8


def test_what_users_say_happened_outranks_the_log(small):
    said = pd.DataFrame(
        {
            " Customer": "007",
            "Region": "east",
            "period": ["1/20/2026", "2/10/2026"],
            "Happened": "Y",
        }
    )
    answers = read_feedback(said, small.rows, small.memory.warned, ReadOptions())
    changed = corrected(small.rows, answers).frame.compare(small.rows.frame).index
    assert small.rows.frame.loc[changed, ["entity", "cut_off"]].to_numpy().tolist() == [
        ["007", pd.Timestamp("2026-01-20")]
    ]


@pytest.mark.parametrize("saved_as", ["2/10/2026", "10/02/2026", "2026-02-10 00:00:00", None])
def test_a_period_is_known_however_a_spreadsheet_respells_it(small, saved_as):
    said = small.top(1).assign(period=saved_as, acted=True)
    (answer,) = read_feedback(said, small.rows, small.memory.warned, ReadOptions())
    assert answer.period == pd.Timestamp("2026-02-10").timestamp()


def test_one_feature_of_a_program_can_be_retired(small, confined):
    source = (
        "FEATURES = {'old': 'Why.', 'sound': 'Why.'}\n"
        "def transform(df):\n    return {'old': df['age'] * 2, 'sound': df['phase'] % 2}\n"
    )
    changes = {"programs": [Program(source=source)], "lessons": Lessons(retired=["old"])}
    memory = small.memory.model_copy(update=changes)
    for _ in range(2):
        trial, notes = choose_trial(Workspace(), small.study, Search(rounds=0), memory, Progress())
        assert (list(trial.features), notes) == (["sound"], [])
        memory.programs = list(trial.programs.values())


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"acted": "perhaps"}, "yes, no or empty"),
        ({"acted": None}, "has no answer"),
        ({"acted": 1, "entity": "nobody"}, "Row 1 of the feedback matches no"),
        ({"acted": 1, "period": "2031-01-01"}, "Row 1 of the feedback matches no"),
        ({}, "happened or acted"),
    ],
)
def test_bad_feedback_is_named(small, cells, message):
    with pytest.raises(InputError, match=message):
        read_feedback(small.top(2).assign(**cells), small.rows, small.memory.warned, ReadOptions())


def test_a_missing_or_newer_memory_is_refused(small, tmp_path):
    with pytest.raises(InputError, match="folder that an earlier run wrote"):
        retrain_surges(tmp_path)
    stored = small.save(tmp_path) / "memory.json"
    with pytest.raises(InputError, match="pass the whole log"):
        retrain_surges(tmp_path)
    stored.write_text(stored.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(InputError, match="newer format"):
        retrain_surges(tmp_path)


def test_the_command_warns_and_retrains_on_its_own_csv(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["surges", "simulate", "all.csv", "--days", "16"]) == 0
    log = pd.read_csv("all.csv").replace({"simulated-01": "=1+1", "simulated-02": "007"})
    log[log["day"] < "2026-01-15"].to_csv("log.csv", index=False)
    options = [f"--{name}={value}" for name, value in USAGE.items()]
    assert main(["surges", "warn", "log.csv", *options, "--rounds=0", "--out=first"]) == 0
    _, heading, first, *_ = capsys.readouterr().out.splitlines()
    assert heading == "Likeliest surges in 2026-01-15:"
    assert re.fullmatch(r" 1\. .+ is \d+% likely to pass [\d.]+ gpus, after .+ day\.", first)
    sheet = pd.read_csv("first/warnings.csv", dtype=str)
    sheet.assign(happened="no", acted=["x"] * 20 + ["No"] * 60).to_csv(
        "said.csv", sep=";", index=False
    )
    log.to_csv("log.csv", index=False)
    assert main(["surges", "retrain", "first", "--feedback=said.csv", "--rounds=0", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [warning["rank"] for warning in result["warnings"]] == list(range(1, 11))
    assert (tmp_path / result["folder"] / "warnings.csv").exists()
    assert result["period"] == "2026-01-17"
    assert (result["review"]["answers"], result["review"]["adoption_rate"]) == (80, 0.25)

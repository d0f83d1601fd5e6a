"""What release 0.2.0 stored, kept byte for byte under tests/stored/0.2.0, still opens whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import feature, imported

import sem_tools
from sem_graphs.eureka import run_eureka
from sem_graphs.surges import retrain_surges
from sem_graphs.surges.backtest import Backtest
from sem_tools import Result, Workspace, tools
from sem_tools.programs.runner import needs_sandbox
from sem_tools.progress import Progress
from sem_tools.trials.verdict import judge

STORED = Path(__file__).parents[1] / "stored" / "0.2.0"
FACTS = json.loads((STORED / "facts.json").read_text())


@pytest.fixture
def stored(tmp_path):
    return Workspace(shutil.copytree(STORED / "workspace", tmp_path / "stored"))


@pytest.mark.parametrize("name", FACTS)
def test_trials_and_seals_are_as_they_were(stored, name):
    facts = FACTS[name]
    study = stored.study(facts["study"])
    for trial in facts["trials"]:
        trial[2] = trial[2].replace("stopped", "pruned")
    assert facts["trials"] == [
        [t.parent, t.author, t.status, t.score and t.score.value, list(t.features),
         [stage.program.source for stage in t.steps]]
        for t in study.trials()
    ]  # fmt: skip
    assert np.flatnonzero(study.sealed).tolist() == facts["sealed"]
    assert np.flatnonzero(study.seals.opened()).tolist() == facts["opened"]
    # There 0.2.0 ranked first a feature that Eureka had not kept.
    assert study.best().id == {"eureka": 1, "surges": 2}.get(name, facts["best"])
    builtin = (t.programs[t.step] for t in study.trials() if t.author == "builtin")
    assert not any(map(needs_sandbox, builtin))


@pytest.mark.parametrize("name", ["agent", "eureka"])
def test_a_verdict_and_its_export_stand(stored, confined, name):
    result = json.loads((STORED / name / "result.json").read_text())
    study = stored.study(result["study"])
    trial, frame = study.trial(result["trial"]), study.data.table.frame
    assert result.items() <= Result(study, trial, judge(study, trial)).to_dict().items()
    for features in (study.transformer(trial), imported(STORED / name / "features.py").Features()):
        out = features.fit_transform(frame, frame["y"])[:10]
        pd.testing.assert_frame_equal(out, pd.read_csv(STORED / name / "first-rows.csv"))


def test_a_study_goes_on_with_the_same_folds_and_the_next_look(stored, confined):
    study = stored.study(FACTS["agent"]["study"])
    (trial,) = study.tell([feature("df['b'] * df['a']")])
    assert trial.score == study.trial(1).score
    assert judge(study, trial).look == FACTS["agent"]["looks"] + 1


def test_the_same_file_and_problem_reopen_the_study(stored):
    study = stored.study(FACTS["agent"]["study"])
    assert stored.load(STORED / "churn.csv").id == study.problem.table
    assert stored.define(study.problem).id == study.id


def test_the_chain_of_cleaning_steps_gives_the_same_table(stored, confined, tmp_path):
    arguments = {"study": FACTS["cleaning"]["study"], "out": str(tmp_path / "again.csv")}
    tools.apply.run(tools.Call(stored, Progress()), arguments)
    expected = STORED / "shops-clean.csv"
    assert (tmp_path / "again.csv").read_text() == expected.read_text()
    shops = pd.read_csv(STORED / "shops.csv")
    out = imported(STORED / "cleaning" / "features.py").Features().fit_transform(shops)
    assert out.to_csv(index=False) == expected.read_text()
    filled = sem_tools.sem_fillna(column="city", workspace=stored).fit_transform(shops)
    assert filled["city"].equals(out["city"])


def test_an_eureka_search_resumes_from_its_checkpoint(stored):
    study = stored.study(FACTS["eureka"]["study"])
    outcome = run_eureka(study, rounds=3, candidates=3)
    assert [attempt.round for attempt in outcome.history][:7] == [1, 1, 1, 2, 2, 2, 3]
    assert outcome.kept[0].features == ["ratio_income_debt"]


def test_a_surge_run_can_be_retrained(stored):
    earlier = json.loads((STORED / "surges" / "memory.json").read_text())
    outlook = retrain_surges(STORED / "surges", STORED / "log.csv", rounds=0, workspace=stored)
    assert outlook.memory.features == earlier["features"]
    assert outlook.study.problem.table == stored.study(FACTS["surges"]["study"]).problem.table
    test = json.loads((STORED / "surges" / "backtest.json").read_text())
    assert test.keys() == outlook.to_dict().keys()
    assert Backtest(**test["backtest"]).model_dump(mode="json") == test["backtest"]
    assert (outlook.backtest.first, outlook.backtest.rows) == ("2026-02-16", 448)


def test_a_migrated_study_keeps_its_unstratified_group_folds(stored):
    assert stored.study(FACTS["agent"]["study"]).records.recall("stratified groups") is False
    frame = pd.DataFrame({"shop": np.repeat(np.arange(40), 10), "x": np.arange(400.0)})
    table = stored.load(frame.assign(y=frame["shop"] % 4 == 0))
    study = stored.define(sem_tools.Problem(table=table.id, target="y", group="shop"))
    study.records.remember("stratified groups", False)
    shops = frame["shop"].to_numpy()
    part = np.random.default_rng(0).permutation(40)[shops] % 5
    folds = study.folds_of(np.arange(400))
    assert [set(part[fold.valid]) for fold in folds] == [{0}, {1}, {2}, {3}, {4}]

"""The user gets the model with the features, and only features that earn their place."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from support import PRODUCT, churn, feature, study_of

import sem_tools
from sem_cli import main
from sem_tools import InputError
from sem_tools.operators import Choose
from sem_tools.programs.expressions import formula
from sem_tools.programs.recipes import program_for
from sem_tools.tools.feedback import report_trials

AB = program_for([formula("a", "*", "b")])
STANDALONE = """
import sys; sys.modules["sem_tools"] = sys.modules["skrub"] = None
import model, pandas as pd
rows = pd.read_csv("../rows.csv")
print(model.make_pipeline().fit(rows, rows["y"]).predict_proba(rows[:5])[:, 1].tolist())
"""


@pytest.fixture
def result(workspace, tmp_path):
    days = pd.Timestamp("2024-01-13") + pd.to_timedelta(np.arange(600) % 90, "D")
    churn(600).assign(day=days.strftime("%d/%m/%Y")).to_csv(tmp_path / "rows.csv", index=False)
    study = study_of(workspace, tmp_path / "rows.csv", never_new=["day"])
    study.tell([AB])
    (tuned,) = study.tell(["RANGES = {'num_leaves': [5]}"], Choose(tries=1), pruner=None)
    return study.judge(tuned)


def test_the_pipeline_is_what_the_verdict_scored(result):
    study, frame = result.study, result.study.data.table.frame
    assert result.pipeline[-1].num_leaves == 5
    train, sealed = frame.iloc[study.training_rows], frame[study.sealed]
    chances = clone(result.pipeline).fit(train, train["y"]).predict_proba(sealed)[:, 1]
    assert roc_auc_score(sealed["y"], chances) == pytest.approx(result.evidence.result)


def test_the_export_predicts_alike_by_command_by_pickle_and_from_source(result, tmp_path, capsys):
    folder, rows = result.export(tmp_path / "out"), pd.read_csv(tmp_path / "rows.csv", dtype=str)
    expected = result.pipeline.predict_proba(result.study.data.table.frame[:5])[:, 1]
    ran = subprocess.run(
        [sys.executable, "-c", STANDALONE], cwd=folder, capture_output=True, text=True
    )
    assert np.allclose(json.loads(ran.stdout or ran.stderr), expected, atol=1e-6)
    loaded = pickle.loads((folder / "pipeline.pkl").read_bytes())
    assert np.allclose(loaded.predict_proba(rows[:5])[:, 1], expected)

    # Alone, "01/02/2024" could be in January.
    new = rows.drop(columns="y")[19:21]
    (tmp_path / "new.csv").write_text("New customers\n" + new.to_csv(sep=";", index=False))
    assert main(["predict", str(folder), str(tmp_path / "new.csv")]) == 0
    text = (tmp_path / "new-predictions.csv").read_text()
    scored = pd.read_csv(
        tmp_path / "new-predictions.csv", sep=";", skiprows=int(text.startswith("New")), dtype=str
    )
    assert scored[list(new)].to_numpy().tolist() == new.to_numpy().tolist()
    assert np.allclose(scored["probability_yes"].astype(float), loaded.predict_proba(new)[:, 1])

    new.drop(columns="a").to_csv(tmp_path / "short.csv", index=False)
    for export, table, message in [
        (folder, "new.csv", "already exists"),
        (folder, "short.csv", "lacks the columns 'a'"),
        (tmp_path, "short.csv", "no export at"),
    ]:
        assert main(["predict", str(export), str(tmp_path / table)]) == 1
        assert message in capsys.readouterr().err


def test_the_report_has_the_plain_score_and_a_plot_of_each_feature(result):
    page = result._repr_html_()
    assert "The model on the plain columns" in page and "Share with y yes by a_times_b" in page


def test_a_drop_is_judged_apart_and_the_columns_stay(confined, workspace):
    study = study_of(workspace, frame := churn())
    kept, dropping = study.tell([PRODUCT, PRODUCT + "DROP = ['c', 'a']"], parent=0, pruner=None)
    assert dropping.value == kept.value and dropping.asked_drops == ["c", "a"]
    result = study.judge(dropping)
    assert result.verdict == "better" and "so they stay" in str(result)
    assert {"a", "c", "ab"} <= set(result.transformer.fit_transform(frame, frame["y"]))


def test_an_idle_feature_is_neither_judged_nor_exported(confined, workspace):
    study = study_of(workspace, frame := churn())
    both = PRODUCT.replace('{"ab"', '{"one": "None.", "ab"', 1).replace(
        '({"ab"', '({"one": 1, "ab"'
    )
    result = study.judge(study.tell([both])[0])
    assert result.evidence.left_out == ["one"] and list(result.exported.features) == ["ab"]
    assert "one" not in result.transformer.fit_transform(frame, frame["y"])


def test_a_model_in_a_column_is_called_one(confined, workspace):
    frame = (
        churn().drop(columns="id").assign(y=lambda df: df.a + df.b + df.c + df.d + np.sin(df.index))
    )
    study = study_of(workspace, frame)
    programs = [feature("df.a + df.b + df.c + df.d"), feature("df.a + df.b")]
    model, pair = study.tell(programs, parent=0, pruner=None)
    told = report_trials(study, [model, pair], study.trial(0)).trials
    assert "model of most other columns" in told[0].remarks[0] and not told[1].remarks
    assert "It is a model of most other columns" in study.judge(model)._repr_html_()


def test_a_short_time_budget_means_fewer_rows_and_still_a_verdict():
    said = []
    result = sem_tools.improve(churn(20_000), "y", time_budget=0.01, progress=said.append)
    assert (result.verdict, result.evidence.judged_rows) == ("no_clear_gain", 512)
    assert "time budget" in said[0] and "Screening features" not in said
    with pytest.raises(InputError, match="seconds above 0"):
        sem_tools.improve(churn(), "y", time_budget=-1)

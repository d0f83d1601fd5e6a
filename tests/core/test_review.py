"""Suspicions are listed, and decisions on them reach apply and the export."""

import json

import numpy as np
import pandas as pd
import pytest
from support import imported, study_of

from sem_tools import InputError, Workspace
from sem_tools import operators as ops
from sem_tools.export.result import export_unscored
from sem_tools.progress import Progress
from sem_tools.tools import Call, apply, review

WRONG = 120


def shops():
    """The first rows each have a wrong town of their own, and one has a near spelling."""
    zips = np.arange(1500) % 6
    towns = np.array(["Springfield", "Shelbyville", "Ogdenville"], dtype=object)[zips % 3]
    true = pd.DataFrame({"zip": [f"0{z}00" for z in zips], "town": towns, "n": np.arange(1500)})
    true["maker"] = np.random.default_rng(0).choice(["Portland Mills", "Acme"], 1500)
    true["town"] = true["town"].astype("str")
    dirty = true.copy()
    dirty.loc[: WRONG - 1, "town"] = [f"secret{row}z" for row in range(WRONG)]
    dirty.loc[200:202, "maker"] = "Portland Mils"
    return dirty, true


def cleaning(workspace, frame, *operators, target=None):
    study = study_of(workspace, frame, target=target)
    for operator in operators or [ops.Clean()]:
        assert study.write(None, study.add(operator)).error is None

    def call(tool, **arguments):
        return tool.run(Call(workspace, Progress()), {"study": study.id, **arguments})

    return study, call


def test_pages_list_each_unsealed_suspicion_once_and_the_file_lists_all(workspace, tmp_path):
    study, call = cleaning(workspace, shops()[0])
    lines, start = [], 0
    while start is not None:
        reply = call(review, rule="zip decides town", start=start)
        lines, start = lines + reply["suspicions"], reply.get("next_start")
    rows = np.flatnonzero(~study.sealed[:WRONG])
    assert [line.split('"')[3] for line in lines] == [f"secret{row}z" for row in rows]
    assert reply["rules"] == [f'"zip decides town": {WRONG} open']
    whole = pd.read_csv(call(review, out=str(tmp_path / "all.csv"))["files"][0], dtype=str)
    assert (whole["rule"] == "zip decides town").sum() == WRONG > len(rows)
    assert {line.split()[0] for line in lines} < set(whole["id"])


def test_decisions_replace_the_step_and_reach_apply_and_the_export(workspace, tmp_path):
    dirty, true = shops()
    study, call = cleaning(workspace, dirty)
    pd.testing.assert_frame_equal(workspace.table(call(apply)["table"]).frame, dirty)
    first, second = (line.split()[0] for line in call(review)["suspicions"][:2])
    kept, taken = np.flatnonzero(~study.sealed)[:2]
    assert call(review, accept=[second])["changed_cells"] == 1
    assert workspace.table(call(apply)["table"]).frame["town"][taken] == true["town"][taken]

    reply = call(review, accept=["zip decides town"], reject=[first])
    trial = study.trial(reply["trial"])
    assert (list(trial.programs), trial.ran_in) == (["sem_clean"], "process")
    assert (reply["changed_cells"], reply["suspected_cells"]) == (WRONG - 1, 3)
    expected = dirty.assign(town=true["town"].mask(true.index == kept, dirty["town"]))
    applied = call(apply, out=str(tmp_path / "new.csv"))
    pd.testing.assert_frame_equal(workspace.table(applied["table"]).frame, expected)
    assert len(pd.read_csv(applied["files"][1])) == WRONG - 1
    features = imported(export_unscored(study, trial, tmp_path / "out") / "features.py").Features()
    pd.testing.assert_frame_equal(features.fit_transform(dirty), expected)
    assert "secret" not in trial.programs["sem_clean"].source
    assert call(review, reject=["zip decides town"])["changed_cells"] == 1


def test_a_change_that_was_made_can_be_rejected(workspace):
    frame = pd.DataFrame({"name": ["La Salle"] * 30 + ["LaSalle"] * 9, "n": range(39)})
    _, call = cleaning(workspace, frame, ops.Refine(column="name"))
    assert call(review)["rules"] == ['"variant spelling in name": 9 made']
    call(review, reject=["variant spelling in name"])
    pd.testing.assert_frame_equal(workspace.table(call(apply)["table"]).frame, frame)


def test_each_decision_goes_to_the_step_that_raised_it(workspace):
    dirty, true = shops()
    _, call = cleaning(workspace, dirty, ops.Clean(columns=["town"]), ops.Refine(column="maker"))
    call(review, accept=["near spelling in maker", "zip decides town"])
    out = workspace.table(call(apply)["table"]).frame
    assert out["town"].tolist() == true["town"].tolist()
    assert out["maker"][200:203].tolist() == ["Portland Mills"] * 3


def test_a_wrong_decision_changes_nothing(workspace):
    study, call = cleaning(workspace, shops()[0])
    with pytest.raises(InputError, match="no rule or id 'nope'"):
        call(review, accept=["zip decides town", "nope"])
    with pytest.raises(InputError, match="both accepted and rejected"):
        call(review, accept=["zip decides town"], reject=["zip decides town"])
    with pytest.raises(InputError, match="nothing to review"):
        call(review, trial=0)
    assert len(study.trials()) == 2


def test_schema_only_mode_gives_rules_and_counts_alone(tmp_path):
    _, call = cleaning(Workspace(tmp_path / "own", schema_only=True), shops()[0])
    reply = call(review, accept=["near spelling in maker"])
    assert (reply["changed_cells"], reply["suspected_cells"]) == (3, WRONG)
    assert "suspicions" not in reply
    assert not any(value in json.dumps(reply) for value in ("secret", "ville", "Portland"))


def test_remarks_count_the_suspicions(workspace):
    dirty = shops()[0]
    study, _ = cleaning(workspace, dirty)
    (line,) = ops.Clean().remarks(study.best().programs["sem_clean"], dirty)
    assert line.startswith(f"{WRONG + 3} of these cells") and '"zip decides town"' in line

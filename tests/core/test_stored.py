"""What release 0.1.0 stored, kept byte for byte under tests/stored, still opens whole."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import imported

from sem_tools import Result, Workspace
from sem_tools.programs.runner import needs_sandbox
from sem_tools.trials.verdict import judge

STORED = Path(__file__).parents[1] / "stored" / "v1"
RESULT = json.loads((STORED / "export" / "result.json").read_text())


@pytest.fixture
def study(tmp_path):
    home = shutil.copytree(STORED / "workspace", tmp_path / "stored")
    return Workspace(home).study(RESULT["study"])


def test_a_study_keeps_its_trials_seal_and_verdict(study):
    assert [trial.author for trial in study.trials()] == ["none", "builtin", "agent"]
    assert not needs_sandbox(study.trial(1).programs["sem_gen_features"])
    assert (
        RESULT.items()
        <= Result(study, study.trial(1), judge(study, study.trial(1))).to_dict().items()
    )


def test_its_program_and_its_export_give_the_columns_that_they_gave(study):
    frame, expected = study.data.table.frame, pd.read_csv(STORED / "features.csv")
    exported = imported(STORED / "export" / "features.py").Features()
    for features in (study.transformer(study.trial(1)), exported):
        pd.testing.assert_frame_equal(features.fit_transform(frame, frame["y"])[:10], expected)

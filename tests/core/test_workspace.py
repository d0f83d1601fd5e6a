import sqlite3
from contextlib import closing

import pytest
from sklearn.linear_model import LogisticRegression
from support import PRODUCT, churn, study_of

from sem_tools import InputError, Problem, Result, Workspace
from sem_tools.storage import FORMAT_VERSION
from sem_tools.trials.verdict import judge


def test_a_study_opens_whole_in_a_new_workspace_object(workspace, confined):
    study = study_of(workspace, churn())
    (trial,) = study.tell([PRODUCT])
    before = Result(study, trial, judge(study, trial))
    again = Workspace().study(study.id)
    after = Result(again, again.best(), judge(again, again.best()))
    assert again.trials() == study.trials()
    assert (after.to_dict(), after.source()) == (before.to_dict(), before.source())


def test_your_own_estimator_is_asked_for_and_never_replaced(workspace):
    problem = Problem(table=workspace.load(churn()).id, target="y")
    study = workspace.define(problem, estimator=LogisticRegression())
    with pytest.raises(InputError, match="your own estimator"):
        Workspace().study(study.id).trials()
    assert Workspace().define(problem, estimator=LogisticRegression()).id == study.id


def test_a_newer_format_is_refused(workspace):
    with closing(sqlite3.connect(workspace.storage.path)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(InputError, match="upgrade sem-tools"):
        Workspace().study("s0")

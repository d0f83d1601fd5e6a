"""Small things that once gave a wrong value, a false finding or a traceback."""

import json
import sqlite3

import numpy as np
import pandas as pd
import pytest
from langchain_core.messages import AIMessage
from scripted import ScriptedModel
from sklearn.metrics import make_scorer, mean_absolute_error
from support import PRODUCT, churn, study_of

import sem_tools
from sem_tools import AuthorError, InputError, Problem, Workspace
from sem_tools.authors.chat import Source
from sem_tools.authors.conversation import _parse
from sem_tools.evaluation.target import read_target
from sem_tools.tables.query import run_query


def baseline_under(workspace, metric):
    table = workspace.load(churn(300).assign(y=lambda df: df["a"] * 3 + df["b"])).id
    problem = Problem(table=table, target="y", estimator="linear")
    if isinstance(metric, str):
        return workspace.define(problem.model_copy(update={"metric": metric})).trial(0).value
    return workspace.define(problem, metric=metric).trial(0).value


def test_a_scorer_is_run_whatever_its_name(workspace):
    def rmse(y, predicted):
        return mean_absolute_error(y, predicted)

    own = baseline_under(workspace, make_scorer(rmse, greater_is_better=False))
    assert own == pytest.approx(baseline_under(workspace, "mae"))


def test_a_scorer_may_read_the_rows_but_not_change_them(workspace):
    def truth_from_rows(model, X, y):
        return -np.abs(model.predict(X) - (X["a"] * 3 + X["b"])).mean()

    own = baseline_under(workspace, truth_from_rows)
    assert own == pytest.approx(baseline_under(workspace, "mae"))
    with pytest.raises(InputError, match="rows other than those given"):
        baseline_under(workspace, lambda model, X, y: model.predict(X.assign(a=0)).mean())


@pytest.mark.parametrize(("positive", "code"), [("1", 1), ("0", 0), ("1.0", 1), ("true", 1)])
def test_the_positive_class_is_found_beside_a_missing_label(positive, code):
    target = read_target(pd.Series([0, 1] * 30 + [None], name="y"), None, positive)
    assert target.labels[1] == code


@pytest.mark.parametrize(
    "wording",
    [
        "<think>FEATURES looks like {name: reason}.</think>\n%s",
        "%s\nFEATURES is {name: reason}.",
        'First I had {"source": "x = 1"}, and {"a": 1}. Better:\n```json\n%s\n```',
    ],
)
def test_an_answer_is_found_among_other_braces(wording):
    assert _parse(AIMessage(wording % json.dumps({"source": PRODUCT})), Source).source == PRODUCT


def test_a_search_in_which_no_program_ran_is_an_error(workspace, confined):
    model = ScriptedModel(script=lambda _: AIMessage("Sorry, I cannot."))
    with pytest.raises(AuthorError, match=r"No program .* ran"):
        sem_tools.optimize(study_of(workspace, churn(200)), model, steps=2)


def test_a_query_gives_every_digit():
    sql = "select 123456789.25::double, 1234567890123456.78::decimal(20, 2), 0.1::decimal(3, 2)"
    lines, _ = run_query(sql, {}, 4000)
    assert json.loads(lines[1]) == [123456789.25, "1234567890123456.78", 0.1]


def test_a_damaged_workspace_gets_a_way_out(tmp_path):
    (tmp_path / "studies.sqlite").write_text("x" * 5000)
    with pytest.raises(InputError, match=r"is damaged\. Restore it .* SEM_TOOLS_HOME"):
        Workspace(tmp_path).load(churn(60))


@pytest.mark.parametrize(
    ("pragma", "message"),
    [("max_page_count = 1", "disk is full"), ("query_only = 1", "write access")],
)
def test_a_full_or_read_only_workspace_gets_a_way_out(workspace, monkeypatch, pragma, message):
    records, connect = study_of(workspace, churn(200)).records, sqlite3.connect

    def limited(*arguments, **options):
        db = connect(*arguments, **options)
        db.execute(f"PRAGMA {pragma}")
        return db

    monkeypatch.setattr(sqlite3, "connect", limited)
    with pytest.raises(InputError, match=message):
        records.remember("large", "x" * 10**6)

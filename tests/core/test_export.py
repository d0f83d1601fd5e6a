import ast
import builtins
import json
import pickle
import subprocess
import symtable
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from support import PRODUCT, QUICK, churn, feature, imported, study_of

from sem_tools import InputError, Result, SideTable, blocks, default_model
from sem_tools.export.module import render_module
from sem_tools.export.renaming import renamed
from sem_tools.export.result import module_source
from sem_tools.operators import Select
from sem_tools.programs import recipes, templates
from sem_tools.programs.expressions import formula
from sem_tools.programs.linker import link
from sem_tools.programs.spec import InputSpec
from sem_tools.trials.verdict import judge

WITH_SIDE_TABLE = '''
"""Uses labels, a block, a side table and names that the support code has too."""
import pandas as pd
from sem_tools.blocks import look_up, target_means
FEATURES = {"ab": "Their product.", "rate": "Churn by <b>city</b>.", "size": "Inhabitants."}
class Step: pass
def as_frame(columns): return pd.DataFrame(columns)
def fit(df, y):
    return target_means(df, y, ["city"])
def transform(df, state, tables):
    sizes = tables["cities"].set_index("city")["size"]
    return as_frame({"ab": df.a * df.b, "rate": look_up(df, state), "size": df.city.map(sizes)})
'''
CITIES = pd.DataFrame({"city": ["Oslo", "Lima", "Pune"], "size": [0.7, 10.0, 7.0]})


def result_of(study, source):
    (trial,) = study.tell([source])
    assert trial.error is None
    return Result(study, trial, judge(study, trial))


@pytest.fixture
def result(workspace, confined):
    sides = {"cities": SideTable(table=workspace.load(CITIES).id)}
    return result_of(study_of(workspace, churn(), side_tables=sides), WITH_SIDE_TABLE)


def test_the_export_reproduces_the_studys_scores(result, tmp_path):
    features = imported(result.export(tmp_path / "out") / "features.py").Features
    pipeline = make_pipeline(features(tables={"cities": CITIES}), default_model("binary", **QUICK))
    X, study = churn(), result.study
    y = X.pop("y")
    folds = [(fold.train, fold.valid) for fold in study.evaluator.folds]
    held_out = [(study.training_rows, np.flatnonzero(study.sealed))]
    whole = make_pipeline(study.transformer(result.trial), pipeline[-1])  # With its idle feature.
    scores = [
        *cross_val_score(whole, X, y, cv=folds, scoring="roc_auc"),
        *cross_val_score(pipeline, X, y, cv=held_out, scoring="roc_auc"),
    ]
    assert scores == pytest.approx([*result.trial.score.folds, result.evidence.result], abs=1e-12)
    assert cross_val_predict(pipeline, X, y, cv=2, method="predict_proba").shape == (1200, 2)


def test_the_export_scores_one_row_with_fresh_side_tables(result, tmp_path):
    (tmp_path / "f.py").write_text(module_source(result.study, result.trial, []))  # With "size".
    features = imported(tmp_path / "f.py").Features()
    X = churn().set_axis(range(5000, 6200))
    features = pickle.loads(pickle.dumps(features.fit(X, X["y"], tables={"cities": CITIES})))
    row = features.transform(X[:1].drop(columns="y"), tables={"cities": CITIES.assign(size=99.0)})
    assert (list(row.index), row["size"].item()) == ([5000], 99.0)
    assert list(row) == list(features.get_feature_names_out())
    assert "y" not in row
    assert features.transform(pl.from_pandas(X))["ab"].to_list() == list(X.a * X.b)
    with pytest.raises(ValueError, match=r"lacks the columns \['a'\]"):
        features.transform(X.drop(columns="a"))


def test_the_export_runs_where_sem_tools_cannot_be_imported(result, tmp_path):
    folder = result.export(tmp_path / "out")
    churn().to_csv(folder / "x.csv", index=False)
    CITIES.to_csv(folder / "c.csv", index=False)
    script = (
        "import sys, pandas as pd; sys.modules.update(sem_tools=None, sem_sandbox=None)\n"
        "from features import Features; X = pd.read_csv('x.csv')\n"
        "print(Features({'cities': pd.read_csv('c.csv')}).fit_transform(X, X.y).shape)"
    )
    ran = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert ran.stdout.strip() == f"(1200, {6 + len(result.exported.features)})", ran.stderr


def test_result_and_report_carry_the_verdict(result, tmp_path):
    folder = result.export(tmp_path / "out")
    summary, page = (
        json.loads((folder / "result.json").read_text()),
        (folder / "report.html").read_text(),
    )
    assert summary["verdict"] == "better"
    assert (
        0
        < summary["interval"][0]
        < summary["result"] - summary["baseline"]
        < summary["interval"][1]
    )
    assert summary["rows_used"] == {"table": 1200, "training": 900, "judged": 300}
    assert max(summary["features"], key=lambda f: f["contribution"])["name"] == "ab"
    assert "transform: df.a * df.b" in page
    assert "&lt;b&gt;city" in page
    assert not any(mark in page for mark in ("<b>city", "<script", "http:", "https:"))


def test_nothing_is_overwritten(result, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        result.export(tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"
    assert not (tmp_path / "features.py").exists()


def test_after_worse_the_input_is_left_as_it_is(workspace, confined, tmp_path):
    result = result_of(study_of(workspace, churn(), Select()), "KEEP = ['c']")
    X = churn()
    y = X.pop("y")
    assert (result.verdict, result.study.candidate()) == ("worse", result.trial)
    exported = imported(result.export(tmp_path / "out") / "features.py").Features()
    for transformer in (result.transformer, exported):
        pd.testing.assert_frame_equal(transformer.fit_transform(X, y), X)


def test_after_no_clear_gain_the_candidate_is_marked_unproven(workspace, confined):
    result = result_of(study_of(workspace, churn()), feature("df['c'] * 2"))
    assert result.verdict == "no_clear_gain"
    assert "# UNPROVEN" in result.source()
    assert 'df["c"] * 2' in result.source()


def test_two_programs_share_one_file(workspace, confined, tmp_path):
    study = study_of(workspace, X := churn())
    study.tell([PRODUCT])
    source = feature("df['ab'].abs()") + "from numpy import abs as pd2"
    (trial,) = study.tell([source], step="absolute")
    result = study.judge(trial)
    features = imported(result.export(tmp_path / "out") / "features.py").Features()
    assert features.fit_transform(X, X["y"])["f"].equals((X.a * X.b).abs())


def test_renaming_follows_scopes():
    source = """
import math as m
k = 2  # kept
def f(k=k): return k + g()
def g():
    global k
    return [k for k in (1,)][0] + len(f"{k!r}") + m.floor(k)
class C:
    k = 5
    def h(self): return k
out = f(k=10), f(), C.k, C().h()
"""
    before, after = {}, {}
    exec(source, before)
    exec(renamed(source, {"k": "k_1", "f": "f_1", "C": "C_1", "m": "m_1"}), after)
    assert after["out"] == before["out"]
    assert not {"k", "f", "C", "m"} & set(after)
    assert renamed("k = 1  # kept\n", {"k": "k_1"}) == "k_1 = 1  # kept\n"


@given(st.text(min_size=1, max_size=12) | st.sampled_from(['"""', "STATE", "a\\", "x\nimport os"]))
def test_any_column_name_stays_text(name):
    other = name + "2"
    items = [formula(left=name, sign="*", right=other), templates.Frequency(by=(name,))]
    programs = {"sem_gen_features": recipes.program_for(items, [name, other])}
    source = render_module(programs, InputSpec(inputs=[name, other]), [name])
    namespace = {"__name__": __name__ if __name__ in sys.modules else "support"}
    exec(compile(ast.parse(source), "features.py", "exec"), namespace)
    out = namespace["Features"]().fit_transform(pd.DataFrame({name: [2, 3], other: [5, 7]}))
    assert out.iloc[:, 2:].to_numpy().tolist() == [[10, 0.5], [21, 0.5]]


def test_every_block_links_with_all_that_it_uses():
    for block in blocks.__all__:
        source = link([block, "Chain", "run_confined"]).source
        table = symtable.symtable(source, "linked", "exec")
        defined = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_local()}
        scopes = [table]
        for scope in scopes:
            scopes += scope.get_children()
        used = {s.get_name() for scope in scopes for s in scope.get_symbols() if s.is_global()}
        assert used - defined - set(dir(builtins)) == set(), block

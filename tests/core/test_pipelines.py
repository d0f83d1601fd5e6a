import pickle
import subprocess
import sys

import pandas as pd
import pytest
import skrub
from scripted import ScriptedModel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from support import PRODUCT, churn, feature, imported

import sem_tools
from sem_tools import ProgramError, dataops
from sem_tools.pipelines import PipelineStudy

pytestmark = pytest.mark.usefixtures("confined")

CITIES = pd.DataFrame({"city": ["Oslo", "Lima", "Pune"], "size": [0.7, 10.0, 7.0]})
PROGRAMS = {
    "new columns": PRODUCT,
    "aggregate tables": feature(
        "df['city'].map(tables['cities'].set_index('city')['size'])", name="size"
    ),
    "realistic new rows": "def augment(df, y, k, rng):\n    return df[:k], y[:k]",
    "Give ranges": "RANGES = {'max_depth': [1, 6]}",
    "columns to keep": "KEEP = ['a', 'b']",
}


def author():
    return ScriptedModel(
        script=lambda prompt: {"source": next(p for k, p in PROGRAMS.items() if k in prompt)}
    )


def pipeline(model, everything=False):
    data, cities = skrub.var("data", churn(600)), skrub.var("cities", CITIES)
    X = data.drop(columns="y").skb.mark_as_X().skb.set_description("One row is one customer.")
    y = data["y"].skb.mark_as_y()
    X = dataops.apply(
        X,
        sem_tools.sem_agg_features(table="cities", on={"city": "city"}, model=model),
        y=y,
        tables={"cities": cities},
    )
    X = dataops.apply(X, sem_tools.sem_gen_features(model=model), y=y).drop(columns="city")
    tree = DecisionTreeClassifier(max_depth=5, random_state=0)
    if not everything:
        return X.skb.apply(tree, y=y)
    X, y = dataops.apply(X, sem_tools.sem_augment(k=5, model=model), y=y)
    return dataops.apply(X, sem_tools.sem_choose(estimator=tree, tries=4, model=model), y=y)


def test_code_is_written_once_and_replayed_in_every_fold():
    model, X = author(), churn(600).drop(columns="city")
    y = X.pop("y")
    steps = make_pipeline(
        sem_tools.sem_gen_features("Churn", model=model), DecisionTreeClassifier(max_depth=5)
    )
    assert cross_val_score(steps, X, y, cv=3, error_score="raise").mean() > 0.85
    assert len(model.prompts) == 1
    assert len(pickle.loads(pickle.dumps(steps.fit(X, y))).predict(X[:1])) == 1


def test_your_agent_can_write_a_steps_program():
    X = churn(300)
    y = X.pop("y")
    assert "Find churn" in sem_tools.sem_gen_features("Find churn").brief(X, y)
    with pytest.raises(ProgramError, match="to fit"):
        sem_tools.sem_gen_features(program=feature("df['a'].rank()")).fit(X, y)


def test_selection_takes_one_call_and_is_a_skrub_selector():
    step = sem_tools.sem_select("the first two", model=(model := author())).fit(X := churn(100))
    assert (list(skrub.selectors.select(X, step.selector_)), len(model.prompts)) == (["a", "b"], 1)
    assert len(step.transform(X[:1].loc[[0] * 50])) == 50


def test_a_dataops_pipeline_calls_no_model_until_it_is_fitted():
    built = dataops.with_context(pipeline(model := author(), everything=True))
    assert (len(built.skb.preview()), model.prompts) == (600, [])
    learner = built.skb.make_learner().fit(built.skb.get_data())
    assert len(model.prompts) == 4
    assert all(
        "classification by DecisionTreeClassifier" in p and "one customer" in p
        for p in model.prompts
    )
    fresh = churn(200, seed=1)
    assert (learner.predict({"data": fresh, "cities": CITIES}) == fresh["y"]).mean() > 0.85
    assert len(model.prompts) == 4


def test_optimize_takes_a_pipeline():
    found = sem_tools.optimize(pipeline(None), model := author(), steps=6)
    assert "sem_gen_features" in found.best.programs
    assert 'tables["cities"]' in model.prompts[0] + model.prompts[1]
    assert found.judge().verdict == "better"
    learner, fresh = found.pipeline.skb.make_learner(fitted=True), churn(200, seed=1)
    assert (learner.predict({"data": fresh, "cities": CITIES}) == fresh["y"]).mean() > 0.85


LEARNER = """
import pickle, pandas as pd, test_features
test_features.test_the_features_are_as_they_were_exported()
given = pd.read_pickle("given.pkl")
print((pickle.load(open("pipeline.pkl", "rb")).predict(given) == given["data"]["y"]).mean())
"""


def test_a_pipelines_search_is_exported_as_a_learner_and_a_class_for_each_step(tmp_path):
    study = PipelineStudy(pipeline(None), None, None, folds=2)
    for name, key in (
        ("sem_agg_features", "aggregate tables"),
        ("sem_gen_features", "new columns"),
    ):
        (trial,) = study.tell([PROGRAMS[key]], name, len(study.trials()) - 1, pruner=None)
    folder, fresh = study.judge(trial).export(tmp_path / "out"), churn(200, seed=1)
    assert (folder / "test_features.json").read_text().count('"expected"') == 2
    pd.to_pickle(given := {"data": fresh, "cities": CITIES}, folder / "given.pkl")
    ran = subprocess.run(
        [sys.executable, "-c", LEARNER], cwd=folder, capture_output=True, text=True
    )
    assert float(ran.stdout or 0) > 0.85, ran.stderr

    steps, data = imported(folder / "features.py"), skrub.var("data", churn(600))
    X, y = data.drop(columns="y").skb.mark_as_X(), data["y"].skb.mark_as_y()
    sides = {"tables": {"cities": skrub.var("cities", CITIES)}}
    for step in (steps.AggFeaturesStep(), steps.GenFeaturesStep()):
        X = X.skb.apply(step, y=y, no_wrap=True, fit_transform_kwargs=sides, transform_kwargs=sides)
    tree = X.drop(columns="city").skb.apply(
        DecisionTreeClassifier(max_depth=5, random_state=0), y=y
    )
    assert (tree.skb.make_learner(fitted=True).predict(given) == fresh["y"]).mean() == float(
        ran.stdout
    )


def test_a_step_that_finds_nothing_says_so():
    X = pd.DataFrame({"x": range(100)})
    steps = make_pipeline(sem_tools.sem_gen_features(), LogisticRegression())
    with pytest.warns(UserWarning, match="adds nothing"):
        assert steps.fit(X, X["x"] > 50).score(X, X["x"] > 50) == 1

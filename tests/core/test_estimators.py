"""The steps keep scikit-learn's conventions."""

from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from support import QUICK, feature

import sem_tools
from sem_tools import InputError, ProgramError, default_model

RNG = np.random.default_rng(0)
X = pd.DataFrame({"id": np.arange(120) % 20, "a": RNG.normal(size=120)})
ITEMS = pd.DataFrame({"id": np.arange(100) % 20, "price": RNG.normal(size=100)})
Y = X["a"] + X["id"].map(ITEMS.groupby("id")["price"].sum())


def aggregates(**arguments):
    return sem_tools.sem_agg_features(
        table="items", on={"id": "id"}, tables={"items": ITEMS}, **arguments
    )


def test_an_operators_arguments_are_parameters():
    step = aggregates(k=5)
    assert clone(step).set_params(k=2).fit_transform(X).shape == (120, 4)
    assert step.get_params()["k"] == 5
    with pytest.raises(InputError, match="k: "):
        step.set_params(k=0)
    grid = {"operatortransformer__k": [1, 2]}
    search = GridSearchCV(make_pipeline(step, Ridge()), grid, cv=2, error_score="raise").fit(X, Y)
    assert search.best_estimator_[0].operator.k == search.best_params_["operatortransformer__k"]


@pytest.mark.parametrize("copy", [clone, deepcopy])
def test_a_copy_does_not_share_the_model_to_tune(copy):
    model = LogisticRegression()
    assert copy(sem_tools.sem_choose(estimator=model)).set_params(estimator__C=9).estimator.C == 9
    assert model.C == 1


def test_names_in_and_out():
    pipeline = make_pipeline(aggregates(k=1), default_model("regression", **QUICK)).fit(X, Y)
    assert (list(pipeline.feature_names_in_), pipeline.n_features_in_) == (["id", "a"], 2)
    made = pipeline[0].transform(X)
    assert (
        list(pipeline[0].get_feature_names_out()) == list(pipeline[1].feature_names_in_) == [*made]
    )
    assert list(pipeline[1][:-1].get_feature_names_out()) == list(pipeline[1][0].transform(made))


def test_set_output_outlives_a_clone():
    step = clone(aggregates(k=1).set_output(transform="polars"))
    assert isinstance(step.fit_transform(X), pl.DataFrame)
    assert isinstance(
        step.set_output(transform="pandas").transform(pl.from_pandas(X)), pd.DataFrame
    )
    with config_context(transform_output="polars"):
        assert isinstance(aggregates(k=1).fit_transform(X), pl.DataFrame)
    rows, model = X.assign(kind=["a", "b"] * 60), default_model("regression", **QUICK)
    want = clone(model).fit(rows, Y).predict(rows)
    for library in ("pandas", "polars"):
        assert (model.set_output(transform=library).fit(rows, Y).predict(rows) == want).all()


def test_a_stored_program_takes_its_types_from_each_fit(confined):
    step = sem_tools.sem_gen_features(program=feature("df['id'].astype(str)"))
    assert step.fit(X).transform({"id": "7", "a": None})["f"][0] == "7"
    assert step.fit(X.assign(id="007")).transform({"id": 7.0, "a": 1})["f"][0] == "007"


def test_existing_only_binds_a_program(confined):
    def fill(word):
        source = feature(f"df['town'].fillna({word!r})", name="town")
        return sem_tools.sem_fillna(column="town", existing_only=True, program=source)

    whole, gappy = X.assign(town="Oslo"), X.assign(town=["Oslo", None] * 60)
    assert set(fill("Oslo").fit_transform(gappy)["town"]) == {"Oslo"}
    with pytest.raises(ProgramError, match="not among the values"):
        fill("Atlantis").fit(gappy)
    with pytest.raises(ProgramError, match="not among the values"):
        fill("Atlantis").fit(whole).transform(gappy)

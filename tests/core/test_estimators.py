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
from sklearn.utils.estimator_checks import check_estimator
from support import QUICK, feature

import sem_tools
from sem_tools import InputError, ProgramError, default_model
from sem_tools.evaluation.encoding import TreeEncoder
from sem_tools.programs.recipes import program_for
from sem_tools.programs.templates import Formula
from sem_tools.programs.transformer import ProgramTransformer

RNG = np.random.default_rng(0)
X = pd.DataFrame({"id": np.arange(120) % 20, "a": RNG.normal(size=120)})
ITEMS = pd.DataFrame({"id": np.arange(100) % 20, "price": RNG.normal(size=100)})
Y = X["a"] + X["id"].map(ITEMS.groupby("id")["price"].sum())


def aggregates(**arguments):
    return sem_tools.sem_agg_features(
        table="items", on={"id": "id"}, tables={"items": ITEMS}, **arguments
    )


ANY_CELL = "A table's cells may be of any type, missing or infinite."
DENSE = "The input is a dense table."
EXPECTED_FAILURES = {
    "check_complex_data": ANY_CELL,
    "check_dtype_object": ANY_CELL,
    "check_estimators_nan_inf": ANY_CELL,
    "check_estimator_sparse_array": DENSE,
    "check_estimator_sparse_matrix": DENSE,
    "check_transformer_data_not_an_array": DENSE,
    "check_fit1d": "One column is a table too.",
    "check_fit2d_predict1d": "The refusal names the columns that are missing.",
    "check_n_features_in_after_fitting": "The refusal names the columns that are missing.",
    "check_estimators_empty_data_messages": "Only an author needs rows, and these have none.",
    "check_transformer_preserve_dtypes": "The output is a frame, with a type for each column.",
}
OWN_FAILURES = {
    "ProgramTransformer": {
        "check_parameters_default_constructible": "A default is a frozen InputSpec."
    },
    "OperatorTransformer": {
        "check_do_not_raise_errors_in_init_or_set_params": "Arguments are checked when they are set."
    },
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        ProgramTransformer((program_for([Formula(left="0", sign="*", right="0")]),)),
        sem_tools.sem_gen_features(program=""),
        TreeEncoder(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    assert failed == {*EXPECTED_FAILURES, *OWN_FAILURES.get(type(estimator).__name__, {})}


def test_an_array_must_have_the_columns_of_fitting():
    with pytest.raises(ValueError, match="3 columns and no names"):
        TreeEncoder().fit(np.ones((2, 2))).transform(np.ones((2, 3)))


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

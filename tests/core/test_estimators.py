"""The steps keep scikit-learn's conventions."""

import sys
from contextlib import nullcontext
from copy import deepcopy
from types import ModuleType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import QUICK, feature

import sem_tools
from sem_tools import InputError, ProgramError, default_model
from sem_tools.blend.estimators import BlendClassifier, BlendRegressor
from sem_tools.evaluation.encoding import TableEncoder, TreeEncoder
from sem_tools.export import render_module
from sem_tools.operators import OPERATORS
from sem_tools.programs.expressions import formula
from sem_tools.programs.recipes import program_for
from sem_tools.programs.spec import InputSpec
from sem_tools.programs.transformer import ProgramTransformer

RNG = np.random.default_rng(0)
X = pd.DataFrame({"id": np.arange(120) % 20, "a": RNG.normal(size=120)})
ITEMS = pd.DataFrame({"id": np.arange(100) % 20, "price": RNG.normal(size=100)})
Y = X["a"] + X["id"].map(ITEMS.groupby("id")["price"].sum())


def aggregates(**arguments):
    return sem_tools.sem_agg_features(
        table="items", on={"id": "id"}, tables={"items": ITEMS}, **arguments
    )


SQUARE = program_for([formula(left="0", sign="*", right="0")])


def exported():
    module = sys.modules["checked_features"] = ModuleType("checked_features")  # So that it pickles.
    exec(render_module({"square": SQUARE}, InputSpec(), []), vars(module))
    return module.Features()


EAGER = {
    "check_do_not_raise_errors_in_init_or_set_params": "An operator's arguments are checked when set."
}
ANY_PIPELINE = "Pipeline does that itself, with any steps."
UNTAGGED = "It takes gaps and cells of any type, but Pipeline does not pass on its steps' tags."
WORDING = "It refuses, as the check wants, but in its own words."
PIPELINE = {
    "check_estimators_overwrite_params": ANY_PIPELINE,
    "check_dont_overwrite_parameters": ANY_PIPELINE,
    "check_dtype_object": UNTAGGED,
    "check_estimators_nan_inf": UNTAGGED,
}
SEARCH = {
    **EAGER,
    "check_estimator_sparse_tag": "The search needs a dense table, and says so.",
    "check_regressor_multioutput": "The search scores one target, and says so.",
    "check_fit2d_1sample": WORDING,
    "check_requires_y_none": WORDING,
    "check_dtype_object": WORDING,
}
WEIGHTS = {
    "check_sample_weight_equivalence_on_dense_data": "Copies of a row fall into different folds."
}
FAST = {**QUICK, "min_child_samples": 3}
# Each estimator, and the checks that it fails with the reason for each.
CHECKED = [
    (
        ProgramTransformer((SQUARE,)),
        {"check_parameters_default_constructible": "A default is a frozen dataclass."},
    ),
    (exported(), {}),
    (
        sem_tools.sem_select(program="KEEP = ['0']"),
        {**EAGER, "check_fit2d_1sample": WORDING},
    ),
    (sem_tools.sem_choose(estimator=Ridge(), program=""), EAGER),
    (sem_tools.sem_choose(estimator=LogisticRegression(), program=""), EAGER),
    (sem_tools.sem_choose(estimator=Ridge(), program="RANGES = {'alpha': [0.01]}"), SEARCH),
    (TreeEncoder(), {}),
    (TableEncoder(), {}),
    (BlendRegressor(n_estimators=20), WEIGHTS),
    (BlendClassifier(n_estimators=20), WEIGHTS),
    (default_model("regression", **FAST), PIPELINE),
    (default_model("binary", **FAST), PIPELINE),
]


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([estimator for estimator, _ in CHECKED])
def test_scikit_learns_own_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Or one check is skipped.
    # A search wants 50 labelled rows, and most checks bring 10 to 30.
    monkeypatch.setattr("sem_tools.evaluation.target.MIN_ROWS", 10)
    (expected,) = (failures for checked, failures in CHECKED if repr(checked) == repr(estimator))
    fails = check.func.__name__ in expected
    with pytest.raises((AssertionError, TypeError, ValueError)) if fails else nullcontext():
        check(estimator)


def test_arrays_are_held_to_the_shape_of_fitting():
    encoder = TreeEncoder().fit(np.ones((2, 2)))
    with pytest.raises(ValueError, match="3 features, but transform is expecting 2"):
        encoder.transform(np.ones((2, 3)))
    assert len(encoder.transform(np.ones((0, 2)))) == 0


def test_the_default_model_refuses_a_missing_label():
    with pytest.raises(ValueError, match="y contains NaN"):
        default_model("regression").fit(X, Y.mask(Y > 1))


def test_the_model_to_tune_decides_the_task_and_lends_its_methods():
    stars = pd.qcut(X["a"], 5, labels=False)
    tuned = sem_tools.sem_choose(estimator=Ridge(), program="RANGES = {'alpha': [1.0, 9000.0]}")
    assert tuned.fit(X, stars).best_params_ == {"alpha": 1.0}
    assert not hasattr(tuned, "decision_function")
    with pytest.raises(InputError, match="one label for each row"):
        tuned.fit(X, np.c_[Y, Y])
    margins = sem_tools.sem_choose(estimator=LinearSVC(), program="RANGES = {'C': [1.0]}")
    assert get_scorer("roc_auc")(margins.fit(X, stars > 2), X, stars > 2) > 0.99


# For each argument of each operator, a value to start from and another.
ARGUMENTS = {
    "instruction": ["", "Be brief"],
    "k": [1, 2],
    "tries": [1, 2],
    "table": ["items", "others"],
    "on": [{"id": "id"}, {"a": "price"}],
    "column": ["a", "id"],
    "columns": [["a"], ["a", "id"]],
    "parts": [[], ["left", "right"]],
    "outputs": [{}, {"brand": "text"}],
    "group": [{}, {"id": "3"}],
    "existing_only": [False, True],
    "one_to_one": [False, True],
}


class Holder(BaseEstimator):
    """Fits any of the three kinds of step: scikit-learn's own Pipeline takes no resampler."""

    def __init__(self, step):
        self.step = step

    def fit(self, X, y):
        (getattr(self.step, "fit_resample", None) or self.step.fit)(X, y)
        return self


@pytest.mark.parametrize(
    ("name", "argument"), [(n, a) for n, kind in OPERATORS.items() for a in kind.model_fields]
)
def test_every_argument_can_be_set_and_searched(name, argument):
    first = {field: ARGUMENTS[field][0] for field in OPERATORS[name].model_fields}
    tuned = {"estimator": Ridge()} if name == "sem_choose" else {}
    step, wanted = getattr(sem_tools, name)(**first, **tuned, program=""), ARGUMENTS[argument][1]
    assert dict(clone(step).set_params(**{argument: wanted}).operator) == {
        **first,
        argument: wanted,
    }

    def has_wanted(holder, X, y):
        return float(getattr(holder.step.operator, argument) == wanted)

    step.set_params(tables={"items": ITEMS, "others": ITEMS})
    grid = {f"step__{argument}": ARGUMENTS[argument]}
    search = GridSearchCV(Holder(step), grid, scoring=has_wanted, cv=2, error_score="raise")
    assert search.fit(X, Y).cv_results_["mean_test_score"].tolist() == [0, 1]
    assert dict(step.operator) == first


@pytest.mark.parametrize("given", [pd.DataFrame, pl.from_pandas, pd.DataFrame.to_numpy])
@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("make", [lambda: sem_tools.sem_fillna(column="0"), exported])
def test_set_output_alone_in_a_pipeline_and_in_a_column_transformer(make, library, given):
    rows = given(pd.DataFrame({"0": X["a"].mask(X["id"] == 0), "1": X["id"] * 1.0}))
    want = make().fit_transform(rows)
    for whole in (
        make(),
        make_pipeline(make(), FunctionTransformer(feature_names_out="one-to-one")),
        ColumnTransformer([("step", make(), [0, 1])]),
    ):
        fitted = clone(whole.set_output(transform=library.__name__))
        for out in (fitted.fit_transform(rows), fitted.transform(rows)):
            assert isinstance(out, library.DataFrame)
            assert list(out.columns) == list(fitted.get_feature_names_out())
            np.testing.assert_allclose(out.to_numpy(), want.to_numpy())


def test_names_pass_through_from_a_step_that_gives_an_array():
    pipeline = make_pipeline(StandardScaler(), ProgramTransformer((SQUARE,))).fit(X)
    assert list(pipeline.get_feature_names_out()) == ["id", "a", *SQUARE.literal("FEATURES")]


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

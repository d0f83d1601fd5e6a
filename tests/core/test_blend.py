"""The default model suits itself to the table."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from support import churn, study_of

from sem_tools import Problem, default_model


def errors(truth, *models):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2400, 6))).add_prefix("x")
    y = truth(X) + rng.normal(size=2400)
    return [
        root_mean_squared_error(y[400:], m.fit(X[:400], y[:400]).predict(X[400:])) for m in models
    ]


@pytest.mark.parametrize(
    "truth", [lambda X: X.sum(axis=1), lambda X: 4.0 * ((X.x0 > 0) & (X.x1 > 0))]
)
def test_it_is_close_to_the_better_of_a_line_and_trees(truth):
    blend, *others = errors(truth, default_model("regression"), Ridge(), LGBMRegressor(verbose=-1))
    assert blend < 1.08 * min(others) < max(others)


def test_rare_levels_are_learned_without_their_own_labels():
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 300, 4000)
    X = pd.DataFrame(
        {"shop": [f"s{n}" for n in shop], "order": [f"o{n // 2}" for n in range(4000)]}
    )
    y = rng.normal(size=300)[shop] + rng.normal(size=4000) > 0
    model = default_model("binary").fit(X[:3000], y[:3000])
    assert roc_auc_score(y[3000:], model.predict_proba(X[3000:])[:, 1]) > 0.75


def test_many_classes_gaps_text_and_dates_give_probabilities_that_repeat():
    frame = churn(300).assign(
        note=lambda df: [f"note {n} about a thing" for n in df.id],
        day=pd.date_range("2024-01-01", periods=300).strftime("%d %b %Y"),
        empty=np.nan,
    )
    X, y = frame.drop(columns="y"), pd.qcut(frame.a, 7, labels=False).mask(frame.id == 0, 7)
    first, second = (default_model("multiclass").fit(X, y) for _ in range(2))
    new = X[:50].assign(city="Rome", note=None)
    chances = pickle.loads(pickle.dumps(first)).predict_proba(new)
    assert np.allclose(chances.sum(axis=1), 1) and np.allclose(chances, second.predict_proba(new))
    assert np.allclose(chances[:1], first.predict_proba(new[:1]))
    assert (first.predict(new) == y[:50]).mean() > 0.8


def test_lightgbms_parameters_still_reach_the_trees():
    model = default_model("regression", num_leaves=3, min_split_gain=0.1).fit(
        churn(100)[["a"]], range(100)
    )
    params = model[-1].members_[0].boosters_[0].params
    assert (params["num_leaves"], params["min_split_gain"]) == (3, 0.1)


def test_a_study_with_lightgbm_is_another_study(workspace):
    plain = study_of(workspace, churn(200), estimator="lightgbm", estimator_params={})
    default = workspace.define(Problem(table=plain.problem.table, target="y"))
    assert default.id != plain.id
    assert plain.model_description().startswith("LightGBM (200 trees")

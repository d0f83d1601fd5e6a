import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import churn, study_of

import sem_tools
from sem_tools import InputError, Workspace
from sem_tools.features.groups import hidden_entity, propose_groups
from sem_tools.features.values import Values
from sem_tools.programs.recipes import program_for
from sem_tools.programs.runner import Runner, StepProxy
from sem_tools.programs.runtime import FitContext
from sem_tools.programs.templates import TargetMean


def test_a_planted_product_is_found_and_proven():
    frame = churn(6000)
    untouched = frame.copy()
    result = sem_tools.improve(frame, target="y", seed=0)
    assert (result.verdict, result.evidence.judged_rows) == ("better", 1500)
    X, y = frame.drop(columns="y"), frame["y"]
    with pytest.raises(NotFittedError):
        result.transformer.transform(X)
    transformer = clone(result.transformer)
    out = transformer.fit_transform(X, y)
    assert any(np.allclose(out[name], X.a * X.b) for name in result.trial.features)
    assert list(transformer.transform(X[:1])) == list(out)
    pd.testing.assert_frame_equal(frame, untouched)


def test_a_small_table_is_judged_in_outer_folds_and_repeats(tmp_path):
    frame = churn(300).assign(
        y=lambda df: pd.cut(df.a * df.b, [-99, -0.2, 0.2, 99], labels=list("lmh"))
    )
    model = make_pipeline(LGBMClassifier(n_estimators=10, verbose=-1))
    first, second = (
        sem_tools.improve(
            frame.drop(columns="city"), "y", estimator=model, workspace=Workspace(tmp_path / n)
        )
        for n in "ab"
    )
    assert (first.verdict, first.evidence.judged_by) == ("better", "outer_folds")
    assert first.source() == second.source()


def test_noise_is_not_called_better():
    frame = churn(400).assign(y=np.random.default_rng(3).normal(size=400))
    assert sem_tools.improve(frame, "y").verdict == "no_clear_gain"


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": LogisticRegression(), "metric": make_scorer(f1_score, pos_label="yes")},
        {"estimator": "linear", "metric": "log_loss", "weight": "w", "group": "unit"},
        {"estimator": make_pipeline(StandardScaler(), LogisticRegression()), "time": "unit",
         "weight": "w", "exclude": ["City"]},
    ],
)  # fmt: skip
def test_users_bring_their_own_model_metric_weights_and_splits(options):
    frame = churn(5200).assign(w=lambda df: 1 + df["id"] % 3, unit=lambda df: df["id"] // 40)
    frame["y"] = np.where(frame["a"] * frame["b"] > 0.2, "yes", "no")
    result = sem_tools.improve(frame, "y", **options)
    assert result.verdict == "better"
    out = result.transformer.fit_transform(frame, frame["y"])
    assert ("w" in out, "unit" in out) == ("weight" not in options, "group" not in options)


def test_dates_and_text_are_used():
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 2000, 5200), unit="D")
    days, late = rng.integers(0, 30, 5200), rng.random(5200) < 0.5
    notes = [f"order {i} {'delayed' if slow else 'fine'}" for i, slow in enumerate(late)]
    end = (start + pd.to_timedelta(days, unit="D")).strftime("%Y-%m-%d")
    frame = pd.DataFrame({"start": start, "end": end, "note": notes, "y": days + 5.0 * late})
    result = sem_tools.improve(frame, "y")
    assert result.verdict == "better"
    assert any(
        name.startswith("days_") for name in result.transformer.fit_transform(frame, frame.y)
    )


def test_a_giveaway_is_named_before_the_search():
    frame = churn(300).assign(left_on=lambda df: df["id"].where(df["y"] == "yes"))
    messages = []
    result = sem_tools.improve(frame, "y", progress=messages.append)
    assert "'left_on' alone" in messages[1]
    assert result.to_dict()["giveaway_columns"] == ["left_on"]


def test_rows_without_a_label_are_left_out_and_counted(workspace):
    study = study_of(workspace, churn().assign(y=lambda df: df["y"].mask(df["id"] < 100)))
    assert study.training_rows.min() >= 100
    assert study.warnings() == ["100 rows have no 'y' and are left out."]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda df: df, {"target": "cty"}, "no column named 'cty'; did you mean 'city'"),
        (lambda df: df.assign(y=1), {}, "constant"),
        (lambda df: df[:12], {}, "too few rows: 12"),
        (lambda df: df[:0], {}, "no rows"),
        (lambda df: df[["y"]], {}, "no column left"),
        (lambda df: df.assign(y=df["id"] < 3), {}, "two classes of at least"),
        (lambda df: df.assign(y=df["id"].astype(str)), {}, "too many for classes"),
        (lambda df: df.assign(y=df["y"].mask(df["id"] < 9, "Yes")), {}, "several ways"),
        (lambda df: df, {"metric": "rmse"}, "does not suit"),
        (lambda df: df, {"metric": "luck"}, "no metric named"),
        (lambda df: df, {"estimator": Ridge()}, "does not suit"),
        (lambda df: df, {"group": "city"}, "has 3 values"),
        (lambda df: df, {"time": "city"}, "needs a date or a number"),
        (lambda df: df, {"weight": "a"}, "numbers of 0 or more"),
        (lambda df: df, {"seed": -1}, "seed"),
        (lambda df: df, {"estimator": make_pipeline(LogisticRegression())}, "no features added"),
    ],
)
def test_bad_input_gets_one_clear_sentence(change, options, message):
    with pytest.raises(InputError, match=message):
        sem_tools.improve(change(churn(200)), **{"target": "y", **options})


def test_an_awkward_table_goes_through():
    frame = churn(300).assign(
        empty=np.nan,
        nullable=lambda df: df["id"].astype("Int64").mask(df["a"] > 1),
        flag=lambda df: (df["c"] > 0).astype("boolean").mask(df["d"] > 1),
        endless=lambda df: df["c"].mask(df["d"] > 2, np.inf),
        zoned=pd.date_range("2024-01-01", periods=300, tz="Europe/Oslo"),
        wait=pd.to_timedelta(np.arange(300), unit="h"),
        mixed=[1, "a", None] * 100,
        kind=pd.Categorical([1, 2, None] * 100),
    )
    frame = frame.rename(columns={"a": 0, "b": 'b:"{x}"', "d": "c"}).set_axis([7] * 300)
    result = sem_tools.improve(frame, "y")
    out = result.transformer.fit_transform(frame.drop(columns="y"), frame["y"])
    assert result.trial.features
    assert list(out.index) == [7] * 300


def test_a_sum_of_columns_is_left_to_the_model():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(400, 6))).add_prefix("x")
    y = pd.Series(X.sum(axis=1) + rng.logistic(size=400) * 2 > 0, name="y")
    result = sem_tools.improve(X.join(y), "y")
    assert result.verdict == "no_clear_gain"
    assert list(result.transformer.fit_transform(X, y)) == list(X)


def test_a_customer_with_several_rows_is_recognised_without_an_id():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"balance": rng.integers(0, 3000, 2000), "job": rng.integers(0, 9, 2000)})
    rows = people.sample(5000, replace=True, random_state=0, ignore_index=True)
    rows["day"] = rng.integers(0, 30, 5000)
    assert hidden_entity(Values(rows), ["day", "job", "balance"]) == ("balance", "job")
    strangers = rows.assign(job=rng.permutation(rows["job"]))
    assert hidden_entity(Values(strangers), ["day", "job", "balance"]) is None


def test_a_group_is_profiled_by_its_other_columns():
    frame = pd.DataFrame({"shop": list("aabb"), "self": list("xxxy"), "age": [1, 3, 5, 9]})
    items = propose_groups(Values(frame), list(frame), [TargetMean(by=("shop",))], None)
    fitted = StepProxy(program_for(items), Runner()).fit(frame, FitContext(), {})
    assert fitted.train.iloc[2].to_dict() == {
        "shop_frequency": 0.5,
        "self_by_shop": 0.5,
        "age_by_shop": 7,
    }


def test_a_linear_model_copes_with_a_column_that_starts_out_empty(workspace):
    frame = churn(300).assign(late=lambda df: df["c"].where(df["id"] > 150))
    study = study_of(workspace, frame, estimator="linear", estimator_params={}, time="id")
    assert study.trial(0).status == "scored"


def test_a_side_table_with_nothing_to_offer_does_not_stop_the_search():
    strangers = {"table": pd.DataFrame({"town": ["Rome"], "size": [3]}), "on": {"city": "town"}}
    result = sem_tools.improve(churn(400), "y", side_tables={"towns": strangers})
    assert list(result.trial.programs) == ["sem_gen_features"]

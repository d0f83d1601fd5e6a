"""One contract for every operator, as an estimator, over awkward tables."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from support import feature

import sem_tools
from sem_tools import InputError
from sem_tools.operators import OPERATORS

pytestmark = pytest.mark.usefixtures("confined")

ROWS = 120
SIDE = pd.DataFrame(
    {"code": [f"00{i % 7}" for i in range(30)], "town": ["Oslo", "Lima", None] * 10, "v": range(30)}
)


def awkward():
    rng, place = np.random.default_rng(0), np.arange(ROWS)
    frame = pd.DataFrame(
        {
            "code": [f"00{i % 9}" for i in place],
            "town": np.where(place % 11 == 0, None, np.array(["Oslo", "Lima", "lima "])[place % 3]),
            "x": np.where(place % 17 == 0, np.inf, rng.normal(size=ROWS)),
            "count": pd.Series(place % 25, dtype="Int64").mask(place % 5 == 0),
            "flag": pd.Series(place % 2 == 0, dtype="boolean").mask(place % 7 == 0),
            "empty": None,
            "nothing": np.nan,
            "kind": pd.Categorical(np.array(["a", "b"])[place % 2]),
            "when": pd.date_range("2024-03-30", periods=ROWS, freq="h", tz="Europe/Oslo"),
            7: place,
        }
    )
    return pd.concat([frame, frame[["x"]]], axis=1).set_axis(place // 2)


STEPS = {
    "sem_gen_features": {"program": feature("df['x'] / df['count']")},
    "sem_agg_features": {
        "table": "side",
        "on": {"code": "code", "town": "town"},
        "tables": {"side": SIDE},
    },
    "sem_extract_features": {
        "columns": ["code"],
        "outputs": {"last": "text"},
        "program": "FEATURES = {'last': 'Its end.'}\ndef prepare(df):\n    return {'last': df['code'].str[-2:]}",
    },
    "sem_fillna": {"column": "town"},
    "sem_fillna ": {"column": "count"},
    "sem_fillna  ": {"column": "flag"},
    "sem_clean": {},
    "sem_refine": {"column": "town"},
    "sem_select": {"program": "KEEP = ['code', 'when', '7', 'x*']"},
    "sem_join": {"table": "side", "on": {"code": "code"}, "tables": {"side": SIDE}},
}


def labels():
    return pd.Series(np.arange(ROWS) % 9 < 4, index=awkward().index)


def test_every_operator_is_covered():
    assert {name.strip() for name in STEPS} | {"sem_augment", "sem_choose"} == set(OPERATORS)


@pytest.mark.parametrize("name", STEPS)
def test_column_operators(name):
    X, step = awkward(), getattr(sem_tools, name.strip())(**STEPS[name])
    out = (step := clone(step)).fit_transform(X)
    pd.testing.assert_frame_equal(X, awkward())
    assert out.index.equals(X.index)
    pd.testing.assert_series_equal(out["code"], X["code"])
    pd.testing.assert_series_equal(out["when"], X["when"])

    step = pickle.loads(pickle.dumps(step))
    for rows in ([], [0], [1], [33, 2, 0]):
        some = step.transform(X.iloc[rows])
        assert list(some) == list(out)
        for column in some if rows else ():
            assert [None if pd.isna(v) else v for v in some[column]] == [
                None if pd.isna(v) else v for v in out[column].iloc[rows]
            ]

    unseen = X[:3].assign(code="0099", town="Unheard of", kind=pd.Categorical(["z"] * 3))
    assert len(step.transform(unseen)) == 3
    polar = step.transform(pl.from_pandas(sem_tools.Workspace().load(X).frame))
    assert (type(polar), polar.columns, len(polar)) == (pl.DataFrame, list(out), ROWS)
    with pytest.raises(InputError, match=r"no rows|too few rows"):
        clone(step).set_params(context="other").fit(X[:0])


def test_augment():
    program = "def augment(df, y, k, rng):\n    return df[:k], y[:k]"
    step = sem_tools.sem_augment(k=7, program=program)
    X, y = step.fit_resample(frame := awkward(), labels())
    pd.testing.assert_frame_equal(frame, awkward())
    assert (len(X), y.dtype, list(X.dtypes[-2:])) == (ROWS + 7, bool, list(frame.dtypes[-2:]))
    assert X["when"][step.synthetic_].tolist() == frame["when"][:7].tolist()


def test_choose():
    program = "RANGES = {'strategy': ['prior', 'uniform']}"
    model = sem_tools.sem_choose(estimator=DummyClassifier(), program=program).fit(
        X := awkward().iloc[:, :-2],
        labels(),  # scikit-learn itself refuses such names.
    )
    pd.testing.assert_frame_equal(X, awkward().iloc[:, :-2])
    assert list(model.choices_["strategy"].outcomes) == ["prior", "uniform"]
    assert model.predict_proba(X[:1]).shape == (1, 2)

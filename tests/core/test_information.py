"""The blocks for entities, time, place and text, and the search that finds a use for them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from support import imported, study_of

from sem_tools import blocks
from sem_tools.blocks.words import piece_table
from sem_tools.export.module import render_module
from sem_tools.features.candidates import formulas
from sem_tools.features.screening import Screen
from sem_tools.features.values import Values
from sem_tools.operators import GenFeatures

ROWS = 2400


def chance():
    return np.random.default_rng(0)


def ratings():
    rng = chance()
    user, item = rng.integers(0, 200, (2, ROWS))
    truth = rng.normal(size=200)[user] + rng.normal(size=200)[item]
    return pd.DataFrame({"user_id": user, "item_id": item}), truth


def delays():
    rng = chance()
    site, minutes = rng.integers(0, 8, ROWS), rng.integers(0, 6 * 1440, ROWS)
    clock = minutes % 1440 // 60 * 100 + minutes % 60
    frame = {
        "site": [f"s{n}" for n in site],
        "Month": "March",
        "Day": 1 + minutes // 1440,
        "departs": clock,
    }
    return pd.DataFrame(frame), 2 * np.sin(minutes / 200 + 5 * site)


def houses():
    north, east = chance().uniform(0, 1, (2, ROWS))
    truth = 2 * np.sin(20 * (north + east)) * np.cos(15 * (north - east))
    return pd.DataFrame({"lat": 50 + north, "lng": 8 + east}), truth


def tagged():
    rng = chance()
    names, points = np.array([f"t{n}" for n in range(80)]), rng.normal(size=80)
    has = rng.random((ROWS, 80)) < 0.06
    return pd.DataFrame({"tags": ["; ".join(names[row]) for row in has]}), has @ points


def coded():
    rng = chance()
    size = rng.integers(100, 999, ROWS)
    codes = [f"K{rng.integers(1000, 9999)}-{n}" for n in size]
    return pd.DataFrame({"sku": codes}), size / 100


def orders():
    rng = chance()
    start = pd.Series(
        pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, ROWS), "D")
    )
    dates = {"year": start.dt.year, "month": start.dt.month, "day": start.dt.day}
    return pd.DataFrame(dates), 3.0 * (start.dt.day_of_week > 4)


@pytest.mark.parametrize(
    ("table", "block"),
    [
        (ratings, "fit_effects"),
        (delays, "fit_comparables"),
        (houses, "fit_nearest"),
        (tagged, "fit_tag_weights"),
        (coded, "code_part"),
        (orders, "day_of_week"),
    ],
)
def test_the_search_finds_planted_information_and_its_export_is_row_wise(
    workspace, tmp_path, table, block
):
    X, truth = table()
    y = pd.Series(truth + 0.5 * np.random.default_rng(1).normal(size=ROWS), name="y")
    study = study_of(workspace, X.join(y), folds=3, never_new=list(X))
    trial = study.write(None, study.add(GenFeatures()))
    assert block in trial.steps[0].program.source and len(trial.features) <= 6
    assert study.judge(trial).verdict == "better"
    (tmp_path / "f.py").write_text(render_module(trial.programs, study.input_spec(trial), []))
    features = imported(tmp_path / "f.py").Features().fit(X[100:], y[100:])
    alone = pd.concat([features.transform(X[row : row + 1]) for row in range(5)])
    pd.testing.assert_frame_equal(alone, features.transform(X[:100])[:5])


def test_crossed_effects_tell_a_user_from_the_items_that_they_met():
    df = pd.DataFrame({"user": [0] * 30 + [1] * 30, "item": ["a"] * 25 + ["b"] * 30 + [None] * 5})
    y = 4.0 * (df["item"] == "a") + chance().normal(0, 0.1, 60)
    fitted = blocks.fit_effects(df, y, [["user"], ["item"]])
    assert blocks.look_up(df, fitted["terms"][0]).abs().max() < 0.1
    assert np.allclose(blocks.effects(df, fitted), y, atol=0.4)
    stranger = pd.DataFrame({"user": [9], "item": ["z"]})
    assert blocks.effects(stranger, fitted)[0] == pytest.approx(y.mean())


def test_comparables_are_neutral_for_what_is_unknown():
    df = pd.DataFrame({"shop": ["a", "b"] * 200, "t": np.arange(400.0)})
    y = 50.0 * (df["shop"] == "a") + np.where(df["shop"] == "a", 1, -1) * np.sin(df["t"] / 20)
    fitted = blocks.fit_comparables(df, y, df["t"], ["shop"])
    assert np.allclose(blocks.comparables(df, df["t"], fitted, with_level=True), y, atol=0.3)
    new = pd.DataFrame({"shop": ["z", None, "a"], "t": [30, 30, np.nan]})
    assert np.allclose(blocks.comparables(new, new["t"], fitted), 0, atol=0.3)
    assert len(blocks.comparables(new[:0], new["t"][:0], fitted)) == 0


def test_nearest_rows_share_the_key_and_need_a_place():
    df = pd.DataFrame({"lat": np.arange(40) / 100, "lon": 0.0, "kind": ["flat", "house"] * 20})
    y = 10.0 * (df["kind"] == "house")
    fitted = blocks.fit_nearest(df, y, "lat", "lon", ["kind"])
    new = pd.DataFrame(
        {"lat": [0.2, 0.2, 0.2, None], "lon": 0.0, "kind": ["flat", "house", "boat", "flat"]}
    )
    assert np.allclose(blocks.nearest(new, fitted), [0, 10, 5, 5], atol=0.1)


@given(
    st.datetimes(
        pd.Timestamp("1900-01-01").to_pydatetime(), pd.Timestamp("2199-01-01").to_pydatetime()
    )
)
def test_a_moment_is_put_together_from_its_parts_however_they_are_spelled(moment):
    months = pd.Series([str(moment.month), f"{moment:%B}", f"{moment:%b}".upper()])
    clocks = pd.Series([f"{moment:%H%M}", f"{moment:%H:%M}", f"{moment:%I:%M %p}"])
    dates = blocks.date_from_parts(
        months, pd.Series([moment.year] * 3), pd.Series([moment.day] * 3)
    )
    assert (
        blocks.at_time(dates, blocks.clock_minutes(clocks)) == pd.Timestamp(moment).floor("min")
    ).all()


def test_parts_that_make_no_date_or_time_are_missing():
    assert (
        blocks.date_from_parts(pd.Series([2, 13, None, 4]), day=pd.Series([30, 1, 1, 0]))
        .isna()
        .all()
    )
    assert blocks.clock_minutes(pd.Series([1475, 2500, -5, None])).isna().all()


def test_codes_and_tags_are_taken_apart():
    codes, tags = pd.Series(["AB-12x", "Q", None]), pd.Series(["Wifi | pool", "pool|pool", None])
    assert blocks.code_part(codes, 1).fillna("").tolist() == ["12", "", ""]
    assert blocks.code_prefix(codes, 2).fillna("").tolist() == ["AB", "Q", ""]
    assert blocks.has_tag(tags, "|", "wifi").tolist() == [1, 0, 0]
    assert blocks.count_tags(tags, "|").tolist() == [2, 1, 0]


@given(st.lists(st.text("abC é\n", max_size=12).map("x{}".format), min_size=1, max_size=6))
def test_word_pieces_are_scikit_learns(texts):
    theirs = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    expected = pd.DataFrame(
        theirs.fit_transform(texts).toarray(), columns=theirs.get_feature_names_out()
    )
    table, rarity = piece_table(pd.Series(texts))
    assert np.allclose(table.toarray(), expected[rarity.index]) and len(rarity) == expected.shape[1]


def test_an_embedding_knows_words_that_fit_never_saw():
    pytest.importorskip("transformers")
    texts = pd.Series(["a dog", "a cat", "a horse", "a car", "a bus", "a truck"], name="t")
    try:
        fitted = blocks.fit_vector_weights(blocks.embed(texts), pd.Series([1, 1, 1, 0, 0, 0]))
    except OSError as error:
        pytest.skip(f"The model cannot be downloaded: {error}")
    puppy, van = blocks.vector_score(
        blocks.embed(pd.Series(["my puppy", "my van"], name="t")), fitted
    )
    assert puppy > van


@pytest.mark.parametrize(("name", "is_used"), [("users", True), ("userId", False), ("ID", False)])
def test_no_formula_does_arithmetic_on_an_id(name, is_used):
    X = pd.DataFrame(chance().uniform(1, 9, (500, 3)), columns=["sales", "rent", name])
    errors = (X["sales"] / X[name]).to_numpy()[:, None]
    found = formulas(Screen(Values(X), np.arange(500), errors - errors.mean(), [None]), list(X))
    assert found and any(name in item.feature().value for item in found) == is_used

import builtins
import symtable

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sem_tools import blocks
from sem_tools.programs.linker import link

keys = st.sampled_from([1, 2, 3, None])
events = st.lists(st.tuples(keys, st.integers(0, 9), st.integers(-5, 5) | st.none()), max_size=25)


def table(rows):
    return pd.DataFrame(rows, columns=["key", "t", "v"], dtype=float)


@given(
    events,
    events,
    st.sampled_from(["count", "sum", "mean", "min", "max", "last"]),
    st.sampled_from([None, 1, 3]),
    st.booleans(),
)
def test_a_window_equals_a_filter_on_the_strict_past(rows, past, statistic, length, dated):
    df, history, expected = table(rows), table(past), []
    for key, t, _ in df.to_numpy():
        seen = history.sort_values("t", kind="stable").dropna()
        seen = seen["v"][(seen["key"] == key) & (seen["t"] < t) & (seen["t"] >= t - (length or 99))]
        expected.append(seen.tail(1).mean() if statistic == "last" else seen.agg(statistic))
    if dated:
        df, history = (
            f.assign(t=pd.to_datetime(f["t"] + 19_000, unit="D", utc=True)) for f in (df, history)
        )
    found = blocks.as_of_window(
        df, history, {"key": "key"}, "v", statistic, at="t", time="t", length=length
    )
    np.testing.assert_allclose(found, np.array(expected, dtype=float))


@given(events, events, st.sampled_from(["count", "sum", "mean", "max", "nunique"]))
def test_an_aggregate_on_composite_keys_equals_a_filter(rows, others, statistic):
    df, side = table(rows), table(others).astype({"key": "Int64"})
    expected = [
        side["v"][((side["key"] == key) & (side["t"] == t)).fillna(False)].agg(statistic)
        for key, t, _ in df.to_numpy()
    ]
    found = blocks.aggregate(df, side, {"key": "key", "t": "t"}, "v", statistic)
    np.testing.assert_allclose(found, np.array(expected, dtype=float))


def test_a_key_matches_as_integer_or_float_and_long_ids_stay_apart():
    means = blocks.target_means(pd.DataFrame({"k": [1, 1, 2]}), pd.Series([1, 1, 0]), ["k"], 0)
    assert blocks.look_up(pd.DataFrame({"k": [2.0, 1.0, None]}), means).tolist() == [
        0,
        1,
        pytest.approx(2 / 3),
    ]
    ids = pd.DataFrame({"k": [2**60, 2**60 + 1, 2**60 + 1]})
    assert blocks.aggregate(ids, ids, {"k": "k"}, None, "count").tolist() == [1, 2, 2]


def test_a_scorecards_points_can_be_read():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.random(2000), "level": rng.choice(["a", "b"], 2000)})
    card = blocks.fit_scorecard(df, y := 2 * df["x"] + 3 * (df["level"] == "b"), ["x", "level"])
    assert card["points"]["level"]["b"] - card["points"]["level"]["a"] == pytest.approx(3, abs=0.01)
    np.testing.assert_allclose(blocks.add_up(df, card), y, atol=0.03)


def test_canonical_values_merge_variants_and_keep_meaning_apart():
    seen = (
        ["Midwest"] * 40
        + ["mid-west", "MID WEST."]
        + ["Room 1010", "C++", "1.5", "-2"] * 9
        + ["C", "15", "2"]
    )
    fitted = blocks.fit_canonical(pd.Series(seen))
    asked = pd.Series(["mid west", "Midwets", "Room 1011", "C", "15", "2", "Atlantis", None])
    expected = pd.Series(["Midwest", "Midwest", "Room 1011", "C", "15", "2", "Atlantis", None])
    pd.testing.assert_series_equal(blocks.canonical(asked, fitted), expected)


def test_inference_runs_once_for_each_distinct_value():
    batches = []
    found = blocks.in_batches(
        pd.Series(["ccc", "a", None, "a", "bb"]),
        lambda b: batches.append(b) or list(map(len, b)),
        2,
    )
    assert batches == [["a", "bb"], ["ccc"]]
    assert [None if pd.isna(v) else v for v in found] == [3, 1, None, 1, 2]


def test_repairs_leave_rare_but_real_values_alone():
    rows = [("Portland", "OR", "Caldera Brewing Company")] * 30 + [
        ("Portland", "ME", "Arcadia Brewing Company")
    ] * 2
    df = pd.DataFrame(
        rows + [("Bangor", "ME", f"Maker {i}") for i in range(30)],
        columns=["city", "state", "name"],
    )
    assert blocks.repair(df, blocks.fit_repairs(df, "state")).equals(df["state"])
    assert blocks.repair(df, blocks.fit_repairs(df[["name"]], "name")).equals(df["name"])


def test_a_risk_score_gives_zero_its_own_points_and_adds_up_to_log_odds():
    rng = np.random.default_rng(0)
    level = rng.uniform(1, 9, 4000) * (rng.random(4000) > 0.3)
    chance = np.where(level == 0, 0.8, level / 12)
    df, y = pd.DataFrame({"level": level}), pd.Series(rng.random(4000) < chance)
    card = blocks.fit_risk_score(df, y, ["level"])
    odds = np.exp(blocks.add_up(pd.DataFrame({"level": [0, 1.5, 8]}), card))
    assert list(odds / (1 + odds)) == pytest.approx([0.8, 1.5 / 12, 8 / 12], abs=0.06)
    assert blocks.add_up(df, blocks.fit_risk_score(df, y & False, ["level"])).nunique() == 1


@pytest.mark.parametrize("name", [*blocks.__all__, "Chain", "ColumnEncoder", "BlendClassifier"])
def test_linked_source_defines_every_name_that_it_uses(name):
    exec(source := link([name]).source, namespace := {"__name__": __name__})
    tables, used = [symtable.symtable(source, name, "exec")], set()
    for table in tables:
        tables += table.get_children()
        used |= {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
    assert used <= {*namespace, *dir(builtins)}

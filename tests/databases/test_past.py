"""`Past` against the obvious, slow way."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from support import imported

from sem_tools import Program
from sem_tools.blocks import Past, Through, known_labels
from sem_tools.export.module import render_module
from sem_tools.programs.spec import InputSpec

KEYS, TIMES = st.sampled_from([1, 2, 3, None]), st.sampled_from([*range(8), None])
EVENTS = st.lists(st.tuples(KEYS, TIMES, st.sampled_from([-1.5, 0, 2, 7, None])), max_size=25)


@given(
    EVENTS,
    st.lists(st.tuples(KEYS, TIMES), max_size=6),
    st.sampled_from([None, 1, 3]),
    st.sampled_from([None, 1, 2]),
)
def test_every_statistic_is_that_of_the_rows_in_its_window(events, rows, days, last):
    events = pd.DataFrame(events, columns=["k", "t", "v"], dtype=float)
    rows = pd.DataFrame(rows, columns=["id", "at"], dtype=float)
    past, window = (
        Past(rows, {"e": events}, "e", {"id": "k"}, "at", "t"),
        {"days": days, "last": last},
    )
    for place, (key, at) in enumerate(rows.to_numpy()):
        recent = events[(events.k == key) & (events.t < at) & (events.t >= at - (days or np.inf))]
        seen = recent[recent.t.rank(method="dense", ascending=False) <= (last or np.inf)]
        pairs = [
            (past.count(**window), len(seen)),
            (past.times(**window), seen.t.nunique()),
            (past.sum("v", where=("v", ">", 0), **window), seen.v.clip(0).sum()),
            (past.mean("v", **window), seen.v.mean()),
            (past.std("v", **window), seen.v.std(ddof=0) if seen.v.count() > 1 else np.nan),
            (past.min("v", **window), seen.v.min()),
            (past.max("v", **window), seen.v.max()),
            (past.share(where=("v", "is", None), **window), seen.v.isna().mean()),
            (past.distinct("v", days=days), recent.v.nunique()),
            (past.latest("v", days=days), recent.v[recent.t == recent.t.max()].max()),
            (past.since_last(days=days, where=("v", "==", 2)), at - recent.t[recent.v == 2].max()),
            (past.since_first(days=days), at - recent.t.min()),
        ]
        np.testing.assert_allclose(
            [found[place] for found, _ in pairs], [due for _, due in pairs], atol=1e-6
        )


def test_keys_match_across_types_and_columns_come_through_links():
    tables = {
        "sales": pd.DataFrame({"shop": ["007", "7", "8"], "kind": list("aab"), "item": [1, 2, 9]}),
        "items": pd.DataFrame({"id": [2, 1], "price": [20, 10]}),
    }
    rows = pd.DataFrame({"shop": [8, 8], "kind": ["b", "a"]})
    assert Past(rows, tables, "sales", {"shop": "shop", "kind": "kind"}).count().tolist() == [1, 0]
    prices = Past(rows, tables, "sales", {"kind": "kind"}).sum(
        Through("item", "items", "id", "price")
    )
    assert prices.tolist() == [0, 30]


def test_a_label_counts_once_its_horizon_is_over():
    rows = pd.DataFrame({"id": 1, "at": pd.to_datetime(["2024-01-01", "2024-01-30", "2024-01-31"])})
    labels = known_labels(rows, pd.Series([1, 0, 0]), ["id"], "at", 30)
    assert Past(rows, labels, "labels", {"id": "key0"}, "at", "known_at").count().tolist() == [
        0,
        0,
        1,
    ]


def test_a_program_that_changes_its_table_gets_no_totals_from_an_earlier_call(tmp_path):
    source = """
from sem_tools.blocks import Past
FEATURES = {"NAME": "Large orders."}
def transform(df, tables):
    orders = tables["orders"]
    orders["big"] = orders["total"] > LEAST
    return {"NAME": Past(df, tables, "orders", {"id": "id"}).sum("big")}
"""
    programs = {
        name: Program(source=source.replace("LEAST", least).replace("NAME", name))
        for name, least in (("over_1", "1"), ("over_5", "5"))
    }
    rows, orders = pd.DataFrame({"id": [1]}), pd.DataFrame({"id": 1, "total": [2, 3, 9]})
    setup = InputSpec(inputs=["id"], side_tables=["orders"])
    (tmp_path / "f.py").write_text(render_module(programs, setup, []))
    made = imported(tmp_path / "f.py").Features({"orders": orders}).fit_transform(rows)
    assert made[list(programs)].to_numpy().tolist() == [[3, 1]]

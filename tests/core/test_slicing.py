"""A slice of a program gives its features the values that the whole program gives them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sem_tools import Program
from sem_tools.programs.expressions import formula
from sem_tools.programs.jobs import step_from
from sem_tools.programs.queries import as_python, query_of
from sem_tools.programs.recipes import is_template, program_for
from sem_tools.programs.runtime import FitContext
from sem_tools.programs.slicing import features_at, keeping
from sem_tools.programs.templates import Frequency

ENTRIES = '''\
"""Łódź and other towns."""
import numpy as np
import pandas as pd
from sem_tools.blocks import frequencies, look_up, ratio

SIZES = {"Oslo": 1, "Lima": 9}
FEATURES = {
    "size": "Größe.",
    # The second.
    "often": ("How often "
              "it occurs."),
    "log_ab": "A product.",
    "per": "A ratio.",
}
DROP = ["b"]


def logged(x):
    return np.log1p(x.abs())


def fit(df):
    counts = frequencies(df, ["city"])
    return {"counts": counts, "top": df["b"].max()}


def transform(df, state):
    # Shared by two.
    product = df["a"] * df["b"]
    return pd.DataFrame({
        "size": df["city"].map(SIZES),
        "often": look_up(df, state["counts"]),
        "log_ab": (logged(product)),  # Skewed.
        "per": ratio(product, df["a"] + state["top"])})
'''
STORES = """\
import pandas as pd
FEATURES = {"s": "Sum.", "twice": "Twice the sum.", "flag": "High.", "p_2": "Power.", "p_3": "Power."}
def transform(df):
    out = pd.DataFrame(index=df.index)
    out["s"] = df.a + df.b
    out["twice"] = 2 * out["s"]
    out["flag"] = 0
    out.loc[df.a > 0, "flag"] = 1
    for n in (2, 3):
        power = df.a**n
        out[f"p_{n}"] = power
    return out
"""
COMPUTED = """\
FEATURES = {f"{x}_{y}": "A product." for x in "ab" for y in "ab"}
FEATURES["last"] = "One more."
def fit(df):
    return {name: df[name].mean() for name in "ab"}
def transform(df, state):
    out = {x + "_" + y: (df[x] - state[x]) * df[y] for x in "ab" for y in "ab"}; out["last"] = df.a
    return out
"""
ASSIGNED = """\
FEATURES = dict(u="One.", v="Two.", w="Three.")
def transform(df):
    return df.assign(u=df.a + 1, v=lambda d: d.u * 2, w=df.b - 1)
"""
QUERY = """\
-- u: One.
-- v: Two.
-- w: Three.
SELECT row_id, a + 1 AS u, u * 2 AS v, sum(b) AS w FROM data GROUP BY 1, a"""
PROGRAMS = [
    *(Program(source=source) for source in (ENTRIES, STORES, COMPUTED, ASSIGNED)),
    as_python(Program(source=QUERY)),
    program_for([formula("a", "*", "b"), Frequency(by=("city",)), formula("a", "*", "b")]),
]
ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["a", "b"]).assign(
    city=["Oslo", "Lima", "Lima", "Pune"] * 5
)


def columns_of(program):
    namespace = {}
    exec(program.source, namespace)
    return step_from(namespace).fit_columns(ROWS, FitContext(), {})[1]


@pytest.mark.parametrize("program", PROGRAMS, ids=range(len(PROGRAMS)))
@given(data=st.data())
def test_a_slice_gives_the_same_values(program, data):
    whole = columns_of(program)
    chosen = data.draw(st.sets(st.sampled_from(list(whole)), min_size=1))
    part = keeping(program, list(whole), chosen, prune=data.draw(st.booleans()))
    pd.testing.assert_frame_equal(columns_of(part), whole[[n for n in whole if n in chosen]])
    assert is_template(part) == is_template(program)
    assert bool(query_of(part)) == bool(query_of(program))


def test_a_slice_keeps_its_comments_and_nothing_that_it_does_not_need():
    part = keeping(PROGRAMS[0], ["size", "often", "log_ab", "per"], ["log_ab"]).source
    assert all(text in part for text in ("Łódź", "# Shared by two.", "# Skewed.", "def logged"))
    for text in ("SIZES", "def fit", "blocks", "DROP", "The second", "list(FEATURES)"):
        assert text not in part
    assert "sum" not in keeping(PROGRAMS[4], list("uvw"), ["u", "v"]).source.lower()


@pytest.mark.parametrize(
    ("source", "code", "blamed"),
    [
        (ENTRIES, "product = ", ["log_ab", "per"]),
        (ENTRIES, "counts = ", ["often"]),
        (ENTRIES, "return np.log1p", ["log_ab"]),
        (STORES, 'out["s"] = ', ["s", "twice"]),
        (STORES, "power = ", ["p_2", "p_3"]),
        (ASSIGNED, "return", ["u", "v", "w"]),
    ],
)
def test_a_line_is_traced_to_the_features_that_need_it(source, code, blamed):
    line, program = source[: source.index(code)].count("\n") + 1, Program(source=source)
    assert features_at(program, list(columns_of(program)), [line]) == blamed

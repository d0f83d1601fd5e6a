"""One expression tree: its source, its values, and the recipes that releases stored."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from sem_tools.programs.expressions import VERBS, Expression, Operation, formula
from sem_tools.programs.program import Program
from sem_tools.programs.recipes import is_template, program_for

FRAME = pd.DataFrame({"a": [1.0, -2.0, 0.0, 7.5], "b": [3.0, 0.0, 0.5, -1.0]})
STORED = """\
import pandas as pd

from sem_tools.blocks import number, ratio

FEATURES = {
    "a_times_b_per_c": "Trees can only approximate (a * b) / c by steps; this gives it outright.",
}


def transform(df, state):
    return pd.DataFrame({
        "a_times_b_per_c": ratio(number(df["a"]) * number(df["b"]), number(df["c"])),
    }, index=df.index)
"""
PRODUCT = {"kind": "formula", "left": "a", "sign": "*", "right": "b"}
RECIPE = [{"kind": "formula", "left": PRODUCT, "sign": "/", "right": "c"}]


def operations(operands):
    return st.sampled_from(list(VERBS)).flatmap(
        lambda verb: st.fixed_dictionaries(
            {"verb": st.just(verb), "of": st.tuples(*[operands] * VERBS[verb][0].count("{}"))}
        )
    )


@given(
    operations(st.recursive(st.sampled_from(["a", "b", "a", "b", -2.0]), operations, max_leaves=3))
)
def test_the_source_computes_what_screening_saw(tree):
    try:
        operation = Operation.model_validate(tree)
    except ValueError:
        reject()
    namespace = {}
    exec(program_for([Expression(name="f", reason="", operation=operation)]).source, namespace)
    screened = operation.values({name: column.to_numpy() for name, column in FRAME.items()})
    np.testing.assert_allclose(namespace["transform"](FRAME, None)["f"], screened)


def test_a_stored_formula_is_our_own_code_and_is_written_alike_today():
    assert is_template(Program(source=STORED, recipe=RECIPE))
    assert program_for([formula(formula("a", "*", "b"), "/", "c")]).source == STORED


def test_brackets_that_change_nothing_are_still_our_own_code():
    source = STORED.replace("ratio(number", "ratio((number").replace('"b"]),', '"b"])),')
    assert is_template(Program(source=source, recipe=RECIPE))


@pytest.mark.parametrize(
    "source",
    [
        STORED + "import os\n",
        STORED + "# a comment\rimport os\n",
        STORED.replace(") * n", ") ** n"),
        STORED.replace("ratio(n", "ratio((n"),
        STORED + "\0",
        STORED + "(" * 10_000,
    ],
    ids=["statement", "line end", "operator", "broken", "null", "deep"],
)
def test_any_other_syntax_is_not(source):
    assert not is_template(Program(source=source, recipe=RECIPE))


@pytest.mark.parametrize("change", [{"sign": "; x ="}, {"sign": "min"}, {"left": None}])
def test_a_broken_recipe_vouches_for_nothing(change):
    assert not is_template(Program(source=STORED, recipe=[{**RECIPE[0], **change}]))

"""The short cuts for a lone row give what the way of a batch gives."""

import datetime as dt
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sem_tools import blocks
from sem_tools.export.module import render_module
from sem_tools.programs import Program, program_for
from sem_tools.programs import templates as t
from sem_tools.programs.expressions import formula
from sem_tools.programs.inferring import infer_schema
from sem_tools.programs.recipes import is_template
from sem_tools.programs.spec import InputSpec

DAYS = pd.to_datetime(["2024-01-02", "2024-02-01", "2024-03-31", None])
TRAIN = pd.DataFrame(
    {
        "x": [1.5, 0.0, 7.0, None],
        "n": [1, 2, 7, 7],
        "small": np.array([1, 2, 3, 4], np.uint8),
        "short": np.array([0.1, 2, 3, 4], np.float32),
        "nullable": pd.array([1, None, 3, 4], "Int32"),
        "flag": [True, False, True, True],
        "word": ["a", "b c", "NA", None],
        "kind": pd.Categorical(["b", "a", "a", "b"], ["b", "a"]),
        "day": DAYS,
        "at": DAYS.tz_localize("Europe/Oslo"),
    }
)
CELLS = [
    *(None, np.nan, np.inf, 0, -1, 7, 7.0, 2.1, 2**60, True),
    *("7", "", "a", " a", "e\u0301", "new", "NA"),
    *("2024-01-02", "01/02/2024", "2024-03-31T02:30:00", "2024-03-31T02:30:00.5+02:00"),
    *("2024-02-30", dt.datetime(2024, 1, 2, 3), DAYS[0], DAYS[0].tz_localize("UTC")),
]
BUILT_IN = [
    formula("n", "/", "x"),
    t.TargetMean(by=("word", "n")),
    t.Frequency(by=("x",)),
    t.Frequency(by=("kind", "flag")),
    t.GroupGap(column="x", by=("word",)),
    t.DatePart(column="at", part="hour"),
    t.DateGap(start="day", end="day"),
    t.TextCount(column="word", what="words"),
]
AGENT = """
FEATURES = {"inverse": "Can be infinite.", "word": "Replaced.", "both": "Reads a feature."}
DROP = ["flag"]
def transform(df):
    df.loc[:, "day"] = None
    return {"both": df["n_per_x"] > 1, "inverse": 1 / df["x"], "word": df["word"].str.upper()}
"""


@pytest.fixture(scope="module")
def fitted():
    schema = infer_schema(TRAIN, {"day": "%d/%m/%Y"})
    setup = InputSpec(list(TRAIN), schema=replace(schema, trimmed=True, blank_is_gap=True))
    programs = {"built_in": program_for(BUILT_IN), "agent": Program(source=AGENT)}
    exec(render_module(programs, setup, []), namespace := {"__name__": __name__})
    return namespace["Features"]().fit(TRAIN, [0, 1, 1, 0])


def outcome(features, X):
    try:
        return features.transform(X)[:1]
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("name", TRAIN)
def test_any_cell_gives_the_same_alone_and_in_a_batch(fitted, name):
    for cell in CELLS:
        row = {**TRAIN.iloc[0].to_dict(), name: cell}
        want = outcome(fitted, {key: [value] * 2 for key, value in row.items()})
        frames = [outcome(fitted, pd.DataFrame([row] * count, [9] * count)) for count in (1, 2)]
        for got, expected in ((outcome(fitted, row), want), frames):
            if isinstance(expected, str):
                assert got == expected, cell
            else:
                pd.testing.assert_frame_equal(got, expected, obj=repr(cell))


def test_editing_a_rows_output_changes_neither_its_input_nor_the_next(fitted):
    row = TRAIN[:1].copy()
    before, out = fitted.transform(row), fitted.transform(row)
    out.loc[0, ["x", "word", "kind"]] = [9.0, "z", "a"]
    out.columns.name = out.index.name = "edited"
    pd.testing.assert_frame_equal(row, TRAIN[:1])
    pd.testing.assert_frame_equal(fitted.transform(row), before)


@pytest.mark.parametrize("cell", [" a", "", "e\u0301"])
def test_one_untidy_cell_among_many_is_tidied(fitted, cell):
    X = TRAIN.loc[[0] * 10_001].assign(word=["é"] * 10_000 + [cell])
    pd.testing.assert_frame_equal(fitted.transform(X)[-1:], fitted.transform(X[-1:]))


keys = st.tuples(st.sampled_from([1.0, 2.5, None]), st.sampled_from(["a", "b", None]))


@settings(max_examples=40)
@given(st.lists(keys, min_size=1, max_size=8), keys, st.sampled_from([["n"], ["s"], ["n", "s"]]))
def test_a_look_up_equals_a_count_alone_and_in_a_batch(seen, asked, by):
    train, row = (
        pd.DataFrame(rows, columns=["n", "s"]).astype({"n": float, "s": "str"})
        for rows in (seen, [asked])
    )
    same = (train[by] == row[by].iloc[0]) | (train[by].isna() & row[by].iloc[0].isna())
    table = blocks.frequencies(train, by)
    for rows in (row, pd.concat([row, train])):
        assert blocks.look_up(rows, table).iloc[0] == pytest.approx(same.all(axis=1).mean())


STORED = """
import pandas as pd
from sem_tools.blocks import number
FEATURES = {
    "at_hour": "The target follows the hour of at.",
    "word_digits": "The digits of word, counted: its form says something too.",
}
def transform(df, state):
    return pd.DataFrame({
        "at_hour": number(pd.to_datetime(df["at"]).dt.hour),
        "word_digits": df["word"].astype("str").fillna("").str.count("[0-9]"),
    }, index=df.index)
"""


def test_a_stored_template_is_still_ours_and_gives_the_same():
    now = program_for([BUILT_IN[5], t.TextCount(column="word", what="digits")])
    assert is_template(Program(source=STORED, recipe=now.recipe))
    assert not is_template(Program(source=STORED.replace("hour)", "day)"), recipe=now.recipe))
    rows, outputs = TRAIN.assign(word=["1a2", "", "7", None]), []
    for source in (STORED, now.source):
        exec(source, namespace := {})
        outputs.append(pd.DataFrame(namespace["transform"](rows, None)))
    pd.testing.assert_frame_equal(*outputs)

"""The seal follows a row's content, into whichever table of the workspace holds that row."""

import numpy as np
import pandas as pd
import pytest
from support import PRODUCT, churn, study_of

from sem_tools import InputError, Problem, ReadOptions, SideTable, tools
from sem_tools.progress import Progress
from sem_tools.trials.verdict import judge

FRAME = churn(400).assign(
    day=pd.date_range("2024-01-01", periods=400), price=[f"${i * 7 % 90 + 10}" for i in range(400)]
)
COPIES = {
    "same": lambda df: df,
    "sorted": lambda df: df.sort_values("a"),
    "renamed": lambda df: df.rename(columns=lambda name: name if name == "id" else f"x_{name}"),
    "reordered": lambda df: df.iloc[::-1, ::-1],
    "column dropped": lambda df: df.drop(columns="b").sort_values("c"),
    "column added": lambda df: df.assign(note=df["a"] * 3),
    "column edited": lambda df: df.assign(city=df["city"].replace("Oslo", "Lima")),
    "labels recoded": lambda df: df.assign(y=df["y"] == "yes"),
    "rounded": lambda df: df.round({"a": 2, "b": 2}),
    "some rows": lambda df: df.sample(150, random_state=0),
    "more rows": lambda df: pd.concat([churn(200, seed=5).assign(id=range(400, 600)), df]),
}


def shown_ids(workspace, table):
    return set(table.frame["id"][workspace.tables.seals(table).open_unsealed()].astype(int))


def saved(workspace, frame, path, **options):
    frame.to_csv(path, index=False)
    return workspace.load(path, ReadOptions(**options))


def study_of_file(workspace, path, **problem):
    table = saved(workspace, FRAME, path)
    return workspace.define(Problem(table=table.id, target="y", **problem))


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_shows_no_sealed_row(workspace, tmp_path, copy, as_text):
    study = study_of_file(workspace, tmp_path / "t.csv")
    other = saved(workspace, COPIES[copy](FRAME), tmp_path / "u.csv", as_text=as_text)
    shown = shown_ids(workspace, other)
    assert len(shown) > len(other.frame) / 2
    assert not shown & set(FRAME["id"][study.sealed])
    assert not (study.sealed & study.seals.opened()).any()


@pytest.mark.parametrize("split", [{}, {"time": "day"}])
def test_rows_that_a_copy_showed_first_judge_nothing(workspace, tmp_path, split):
    shown = shown_ids(workspace, saved(workspace, FRAME.sort_values("a"), tmp_path / "u.csv"))
    study = study_of_file(workspace, tmp_path / "t.csv", **split)
    judging = set(FRAME["id"][study.sealed & ~study.seals.opened()])
    assert not judging & shown
    assert len(judging) == 100 or split


def test_a_side_table_shows_no_row_that_has_yet_to_judge(workspace):
    study = study_of(workspace, FRAME)
    sides = {"s": SideTable(table=workspace.load(FRAME.sort_values("b")).id)}
    lookup = workspace.load(pd.DataFrame({"city": ["Oslo", "Lima", "Pune"], "size": [1, 2, 3]}))
    other = workspace.define(Problem(table=lookup.id, side_tables=sides))
    assert set(other.visible_tables()["s"]["id"]) == set(FRAME["id"][~study.sealed])
    with pytest.raises(InputError, match="holds the labels"):
        study_of(workspace, FRAME, side_tables=sides)


def test_rows_shown_as_a_side_table_judge_nothing_later(workspace):
    sides = {"s": SideTable(table=workspace.load(FRAME).id)}
    other = workspace.define(Problem(table=workspace.load(FRAME[["city"]]).id, side_tables=sides))
    tools.query.run(tools.Call(workspace, Progress()), {"study": other.id, "sql": "from s"})
    assert study_of(workspace, FRAME).seals.opened().all()


def test_a_table_of_few_levels_is_recognised_too(workspace):
    grid = pd.MultiIndex.from_product([range(5)] * 4, names=list("abcd")).to_frame(index=False)
    grid["y"] = grid["a"] * grid["b"] > grid["c"] * grid["d"]
    study, shuffled = study_of(workspace, grid), grid.sample(frac=1, random_state=0)
    visible = workspace.tables.seals(workspace.load(shuffled)).open_unsealed()
    assert set(shuffled.index[~visible]) == set(np.flatnonzero(study.sealed))


def test_other_rows_of_the_same_shape_are_unaffected(workspace):
    workspace.tables.seals(workspace.load(churn(400))).open(np.ones(400, dtype=bool))
    lookup = churn(400)[["city", "y"]].drop_duplicates()
    for frame in (churn(400, seed=1), lookup):
        assert not workspace.tables.seals(workspace.load(frame)).opened().any()


def test_sorting_a_table_buys_no_fresh_look(workspace, confined):
    studies = [study_of(workspace, frame) for frame in (FRAME, FRAME.sort_values("a"))]
    assert [judge(study, study.tell([PRODUCT])[0]).look for study in studies] == [1, 2]

import json

import pandas as pd
import pytest
from langchain_core.messages import AIMessage
from scripted import ScriptedModel
from support import churn

from sem_tools import InputError, Problem, Workspace
from sem_tools.progress import Progress
from sem_tools.tools import Call, all_tools


def row_by_row(answer):
    def script(prompt):
        asked = [json.loads(line) for line in prompt.splitlines() if line.startswith('{"id"')]
        cells = [
            [{"column": c, "value": v} for c, v in answer(row["row"]).items()] for row in asked
        ]
        return {
            "rows": [
                {"id": row["id"], "cells": given} for row, given in zip(asked, cells, strict=True)
            ]
        }

    return ScriptedModel(script=script)


def direct(model, frame, tool, target=None, **arguments):
    workspace = Workspace(model=model)
    study = workspace.define(Problem(table=workspace.load(frame).id, target=target))
    chosen = next(t for t in all_tools() if t.name == tool)
    reply = chosen.run(
        Call(workspace, Progress()), {"study": study.id, "author": "direct", **arguments}
    )
    return reply, workspace.table(reply["table"]).frame if "table" in reply else None


TITLES = pd.DataFrame({"title": [f"Acme {i % 50} GB" for i in range(200)]})
SIZES = {"columns": ["title"], "outputs": {"gb": "integer"}}


def test_answers_are_batched_validated_and_cached():
    model = row_by_row(lambda row: {"gb": row["title"].split()[1].replace("13", "many")})
    reply, out = direct(model, TITLES, "sem_extract_features", **SIZES)
    assert "3 model calls; 4 of 200 answers failed" in reply["lines"][0]
    assert out["gb"][:15].tolist() == [*range(13), pd.NA, 14]
    direct(model, TITLES, "sem_extract_features", **SIZES)
    assert (len(model.prompts), model.prompts[-1].count("Acme")) == (4, 1)


def test_the_cap_stops_it_before_any_call():
    model = row_by_row(dict)
    with pytest.raises(InputError, match=r"50 distinct rows .* 3 model calls, roughly .* tokens"):
        direct(model, TITLES, "sem_extract_features", max_calls=2, **SIZES)
    assert model.prompts == []


def test_a_refused_batch_stays_missing():
    model = ScriptedModel(
        script=lambda _: AIMessage("{}", response_metadata={"stop_reason": "refusal"})
    )
    reply, out = direct(model, TITLES, "sem_extract_features", **SIZES)
    assert out["gb"].isna().all()
    assert "200 of 200 answers failed" in reply["lines"][0]


def test_imputation_hides_labels_and_measures_itself():
    whole = churn(200).assign(code=lambda df: df["city"].str[0], y=lambda df: df["y"] + "-label")
    model = row_by_row(lambda row: {"city": {"O": "Oslo", "L": "Lima", "P": "Paris"}[row["code"]]})
    holed = whole.assign(city=whole["city"].mask(whole["id"] < 30))
    reply, out = direct(model, holed, "sem_fillna", "y", column="city", existing_only=True)
    pd.testing.assert_series_equal(
        out["city"], whole["city"].mask((whole["id"] < 30) & (whole["code"] == "P"))
    )
    assert "of 40 known cells" in reply["lines"][1]
    assert "-label" not in "".join(model.prompts)


def test_augmentation_keeps_only_valid_rows(tmp_path):
    model = row_by_row(lambda row: {**row["like"], **({"a": "1e9"} if row["variant"] < 2 else {})})
    options = {"k": 10, "group": {"city": "Lima"}, "out": str(tmp_path / "more.csv")}
    reply, _ = direct(model, churn(200), "sem_augment", "y", **options)
    made = pd.read_csv(reply["files"][0]).query("synthetic")
    assert (len(made), set(made["city"])) == (8, {"Lima"})

import base64
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from langchain_core.messages import AIMessage
from PIL import Image
from scripted import ScriptedModel, claude_says, loopback_api
from support import churn

from sem_tools import InputError, Problem, Workspace
from sem_tools.authors.images import image_block
from sem_tools.authors.models import chat_model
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


def cut_off_above(most_rows):
    answer = row_by_row(lambda row: {"gb": row["title"].split()[1]}).script
    cut = AIMessage("{", response_metadata={"stop_reason": "max_tokens"})
    return ScriptedModel(script=lambda p: cut if p.count("Acme") > most_rows else answer(p))


def test_a_batch_that_is_cut_off_is_paid_for_once_and_split():
    model = cut_off_above(12)
    reply, out = direct(model, TITLES, "sem_extract_features", **SIZES)
    assert [prompt.count("Acme") for prompt in model.prompts] == [20, 10, 10, 10, 10, 10]
    assert out["gb"].notna().all()
    assert reply["lines"][0] == "6 model calls; 0 of 200 answers failed and stay missing."


def test_splitting_keeps_to_the_cap_and_ends():
    reply, _ = direct(cut_off_above(12), TITLES, "sem_extract_features", max_calls=3, **SIZES)
    assert re.match("3 model calls.*again for the other 30 rows", reply["lines"][0])
    with pytest.raises(InputError, match="max_tokens"):
        direct(cut_off_above(0), TITLES, "sem_extract_features", **SIZES)


def sent_to_claude(frame, tool, **arguments):
    with loopback_api([claude_says({"rows": []})] * 50) as (address, requests):
        direct(chat_model("claude", base_url=address, api_key="dummy"), frame, tool, **arguments)
    return requests


def test_wide_answers_leave_half_of_the_tokens_for_thinking(tmp_path):
    wide = pd.DataFrame(np.random.default_rng(0).random((100, 60))).add_prefix("measure_")
    options = {"target": "y", "k": 20, "out": str(tmp_path / "more.csv")}
    requests = sent_to_claude(wide.assign(y=[0, 1] * 50), "sem_augment", **options)
    rows = [request["messages"][0]["content"].count('{"id"') for request in requests]
    assert sum(rows) == 20
    assert max(rows) * 61 * 15 < requests[0]["max_tokens"] / 2


def decoded(data):
    return Image.open(io.BytesIO(base64.b64decode(data)))


@pytest.mark.parametrize("format", ["BMP", "TIFF", "WEBP", "GIF"])
def test_an_image_is_sent_small_and_as_what_it_is_called(tmp_path, format):
    noise = np.random.default_rng(0).integers(2, size=(900, 1700, 3), dtype=np.uint8) * 255
    Image.fromarray(noise).convert("L" if format == "GIF" else "RGB").save(
        tmp_path / "a.png", format
    )
    block = image_block(tmp_path / "a.png")
    image = decoded(block["base64"])
    assert Image.MIME[image.format] == block["mime_type"] == "image/jpeg"
    assert 900 < image.width <= 1568 and image.width / image.height == pytest.approx(17 / 9, 0.01)
    assert 20 * len(block["base64"]) < 30e6


def test_an_image_looks_as_it_does_in_a_viewer(tmp_path):
    def seen(image, name, **options):
        image.save(tmp_path / name, **options)
        return np.asarray(decoded(image_block(tmp_path / name)["base64"]).convert("L"))

    scan = Image.fromarray(np.repeat(np.uint16([1000, 2000, 3000]), 256).reshape(48, 16))
    assert seen(scan, "scan.tif")[[8, 24, 40], 8] == pytest.approx([0, 127, 255], abs=2)
    assert seen(Image.new("RGBA", (8, 8)), "clear.png").min() == 255
    (turned := Image.Exif())[0x112] = 6
    assert seen(Image.new("RGB", (16, 8)), "phone.jpg", exif=turned).shape == (16, 8)


@pytest.fixture
def photos(tmp_path):
    """Each photo is as wide as its row's number, plus one."""
    paths = [str(tmp_path / f"{number}.bmp") for number in range(80)]
    for number, path in enumerate(paths):
        Image.new("RGB", (number + 1, 4)).save(path)
    frame = pd.DataFrame({"photo": paths, "number": range(80), "colour": ["red", "blue"] * 40})
    return frame.assign(colour=frame["colour"].mask(frame["number"] < 6))


def test_imputation_sees_the_images_of_its_rows_and_examples(photos):
    requests = sent_to_claude(photos, "sem_fillna", column="colour")
    for request in requests:
        *images, question = request["messages"][0]["content"]
        text = request["system"][0]["text"] + question["text"]
        attached = re.findall(r'"attached image (\d+)", "number": "(\d+)"', text)
        assert text.count('{"answer"') == 10 < len(attached) == len(images) <= 20
        for place, number in attached:
            assert decoded(images[int(place) - 1]["source"]["data"]).width == int(number) + 1


def test_a_file_that_is_no_image_stops_the_run_before_any_call(photos, tmp_path):
    (tmp_path / "79.bmp").write_text("Not found")
    model, outputs = row_by_row(dict), {"dark": "boolean"}
    with pytest.raises(InputError, match=r"79\.bmp cannot be read as an image"):
        direct(model, photos, "sem_extract_features", columns=["photo"], outputs=outputs)
    assert model.prompts == []


def test_images_outside_the_allowed_folders_are_never_opened(photos, tmp_path):
    model = row_by_row(lambda _: {"colour": "red"})
    workspace = Workspace(model=model, allowed_folders=[tmp_path / "home"])
    study = workspace.define(Problem(table=workspace.load(photos).id))
    fill = next(tool for tool in all_tools() if tool.name == "sem_fillna")
    fill.run(
        Call(workspace, Progress()), {"study": study.id, "author": "direct", "column": "colour"}
    )
    assert model.prompts and "attached image" not in "".join(model.prompts)


def test_few_shot_rows_are_true_varied_and_neither_sealed_nor_asked():
    whole = churn(200).assign(city=lambda df: df["city"].mask(df["id"] % 20 == 19, "Rare"))
    holed = whole.assign(city=whole["city"].mask(whole["id"] < 30))
    model = row_by_row(lambda _: {"city": "Oslo"})
    reply, _ = direct(model, holed, "sem_fillna", "y", column="city")
    lines = [
        json.loads(line) for line in set("\n".join(model.prompts).splitlines()) if '"row"' in line
    ]
    examples = {
        int(line["row"]["id"]): line["answer"]["city"] for line in lines if "answer" in line
    }
    assert len(examples) == 10 and examples == whole["city"][list(examples)].to_dict()
    assert set(examples.values()) == set(whole["city"])
    assert not Workspace().study(reply["study"]).sealed[list(examples)].any()
    assert set(examples).isdisjoint(int(line["row"]["id"]) for line in lines if "id" in line)


@pytest.mark.parametrize("known", [0, 1, 9])
def test_imputation_needs_no_examples(known):
    frame = pd.DataFrame({"a": range(30)}).assign(b=lambda df: df["a"].where(df["a"] < known))
    _, out = direct(row_by_row(lambda row: {"b": row["a"]}), frame, "sem_fillna", column="b")
    assert out["b"].astype(float).tolist() == [*range(30)]

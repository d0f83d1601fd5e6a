"""Markers are planted in every cell; none may reach a model, a reply, a resource or a traceback."""

import json
import pickle
import re
import traceback

import numpy as np
import pandas as pd
import pytest
from mcp import Client, MCPError
from scripted import ScriptedModel
from support import feature

import sem_tools
from sem_cli import main
from sem_graphs import all_tools
from sem_mcp import create_server
from sem_tools import InputError, Problem, Workspace
from sem_tools.sent import read_log

# Text, the leading digits of every number (however it is rounded), and the year of every date.
MARKER = re.compile(r"zqx|7\.?3,?1,?9|1871-", re.I)
TINY = {"n_estimators": 4, "learning_rate": 0.5, "num_leaves": 3}
CELL = "df['city'].dropna().iloc[0]"
LEAKY = [
    feature("df['city'].astype(float)"),
    feature("1 / 0", f"def fit(df):\n    print({CELL})"),
    feature("df['pay']", f"def fit(df):\n    raise type({CELL}, (Exception,), {{}})"),
    feature("df['pay']", f"def fit(df):\n    FEATURES['f'] = {CELL}"),
    feature("df['pay']", f"DROP = []\ndef fit(df):\n    DROP.append({CELL})"),
    feature("df['pay'] * (len(df) > 1)"),
    feature("df['pay']", "def prepare(df):\n    return pd.get_dummies(df['city'])"),
    feature("df['pay']", "def fit(df):\n    return (city for city in df['city'])"),
    "import pandas as pd\nFEATURES = {}\ndef transform(df):\n"
    "    out = pd.get_dummies(df['city'])\n    FEATURES.update(dict.fromkeys(out, 'A level.'))\n    return out",
]
TOO_HIGH = "def augment(df, y, k, rng):\n    return df[:k].assign(pay=df['pay'].max() + 1), y"
NO_NUMBER = feature("df['city']", "def prepare(df):\n    return df[[]]")


def planted(rows=160):
    rng = np.random.default_rng(0)
    level = rng.integers(0, 3, rows)
    return pd.DataFrame(
        {
            "city": pd.Series([f"zqxcity{n}" for n in level]).mask(np.arange(rows) % 9 == 0),
            "pay": 731900 + rng.integers(0, 40, rows),
            "day": pd.Timestamp("1871-01-01") + pd.to_timedelta(np.arange(rows), "D"),
            'no"te': [f" zqxnote {n}" for n in range(rows)],
            "y": [f"zqxclass{n}" for n in (level + (rng.random(rows) < 0.2)) % 2],
        }
    )


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Agent:
    """Calls tools, reads every linked resource, and remembers all that it hears."""

    def __init__(self, client):
        self.client, self.heard, self.called = client, [], set()

    async def __call__(self, tool, **arguments):
        async def listen(done, total, message):
            self.heard.append(message)

        result = await self.client.call_tool(tool, arguments, progress_callback=listen)
        self.called.add(tool)
        self.heard.append(result.model_dump_json())
        reply = result.structured_content or {"error": result.content[0].text}
        for uri in reply.get("resources", []):
            self.heard.append((await self.client.read_resource(uri)).contents[0].text)
        return await self("job_status", job=reply["job"]) if "job" in reply else reply


def leaks(texts):
    """Ids and scores are hexadecimal and decimal noise, in which digits can meet by chance."""
    texts = (re.sub(r"\b[stj]o?[0-9a-f]{10}\b|\b0\.\d+|\"/tmp[^\"]*", "", text) for text in texts)
    return [
        text[max(0, m.start() - 80) : m.end() + 20] for text in texts if (m := MARKER.search(text))
    ]


@pytest.mark.anyio
async def test_no_tool_shows_a_cell(tmp_path, confined, caplog):
    frame, csv = planted(), tmp_path / "people.csv"
    csv.write_text("zqx title,,,,\n" + frame.to_csv(index=False))
    frame[["city", "pay"]].dropna().head(30).to_parquet(tmp_path / "side.parquet")
    (tmp_path / "dates.csv").write_text("a,b\n01/02/1871,zqx\n03/04/1871,zqx\n")
    (tmp_path / "broken.jsonl").write_text('{"zqx": zqx}')
    workspace = Workspace(schema_only=True)
    async with Client(create_server(workspace)) as client:
        call = Agent(client)
        assert "`dates`" in (await call("load_table", path=str(tmp_path / "dates.csv")))["error"]
        assert "error" in await call("load_table", path=str(tmp_path / "broken.jsonl"))
        table = (await call("load_table", path=str(csv)))["table"]
        side = (await call("load_table", path=str(tmp_path / "side.parquet")))["table"]
        assert "3 distinct" in (await call("profile_table", table=table))["lines"][0]
        assert "schema-only" in (await call("query", table=table, sql="from data"))["error"]
        assert "error" in await call("define_problem", table=table, target="y", positive="guess")
        problem = {"table": table, "side_tables": {"side": {"table": side}}}
        scored = {"table": table, "target": "y", "estimator_params": TINY}
        study = (await call("define_problem", **scored))["study"]
        assert "schema-only" in (await call("explore", study=study, code="df"))["error"]
        assert "Schema-only" in (await call("sem_gen_features", study=study))["brief"]
        for programs in (LEAKY[:5], LEAKY[5:]):
            trials = (await call("submit_programs", study=study, programs=programs))["trials"]
            assert [trial["status"] for trial in trials] == ["failed"] * len(programs)
        learned = feature(
            "df['city'].map(state)", "def fit(df, y):\n    return y.groupby(df['city']).mean()"
        )
        (trial,) = (await call("submit_programs", study=study, programs=[learned]))["trials"]
        assert trial["status"] in ("scored", "pruned")
        assert "brief" in await call("optimize", study=study)
        assert "verdict" in await call("get_verdict", study=study)
        files = (await call("export", study=study, folder=str(tmp_path / "out")))["files"]
        assert len(files) == 8 and not any(name.endswith(".pkl") for name in files)
        assert "brief" in await call("sem_choose", study=study)
        assert "verdict" in await call("improve", study=study)
        assert "brief" in await call("eureka", study=study, rounds=1)
        assert "trial" in await call("eureka", study=study, rounds=1, you=[])
        assert "schema-only" in (await call("warn_of_surges", log=table))["error"]
        await call("show_study", study=study)
        assert (await call("edit_trial", study=study, trial=trial["trial"]))["trials"]
        await call("show_study", study=study, trial=trial["trial"])

        study, keys = (await call("define_problem", **problem))["study"], {"city": "city"}
        moved = feature("df['city'] + 'x'", name="city")
        assert (
            "schema-only"
            in (await call("sem_fillna", study=study, column="city", author="direct"))["error"]
        )
        for tool, arguments, wrong in (
            ("sem_fillna", {"column": "city"}, moved),
            ("sem_refine", {"column": 'no"te'}, feature("df['city'].mask(df['pay'] > 0)", name='no"te')),
            ("sem_augment", {"k": 2}, TOO_HIGH),
            ("sem_extract_features", {"columns": ["city"], "outputs": {"f": "number"}}, NO_NUMBER),
            ("sem_agg_features", {"table": "side", "on": keys}, None),
            ("sem_join", {"table": "side", "on": keys}, None),
            ("sem_select", {}, None),
            ("sem_clean", {}, None),
        ):  # fmt: skip
            assert "brief" in await call(tool, study=study, **arguments)
            if wrong:
                reply = await call("submit_programs", study=study, programs=[wrong])
                assert "(withheld)" in reply["trials"][0]["error"]
        reply = await call("submit_programs", study=study, programs=[moved])
        assert "cells changed" in reply["trials"][0]["preview"][0]
        assert (await call("sem_fillna", study=study, column="city", author="builtin"))["trials"]
        assert (await call("sem_clean", study=study, author="builtin"))["trials"]
        assert "suspicions" not in await call("review", study=study)
        made = await call("apply", study=study, out=str(tmp_path / "new.csv"))
        await call("profile_table", table=made["table"])
    assert call.called >= {tool.name for tool in all_tools()}
    assert leaks([*call.heard, caplog.text, *(e.text for e in read_log(workspace.storage))]) == []
    assert "zqxcity" in (tmp_path / "new.csv").read_text()


@pytest.mark.anyio
async def test_what_was_stored_with_values_stays_out_of_reach(tmp_path):
    planted().to_csv(tmp_path / "t.csv", index=False)
    async with Client(create_server(Workspace(), patience=0)) as client:
        call = Agent(client)
        table = (await call("load_table", path=str(tmp_path / "t.csv")))["table"]
        job = (await client.call_tool("profile_table", {"table": table})).structured_content["job"]
        # The markers do show when the mode is off: text, numbers and dates alike.
        assert len(leaks((await call("job_status", job=job))["lines"])) == 5
        study = (await call("define_problem", table=table))["study"]
        await call("sem_select", study=study)
        (uri, _) = (await call("submit_programs", study=study, programs=["KEEP = ['y'] # zqx"]))[
            "resources"
        ]
    async with Client(create_server(Workspace(schema_only=True))) as client:
        call = Agent(client)
        assert "not made in schema-only" in (await call("job_status", job=job))["error"]
        assert "define_problem" in (await call("show_study", study=study, trial=1))["error"]
        assert (await client.list_resources()).resources == []
        with pytest.raises(MCPError, match="schema-only"):
            await client.read_resource(uri)
        blind = (await call("define_problem", table=table))["study"]
        await call("sem_select", study=blind)
    assert leaks(call.heard) == []
    with pytest.raises(InputError, match="--schema-only"):
        Workspace().study(blind)


@pytest.mark.parametrize("labels", [["zqx", "ZQX", "b"], [731901, 731902]])
def test_a_refused_target_keeps_its_labels(labels):
    workspace = Workspace(schema_only=True)
    table = workspace.load(pd.DataFrame({"a": range(120), "y": np.resize(labels, 120)})).id
    with pytest.raises(InputError, match="withheld") as caught:
        workspace.define(Problem(table=table, target="y", positive="guess"))
    assert leaks(traceback.format_exception(caught.value.with_traceback(None))) == []


@pytest.mark.anyio
async def test_features_about_a_class_do_not_name_it(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 6))).add_prefix("x")
    words = np.random.default_rng(0).choice([f"zqx{n}" for n in range(40)], (300, 5))
    frame["tags"] = ["|".join(row) for row in words]
    points = [sum(int(word[3:]) for word in set(row)) for row in words]
    frame["y"] = pd.qcut(points, 3, ["zqxlow", "zqxmid", "zqxhigh"]).astype("str")
    frame.to_parquet(tmp_path / "t.parquet")
    async with Client(create_server(Workspace(schema_only=True))) as client:
        call = Agent(client)
        table = (await call("load_table", path=str(tmp_path / "t.parquet")))["table"]
        settings = {"target": "y", "estimator_params": TINY}
        study = (await call("define_problem", table=table, **settings))["study"]
        assert "To beat" in (await call("sem_gen_features", study=study))["brief"]
        (trial,) = (await call("sem_gen_features", study=study, author="builtin"))["trials"]
        assert {"tags_1_tag_score", "tags_2_tag_score"} & set(trial["permutation_importance"])
        assert trial["gain"] > 0
        await call("apply", study=study)
    assert leaks(call.heard) == []


def test_estimators_and_their_tracebacks_show_no_cell(confined):
    frame, replies = planted(), iter([LEAKY[0], feature("df['pay'].astype(float)")])
    X = frame[["city", "pay"]]
    model = ScriptedModel(script=lambda prompt: {"source": next(replies)})
    step = sem_tools.sem_gen_features(model=model, workspace=Workspace(schema_only=True)).fit(X)
    assert "Line 6" in model.prompts[1] and "ValueError" in model.prompts[1]
    with pytest.raises(InputError, match="'pay'") as caught:
        pickle.loads(pickle.dumps(step)).transform(X.assign(pay=X["city"]))
    assert leaks([*model.prompts, step.brief(X), *traceback.format_exception(caught.value)]) == []


def test_a_step_keeps_the_mode_when_its_pipeline_is_optimized():
    import skrub
    from sklearn.tree import DecisionTreeClassifier

    from sem_tools import dataops

    data = skrub.var("data", planted()[["pay", "y"]])
    X, y = data[["pay"]].skb.mark_as_X(), data["y"].skb.mark_as_y()
    step = sem_tools.sem_select(workspace=Workspace(schema_only=True))
    pipeline = dataops.apply(X, step, y=y).skb.apply(DecisionTreeClassifier(), y=y)
    model = ScriptedModel(script=lambda prompt: {"source": "KEEP = ['pay']"})
    sem_tools.optimize(pipeline, model, steps=1)
    assert model.prompts and leaks(model.prompts) == []


def test_commands_take_the_option_or_the_variable(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("warnings.showwarning", lambda *_: None)  # Restored after the test.
    planted().to_csv(path := tmp_path / "t.csv", index=False)
    assert main(["sem_fillna", str(path), "--column", "city", "--schema-only", "--json"]) == 0
    out, err = capsys.readouterr()
    monkeypatch.setenv("SEM_TOOLS_SCHEMA_ONLY", "1")
    assert main(["sem_clean", "--study", json.loads(out)["study"]]) == 0
    assert main(["sem_clean", "--study", json.loads(out)["study"], "--author", "agent"]) == 0
    assert leaks([out, err, *capsys.readouterr()]) == []
    assert main(["log"]) == 1

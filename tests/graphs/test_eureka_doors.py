"""The tool, with scripted answers for the calling agent, and the command."""

import asyncio
import io
import json

import pandas as pd
import pytest
from mcp import Client
from support import PRODUCT, QUICK, churn, feature, study_of

from sem_cli import main
from sem_graphs.eureka.tools import eureka
from sem_mcp import create_server
from sem_tools import InputError, Workspace
from sem_tools.progress import Progress
from sem_tools.tokens import count_tokens
from sem_tools.tools import Call, compact_schema

pytestmark = pytest.mark.usefixtures("no_builtin_features")

USELESS = {"why": "Why not.", "template": "sum", "columns": ["c", "d"]}


def over_mcp(workspace, tool, **arguments):
    """Each call meets a new server, so nothing can be remembered in memory."""

    async def call():
        async with Client(create_server(workspace, patience=300)) as client:
            return await client.call_tool(tool, arguments)

    result = asyncio.run(call())
    assert not result.is_error, result.content[0].text
    reply = result.structured_content
    assert count_tokens(result.content[0].text) < (4000 if "brief" in reply else 2000)
    return reply


def test_an_agent_plans_codes_and_ranks_over_mcp(workspace, confined, tmp_path):
    study = study_of(workspace, churn(500), folds=2).id

    def call(**arguments):
        return over_mcp(Workspace(), "eureka", study=study, **arguments)

    first = call(rounds=2, you=["planner", "factory", "critic"])["brief"]
    assert all(part in first for part in ("# Domain pack", "# Data", "# Round 1 of 2"))
    assert "either a template" in call(answer={"items": [{"why": "?"}]})["error"]
    rule = {"why": "They interact.", "rule": "a times b", "code": feature("df['A'] * df['b']")}
    repair = call(answer={"items": [rule, USELESS]})["brief"]
    assert "KeyError" in repair
    assert "# Data" not in repair
    assert "# Rank" in call(answer={"items": [{"code": PRODUCT}]})["brief"]
    assert "at least 2" in call(answer={"ranks": [1]})["error"]
    assert 'kept as "ab"' in call(answer={"ranks": [1, 2]})["brief"]
    done = call(answer={"items": []})
    assert "The critic (agent) ranked its own work" in " ".join(done["notes"])
    kept = {"study": study, "trial": done["trial"]}
    assert over_mcp(workspace, "get_verdict", **kept)["verdict"] == "better"
    over_mcp(workspace, "apply", out=str(tmp_path / "out.csv"), **kept)
    assert "ab" in pd.read_csv(tmp_path / "out.csv")


def test_a_wide_tables_brief_keeps_its_question(workspace):
    frame = churn(80)
    wide = {f"reading_of_sensor_number_{n}": frame["c"] + n * frame["d"] for n in range(90)}
    study = study_of(workspace, frame.join(pd.DataFrame(wide)), folds=2)
    brief = over_mcp(workspace, "eureka", study=study.id)["brief"]
    assert "(cut)" not in brief
    assert all(part in brief for part in ("Templates:", "# Program", 'Answer {"items"'))


def test_the_tool_is_small_and_checks_its_input(tmp_path):
    assert len(json.dumps(compact_schema(eureka.arguments)) + eureka.description) < 800
    workspace = Workspace(allowed_folders=[tmp_path / "project"])
    call, study = Call(workspace, Progress()), study_of(workspace, churn(500), folds=2).id
    with pytest.raises(InputError, match="is outside"):
        eureka.run(call, {"study": study, "pack": str(tmp_path / "p.toml")})
    with pytest.raises(InputError, match="No brief waits"):
        eureka.run(call, {"study": study, "answer": {}})
    unscored = study_of(workspace, churn(100), target=None).id
    with pytest.raises(InputError, match="no target"):
        eureka.run(call, {"study": unscored})
    reply = eureka.run(call, {"study": study, "you": [], "rounds": 1})
    assert "product_a_b" in reply["features"][0]
    assert f"trial={reply['trial']}" in reply["next"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    churn(600).to_csv("churn.csv", index=False, sep=";")

    def run(*arguments):
        quick = ["--estimator-params", json.dumps(QUICK), "--folds", "3", "--candidates", "2"]
        code = main(["eureka", "churn.csv", "--rounds", "1", *quick, *arguments])
        return code, *capsys.readouterr()

    return run


def test_the_command_waits_for_approval_and_then_exports(run, tmp_path):
    assert json.loads(run("--target", "Y", "--approve")[1])["node"] == "approval"
    assert not (tmp_path / "sem-tools-out").exists()
    code, out, err = run("--target", "Y", "--approve", "--answer", '{"approved": true}', "--json")
    assert (code, json.loads(out)["verdict"]) == (0, "better")
    assert json.loads(out)["history"][0]["kept"]
    assert "Round 1: kept product_a_b" in err
    assert "product_a_b" in (tmp_path / "sem-tools-out/features.py").read_text()


def test_the_command_asks_at_a_terminal(run, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stdin", Terminal("y\n"))
    code, out, err = run("--target", "y", "--approve")
    assert (code, out.partition(",")[0]) == (0, "Kept 1 of 2 candidates")
    assert "Build this plan?" in err
    assert "--target" in run()[2]

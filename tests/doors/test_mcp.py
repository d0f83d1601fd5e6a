import json
import os
import sys

import numpy as np
import pandas as pd
import pytest
from mcp import Client, StdioServerParameters
from support import PRODUCT, churn, feature

from sem_mcp import create_server
from sem_sandbox import Sandbox, SandboxUnavailable
from sem_tools import Workspace

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    churn().to_csv(tmp_path / "project" / "churn.csv", index=False)
    return tmp_path / "project"


async def ok(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content[0].text
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def finished(client, tool, **arguments):
    reply = await ok(client, tool, **arguments)
    while "job" in reply:
        reply = await ok(client, "job_status", job=reply["job"])
    return reply


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def open_study(client, path):
    table = (await finished(client, "load_table", path=str(path)))["table"]
    return (await finished(client, "define_problem", table=table, target="y"))["study"]


async def test_an_agent_goes_from_file_to_export_over_stdio_and_docker(folder):
    try:
        Sandbox("docker").start().close()
    except SandboxUnavailable as error:
        pytest.skip(f"No Docker: {error}")
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "sem_cli", "serve"], cwd=folder, env=dict(os.environ)
    )
    async with Client(server) as client:
        study = await open_study(client, "churn.csv")
        brief = (await finished(client, "sem_gen_features", study=study, instruction="Churn!"))[
            "brief"
        ]
        for needed in ("Churn!", "LightGBM", '"Oslo"', "Additive control", "To beat", "can detect"):
            assert needed in brief
        programs = [PRODUCT, feature("df['a'] - df['a'].mean()")]
        good, bad = (await finished(client, "submit_programs", study=study, programs=programs))[
            "trials"
        ]
        assert good["ran_in"] == "docker"
        assert good["interval"][0] < good["gain"] < good["interval"][1]
        assert "to fit" in bad["error"]
        assert (await finished(client, "get_verdict", study=study))["verdict"] == "better"
        files = (await finished(client, "export", study=study))["files"]
    assert sorted(files) == sorted(map(str, (folder / "sem-tools-out").iterdir()))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_errors_name_the_next_step(folder, mode):
    churn().to_csv(folder.parent / "outside.csv")
    (folder / "link.csv").symlink_to(folder.parent / "outside.csv")
    async with Client(create_server(Workspace(allowed_folders=[folder])), mode=mode) as client:
        assert "--allow" in await refusal(client, "load_table", path=str(folder / "link.csv"))
        assert "takes: path" in await refusal(client, "load_table", path="x", nope=1)
        assert "call load_table" in await refusal(client, "define_problem", table="../x")
        assert "call define_problem" in await refusal(client, "get_verdict", study="s0")
        study = await open_study(client, folder / "churn.csv")
        assert "sem_gen_features" in await refusal(
            client, "submit_programs", study=study, programs=["x"]
        )
        assert "--allow" in await refusal(client, "export", study=study, folder=str(folder.parent))


async def test_long_work_becomes_a_job_that_survives_a_restart(folder):
    async with Client(create_server(workspace := Workspace(), patience=0.01)) as client:
        study = await open_study(client, folder / "churn.csv")
        job = (await ok(client, "improve", study=study))["job"]
        first = await finished(client, "job_status", job=job)
    workspace.store.write("UPDATE jobs SET outcome = NULL")
    async with Client(create_server(Workspace())) as client:
        assert await finished(client, "job_status", job=job) == first


async def test_cancelling_a_job_stops_the_program(folder, confined):
    endless = feature("df['a']", "def fit(df):\n    while True: pass")
    async with Client(create_server(Workspace(), patience=1)) as client:
        study = await open_study(client, folder / "churn.csv")
        await finished(client, "sem_gen_features", study=study)
        job = (await ok(client, "submit_programs", study=study, programs=[endless]))["job"]
        await client.call_tool("job_status", {"job": job, "cancel": True})
        trials = (await finished(client, "submit_programs", study=study, programs=[PRODUCT]))[
            "trials"
        ]
        assert (trials[0]["trial"], trials[0]["status"]) == (1, "scored")
        assert "cancelled" in await refusal(client, "job_status", job=job)


async def test_replies_stay_short_on_a_wide_table(folder):
    values = np.random.default_rng(0).normal(size=(80, 2000))
    pd.DataFrame(values).add_prefix("sensor_").assign(y=values[:, 0] > 0).to_parquet(
        folder / "w.parquet"
    )
    async with Client(create_server(Workspace())) as client:
        loaded = await finished(client, "load_table", path=str(folder / "w.parquet"))
        profile = await finished(client, "profile_table", table=loaded["table"])
        rows = await finished(client, "query", table=loaded["table"], sql="from data")
    assert max(len(json.dumps(reply)) for reply in (loaded, profile, rows)) < 5000

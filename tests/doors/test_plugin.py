"""The Claude Code plugin's files, and the server started as they and the manual say."""

import json
import os
import re
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from sem_graphs import all_tools

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/mcp.md").read_text()
MARKETPLACE = json.loads((ROOT / ".claude-plugin/marketplace.json").read_text())
PLUGIN = ROOT / MARKETPLACE["plugins"][0]["source"]
TOOL_NAMES = {*(tool.name for tool in all_tools()), "job_status"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


def test_the_marketplace_the_plugin_and_the_manual_agree():
    manifest = json.loads((PLUGIN / ".claude-plugin/plugin.json").read_text())
    assert (manifest["name"], manifest["version"]) == (
        MARKETPLACE["plugins"][0]["name"],
        version("sem-tools"),
    )
    assert f"claude plugin install {manifest['name']}@{MARKETPLACE['name']}\n" in MANUAL


def test_the_skill_names_only_tools_that_exist():
    (skill,) = PLUGIN.glob("skills/*/SKILL.md")
    _, header, body = skill.read_text().split("---\n", 2)
    fields = dict(line.split(": ", 1) for line in header.splitlines())
    assert fields["name"] == skill.parent.name and 0 < len(fields["description"]) <= 1024
    named = set(re.findall(r"`(\w+)`", body))
    assert {name for name in TOOL_NAMES if name.startswith("sem_")} <= named <= TOOL_NAMES


def entry_for(application):
    if application == "Claude Code":
        return json.loads((PLUGIN / ".mcp.json").read_text())["mcpServers"]["sem-tools"]
    language, text = re.search(rf"### {application}\n.*?```(\w+)\n(.*?)```", MANUAL, re.S).groups()
    (servers,) = {"json": json, "toml": tomllib}[language].loads(text).values()
    return servers["sem-tools"]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("application", "protocol"),
    [
        ("Claude Code", "2026-07-28"),
        ("Claude Desktop", "2025-11-25"),
        ("Cursor", "2025-11-25"),
        ("VS Code", "2026-07-28"),
        ("Codex", "2025-11-25"),
    ],
)
async def test_each_set_up_starts_a_server_confined_to_its_folder(application, protocol, tmp_path):
    entry, project, scripts = (
        entry_for(application),
        tmp_path / "project",
        Path(sys.executable).parent,
    )
    project.mkdir()
    (project / "t.csv").write_text("a,b\n1,2\n")
    filled = {
        "${SEM_TOOLS_COMMAND:-sem-tools}": "sem-tools",
        "/path/to/sem-tools": str(scripts / "sem-tools"),
        "/path/to/data": str(project),
        "${workspaceFolder}": str(project),
    }
    command, *arguments = (filled.get(word, word) for word in [entry["command"], *entry["args"]])
    server = StdioServerParameters(
        command=command,
        args=arguments,
        cwd=tmp_path if "--folder" in arguments else project,
        env={**os.environ, "PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}"},
    )
    async with Client(server, mode="legacy" if protocol < "2026" else "auto") as client:
        assert client.protocol_version == protocol
        assert {tool.name for tool in (await client.list_tools()).tools} == TOOL_NAMES
        assert not (await client.call_tool("load_table", {"path": "t.csv"})).is_error
        outside = await client.call_tool("load_table", {"path": "../t.csv"})
        assert "--allow" in outside.content[0].text

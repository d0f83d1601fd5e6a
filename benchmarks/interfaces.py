"""Times `improve` on one file through Python, the command, MCP and LangChain, each from a cold start.

python benchmarks/interfaces.py FILE TARGET
"""

import json
import os
import subprocess
import sys
import tempfile
import time

import anyio


def python(path, target):
    import sem_tools

    print(sem_tools.improve(path, target).verdict)


def langchain(path, target):
    from sem_graphs import langchain_tools
    from sem_tools import Workspace

    tools = {tool.name: tool for tool in langchain_tools(Workspace())}
    table = json.loads(tools["load_table"].invoke({"path": path}))["table"]
    study = json.loads(tools["define_problem"].invoke({"table": table, "target": target}))["study"]
    print(json.loads(tools["improve"].invoke({"study": study}))["verdict"])


async def over_mcp(path, target):
    from mcp import Client, StdioServerParameters

    arguments = ["-m", "sem_cli", "serve", "--allow", path]
    started = time.perf_counter()
    async with Client(
        StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    ) as client:

        async def call(tool, **given):
            reply = (await client.call_tool(tool, given)).structured_content
            return await call("job_status", job=reply["job"]) if "job" in reply else reply

        await client.list_tools()
        listed = time.perf_counter() - started
        table = (await call("load_table", path=path))["table"]
        study = (await call("define_problem", table=table, target=target))["study"]
        print(
            (await call("improve", study=study))["verdict"], f"(tools listed after {listed:.1f} s)"
        )


def mcp(path, target):
    anyio.run(over_mcp, path, target)


def main(path, target):
    commands = {name: [__file__, path, target, name] for name in ("python", "mcp", "langchain")}
    for name, command in {
        "command": ["-m", "sem_cli", "improve", path, "--target", target],
        **commands,
    }.items():
        with tempfile.TemporaryDirectory() as home:
            started, environment = time.perf_counter(), {**os.environ, "SEM_TOOLS_HOME": home}
            ran = subprocess.run(
                [sys.executable, *command],
                cwd=home,
                env=environment,
                capture_output=True,
                text=True,
                check=True,
            )
            print(
                f"{name}: {time.perf_counter() - started:.1f} s; {ran.stdout.splitlines()[0]}",
                flush=True,
            )


if __name__ == "__main__":
    file, column, *interface = sys.argv[1:]
    (globals()[interface[0]] if interface else main)(os.path.realpath(file), column)

"""Times every tool through Python, the command, MCP and LangChain, each from a cold start.

    python benchmarks/interfaces.py [ROWS ...]

Each interface makes the same calls on a made-up table, in a workspace of its own. The model is a
small one, so that what the interface adds can be seen. Operators return their briefs.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

PROGRAM = """
FEATURES = {"ab": "The label follows this product."}
def transform(df):
    return {"ab": df["a"] * df["b"]}
"""
SMALL_MODEL = {"n_estimators": 30, "learning_rate": 0.2, "num_leaves": 8}


def write_files(rows, folder):
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 6)).round(3), columns=list("abcdef"))
    frame["shop"] = [f"shop {n}" for n in random.integers(0, 40, rows)]
    frame["city"] = random.choice(["Oslo", "Lima", "Pune", None], rows)
    frame.assign(y=frame.a * frame.b + random.normal(size=rows) > 0).to_csv(
        folder / "data.csv", index=False
    )
    frame[["shop", "c"]].drop_duplicates("shop").to_csv(folder / "shops.csv", index=False)
    log = frame[["shop"]].assign(time=random.integers(0, 40 * 86_400, rows))
    log.to_csv(folder / "log.csv", index=False)
    (folder / "program.py").write_text(PROGRAM)


def every_tool(call):
    table, shops = (call("load_table", path=f"{name}.csv")["table"] for name in ("data", "shops"))
    problem = {"table": table, "target": "y", "estimator_params": SMALL_MODEL}
    sides = {"shops": {"table": shops, "on": {"shop": "shop"}}}
    study = call("define_problem", **problem, side_tables=sides)["study"]
    call("profile_table", table=table)
    call("query", study=study, sql="select city, avg(a) from data group by city")
    call("sem_gen_features", study=study)
    call("submit_programs", study=study, programs=[PROGRAM])
    for tool in ("show_study", "optimize", "get_verdict", "export"):
        call(tool, study=study)
    call("apply", study=study, out="applied.parquet")
    call("improve", study=study)
    call("eureka", study=study, rounds=1)
    side = {"table": "shops", "on": {"shop": "shop"}}
    for tool, arguments in {
        "sem_agg_features": side,
        "sem_join": side,
        "sem_extract_features": {"columns": ["shop"]},
        "sem_fillna": {"column": "city"},
        "sem_refine": {"column": "city"},
        **{f"sem_{name}": {} for name in ("clean", "select", "augment", "choose")},
    }.items():
        call(tool, study=study, **arguments)
    call("warn_of_surges", log="log.csv", entity="shop", time="time", kind="events")


@contextmanager
def python():
    from sem_graphs import all_tools
    from sem_tools import Workspace
    from sem_tools.progress import Progress
    from sem_tools.tools import Call

    tools, call = {tool.name: tool for tool in all_tools()}, Call(Workspace(), Progress())
    yield lambda name, arguments: tools[name].run(call, arguments)


@contextmanager
def command():
    def run(name, arguments):
        words = {"eureka": ["--planner", "agent", "--factory", "agent"]}.get(name, [])
        if name.startswith("sem_") and "author" not in arguments:
            words = ["--author", "agent"]
        if name == "improve":
            arguments, words = {"target": "y"}, ["data.csv"]
        for option, value in arguments.items():
            values = value if isinstance(value, list) else [value]
            values = [v if isinstance(v, str) else json.dumps(v) for v in values]
            words += (
                ["program.py"]
                if option == "programs"
                else [f"--{option.replace('_', '-')}", *values]
            )
        line = [sys.executable, "-m", "sem_cli", name, *words, "--json"]
        return json.loads(subprocess.run(line, check=True, capture_output=True).stdout)

    yield run


@contextmanager
def mcp():
    from anyio.from_thread import start_blocking_portal
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(
        command=sys.executable, args=["-m", "sem_cli", "serve"], env=dict(os.environ)
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):

        def run(name, arguments):
            reply = json.loads(portal.call(client.call_tool, name, arguments).content[0].text)
            return run("job_status", {"job": reply["job"]}) if "job" in reply else reply

        yield run


@contextmanager
def langchain():
    from sem_graphs import langchain_tools

    tools = {tool.name: tool for tool in langchain_tools()}
    yield lambda name, arguments: json.loads(tools[name].invoke(arguments))


INTERFACES = {door.__name__: door for door in (python, command, mcp, langchain)}


def timings(interface):
    started = time.perf_counter()
    with INTERFACES[interface]() as run:
        seconds = {"start": time.perf_counter() - started}

        def call(name, **arguments):
            started = time.perf_counter()
            reply = run(name, arguments)
            seconds.setdefault(name, time.perf_counter() - started)
            return reply

        every_tool(call)
    return seconds


def main(sizes):
    import pandas as pd

    for rows in sizes:
        found = {}
        for interface in INTERFACES:
            with tempfile.TemporaryDirectory() as home:
                write_files(rows, Path(home))
                line = [sys.executable, Path(__file__).resolve(), interface]
                environment = {**os.environ, "SEM_TOOLS_HOME": home}
                found[interface] = json.loads(
                    subprocess.check_output(line, cwd=home, env=environment)
                )
        print(f"{rows:,} rows\n{pd.DataFrame(found).round(2).to_string()}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in INTERFACES:
        print(json.dumps(timings(sys.argv[1])))
    else:
        main([int(rows) for rows in sys.argv[1:]] or [1000, 100_000])

"""Times every tool through Python, the command, MCP and LangChain, and prints a Markdown table.

    python benchmarks/interfaces.py [ROWS ...]

Each interface makes the same calls on made-up files, from a cold start and in a workspace of its own.
The model is a small one, so that what the interface adds can be seen. The figures are seconds.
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
QUESTION = {"entity": "shops", "period": "2d", "label": "SELECT count(*) FROM sales"}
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
    (folder / "database").mkdir()
    frame[["shop", "c"]].drop_duplicates("shop").to_csv(folder / "database/shops.csv", index=False)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 40 * 86_400, rows), "s")
    frame[["shop", "a"]].assign(time=times).to_csv(folder / "database/sales.csv", index=False)
    (folder / "program.py").write_text(PROGRAM)


def every_tool(call):
    """`call(tool, what, **arguments)`, where `what` tells a tool's calls apart."""
    table = call("load_table", path="data.csv")["table"]
    call("profile_table", table=table)
    study = call("define_problem", table=table, target="y", estimator_params=SMALL_MODEL)["study"]
    call("query", study=study, sql="select city, avg(a) from data group by city")
    call("explore", study=study, code="print(df.groupby('city').residual.mean())")
    call("sem_gen_features", "a brief", study=study, author="agent")
    call("submit_programs", study=study, programs=[PROGRAM])
    for tool in ("show_study", "get_verdict"):
        call(tool, study=study)
    call("export", study=study, folder="export")
    call("predict", export="export", path="data.csv")
    call("apply", study=study, out="applied.parquet")
    call("optimize", study=study, steps=2)
    call("eureka", "to its first brief", study=study, rounds=1)
    call("sem_extract_features", "a brief", study=study, columns=["shop"], author="agent")
    for tool in ("sem_select", "sem_augment", "sem_choose"):
        call(tool, "a brief", study=study, author="agent")

    builtin = {"study": call("define_problem", "no target", table=table)["study"]}
    builtin["author"] = "builtin"
    call("sem_clean", **builtin)
    call("review", study=builtin["study"])
    call("sem_refine", column="city", **builtin)
    call("sem_fillna", column="city", **builtin)
    call("sem_join", table="database/shops.csv", on={"shop": "shop"}, **builtin)
    call("edit_trial", study=builtin["study"], remove=["sem_join"])

    problem = {"target": "sales", "task": "regression", "estimator_params": SMALL_MODEL}
    problem |= {"database": "database", "horizon": "2d"}
    study = call("define_problem", "a database", table=QUESTION, **problem)["study"]
    call("sem_agg_features", "a database", study=study, author="builtin")
    call("export", "a database", study=study)

    study = call("define_problem", "the default model", table=table, target="y")["study"]
    call("improve", "the default model", study=study)
    call("warn_of_surges", log="database/sales.csv", entity="shop", time="time", kind="events")


@contextmanager
def python():
    from sem_graphs import all_tools
    from sem_tools import Workspace
    from sem_tools.progress import Progress
    from sem_tools.tables.options import ReadOptions
    from sem_tools.tools import Call

    def run(name, arguments):
        if name != "predict":
            return tools[name].run(call, arguments)
        from sem_tools.predicting import predict_file

        return predict_file(*map(Path, arguments.values()), None, {}, ReadOptions())

    tools, call = {tool.name: tool for tool in all_tools()}, Call(Workspace(), Progress())
    yield run


@contextmanager
def command():
    def run(name, arguments):
        words = {"eureka": ["--planner", "agent", "--factory", "agent"]}.get(name, [])
        if name == "improve":  # It starts from the file, and exports too.
            arguments, words = {"target": "y"}, ["data.csv"]
        if name == "predict":
            arguments, words = {}, list(arguments.values())
        for option, value in arguments.items():
            values = value if isinstance(value, list) else [value]
            values = [v if isinstance(v, str) else json.dumps(v) for v in values]
            words += (
                ["program.py"]
                if option == "programs"
                else [f"--{option.replace('_', '-')}", *values]
            )
        line = [sys.executable, "-m", "sem_cli", name, *words, "--json"]
        done = subprocess.run(line, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return json.loads(done.stdout)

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


INTERFACES = {"Python": python, "Command": command, "MCP": mcp, "LangChain": langchain}
NO_TOOL = {("MCP", "predict"), ("LangChain", "predict")}


def timings(interface):
    started = time.perf_counter()
    with INTERFACES[interface]() as run:
        seconds = {"Start": time.perf_counter() - started}

        def call(name, what="", /, **arguments):
            if (interface, name) in NO_TOOL:
                return None
            started = time.perf_counter()
            reply = run(name, arguments)
            seconds[f"`{name}`{what and ', '}{what}"] = time.perf_counter() - started
            return reply

        every_tool(call)
    return {**seconds, "**All**": sum(seconds.values())}


def main(sizes):
    for rows in sizes:
        found = []
        for interface in INTERFACES:
            with tempfile.TemporaryDirectory() as home:
                write_files(rows, Path(home))
                line = [sys.executable, Path(__file__).resolve(), interface]
                environment = {**os.environ, "SEM_TOOLS_HOME": str(Path(home, "workspace"))}
                found.append(json.loads(subprocess.check_output(line, cwd=home, env=environment)))
        print(f"| {rows:,} rows | {' | '.join(INTERFACES)} |\n| --- |{' ---: |' * len(found)}")
        for call in found[0]:
            cells = (f"{each[call]:.2f}" if call in each else "" for each in found)
            print(f"| {call} | {' | '.join(cells)} |")
        print(flush=True)


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in INTERFACES:
        print(json.dumps(timings(sys.argv[1])))
    else:
        main([int(rows) for rows in sys.argv[1:]] or [1000])

"""An operator, an author and a splitter from outside the package work through Python and MCP."""

import os
import sys
from pathlib import Path

import pandas as pd
import pytest
from mcp import Client, StdioServerParameters
from support import QUICK, churn, imported

import sem_tools
from sem_tools import Problem, SemToolsError, Workspace, plugins
from sem_tools.operators import OPERATORS

PLUGIN = Path(__file__).with_name("my_extensions.py")
FRAME = churn(200).assign(note=lambda df: "call " + (df["id"] % 7).astype(str))

pytestmark = pytest.mark.usefixtures("confined")


@pytest.fixture
def mine():
    yield imported(PLUGIN)
    for registry, name in (
        (OPERATORS, "sem_redact"),
        (plugins.AUTHORS, "second_thoughts"),
        (plugins.SPLITTERS, "every_nth"),
    ):
        registry.pop(name, None)


@pytest.fixture
def anyio_backend():
    return "asyncio"


def test_an_operator_in_a_study_an_estimator_and_an_export(mine, workspace, tmp_path):
    study = workspace.define(
        Problem(table=workspace.load(FRAME).id, target="y", estimator_params=QUICK)
    )
    study.add(mine.Redact(column="note"))
    assert "no digit left" in study.ask().text
    assert study.tell([mine.redacting("note", "'1'")])[0].error == "A digit is left."
    trial = study.write()
    assert (trial.measures, study.best().id) == ({"score": 1.0}, trial.id)
    source = tmp_path / "features.py"
    source.write_text(study.judge().source())
    for step in (imported(source).Features(), sem_tools.sem_redact(column="note")):
        assert set(step.fit_transform(FRAME.drop(columns="y"), FRAME["y"])["note"]) == {"call #"}
    del OPERATORS["sem_redact"]
    with pytest.raises(SemToolsError, match="uses the operator sem_redact; import"):
        Workspace().study(study.id).trials()


def test_an_author_is_asked_again_with_its_error(mine, workspace):
    study = workspace.define(Problem(table=workspace.load(FRAME).id))
    study.add(mine.Redact(column="note"))
    found = study.optimize(mine.SecondThoughts(), steps=1)
    assert [t.status for t in study.trials()[1:]] == ["failed", "checked"]
    assert found.best.author == "second_thoughts"
    step = sem_tools.sem_redact(column="note", model="second_thoughts")
    assert set(step.fit_transform(FRAME)["note"]) == {"call *"}


def test_a_splitter_by_name_outlives_the_process(mine, workspace):
    study = workspace.define(Problem(table=workspace.load(FRAME).id, target="y", cv="every_nth"))
    assert Workspace().study(study.id).sealed.nonzero()[0].tolist() == list(range(3, 200, 4))
    with pytest.raises(sem_tools.InputError, match="No splitter is registered as 'other'"):
        workspace.define(study.problem.model_copy(update={"cv": "other"}))


@pytest.mark.anyio
async def test_all_three_through_a_server(tmp_path, workspace):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    arguments = ["-m", "sem_cli", "serve", "--plugin", str(PLUGIN)]
    server = StdioServerParameters(
        command=sys.executable, args=arguments, env=dict(os.environ), cwd=tmp_path
    )
    async with Client(server) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result.content[0].text
            return result.structured_content

        table = (await call("load_table", path="t.csv"))["table"]
        problem = {"table": table, "target": "y", "cv": "every_nth", "estimator_params": QUICK}
        study = (await call("define_problem", **problem))["study"]
        ids = await call("query", study=study, sql="select distinct id % 4 from data order by 1")
        assert ids["lines"][1:] == ["[0]", "[1]", "[2]"]
        assert "no digit left" in (await call("sem_redact", study=study, column="note"))["brief"]
        reply = await call("sem_redact", study=study, column="note", author="second_thoughts")
        assert reply["trials"][0]["steps"] == ["sem_redact"]
        await call("apply", study=study, out="out.csv")
    assert set(pd.read_csv(tmp_path / "out.csv")["note"]) == {"call *"}

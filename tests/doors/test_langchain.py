import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from scripted import ScriptedModel
from support import churn

from sem_graphs import langchain_tools
from sem_tools.operators import OPERATORS


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_failed_call_goes_back_to_the_agent(workspace, tmp_path, asynchronous):
    churn(100).to_csv(path := tmp_path / "t.csv", index=False)
    calls = [{"path": "nope.csv"}, {"file": "t.csv"}, {"path": str(path)}]
    turns = iter(
        [
            AIMessage("", tool_calls=[{"name": "load_table", "args": args, "id": str(i)}])
            for i, args in enumerate(calls)
        ]
        + [AIMessage("Done.")]
    )
    tools = langchain_tools(workspace)
    agent, request = (
        create_agent(ScriptedModel(script=lambda _: next(turns)), tools),
        {"messages": ["Load it."]},
    )
    state = asyncio.run(agent.ainvoke(request)) if asynchronous else agent.invoke(request)
    missing, malformed, loaded = (
        message.content for message in state["messages"] if message.type == "tool"
    )
    assert "no file at" in missing
    assert "takes: path" in malformed
    assert json.loads(loaded)["rows"] == 100
    assert set(OPERATORS) < {tool.name for tool in tools}

"""The tools in other agents' loops: LangChain's, LangGraph's and the anthropic SDK's."""

import asyncio
import json
import runpy
import sys
import threading
from pathlib import Path

import pytest
from anthropic import AsyncAnthropic
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt
from pydantic import BaseModel
from scripted import ScriptedModel, claude_says, loopback_api
from support import churn

from sem_graphs import all_tools, anthropic_tools, langchain_tools
from sem_graphs.agents.langchain import LangChainTool
from sem_tools import Workspace
from sem_tools.operators import OPERATORS
from sem_tools.tools import Call
from sem_tools.tools.tool import tool

EXAMPLES = Path(__file__).parents[2] / "examples"
CALLS = [
    {"path": "nope.csv"},
    {"file": "t.csv"},
    {"path": "t.csv", "self": 1, "config": 2, "run_manager": 3},
    {"path": "bug.csv"},
    {"path": "t.csv"},
]
BOTH_WAYS = pytest.mark.parametrize("asynchronous", [False, True])


class Said(BaseModel):
    text: str


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """t.csv loads, and bug.csv meets a fault that nobody foresaw."""
    monkeypatch.chdir(tmp_path)
    churn(100).to_csv("t.csv", index=False)
    load = Workspace.load
    monkeypatch.setattr(
        Workspace,
        "load",
        lambda self, path, *rest: {}["a cell"] if path == "bug.csv" else load(self, path, *rest),
    )


def check(texts, failed):
    missing, malformed, reserved, unforeseen, loaded = texts
    assert "no file at" in missing
    assert "takes: path" in malformed
    assert "config" in reserved
    assert "unforeseen KeyError" in unforeseen
    assert "a cell" not in unforeseen
    assert json.loads(loaded)["rows"] == 100
    assert failed == [True, True, True, True, False]


def calling(name, *calls):
    return AIMessage(
        "", tool_calls=[{"name": name, "args": args, "id": str(i)} for i, args in enumerate(calls)]
    )


def around(tools, **options):
    graph = StateGraph(MessagesState).add_node(ToolNode(tools)).add_edge(START, "tools")
    return graph.compile(**options)


@BOTH_WAYS
@pytest.mark.parametrize("loop", ["create_agent", "ToolNode"])
def test_a_failed_call_goes_back_to_the_agent(loop, asynchronous, caplog):
    tools, calls = langchain_tools(), calling("load_table", *CALLS)
    if loop == "ToolNode":
        agent, request = around(tools), {"messages": [calls]}
    else:
        turns = iter([calls, AIMessage("Done.")])
        agent = create_agent(ScriptedModel(script=lambda _: next(turns)), tools)
        request = {"messages": ["Load it."]}
    state = asyncio.run(agent.ainvoke(request)) if asynchronous else agent.invoke(request)
    replies = [message for message in state["messages"] if message.type == "tool"]
    check([reply.content for reply in replies], [reply.status == "error" for reply in replies])
    assert "KeyError: 'a cell'" in caplog.text
    assert set(OPERATORS) < {tool.name for tool in tools}


def test_by_default_only_the_current_folder_is_in_reach(tmp_path, monkeypatch):
    (tmp_path / "inner").mkdir()
    monkeypatch.chdir("inner")
    assert "is outside" in langchain_tools()[0].invoke({"path": "../t.csv"})


def test_cancelling_the_task_stops_the_work(workspace):
    started, cancelled = threading.Event(), []

    @tool()
    def wait(call: Call) -> Said:
        started.set()
        cancelled.append(call.progress.cancel.wait(20))
        return Said(text="")

    async def cancel():
        task = asyncio.create_task(LangChainTool.of(wait, workspace).ainvoke({}))
        await asyncio.to_thread(started.wait, 20)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel())
    assert cancelled == [True]


def test_a_tools_own_graph_does_not_interrupt_the_agents(workspace):
    @tool()
    def pause(call: Call) -> Said:
        inner = StateGraph(MessagesState).add_node("ask", lambda _: interrupt("Go on?"))
        graph = inner.add_edge(START, "ask").compile(checkpointer=InMemorySaver())
        state = graph.invoke({"messages": []}, {"configurable": {"thread_id": "own"}})
        return Said(text=state["__interrupt__"][0].value)

    state = around([LangChainTool.of(pause, workspace)]).invoke(
        {"messages": [calling("pause", {})]}
    )
    assert "Go on?" in state["messages"][-1].content


@pytest.fixture
def claude(monkeypatch):
    """Makes every call in CALLS, then says that it is done."""
    uses = [
        {"type": "tool_use", "id": f"use_{i}", "name": "load_table", "input": arguments}
        for i, arguments in enumerate(CALLS)
    ]
    replies = [claude_says(uses, "tool_use"), claude_says([{"type": "text", "text": "Done."}])]
    with loopback_api(replies) as (address, requests):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", address)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        yield requests


def check_requests(requests):
    first, second = requests
    assert [tool["name"] for tool in first["tools"]] == [tool.name for tool in all_tools()]
    assert first["tools"][0]["input_schema"]["required"] == ["path"]
    results = second["messages"][-1]["content"]
    check([r["content"] for r in results], [r.get("is_error", False) for r in results])


@pytest.mark.parametrize("name", ["langchain_agent", "langgraph_tool_node", "anthropic_runner"])
def test_the_example_runs_against_claudes_api(name, claude, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "t.csv", "y"])
    runpy.run_path(EXAMPLES / f"{name}.py")
    assert capsys.readouterr().out == "Done.\n"
    check_requests(claude)


def test_the_asynchronous_tool_runner(claude):
    runner = AsyncAnthropic().beta.messages.tool_runner(
        model="claude-sonnet-5-6",
        max_tokens=100,
        tools=anthropic_tools(asynchronous=True),
        messages=[{"role": "user", "content": "Load it."}],
    )
    assert asyncio.run(runner.until_done()).content[-1].text == "Done."
    check_requests(claude)

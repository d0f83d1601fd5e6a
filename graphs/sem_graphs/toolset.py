"""The full set of tools, for LangChain and for the anthropic SDK's tool runner."""

from typing import TYPE_CHECKING, Any

from sem_graphs.eureka.tools import EUREKA_TOOLS
from sem_graphs.surges.tools import SURGE_TOOLS
from sem_tools import tools
from sem_tools.tools import Tool
from sem_tools.workspace import Workspace

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool


def all_tools() -> list[Tool]:
    """The tools of sem_tools, with those of the operators that are defined by now, and the graphs'.

    Examples
    --------
    >>> {"sem_fillna", "eureka"} <= {tool.name for tool in all_tools()}
    True
    """
    return [*tools.all_tools(), *EUREKA_TOOLS, *SURGE_TOOLS]


def langchain_tools(workspace: Workspace | None = None) -> list["BaseTool"]:
    """Tools for `create_agent` or a `ToolNode`. A failure goes back to the model as a message.

    By default they read and write files under the current folder only.

    Parameters
    ----------
    workspace : Workspace, optional

    Examples
    --------
    >>> tools = {tool.name: tool for tool in langchain_tools()}
    >>> tools["show_study"].invoke({"study": "s0"})
    "There is no study 's0'; call define_problem to get one."
    """
    from sem_graphs.agents.langchain import LangChainTool

    shared = workspace or Workspace(allowed_folders=["."])
    return [LangChainTool.of(tool, shared) for tool in all_tools()]


def anthropic_tools(workspace: Workspace | None = None, *, asynchronous: bool = False) -> list[Any]:
    """The same tools for `client.beta.messages.tool_runner`.

    Parameters
    ----------
    workspace : Workspace, optional
    asynchronous : bool
        For `AsyncAnthropic`.

    Examples
    --------
    >>> sorted(anthropic_tools()[0].to_dict())
    ['description', 'input_schema', 'name']
    """
    from sem_graphs.agents.anthropic import AsyncRunnerTool, RunnerTool

    shared = workspace or Workspace(allowed_folders=["."])
    return [(AsyncRunnerTool if asynchronous else RunnerTool)(tool, shared) for tool in all_tools()]

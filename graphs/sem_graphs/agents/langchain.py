"""A tool as LangChain takes it."""

from typing import Any, Self

from langchain_core.tools import BaseTool, ToolException
from pydantic import Field, InstanceOf

from sem_graphs.agents.calls import answer, answer_async
from sem_tools.tools import Tool, compact_schema
from sem_tools.workspace import Workspace


class LangChainTool(BaseTool):
    """Unlike a `StructuredTool`, it passes on arguments of any name, so that all are checked."""

    tool: InstanceOf[Tool] = Field(exclude=True, repr=False)
    workspace: Workspace = Field(exclude=True, repr=False)

    @classmethod
    def of(cls, tool: Tool, workspace: Workspace) -> Self:
        return cls(
            name=tool.name,
            description=tool.description,
            args_schema=compact_schema(tool.arguments),
            handle_tool_error=True,
            tool=tool,
            workspace=workspace,
        )

    def _run(self, /, **arguments: Any) -> Any:
        return answer(self.tool, self.workspace, arguments, ToolException).content(_image)

    async def _arun(self, /, **arguments: Any) -> Any:
        found = await answer_async(self.tool, self.workspace, arguments, ToolException)
        return found.content(_image)


def _image(data: str) -> dict[str, str]:
    return {"type": "image", "base64": data, "mime_type": "image/png"}

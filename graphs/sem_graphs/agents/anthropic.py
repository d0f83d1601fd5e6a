"""A tool as the anthropic SDK's tool runner takes it."""

from dataclasses import dataclass
from typing import Any

from anthropic.lib.tools import BetaAsyncBuiltinFunctionTool, BetaBuiltinFunctionTool, ToolError
from anthropic.types.beta import BetaToolParam

from sem_graphs.agents.calls import answer, answer_async
from sem_tools.tools import Tool, compact_schema
from sem_tools.workspace import Workspace


@dataclass(frozen=True)
class _Described:
    tool: Tool
    workspace: Workspace

    def to_dict(self) -> BetaToolParam:
        return {
            "name": self.tool.name,
            "description": self.tool.description,
            "input_schema": compact_schema(self.tool.arguments),
        }


class RunnerTool(_Described, BetaBuiltinFunctionTool):
    def call(self, input: object) -> Any:
        return answer(self.tool, self.workspace, input, ToolError).content(_image)


class AsyncRunnerTool(_Described, BetaAsyncBuiltinFunctionTool):
    async def call(self, input: object) -> Any:
        return (await answer_async(self.tool, self.workspace, input, ToolError)).content(_image)


def _image(data: str) -> dict[str, Any]:
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}

"""Tools and their replies in MCP's terms."""

from typing import Any

from mcp import types
from pydantic import BaseModel, ConfigDict

from sem_mcp.resources import described
from sem_tools.tools import Tool, compact_schema
from sem_tools.tools.replies import as_text, images_of


class Running(BaseModel):
    job: str
    progress: str
    next: str


class JobStatus(BaseModel):
    model_config = ConfigDict(extra="forbid")

    job: str
    cancel: bool = False


JOB_STATUS = types.Tool(
    name="job_status",
    description="Wait for a call that is still running and return its reply, or cancel it.",
    input_schema=compact_schema(JobStatus),
    output_schema={"type": "object"},
    annotations=types.ToolAnnotations(
        read_only_hint=False, destructive_hint=False, open_world_hint=False
    ),
)


def listed_tools(tools: list[Tool]) -> list[types.Tool]:
    shared = {
        **compact_schema(Running)["properties"],
        "resources": {"type": "array", "items": {"type": "string"}},
    }
    return [*(_listed(tool, shared) for tool in tools), JOB_STATUS]


def _listed(tool: Tool, shared: dict[str, Any]) -> types.Tool:
    finished = compact_schema(tool.reply)
    definitions = {"$defs": finished["$defs"]} if "$defs" in finished else {}
    # A reply is either the tool's own or `Running`, so no field is always there.
    fields = {**shared, **finished["properties"]}
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=compact_schema(tool.arguments),
        output_schema={"type": "object", "properties": fields, **definitions},
        annotations=types.ToolAnnotations(
            read_only_hint=tool.read_only, destructive_hint=False, open_world_hint=False
        ),
    )


def tool_result(
    reply: dict[str, Any] | None = None, error: str | None = None
) -> types.CallToolResult:
    """Links are in the reply too, as some clients show a model the structured content alone."""
    links = [types.ResourceLink(**described(uri)) for uri in (reply or {}).get("resources", [])]
    images = [
        types.ImageContent(data=data, mime_type="image/png") for data in images_of(reply or {})
    ]
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=error or as_text(reply)), *images, *links],
        structured_content=reply,
        is_error=error is not None,
    )

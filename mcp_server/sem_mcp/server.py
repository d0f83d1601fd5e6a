"""Renders the typed tools over MCP."""

import json
import time
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import BaseModel, ConfigDict

from sem_graphs import ALL_TOOLS
from sem_mcp.jobs import Job, Jobs
from sem_tools.errors import InputError, parse_arguments
from sem_tools.tools import EXPECTED_ERRORS, Tool, compact_schema
from sem_tools.workspace import Workspace

PATIENCE_SECONDS = 45.0
INSTRUCTIONS = """\
You write small Python programs; sem-tools runs them in a sandbox, checks and scores them.
1. load_table, then define_problem.
2. Call a sem_* operator for its brief. Look at rows with query, never by opening the file.
3. submit_programs, several at a time, and improve them from the feedback.
4. With a target: get_verdict once, then export, and report the verdict as it is given. With none: apply.
An operator's `author` can be "builtin" (no instruction, no code from you). If the server has a chat \
model, that model writes the code unless you pass "agent". A reply with `job` is still running: \
call job_status."""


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
    annotations=types.ToolAnnotations(destructive_hint=False, open_world_hint=False),
)


def create_server(workspace: Workspace, patience: float = PATIENCE_SECONDS) -> Server[Any]:
    """A call that takes longer than `patience` seconds returns a job to ask about."""
    tools = {tool.name: tool for tool in ALL_TOOLS}
    jobs = Jobs(workspace, tools)

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[*map(_described, ALL_TOOLS), JOB_STATUS])

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments = params.arguments or {}
        try:
            if params.name == JOB_STATUS.name:
                asked = parse_arguments(JobStatus, arguments)
                job = await anyio.to_thread.run_sync(jobs.find, asked.job)
                if asked.cancel:
                    job.cancel.set()
            elif params.name in tools:
                job = jobs.start(params.name, arguments)
            else:
                raise InputError(
                    f"There is no tool {params.name!r}; use one of {', '.join(tools)}."
                )
            try:
                await _follow(job, context, patience)
            except anyio.get_cancelled_exc_class():
                if params.name in tools:  # Giving up on a status call leaves its job running.
                    job.cancel.set()
                raise
            if job.outcome.done():
                return _result(**job.outcome.result())
            await anyio.to_thread.run_sync(jobs.keep, job)
        except EXPECTED_ERRORS as error:
            return _result(error=str(error))
        latest = job.messages[-1] if job.messages else "Started"
        return _result(Running(job=job.id, progress=latest, next="Call job_status.").model_dump())

    return Server(
        "sem-tools",
        version=version("sem-tools"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve_stdio(workspace: Workspace) -> None:
    async def run() -> None:
        server = create_server(workspace)
        async with stdio_server() as (read, write):
            await server.run(read, write, server.create_initialization_options())

    anyio.run(run)


async def _follow(job: Job, context: ServerRequestContext[Any], patience: float) -> None:
    """Relay the job's progress until it ends or patience runs out."""
    started, relayed = time.monotonic(), len(job.messages)
    while not job.outcome.done() and (waited := time.monotonic() - started) < patience:
        await anyio.sleep(min(0.2, 0.002 + waited / 20))
        for message in job.messages[relayed:]:
            relayed += 1
            await context.session.report_progress(relayed, message=message)


def _described(tool: Tool) -> types.Tool:
    finished = compact_schema(tool.reply)
    # A reply is either the tool's own or `Running`, so no field is always there.
    fields = {**finished["properties"], **compact_schema(Running)["properties"]}
    definitions = {"$defs": finished["$defs"]} if "$defs" in finished else {}
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=compact_schema(tool.arguments),
        output_schema={"type": "object", "properties": fields, **definitions},
        annotations=types.ToolAnnotations(
            read_only_hint=tool.read_only, destructive_hint=False, open_world_hint=False
        ),
    )


def _result(reply: dict[str, Any] | None = None, error: str | None = None) -> types.CallToolResult:
    text = error or json.dumps(reply, ensure_ascii=False, allow_nan=False)
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=text)],
        structured_content=reply,
        is_error=error is not None,
    )

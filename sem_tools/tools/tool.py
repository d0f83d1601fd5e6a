"""What a tool is: a typed function, from which every interface takes its schema and its words."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, create_model

from sem_sandbox import SandboxError
from sem_tools.errors import SemToolsError, parse_arguments
from sem_tools.progress import Progress
from sem_tools.workspace import Workspace

REPLY_CHARACTERS = 4000
"""The room for a reply's one long part, which keeps the whole under about 2,000 tokens."""

EXPECTED_ERRORS = (SemToolsError, SandboxError)


@dataclass(frozen=True)
class Call:
    workspace: Workspace
    progress: Progress


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[BaseModel]
    reply: type[BaseModel]
    function: Callable[..., BaseModel]
    read_only: bool = False

    def run(self, call: Call, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Check the arguments, do the work, and return strict JSON with no empty fields."""
        reply = self.function(call, **dict(parse_arguments(self.arguments, arguments)))
        return _rounded(reply.model_dump(mode="json", exclude_defaults=True))


def tool(*, read_only: bool = False) -> Callable[[Callable[..., BaseModel]], Tool]:
    """Make a tool of a function whose first parameter is the `Call`."""

    def from_function(function: Callable[..., BaseModel]) -> Tool:
        hints = get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {
            name: (hints[name], ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in list(inspect.signature(function).parameters.items())[1:]
        }
        name = function.__name__
        arguments = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
        return Tool(name, described(function), arguments, hints["return"], function, read_only)

    return from_function


def described(documented: object) -> str:
    return " ".join((inspect.getdoc(documented) or "").split())


def compact_schema(model: type[BaseModel]) -> dict[str, Any]:
    """A model's JSON schema without what only costs tokens: titles, and `null` as a choice."""

    def compact(node: Any) -> Any:
        if isinstance(node, list):
            return [compact(item) for item in node]
        if not isinstance(node, dict):
            return node
        choices = [choice for choice in node.get("anyOf", []) if choice != {"type": "null"}]
        if len(choices) == 1:
            node = {**choices[0], **{key: node[key] for key in node if key != "anyOf"}}
        return {
            key: {n: compact(v) for n, v in value.items()}
            if key == "properties"
            else compact(value)
            for key, value in node.items()
            if key != "title" and not (key == "default" and value in (None, "", [], {}))
        }

    schema = compact(model.model_json_schema())
    schema.pop("description", None)
    return schema


def _rounded(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.5g}")
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    return [_rounded(item) for item in value] if isinstance(value, list) else value

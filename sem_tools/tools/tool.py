"""What a tool is: a typed function, from which every interface takes its schema and its words."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, create_model

from sem_sandbox import SandboxError
from sem_tools.errors import SemToolsError, parse_arguments
from sem_tools.progress import Progress
from sem_tools.sent import log_told
from sem_tools.tools.replies import as_text, fitted, fitted_error, rounded
from sem_tools.workspace import Workspace

REPLY_CHARACTERS = 4000
"""The room for a reply's one long part, which keeps the whole under about 2,000 tokens."""

EXPECTED_ERRORS = (SemToolsError, SandboxError)
UNLISTED = {"title", "pattern", "maxLength", "minimum", "maximum"}
UNLISTED |= {"exclusiveMinimum", "exclusiveMaximum"}


@dataclass(frozen=True)
class Call:
    workspace: Workspace
    progress: Progress
    is_served: bool = False
    """The process outlives the call, so work that is begun behind it can end."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[BaseModel]
    reply: type[BaseModel]
    function: Callable[..., BaseModel]
    read_only: bool = False

    def run(self, call: Call, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Check the arguments, do the work, and return strict JSON with no empty fields.

        Every interface comes through here, so this is where all that an agent is told is logged.
        """
        workspace, listener, study = call.workspace, call.progress.listener, arguments.get("study")

        def relay(message: str) -> None:
            log_told(workspace.storage, f"{self.name} progress", message, study)
            if listener:
                listener(message)

        logged = replace(call, progress=replace(call.progress, listener=listener and relay))
        try:
            given = dict(parse_arguments(self.arguments, arguments))
            with workspace.disclosure.errors():
                result = self.function(logged, **given)
                reply = fitted(rounded(result.model_dump(mode="json", exclude_defaults=True)))
        except EXPECTED_ERRORS as error:
            error.args = (fitted_error(str(error)),)
            log_told(workspace.storage, f"{self.name} error", str(error), study)
            raise
        log_told(workspace.storage, self.name, as_text(reply), reply.get("study", study))
        return reply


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
    """A model's JSON schema without what only costs tokens: titles, `null` as a choice, and bounds
    that an error would name.
    """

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
            if key not in UNLISTED and not (key == "default" and not value)
        }

    schema = compact(model.model_json_schema())
    schema.pop("description", None)
    return schema

"""A command for each tool, with the tool's own arguments."""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from sem_cli.common import (
    add_fields,
    add_json_option,
    add_workspace_options,
    field_help,
    given,
    print_json,
    progress_printer,
    workspace_for,
)
from sem_cli.progress import progress_bar
from sem_cli.sentences import in_command_words, printable, sentences
from sem_graphs import all_tools
from sem_tools.errors import InputError
from sem_tools.progress import Progress
from sem_tools.tools import Call, Tool

GIVE_IDS = ("load_table", "define_problem")
"""What reads their output from a pipe is a script that wants the id, so it gets JSON."""


def register(commands: Any) -> None:
    for tool in all_tools():
        if tool.name in commands.choices:
            continue
        parser = commands.add_parser(tool.name, help=summary(tool), description=tool.description)
        fields, first = tool.arguments.model_fields, next(iter(_required(tool)), "")
        if "programs" in fields:
            parser.add_argument("programs", nargs="+", metavar="FILE", type=Path)
        elif first:
            _add_subject(parser, tool, first)
        add_fields(parser, tool.arguments, skip=("programs", "" if "programs" in fields else first))
        add_json_option(parser)
        add_workspace_options(parser)
        parser.set_defaults(run=partial(run, tool))


def _required(tool: Tool) -> list[str]:
    return [name for name, field in tool.arguments.model_fields.items() if field.is_required()]


def _add_subject(parser: argparse.ArgumentParser, tool: Tool, name: str) -> None:
    """The first required argument, which needs no option before it."""
    either = parser.add_mutually_exclusive_group(required=True)
    either.add_argument(
        "subject", nargs="?", metavar=name.upper(), help=field_help(tool.arguments, name)
    )
    either.add_argument(f"--{name}", default=argparse.SUPPRESS, help="the same, as an option")


def summary(tool: Tool) -> str:
    """The description's first clause."""
    clause = re.split(r"[.:;?](?: |$)", tool.description.removeprefix("Start here: "))[0]
    return (clause[:1].lower() + clause[1:]).replace("%", "%%")


def run(tool: Tool, options: argparse.Namespace) -> None:
    call = Call(workspace_for(options), Progress(progress_printer()))
    arguments = given(options, tool.arguments)
    if subject := getattr(options, "subject", None):
        arguments[_required(tool)[0]] = subject
    if "programs" in arguments:
        arguments["programs"] = [read_program(path) for path in options.programs]
    # An id has no dot. `apply` takes a path itself, and reads the file as the study's was read.
    if arguments.get("table", "").startswith("{"):  # A question.
        try:
            arguments["table"] = json.loads(arguments["table"])
        except ValueError as error:
            raise InputError(f"The question is not valid JSON: {error}") from error
    elif "." in arguments.get("table", "") and tool.name != "apply":
        arguments["table"] = call.workspace.load(arguments["table"]).id
    if steps := tool.arguments.model_fields.get("steps"):
        progress_bar.steps = (
            int(n) if (n := arguments.get("steps", "")).isdecimal() else steps.default
        )
    reply = tool.run(call, arguments)
    options.json |= tool.name in GIVE_IDS and not sys.stdout.isatty()
    show(reply, options, list(_next_commands(tool, reply, {**arguments, **reply})))


def show(reply: dict[str, Any], options: argparse.Namespace, advice: list[str]) -> None:
    if options.json:
        print_json(reply)
    else:
        study = (
            reply.get("study") or getattr(options, "subject", None) or vars(options).get("study")
        )
        reworded = partial(in_command_words, parser=options.parsed_by, study=study)
        print(printable("\n".join([*sentences(reply, reworded), *advice])))


def _next_commands(done: Tool, reply: dict[str, Any], known: dict[str, Any]) -> Iterator[str]:
    """The tools that a reply advises, as lines to type."""
    others = {tool.name: tool for tool in all_tools() if tool.name != done.name}
    for name in dict.fromkeys(re.findall(r"\w+", reply.get("next", ""))):
        if tool := others.get(name):
            yield f"Next: {command_line(tool, known)}"


def command_line(tool: Tool, known: dict[str, Any]) -> str:
    """With the ids that are known, and a placeholder for what else the tool needs."""
    words, fields = ["sem-tools", tool.name], tool.arguments.model_fields
    for name, field in fields.items():
        if name == "programs":
            words.append("FILE")
        elif name == "out" and tool.name == "apply":  # Without it, no file is written.
            words.append("--out NEW_FILE")
        elif name in ("study", "trial", "operator", "parent") and name in known:
            words.append(f"--{name} {known[name]}")
        elif field.is_required():
            words.append(f"--{name} {known['table'] if name == 'table' in known else name.upper()}")
    return " ".join(words)


def read_program(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}") from error

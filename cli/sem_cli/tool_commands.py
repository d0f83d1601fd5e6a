"""A command for each tool, with the tool's own arguments. Replies are printed as JSON."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from sem_cli.common import (
    add_fields,
    add_workspace_options,
    given,
    print_json,
    progress_printer,
    workspace_for,
)
from sem_graphs import all_tools
from sem_tools.errors import InputError
from sem_tools.progress import Progress
from sem_tools.tools import Call, Tool


def register(commands: Any) -> None:
    for tool in all_tools():
        if tool.name in commands.choices:
            continue
        parser = commands.add_parser(tool.name, help=summary(tool), description=tool.description)
        add_fields(parser, tool.arguments, skip=("programs",))
        if "programs" in tool.arguments.model_fields:
            parser.add_argument("programs", nargs="+", metavar="FILE", type=Path)
        add_workspace_options(parser)
        parser.set_defaults(run=partial(run, tool))


def summary(tool: Tool) -> str:
    return tool.description.partition(". ")[0].replace("%", "%%")


def run(tool: Tool, options: argparse.Namespace) -> None:
    arguments = given(options, tool.arguments)
    if "programs" in arguments:
        arguments["programs"] = [read_program(path) for path in options.programs]
    call = Call(workspace_for(options), Progress(progress_printer()))
    print_json(tool.run(call, arguments))


def read_program(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}") from error

"""A command for each operator: from a file to a new file in one go, or one step of a study."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from sem_cli.common import (
    add_fields,
    add_read_options,
    add_workspace_options,
    given,
    print_json,
    progress_printer,
    read_options,
    workspace_for,
)
from sem_cli.tool_commands import read_program, summary
from sem_tools import tools
from sem_tools.errors import InputError, ProgramError
from sem_tools.progress import Progress
from sem_tools.tools import Call, Tool

OWN_OPTIONS = ("study", "out", "table")


def register(commands: Any) -> None:
    for tool in tools.operator_tools():
        parser = commands.add_parser(tool.name, help=summary(tool), description=tool.description)
        subject = parser.add_mutually_exclusive_group(required=True)
        subject.add_argument("file", metavar="FILE", nargs="?", help="the table to work on")
        subject.add_argument("--study", help="a study to add this operator to")
        parser.add_argument("--target", metavar="COLUMN", help="with FILE: score by predicting it")
        parser.add_argument("--program", metavar="FILE", type=Path, help="a program that you wrote")
        parser.add_argument("--out", metavar="FILE", help="write the new table here")
        if "table" in tool.arguments.model_fields:
            parser.add_argument(
                "--table", required=True, help="the side table: a file, or its name in the study"
            )
        add_fields(parser, tool.arguments, skip=OWN_OPTIONS)
        add_read_options(parser)
        add_workspace_options(parser)
        parser.set_defaults(run=partial(run, tool))


def run(tool: Tool, options: argparse.Namespace) -> None:
    call = Call(workspace_for(options), Progress(progress_printer()))
    arguments = {
        name: value for name, value in given(options, tool.arguments).items() if name != "out"
    }
    if options.out:
        from sem_tools.applying import check_output_paths

        check_output_paths(Path(options.out))
    if options.file:
        arguments |= _study_of_file(call, options)
    author = arguments.get("author", "auto")
    if author == "direct":
        print_json(tool.run(call, {**arguments, "out": options.out}))
        return
    if options.program:
        author = "agent"
    elif author == "auto" and options.model is None and options.file:
        author = "builtin"
    reply = tool.run(call, {**arguments, "author": author})
    step = {"study": reply["study"]}
    if options.program:
        submission = {
            **step,
            "operator": reply["operator"],
            "programs": [read_program(options.program)],
        }
        reply = {**step, **tools.submit_programs.run(call, submission)}
    for trial in reply.get("trials", []):
        if "error" in trial:
            raise ProgramError(trial["error"])
        if options.out:
            reply |= tools.apply.run(call, {**step, "trial": trial["trial"], "out": options.out})
    if options.out and "brief" in reply:
        raise InputError(
            "There is no program to apply; pass --program, --model or --author builtin."
        )
    print_json({name: value for name, value in reply.items() if name != "next"})


def _study_of_file(call: Call, options: argparse.Namespace) -> dict[str, str]:
    load = partial(call.workspace.load, options=read_options(options))
    problem, named = {"table": load(options.file).id, "target": options.target}, {}
    if side := getattr(options, "table", None):
        named = {"table": Path(side).name.partition(".")[0]}
        problem["side_tables"] = {named["table"]: {"table": load(side).id}}
    defined = tools.define_problem.run(call, problem)
    for warning in defined.get("warnings", []):
        call.progress.say(f"Warning: {warning}")
    return {"study": defined["study"], **named}

"""A command for each operator: from a file to a new file in one go, or one step of a study."""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from sem_cli.common import (
    add_fields,
    add_json_option,
    add_read_options,
    add_workspace_options,
    given,
    progress_printer,
    read_options,
    workspace_for,
)
from sem_cli.tool_commands import command_line, read_program, show, summary
from sem_tools import tools
from sem_tools.errors import AuthorError, InputError, NothingFound, ProgramError, parse_arguments
from sem_tools.operators import OPERATORS
from sem_tools.progress import Progress
from sem_tools.tables.options import ReadOptions
from sem_tools.tools import Call, Tool

OWN_OPTIONS = ("study", "out", "table")
OTHER_AUTHORS = (
    "With --model claude, a chat model writes it. For your own, --author agent prints the brief, "
    "and --program FILE runs it."
)
PREVIEWED = ('"', "New ", "Dropped ", "No cell changed")


def register(commands: Any) -> None:
    for tool in tools.operator_tools():
        parser = commands.add_parser(tool.name, help=summary(tool), description=tool.description)
        subject = parser.add_mutually_exclusive_group(required=True)
        subject.add_argument("file", metavar="FILE", nargs="?", help="the table to work on")
        subject.add_argument("--study", help="a study to add this operator to")
        parser.add_argument("--target", metavar="COLUMN", help="with FILE: score by predicting it")
        parser.add_argument("--program", metavar="FILE", type=Path, help="a program that you wrote")
        parser.add_argument("--out", metavar="FILE", help="write the new table here")
        if table := tool.arguments.model_fields.get("table"):
            parser.add_argument(
                "--table",
                required=table.is_required(),
                help="the side table: a file, or its name in the study",
            )
        add_fields(parser, tool.arguments, skip=OWN_OPTIONS)
        add_json_option(parser)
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
        arguments |= _study_of_file(call, tool, options)
    elif options.target or given(options, ReadOptions):
        raise InputError("A study has its own target and way of reading; leave those options out.")
    author = arguments.get("author", "auto")
    if author == "direct":
        show(tool.run(call, {**arguments, "out": options.out}), options, [])
        return
    if options.program:
        author = "agent"
    elif author == "auto" and options.model is None:
        author = "builtin"
    try:
        reply = tool.run(call, {**arguments, "author": author})
    except AuthorError as error:
        if author != "builtin" or isinstance(error, NothingFound):
            raise
        raise InputError(f"{error} {OTHER_AUTHORS}") from error
    step = {"study": reply["study"]}
    if options.program:
        named = {**step, "operator": reply["operator"]}
        programs = [read_program(options.program)]
        reply = {**named, **tools.submit_programs.run(call, {**named, "programs": programs})}
    for trial in reply.get("trials", []):
        if "error" in trial:
            raise ProgramError(trial["error"])
        if options.out:
            call.progress.say("Applying it to every row")
            reply |= tools.apply.run(call, {**step, "trial": trial["trial"], "out": options.out})
    if options.out and "brief" in reply:
        raise InputError(
            "There is no program to apply; pass --program, --model or --author builtin."
        )
    reply.pop("next", None)
    show(reply if options.json else _for_a_person(reply), options, list(_advice(reply, options)))


def _for_a_person(reply: dict[str, Any]) -> dict[str, Any]:
    """Without ids that a person has no use for, nor a preview of changes that follow in full."""
    for trial in reply.get("trials", []) if "lines" in reply else ():
        remarks = [line for line in trial.pop("preview", []) if not line.startswith(PREVIEWED)]
        trial["remarks"] = [*trial.get("remarks", []), *remarks]
    return {
        name: value
        for name, value in reply.items()
        if name not in ("operator", "table", "best_trial")
    }


def _advice(reply: dict[str, Any], options: argparse.Namespace) -> Iterator[str]:
    if "brief" in reply:
        yield f"Next: {command_line(tools.submit_programs, reply)}"
    elif not options.out:
        yield "No file was written. For the new table, add --out NEW_FILE, or run:"
        yield command_line(tools.apply, reply | reply["trials"][-1])


def _study_of_file(call: Call, tool: Tool, options: argparse.Namespace) -> dict[str, str]:
    """The file's first study with no other job, whose changes would end up in the new file too."""
    load = partial(call.workspace.load, options=read_options(options))
    problem, named = {"table": load(options.file).id, "target": options.target}, {}
    if side := getattr(options, "table", None):
        named = {"table": Path(side).name.partition(".")[0]}
        problem["side_tables"] = {named["table"]: {"table": load(side).id}}
    kind = OPERATORS[tool.name]
    job = parse_arguments(kind, given(options, kind) | named)
    for number in count(2):
        defined = tools.define_problem.run(call, problem)
        trials = call.workspace.study(defined["study"]).records.trials()
        jobs = [step.operator for trial in trials for step in trial.steps]
        if all(type(other) is kind and job.is_same_job(other) for other in jobs):
            break
        problem["description"] = f"Job {number} on this table."
    for warning in defined.get("warnings", []):
        call.progress.say(f"Warning: {warning}")
    return {"study": defined["study"], **named}

"""`sem-tools log`: all that was sent to a chat model or told to a calling agent."""

import argparse
import dataclasses
import json
from typing import Any

from sem_cli.sentences import printable
from sem_tools.errors import InputError
from sem_tools.sent import read_log
from sem_tools.workspace import SCHEMA_ONLY_VARIABLE, Workspace


def register(commands: Any) -> None:
    parser = commands.add_parser("log", help="show all that was sent to a model or an agent")
    parser.add_argument("--study", help="only the entries of this study")
    parser.add_argument("--after", metavar="N", type=int, default=0, help="only later entries")
    parser.add_argument("--json", action="store_true", help="print JSON Lines")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    workspace = Workspace()
    if workspace.disclosure.schema_only:
        raise InputError(
            f"The log can hold cell values; to read it as the user, unset {SCHEMA_ONLY_VARIABLE}."
        )
    for entry in read_log(workspace.storage, options.after):
        if options.study not in (None, entry.study):
            continue
        if options.json:
            print(json.dumps(dataclasses.asdict(entry)))
            continue
        about = (entry.number, entry.at, f"to the {entry.to}", entry.via, entry.study)
        heading = ", ".join(str(part) for part in about if part)
        print(printable(f"--- {heading}\n{entry.text}\n"))

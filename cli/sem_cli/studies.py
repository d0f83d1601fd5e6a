"""`sem-tools studies`: what the workspace holds."""

import argparse
import json
from typing import Any

from sem_cli.common import add_json_option, add_schema_only_option, print_json
from sem_cli.sentences import table_lines
from sem_tools.storage import Storage
from sem_tools.workspace import Workspace

FIELDS = ("study", "table", "target", "trials", "steps")


def register(commands: Any) -> None:
    parser = commands.add_parser("studies", help="list the studies in your workspace")
    add_json_option(parser)
    add_schema_only_option(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    workspace = Workspace(schema_only=options.schema_only)
    storage = workspace.storage
    rows = [_row(storage, id) for id in storage.study_ids() if workspace.disclosure.is_own(id)]
    rows.sort(key=lambda row: row[1])
    if options.json:
        print_json([dict(zip(FIELDS, row, strict=True)) for row in rows])
    elif rows:
        shown = [[*row[:-1], ", ".join(row[-1])] for row in rows]
        print(*table_lines([list(FIELDS), *shown]), sep="\n")
    else:
        print(f"There is no study in {workspace.home} yet.")


def _row(storage: Storage, study: str) -> list[Any]:
    """From the records alone, since opening a study loads its libraries."""
    problem = json.loads(storage.problem(study) or "")
    table = json.loads(storage.table(problem["table"]) or "")
    tried = len(storage.trials(study, start=1))
    return [study, table["name"], problem.get("target"), tried, list(storage.operators(study))]

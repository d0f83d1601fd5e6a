"""`sem-tools profile`: shows how a file is read."""

import argparse
from pathlib import Path
from typing import Any

from sem_cli.common import add_read_options, print_json, read_options


def register(commands: Any) -> None:
    parser = commands.add_parser("profile", help="show how a file is read, all rows included")
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument("--json", action="store_true")
    add_read_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from sem_tools.tables.profile import describe_column, quoted
    from sem_tools.tables.reading import read_table
    from sem_tools.workspace import Workspace

    Workspace().disclosure.refuse("sem-tools profile")
    reading = read_table(options.file, read_options(options))
    frame = reading.frame
    columns = [
        {
            "name": name,
            "dtype": str(column.dtype),
            "missing": int(column.isna().sum()),
            "summary": describe_column(column),
        }
        for name, column in frame.items()
    ]
    if options.json:
        print_json({"rows": len(frame), "columns": columns, "notes": reading.notes})
        return
    print(f"{len(frame):,} rows, {len(columns):,} columns")
    print(*(f"{quoted(c['name'], 200)}: {c['summary']}" for c in columns), *reading.notes, sep="\n")

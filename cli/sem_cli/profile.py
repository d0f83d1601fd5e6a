"""`sem-tools profile`: shows how a file is read."""

import argparse
from pathlib import Path
from typing import Any

from sem_cli.common import add_json_option, add_read_options, importing, print_json, read_options
from sem_cli.sentences import in_command_words, printable
from sem_tools.workspace import Workspace


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "profile", help="describe a file's columns, and say how it is read"
    )
    parser.add_argument("file", metavar="FILE", type=Path)
    add_json_option(parser)
    add_read_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    with importing():
        from sem_tools.tables.profile import describe_column, quoted
        from sem_tools.tables.reading import read_table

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
    lines = [f"{quoted(column['name'], 200)}: {column['summary']}" for column in columns]
    lines += [in_command_words(note, options.parsed_by) for note in reading.notes]
    print(printable("\n".join(lines)))

"""`sem-tools predict`: scores a new file with an export's fitted pipeline."""

import argparse
import json
from pathlib import Path
from typing import Any

from sem_cli.common import add_json_option, add_read_options, print_json, read_options


def register(commands: Any) -> None:
    parser = commands.add_parser("predict", help="score a new file with an export")
    parser.add_argument(
        "export", metavar="EXPORT", type=Path, help="the folder of an export that you trust"
    )
    parser.add_argument("table", metavar="TABLE", type=Path, help="the rows to score")
    parser.add_argument(
        "--out", metavar="FILE", type=Path, help="default: TABLE's name with -predictions"
    )
    parser.add_argument(
        "--side-tables",
        type=json.loads,
        default={},
        metavar="JSON",
        help='fresh ones, such as {"items": "items.csv"}',
    )
    add_json_option(parser)
    add_read_options(parser)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    from sem_tools.predicting import predict_file

    done = predict_file(
        options.export, options.table, options.out, options.side_tables, read_options(options)
    )
    if options.json:
        print_json(done.model_dump())
    else:
        print(
            *done.notes,
            f"Wrote {done.rows:,} rows with {', '.join(done.columns)} to {done.file}",
            sep="\n",
        )

"""`sem-tools improve` and `sem-tools example`: the main job, with the built-in author."""

import argparse
import json
from pathlib import Path
from typing import Any

from sem_cli.common import (
    add_plugin_option,
    add_read_options,
    add_schema_only_option,
    given,
    print_json,
    progress_printer,
    quieted,
    read_options,
    wrote,
)
from sem_tools.errors import InputError, parse_arguments
from sem_tools.problem import NEVER_NEW, Question, describe_links
from sem_tools.workspace import Workspace

SHOWN_FEATURES = 10
CHOICES = (
    "estimator",
    "metric",
    "task",
    "positive",
    "group",
    "time",
    "weight",
    "exclude",
    "never_new",
    "cv",
    "side_tables",
    "time_budget",
    "database",
    "horizon",
    "corrections",
)


def register(commands: Any) -> None:
    parser = commands.add_parser("improve", help="find features for a table, and judge them")
    parser.add_argument(
        "table", metavar="TABLE", nargs="?", help="a CSV, Excel, Parquet or JSON Lines file"
    )
    parser.add_argument("--target", metavar="COLUMN", required=True, help="the column to predict")
    _add_run_options(parser)
    parser.add_argument("--time-budget", type=float, metavar="SECONDS", help="finish by then")
    problem = parser.add_argument_group("the problem", argument_default=argparse.SUPPRESS)
    problem.add_argument(
        "--exclude", nargs="+", action="extend", metavar="COLUMN", help="unknown at prediction time"
    )
    problem.add_argument("--group", metavar="COLUMN", help="keep rows that share it on one side")
    problem.add_argument("--time", metavar="COLUMN", help="validate on later rows")
    problem.add_argument(
        "--never-new", nargs="+", action="extend", metavar="COLUMN", help=NEVER_NEW
    )
    problem.add_argument("--cv", metavar="NAME", help="a splitter that a --plugin registers")
    problem.add_argument("--weight", metavar="COLUMN", help="row weights")
    problem.add_argument("--task", choices=["binary", "multiclass", "regression"])
    problem.add_argument("--positive", metavar="LABEL", help="the positive class")
    problem.add_argument("--metric", help="auc, rmse, mae, log_loss or a scikit-learn scoring name")
    problem.add_argument(
        "--estimator",
        help="auto (the default), lightgbm, linear, random_forest or a scikit-learn class",
    )
    problem.add_argument(
        "--side-tables",
        type=json.loads,
        metavar="JSON",
        help='such as {"items": {"table": "items.csv", "on": {"id": "order"}}}',
    )
    linked = parser.add_argument_group("a database", argument_default=argparse.SUPPRESS)
    linked.add_argument("--database", help="a folder, a SQLite or DuckDB file, or a PostgreSQL URL")
    linked.add_argument("--horizon", help="how long until a row's label is known, such as 30d")
    linked.add_argument(
        "--corrections",
        type=json.loads,
        metavar="JSON",
        help='such as {"orders": {"time": "paid_at"}}',
    )
    asked = parser.add_argument_group(
        "a question, in place of TABLE", argument_default=argparse.SUPPRESS
    )
    for name, field in Question.model_fields.items():
        asked.add_argument(f"--{name}", help=field.description)
    add_read_options(parser)
    add_plugin_option(parser)
    parser.set_defaults(run=lambda options: _run(options, _rows(options), options.target))

    example = commands.add_parser(
        "example", help="try it on late flights, with the tables that come with sem-tools"
    )
    _add_run_options(example)
    example.set_defaults(run=_run_example)


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="where to write; default: a new sem-tools-out")
    parser.add_argument("--seed", metavar="N", type=int, default=0)
    parser.add_argument("--json", action="store_true", help="print result.json, not sentences")
    add_schema_only_option(parser)


def _rows(options: argparse.Namespace) -> str | Question:
    question = given(options, Question)
    if bool(question) == bool(options.table):
        raise InputError("Give either a TABLE, or a question: --entity, --period and --label.")
    return options.table or parse_arguments(Question, question)


def _run_example(options: argparse.Namespace) -> None:
    folder = Path(__file__).with_name("example")
    vars(options).update(database=folder / "database", time="asked_at", horizon="1d")
    _run(options, folder / "departures.parquet", "late")


def _run(options: argparse.Namespace, table: Any, target: str) -> None:
    say = progress_printer()
    say("Starting")
    from sem_tools.export.result import output_folder
    from sem_tools.improving import improve

    folder = output_folder(options.out)  # Refuse a taken folder before the work, not after.
    choices = {name: value for name, value in vars(options).items() if name in CHOICES}
    result = improve(
        table,
        target,
        seed=options.seed,
        read=read_options(options),
        progress=say,
        workspace=quieted(Workspace(schema_only=options.schema_only)),
        **choices,
    )
    say("Fitting the model on all rows, and writing the files")
    result.export(folder)
    if options.json:
        print_json(result.to_dict())
        return
    print(result)
    if tables := describe_links(result.study.problem):
        print("Tables, which --corrections can put right:", *tables, sep="\n  ")
    importance = result.exported.permutation_importance
    if features := sorted(result.exported.features, key=lambda name: -importance.get(name, 0)):
        more = (
            f", and {len(features) - SHOWN_FEATURES} more" if len(features) > SHOWN_FEATURES else ""
        )
        print(f"Features: {', '.join(features[:SHOWN_FEATURES])}{more}")
    if dropped := result.exported.dropped:
        print(f"Dropped: {len(dropped)} of the {result.study.data.X.shape[1]} input columns")
    print(wrote(folder))

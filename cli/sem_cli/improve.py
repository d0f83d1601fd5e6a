"""`sem-tools improve` and `sem-tools example`: the main job, with the built-in author."""

import argparse
import json
from typing import Any

from sem_cli.common import (
    add_plugin_option,
    add_read_options,
    add_schema_only_option,
    print_json,
    progress_printer,
    quieted,
    read_options,
    wrote,
)
from sem_tools.problem import NEVER_NEW
from sem_tools.workspace import Workspace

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
)


def register(commands: Any) -> None:
    parser = commands.add_parser("improve", help="find features for a table, and judge them")
    parser.add_argument("table", metavar="TABLE", help="a CSV, Excel, Parquet or JSON Lines file")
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
    add_read_options(parser)
    add_plugin_option(parser)
    parser.set_defaults(run=lambda options: _run(options, options.table, options.target))

    example = commands.add_parser("example", help="run improve on a table that scikit-learn ships")
    _add_run_options(example)
    example.set_defaults(run=_run_example)


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="where to write; default: a new sem-tools-out")
    parser.add_argument("--seed", metavar="N", type=int, default=0)
    parser.add_argument("--json", action="store_true", help="print result.json, not sentences")
    add_schema_only_option(parser)


def _run_example(options: argparse.Namespace) -> None:
    from sklearn.datasets import load_diabetes

    frame = load_diabetes(as_frame=True, scaled=False).frame
    _run(options, frame.rename(columns={"target": "progression"}), "progression")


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
    result.export(folder)
    if options.json:
        print_json(result.to_dict())
        return
    print(result)
    if features := result.exported.features:
        print(f"Features: {', '.join(features)}")
    if dropped := result.exported.dropped:
        print(f"Dropped: {len(dropped)} of the {result.study.data.X.shape[1]} input columns")
    print(wrote(folder))

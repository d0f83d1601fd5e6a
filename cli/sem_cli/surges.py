"""`sem-tools surges`: warnings from a usage log, retraining on feedback, and a simulated log."""

import argparse
import json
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
from sem_graphs import surges
from sem_graphs.surges.usage import Search, Usage


def register(commands: Any) -> None:
    parser = commands.add_parser("surges", help="warn of surges in demand, from a usage log")
    jobs = parser.add_subparsers(title="jobs", metavar="JOB", required=True)

    warn = jobs.add_parser("warn", help="search, backtest, and write next period's warnings")
    warn.add_argument("log", metavar="LOG", help="a CSV, Excel, Parquet or JSON Lines file")
    add_fields(warn.add_argument_group("the log and the surge"), Usage)
    _add_run_options(warn)
    warn.set_defaults(run=_warn)

    retrain = jobs.add_parser("retrain", help="learn from feedback, retire features, warn again")
    retrain.add_argument("previous", metavar="DIR", help="the folder that the last run wrote")
    retrain.add_argument("--log", help="the whole log so far; default: the same file")
    retrain.add_argument("--feedback", metavar="FILE", help="warnings.csv, filled in")
    retrain.add_argument("--until", help=Usage.model_fields["until"].description)
    _add_run_options(retrain)
    retrain.set_defaults(run=_retrain)

    simulate = jobs.add_parser("simulate", help="write a simulated log to try this on")
    simulate.add_argument("out", metavar="FILE", type=Path, help="a new .csv or .parquet file")
    simulate.add_argument("--seed", metavar="N", type=int, default=0)
    simulate.add_argument("--days", metavar="N", type=int, default=60)
    simulate.add_argument("--precursor", action=argparse.BooleanOptionalAction, default=True)
    simulate.set_defaults(run=_simulate)


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="where to write; default: a new sem-tools-out")
    parser.add_argument("--json", action="store_true", help="print JSON, not sentences")
    add_fields(parser.add_argument_group("the search"), Search)
    add_read_options(parser)
    add_workspace_options(parser)


def _warn(options: argparse.Namespace) -> None:
    _run(options, surges.forecast_surges, log=options.log, **given(options, Usage))


def _retrain(options: argparse.Namespace) -> None:
    names = ("previous", "log", "feedback", "until")
    _run(options, surges.retrain_surges, **{name: getattr(options, name) for name in names})


def _run(options: argparse.Namespace, job: Any, **arguments: Any) -> None:
    from sem_graphs.surges.outlook import FILES, SHOWN_WARNINGS, free_folder

    folder = free_folder(options.out)  # Refuse a taken folder before the work, not after.
    outlook = job(
        **arguments,
        **given(options, Search),
        read=read_options(options),
        progress=progress_printer(),
        workspace=workspace_for(options),
    )
    outlook.save(folder)
    if options.json:
        warnings = json.loads(outlook.top(SHOWN_WARNINGS).to_json(orient="records"))
        print_json({**outlook.to_dict(), "warnings": warnings, "folder": str(folder)})
    else:
        print(f"{outlook}\nWrote {', '.join(FILES)} to {folder}")


def _simulate(options: argparse.Namespace) -> None:
    from sem_tools.tables.writing import write_table

    log = surges.simulated_log(days=options.days, seed=options.seed, precursor=options.precursor)
    write_table(log, options.out)
    print(
        f"Wrote {len(log):,} simulated readings. Next: sem-tools surges warn {options.out} "
        "--entity customer --region region --time day --quantity gpus --kind readings"
    )

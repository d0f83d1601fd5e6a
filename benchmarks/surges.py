"""Surge warnings, with the default settings, on three public GPU logs and on simulated ones.

python benchmarks/surges.py DATA              search and train on the early days, score the rest
python benchmarks/surges.py DATA --develop    the product's backtest, inside the early days
python benchmarks/surges.py --simulated 10    how often the precursor is found, and found in vain
"""

import argparse
import tempfile
import time
from pathlib import Path

from sem_graphs.surges import forecast_surges, simulated_log
from sem_graphs.surges.backtest import HeldOut
from sem_graphs.surges.log import read_log
from sem_graphs.surges.rows import build_rows
from sem_graphs.surges.sentences import spanned
from sem_graphs.surges.studies import study_of
from sem_graphs.surges.usage import Usage
from sem_tools import ReadOptions, Workspace

DAY = 86_400
# Each log's columns, and the time at which its training days end.
LOGS = {
    "gpu-alibaba-services/instances.parquet": (
        {
            "entity": "app_name",
            "time": "creation_time",
            "end": "deletion_time",
            "quantity": "gpu_request",
            "also": ["cpu_request", "memory_request"],
        },
        23 * DAY,  # The row of day 21 is labelled by day 22.
    ),
    "gpu-microsoft-itp/jobs.parquet": (
        {
            "entity": "cluster",
            "time": "submission_time",
            "duration": "duration",
            "quantity": "num_gpu",
        },
        44 * DAY,
    ),
    "gpu-alibaba-genai/requests.parquet": (
        {
            "entity": "groupId",
            "time": "gmt_create",
            "kind": "events",
            "quantity": "exec_time_seconds",
        },
        "2024-12-02",
    ),
}
SIMULATED = {
    "entity": "customer",
    "region": "region",
    "time": "day",
    "quantity": "gpus",
    "kind": "readings",
}


def report(methods):
    for name, method in methods.items():
        shares = {"AUC": method.auc, **{f"top {k}": p for k, p in method.precision.items()}}
        figures = [
            f"{what} {s.value:.3f} ({s.low:.3f} to {s.high:.3f})" for what, s in shares.items()
        ]
        lead = [f"lead over it {spanned(method.lead)}"] if method.lead else []
        print(f"  {name}: {', '.join(figures + lead)}")


def real_log(path, usage, until, develop, workspace):
    started = time.perf_counter()
    early = forecast_surges(path, **usage, until=until, workspace=workspace)
    print(
        f"\n{path.parent.name}: {time.perf_counter() - started:.1f} s; {list(early.trial.features)}"
    )
    if develop:
        return report(early.backtest.methods)
    rows = build_rows(read_log(workspace.load(path, save=False), Usage(**usage), ReadOptions()))
    is_test = rows.period[rows.labelled] >= early.rows.log.periods
    held = HeldOut(study_of(rows, workspace), is_test)
    # The first is what the training days chose to warn with, whatever it gains here.
    made = held.forecasts(early.trial if early.trial.programs else None)
    warnings, rate = next(iter(made.values())), rows.labels[rows.labelled][~is_test].mean()
    print(
        f"  {held.periods.max() + 1} days, {len(held.y):,} rows, {held.y.sum()} surges; Brier score "
        f"{((warnings - held.y) ** 2).mean():.4f}, a constant's {((rate - held.y) ** 2).mean():.4f}"
    )
    return report({name: held.method(chances, warnings) for name, chances in made.items()})


def simulated(seeds, workspace):
    for precursor in (True, False):
        for seed in range(seeds):
            log = simulated_log(seed=seed, precursor=precursor)
            outlook = forecast_surges(log, **SIMULATED, workspace=workspace)
            test = outlook.backtest
            aucs = {name: round(method.auc.value, 3) for name, method in test.methods.items()}
            print(
                f"precursor {precursor}, seed {seed}: {test.verdict}",
                aucs,
                list(outlook.trial.features),
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--simulated", type=int, default=0, metavar="SEEDS")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        for name, (usage, until) in LOGS.items() if options.data else ():
            real_log(options.data / name, usage, until, options.develop, Workspace(home))
        simulated(options.simulated, Workspace(home))

"""The Eureka graph with no model on the paper's seven public tables, and the paper's ablation.

    python benchmarks/eureka.py DATA [TABLE ...] [--seeds 10] [--variants full no-planner ...]
    python benchmarks/eureka.py --noise 20

The protocol and the judge are those of builtin_author.py. `--noise` counts how often a feature is
kept on tables where none can help.
"""

import argparse
import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from builtin_author import outside_error, read_task
from scipy import stats
from sklearn.model_selection import train_test_split

from sem_graphs.eureka import Planner, run_eureka
from sem_graphs.eureka.filling import random_item
from sem_graphs.eureka.planner import current_trial, usable_profile
from sem_graphs.eureka.state import as_json
from sem_tools import Problem, Workspace
from sem_tools.export.result import module_source

# The worst and the best of the paper's four Eureka variants, from its table 2.
PAPER = {
    "adult": (0.926, 0.928),
    "bank": (0.932, 0.934),
    "blood": (0.716, 0.745),
    "credit-g": (0.794, 0.838),
    "diabetes": (0.873, 0.886),
    "heart": (0.926, 0.940),
    "myocardial": (0.699, 0.737),
}
LARGE_ROWS = 5000


class RandomPlanner(Planner):
    """Any template with any columns of the right kind: no meanings, no screening, no rewards."""

    def step(self, run, study, progress):
        parent = current_trial(study, run, progress)
        profile = usable_profile(study, parent, run)
        seeds = (study.problem.seed * 1000 + len(run.history) + n for n in range(run.candidates))
        items = [random_item(run.pack, profile, seed, guided=False) for seed in seeds]
        return {"trial": parent.id, "plan": as_json(items)}


def no_critic(state):
    return {}


VARIANTS = {
    "full": lambda study: {},
    "no-planner": lambda study: {"planner": RandomPlanner(None, study), "critic": no_critic},
    "no-feedback": lambda study: {"critic": no_critic},
}


def study_of(frame, target, folder, seed):
    workspace, folds = Workspace(folder), 5 if len(frame) < LARGE_ROWS else 3
    table = workspace.load(frame, save=False)
    return workspace.define(Problem(table=table.id, target=target, folds=folds, seed=seed))


def measure(frame, target, seed, variants):
    """Each variant's AUC on the test part. With no factory, no feature is added.

    The variants share one study, so a later one takes less time where it repeats a trial.
    """
    X, y = frame.drop(columns=target), frame[target]
    train, test, *labels = train_test_split(X, y, test_size=0.25, random_state=seed, stratify=y)
    row = {"no-factory": 1 - outside_error(train, test, *labels, "binary")}
    with tempfile.TemporaryDirectory() as folder:
        study = study_of(train.join(labels[0]), target, folder, seed)
        for name in variants:
            started = time.process_time()
            outcome = run_eureka(study, **VARIANTS[name](study))
            row[f"{name} seconds"], row[f"{name} kept"] = (
                time.process_time() - started,
                len(outcome.kept),
            )
            (path := Path(folder, f"{name}.py")).write_text(module_source(study, outcome.trial, []))
            features = runpy.run_path(path)["Features"]()
            frames = features.fit_transform(train, labels[0]), features.transform(test)
            row[name] = (
                1 - outside_error(*frames, *labels, "binary") if outcome.kept else row["no-factory"]
            )
    return row


def report(name, rows, variants):
    plain, paper = rows["no-factory"], PAPER.get(name)
    print(f"{name}, {len(rows)} seed(s): no factory {plain.mean():.4f}; paper {paper}")
    for variant in variants:
        gains = rows[variant] - plain
        margin = stats.t.ppf(0.975, len(rows) - 1) * gains.sem()
        print(
            f"  {variant}: {rows[variant].mean():.4f} ({gains.mean():+.4f} +- {margin:.4f}), "
            f"{gains.mean() / (1 - plain.mean()):+.1%} of the error removed, "
            f"{rows[f'{variant} kept'].mean():.1f} kept, {rows[f'{variant} seconds'].mean():.0f} CPU s",
            flush=True,
        )


def keeps_noise(seed):
    """The label follows a threshold on one column, which the model already has."""
    chance = np.random.default_rng(seed)
    frame = pd.DataFrame(chance.normal(size=(800, 10))).add_prefix("x")
    frame["y"] = chance.random(800) < np.where(frame["x0"] > 0, 0.4, 0.15)
    frame["y"] = chance.permutation(frame["y"]) if seed % 2 else frame["y"]
    with tempfile.TemporaryDirectory() as folder:
        return bool(run_eureka(study_of(frame, "y", folder, seed)).kept)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("tables", nargs="*", default=list(PAPER))
    parser.add_argument("--seeds", type=int, default=10, help="for tables under 5,000 rows")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--noise", type=int, default=0, metavar="TABLES")
    options = parser.parse_args()
    if options.noise:
        kept = sum(map(keeps_noise, range(options.noise)))
        print(f"A feature was kept on {kept} of {options.noise} tables where none can help")
    for name in options.tables if options.data else ():
        frame, task = read_task(options.data, name)
        seeds = range(options.seeds if len(frame) < LARGE_ROWS else 1)
        rows = [measure(frame, task["target"], seed, options.variants) for seed in seeds]
        report(name, pd.DataFrame(rows), options.variants)


if __name__ == "__main__":
    main()

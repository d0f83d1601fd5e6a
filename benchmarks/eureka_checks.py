"""Eureka with no model on made-up tables: how often it keeps a useless feature, and what rewards change.

python benchmarks/eureka_checks.py keeps [--tables 10] [--unscreened]
python benchmarks/eureka_checks.py rewards [--tables 10]
"""

import argparse
import tempfile
from itertools import combinations

import numpy as np
import pandas as pd

from sem_graphs.eureka import load_pack, run_eureka
from sem_tools import Problem, Workspace

TARGETS = {
    "noise": lambda x, noise: noise > 0.5,
    "a step in one column": lambda x, noise: (x["x0"] > 0) + noise > 1,
    "two products": lambda x, noise: np.sin(3 * x["x0"] * x["x1"]) + np.sin(3 * x["x2"] * x["x3"]),
    "a weak product": lambda x, noise: 0.7 * np.sin(3 * x["x0"] * x["x1"]) + noise,
}
REAL = {"product_x0_x1", "product_x2_x3"}


def search(folder, target, seed, rows, width, pack, rounds, planner=None):
    chance, workspace = np.random.default_rng(seed), Workspace(folder)
    frame = pd.DataFrame(chance.normal(size=(rows, width))).add_prefix("x")
    frame["city"] = chance.choice(list("abc"), rows)
    frame["y"] = TARGETS[target](frame, chance.normal(size=rows))
    quick = {"folds": 3, "estimator_params": {"quick": True}}
    study = workspace.define(Problem(table=workspace.load(frame).id, target="y", **quick))
    return run_eureka(study, pack, rounds=rounds, builtin=False, planner=planner)


def unscreened(state):
    """As a model plans, with no look at the labels: the 15 products, then 5 sums."""
    pairs = [list(pair) for pair in combinations([f"x{n}" for n in range(6)], 2)]
    items = [{"template": name, "columns": pair} for name in ("product", "sum") for pair in pairs]
    return {"plan": items[len(state.get("history", [])) :][:5]}


def keeps(options):
    planner = unscreened if options.unscreened else None
    for target in options.targets:
        kept = []
        for seed in range(options.tables):
            with tempfile.TemporaryDirectory() as folder:
                found = search(folder, target, seed, options.rows, 6, "general", 4, planner)
                kept.append(set(found.trial.features))
        real = REAL if "product" in target else set()
        print(
            f"{target}, {len(kept)} tables of {options.rows} rows: a useless feature on "
            f"{sum(bool(names - real) for names in kept)}; "
            f"{sum(len(names & real) for names in kept)} true ones",
            flush=True,
        )


def rewards(options):
    """Tables of one domain, searched in turn in one workspace. Only 200 of 780 pairs are screened."""
    for use_rewards in (False, True):
        pairs = {name: load_pack().templates[name] for name in ("ratio", "product", "sum")}
        pack = load_pack().model_copy(update={"use_rewards": use_rewards, "templates": pairs})
        with tempfile.TemporaryDirectory() as folder:
            found = [
                search(folder, "two products", seed, options.rows, 40, pack, 1)
                for seed in range(options.tables)
            ]
        counts = [len(REAL & set(outcome.trial.features)) for outcome in found]
        useless = sum(len(set(outcome.trial.features) - REAL) for outcome in found)
        print(f"Rewards {use_rewards}: true features {sum(counts)}, {counts}; {useless} others")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["keeps", "rewards"])
    parser.add_argument("--tables", type=int, default=10)
    parser.add_argument("--rows", type=int, default=800)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--unscreened", action="store_true")
    options = parser.parse_args()
    {"keeps": keeps, "rewards": rewards}[options.check](options)


if __name__ == "__main__":
    main()

"""Features from a database, beside getML's, under one LightGBM.

    python benchmarks/databases.py DATABASES [TASK ...] [--getml PYTHON]
    python benchmarks/databases.py --interfaces EVENTS [EVENTS ...]

DATABASES has a folder of Parquet tables for each database. Its database.json gives the tasks, and the
schema for getML; `improve` gets the tables alone, and the task's rows from before the test period.

`--interfaces` times a question about a made-up DuckDB file through each interface, from a cold start.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.metrics import roc_auc_score, root_mean_squared_error

import sem_tools

SETTINGS = {
    "n_estimators": 300, "learning_rate": 0.03, "num_leaves": 15, "min_child_samples": 50,
    "colsample_bytree": 0.3, "subsample": 0.8, "subsample_freq": 1, "reg_lambda": 10, "max_bin": 63,
    "random_state": 0, "verbose": -1,
}  # fmt: skip
GETML_DAYS = {"f1": (60, 365, 1100), "flights": (0.1, 1, 14), "grocery": (7, 28, 112)}


def error(train, test, y, y_test, task):
    """Without raw dates, and with text and links of up to 200 levels as categories."""
    both = pd.concat([train, test], ignore_index=True).select_dtypes(
        exclude=["datetime", "datetimetz"]
    )
    levels = [name for name in both if name in task["links"] or both[name].dtype.kind == "O"]
    both = both.drop(columns=[name for name in levels if both[name].nunique() > 200])
    both = both.astype({name: "category" for name in levels if name in both})
    both.columns = [f"c{place}" for place in range(both.shape[1])]
    known, new = both[: len(train)], both[len(train) :]
    if task["task"] == "regression":
        return root_mean_squared_error(y_test, LGBMRegressor(**SETTINGS).fit(known, y).predict(new))
    return 1 - roc_auc_score(
        y_test, LGBMClassifier(**SETTINGS).fit(known, y).predict_proba(new)[:, 1]
    )


def ours(tables, train, test, y, task):
    said = []
    with tempfile.TemporaryDirectory() as home:
        started = time.perf_counter()
        result = sem_tools.improve(
            train.join(y),
            y.name,
            time=task["time"],
            horizon=f"{task['horizon_days']}d",
            database=tables,
            workspace=sem_tools.Workspace(home),
            progress=lambda message: said.append((message, time.perf_counter())),
        )
        seconds = time.perf_counter() - started
        features = result.transformer
        frames = features.fit_transform(train, y), features.transform(test)
    at = next(place for place, (message, _) in enumerate(said) if message.startswith("Computing"))
    count = int(said[at][0].split()[1].replace(",", ""))
    each = (said[at + 1][1] - said[at - 1][1]) / count
    started = time.perf_counter()
    for row in range(20):
        features.transform(test[row : row + 1])
    one_row, kept = 50 * (time.perf_counter() - started), len(result.exported.features)
    about = f"{result.verdict}, {kept} of {count:,}, one row in {one_row:.0f} ms"
    return frames, seconds, each, about


def getml(python, folder, name, train, test, task):
    with tempfile.TemporaryDirectory() as out:
        days = json.dumps(GETML_DAYS.get(folder.name, (7, 28, 365)))
        script = Path(__file__).with_name("getml_features.py")
        subprocess.run([python, script, folder, name, days, out], check=True, capture_output=True)
        made = [pd.read_parquet(Path(out, f"{part}.parquet")) for part in ("train", "test")]
        seconds = float(Path(out, "seconds").read_text())
    schema, frames = json.loads((folder / "database.json").read_text())["tables"], []
    for rows, features in zip((train, test), made, strict=True):
        for link, parent in task["links"].items():  # Lookups, which it does not make itself.
            table = pd.read_parquet(folder / schema[parent]["file"]).set_index(
                schema[parent]["key"]
            )
            rows = rows.join(table.add_prefix(f"{parent}_"), on=link)
        frames.append(rows.join(features.set_axis(rows.index)))
    return frames, seconds, seconds / made[0].shape[1], f"{made[0].shape[1]} features"


# Each interface gets a process that has imported nothing yet.
THROUGH = """
import sys
from interfaces import INTERFACES
question = {"entity": "users", "period": "28d", "label": "SELECT count(*) = 0 FROM orders"}
asked = {"database": "shop.duckdb", "target": "lapses", "horizon": "28d"}
if sys.argv[1] == "python":
    import sem_tools
    sem_tools.improve(sem_tools.Question(**question), **asked).export()
elif sys.argv[1] == "command":
    from sem_cli import main
    sys.exit(main(["improve", *(f"--{name}={value}" for name, value in (question | asked).items())]))
else:
    with INTERFACES[sys.argv[1]]() as run:
        study = {"study": run("define_problem", {"table": question, **asked})["study"]}
        run("improve", study)
        run("export", study)
"""


def through_interfaces(events):
    """A year of orders, 200 for each user on average, who all stop at some time."""
    random, count = np.random.default_rng(0), events // 200
    users = pd.DataFrame({"id": range(count), "plan": random.choice(["free", "paid"], count)})
    who, lives = random.integers(0, count, events), random.uniform(60, 700, count).clip(max=365)
    days = pd.to_timedelta(random.random(events) * lives[who], "D").round("s")
    orders = pd.DataFrame({"user_id": who, "placed": pd.Timestamp("2024-01-01") + days})
    orders["total"] = random.gamma(2, 20, events).round(2)
    for interface in ("python", "command", "MCP", "LangChain"):
        with tempfile.TemporaryDirectory() as home:
            with duckdb.connect(Path(home, "shop.duckdb")) as db:
                db.from_df(users).create("users")
                db.from_df(orders).create("orders")
            paths = os.pathsep.join([str(Path(__file__).resolve().parent), *sys.path])
            environment = {**os.environ, "SEM_TOOLS_HOME": home, "PYTHONPATH": paths}
            line, before = [sys.executable, "-c", THROUGH, interface], os.times()
            subprocess.run(line, cwd=home, env=environment, check=True, stdout=subprocess.DEVNULL)
            _, _, user, system, seconds = np.subtract(os.times(), before)
            result = json.loads(Path(home, "sem-tools-out", "result.json").read_text())
        print(
            f"{events:,} events, {result['rows_used']['table']:,} rows, {interface}: {seconds:.1f} s, "
            f"{user + system:.1f} s of CPU; {result['verdict']}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", nargs="?", type=Path)
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--getml", metavar="PYTHON", help="has getml 1.5.1 and pandas 2.2")
    parser.add_argument("--interfaces", nargs="+", type=int, default=[], metavar="EVENTS")
    options, removed = parser.parse_args(), []
    for events in options.interfaces:
        through_interfaces(events)
    for file in sorted(options.databases.glob("*/database.json")) if options.databases else ():
        about, folder = json.loads(file.read_text()), file.parent
        for name, task in about["tasks"].items():
            if options.tasks and name not in options.tasks:
                continue
            tables = {n: pd.read_parquet(folder / t["file"]) for n, t in about["tables"].items()}
            rows = pd.read_parquet(folder / task["file"])
            y, is_test = rows.pop(task["target"]), rows[task["time"]] >= task["test_from"]
            train, test, errors = rows[~is_test], rows[is_test], {}
            runs = {"sem-tools": ours(tables, train, test, y[~is_test], task)}
            if options.getml:
                runs["getML"] = getml(options.getml, folder, name, train, test, task)
            for who, (frames, seconds, each, more) in runs.items():
                errors[who] = error(*frames, y[~is_test], y[is_test], task)
                score = errors[who] if task["task"] == "regression" else 1 - errors[who]
                print(
                    f"{name}, {who}: {score:.4g} in {seconds:.1f} s, {1000 * each:.2g} ms a feature; {more}",
                    flush=True,
                )
            if options.getml:
                removed.append(1 - errors["sem-tools"] / errors["getML"])
    if removed:
        print(
            f"Of getML's error, {np.mean(removed):+.1%} is removed; at the least {min(removed):+.1%}"
        )


if __name__ == "__main__":
    main()

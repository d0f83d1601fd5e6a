"""The paper's ablation on a GPU log and two database tasks, scored on later rows.

    python benchmarks/eureka.py run DATA DATABASES [--tasks ...] [--arms ...] [--seeds 3]
    python benchmarks/eureka.py prepare DATA DATABASES TASK ARM FOLDER   # for a coding agent
    python benchmarks/eureka.py call FOLDER [ANSWER.json]               # its `eureka` tool
    python benchmarks/eureka.py score DATA DATABASES FOLDER [FOLDER ...]

`run` uses no model. Every search gets only the rows, and the history, from before the test period.
The judge is the LightGBM of databases.py, which no search uses.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from databases import error

from sem_graphs.eureka import load_pack, run_eureka
from sem_graphs.eureka.history import past_runs
from sem_graphs.eureka.tools import eureka
from sem_tools import Problem, Workspace
from sem_tools.progress import Progress
from sem_tools.tools import Call

TASKS = {"gpu": "gpu_demand", "lapse": "customer_behaviour", "driver-position": "general"}
ARMS = ("full", "no-knowledge", "no-critic", "no-feedback")
ROLES, ROUNDS, DAY = ["planner", "factory", "critic"], 4, pd.Timedelta(days=1)
REQUEST = """\
You are the feature engineer in a search for features. {about}
Run `{command}` to get a brief. Write your answer to it, the JSON that it asks for, to a file in \
{folder}, and run the same command with that file's path added. Go on until the reply has a \
`trial`. Plan five features in each round. Use no other command, and read no file."""


@dataclass
class Task:
    about: dict
    rows: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    clocks: dict[str, list[str]]
    """For each table with a time: the column that dates a row, then any that are known later."""

    @property
    def is_test(self):
        return self.rows["cutoff"] >= self.about["test_from"]

    def before_the_test(self):
        tables, start = dict(self.tables), pd.Timestamp(self.about["test_from"])
        for name, (first, *later) in self.clocks.items():
            known = tables[name][tables[name][first] < start]
            tables[name] = known.assign(**{c: known[c].where(known[c] < start) for c in later})
        first_test = self.rows["cutoff"][self.is_test].min()
        labelled = self.rows["cutoff"] + self.about["horizon_days"] * DAY <= first_test
        return self.rows[labelled], tables


def gpu_task(data):
    """Each service and day: will its peak of GPUs held pass 1.1 times its recent level?"""
    log, start = (
        pd.read_parquet(data / "gpu-alibaba-services/instances.parquet"),
        pd.Timestamp(2025, 1, 1),
    )
    log = log[
        ["app_name", "role", "cpu_request", "gpu_request", "memory_request", "disk_request"]
    ].assign(
        created=start + pd.to_timedelta(log["creation_time"].fillna(-1), "s"),
        deleted=start + pd.to_timedelta(log["deletion_time"], "s"),
    )
    days, rows = pd.date_range(start, periods=31), []
    for app, own in log[log["gpu_request"] > 0].groupby("app_name"):
        gpus = own["gpu_request"].to_numpy()
        steps = pd.concat([pd.Series(gpus, own["created"]), pd.Series(-gpus, own["deleted"])])
        held = steps.groupby(level=0).sum().cumsum()
        now = held.reindex(days - pd.Timedelta(1, "us"), method="ffill").set_axis(days).fillna(0)
        peak = np.fmax(held.resample("D").max().reindex(days), now)
        usual = peak.rolling(3).mean().shift()
        columns = {"app_name": app, "gpus_held": now, "gpus_usual_peak": usual}
        frame = pd.DataFrame(columns).assign(surge=1 * (peak > 1.1 * np.fmax(usual, now) + 1e-9))
        rows.append(frame[usual.notna() & (days > own["created"].min())])
    about = {
        "about": "Will a service's peak of GPUs held tomorrow exceed 1.1 times the larger of what it "
        "holds now and its mean peak of the last three days? Instances are logged.",
        "target": "surge", "task": "binary", "horizon_days": 1, "links": ["app_name"],
        "test_from": "2025-01-24",
    }  # fmt: skip
    rows = pd.concat(rows).rename_axis("cutoff").reset_index().sort_values("cutoff", kind="stable")
    return Task(
        about,
        rows.reset_index(drop=True),
        {"instances": log},
        {"instances": ["created", "deleted"]},
    )


def read_task(options, name):
    if name == "gpu":
        return gpu_task(options.data)
    for file in options.databases.glob("*/database.json"):
        schema = json.loads(file.read_text())
        if about := schema["tasks"].get(name):
            tables = {
                n: pd.read_parquet(file.with_name(t["file"])) for n, t in schema["tables"].items()
            }
            clocks = {n: [t["time"]] for n, t in schema["tables"].items() if "time" in t}
            return Task(about, pd.read_parquet(file.with_name(about["file"])), tables, clocks)
    raise SystemExit(f"{options.databases} has no task {name}.")


def study_of(task, folder, seed=0):
    workspace, about, (rows, tables) = Workspace(folder), task.about, task.before_the_test()
    when = {"target": about["target"], "time": "cutoff", "horizon": f"{about['horizon_days']}d"}
    fields = workspace.link(workspace.load(rows), tables, **when)
    return workspace.define(Problem(**fields, description=about["about"], folds=3, seed=seed))


def later_score(task, study, trial):
    """AUC or RMSE on the test period, with the trial's features and the whole history."""
    target, train, test = task.about["target"], task.before_the_test()[0], task.rows[task.is_test]
    frames = [rows.drop(columns=target) for rows in (train, test)]
    if trial.steps:
        features = study.transformer(trial)
        tables = {name: task.tables[name] for name in study.problem.side_tables}
        frames = (
            features.fit_transform(frames[0], train[target]),
            features.transform(frames[1], tables=tables),
        )
    frames = [frame.assign(constant=0) for frame in frames]  # The rows may have no usable column.
    found = error(*frames, train[target], test[target], task.about)
    return found if task.about["task"] == "regression" else 1 - found


def write_pack(name, arm, folder):
    """With no knowledge, the pack is empty."""
    lines = ["format_version = 2"]
    lines += [f'extends = "{TASKS.get(name, "general")}"'] if arm != "no-knowledge" else []
    lines += ["use_rewards = false"] if arm == "no-feedback" else []
    (path := Path(folder, "pack.toml")).write_text("\n".join(lines))
    return path


def run(options):
    settings = {"rounds": ROUNDS, "builtin": not options.from_nothing}
    for name, seed in product(options.tasks, range(options.seeds)):
        task = read_task(options, name)
        with tempfile.TemporaryDirectory() as folder:
            begun = study_of(task, Path(folder, "begun"), seed)
            run_eureka(begun, planner="agent", **settings)  # It stops at its first question.
            for arm in options.arms:  # Each has its own copy, and so recalls no other's rewards.
                study = Workspace(shutil.copytree(Path(folder, "begun"), Path(folder, arm))).study(
                    begun.id
                )
                pack, started = load_pack(write_pack(name, arm, folder)), time.process_time()
                if not pack.templates:  # With no model, nothing can be planned from nothing.
                    plain = {
                        n: t for n, t in load_pack().templates.items() if not t.is_over_history
                    }
                    pack = pack.model_copy(update={"templates": plain})
                outcome = run_eureka(study, pack, **settings)
                spent = {"seed": seed, "cpu_seconds": round(time.process_time() - started)}
                found = summary(task, study, outcome.history, outcome.trial)
                print(name, arm, json.dumps(found | spent), flush=True)


def summary(task, study, history, trial):
    start = study.trial(history[0].parent) if history else trial
    scores = {t.id: round(later_score(task, study, t), 4) for t in (study.trial(0), start, trial)}
    gains = [attempt.gain.value for attempt in history if attempt.gain]
    return {
        "no_factory": scores[0],
        "start": scores[start.id],
        "score": scores[trial.id],
        "tried": len(history),
        "kept": sum(attempt.kept for attempt in history),
        "mean_gain": round(float(np.mean(gains)), 5) if gains else None,
        "features": [name for attempt in history if attempt.kept for name in attempt.features],
    }


def prepare(options):
    task, folder = read_task(options, options.task), options.folder.resolve()
    folder.mkdir(parents=True)
    study = study_of(task, folder / "workspace")
    pack = write_pack(options.task, options.arm, folder)
    roles = ROLES[:2] if options.arm in ("no-critic", "no-feedback") else ROLES
    first = {"study": study.id, "pack": str(pack), "rounds": ROUNDS, "you": roles}
    (folder / "arm.json").write_text(
        json.dumps({"task": options.task, "arm": options.arm, "call": first})
    )
    eureka.run(Call(Workspace(folder / "workspace"), Progress()), first)  # The built-in search.
    command = f"{sys.executable} {Path(__file__).resolve()} call {folder}"
    print(REQUEST.format(about=task.about["about"], command=command, folder=folder))


def call(options):
    arguments = json.loads((options.folder / "arm.json").read_text())["call"]
    if options.answer:
        arguments = {"study": arguments["study"], "answer": json.loads(options.answer.read_text())}
    reply = eureka.run(Call(Workspace(options.folder / "workspace"), Progress()), arguments)
    print(reply.get("brief") or json.dumps(reply, indent=1))


def score(options):
    for folder in options.folders:
        arm = json.loads((folder / "arm.json").read_text())
        study = Workspace(folder / "workspace").study(arm["call"]["study"])
        if not (runs := past_runs(study)):
            raise SystemExit(f"The search in {folder} has not ended.")
        found = summary(read_task(options, arm["task"]), study, runs[-1].history, study.best())
        print(arm["task"], arm["arm"], json.dumps(found), flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    own = {job: commands.add_parser(job.__name__) for job in (run, prepare, call, score)}
    for job, command in own.items():
        command.set_defaults(job=job)
        for name in ("folder",) if job is call else ("data", "databases"):
            command.add_argument(name, type=Path)
    own[run].add_argument("--tasks", nargs="+", default=list(TASKS))
    without_critic = [arm for arm in ARMS if arm != "no-critic"]  # With no model, nothing ranks.
    own[run].add_argument("--arms", nargs="+", choices=without_critic, default=without_critic)
    own[run].add_argument("--seeds", type=int, default=1)
    own[run].add_argument("--from-nothing", action="store_true", help="skip the built-in author")
    own[prepare].add_argument("task")
    own[prepare].add_argument("arm", choices=ARMS)
    own[prepare].add_argument("folder", type=Path)
    own[call].add_argument("answer", type=Path, nargs="?")
    own[score].add_argument("folders", type=Path, nargs="+")
    options = parser.parse_args()
    options.job(options)


if __name__ == "__main__":
    main()

"""The paper's ablation on a GPU log and two database tasks, scored on later rows.

    python benchmarks/eureka.py run DATA DATABASES [--tasks ...] [--arms ...] [--seeds 3]
    python benchmarks/eureka.py prepare DATA DATABASES TASK FOLDER   # the arms, for a coding agent
    python benchmarks/eureka.py call FOLDER/ARM [ANSWER.json or -]  # its `eureka` tool
    python benchmarks/eureka.py score DATA DATABASES FOLDER/ARM [...]

`run` uses no model. Every search gets only the rows, and the history, from before the test period.
The judge is the LightGBM of databases.py, which no search uses.
"""

import argparse
import json
import shlex
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from sem_graphs.eureka import load_pack, run_eureka
from sem_graphs.eureka.history import past_runs
from sem_graphs.eureka.tools import eureka
from sem_tools import InputError, Problem, Workspace
from sem_tools.progress import Progress
from sem_tools.tools import Call

TASKS = {"gpu": "gpu_demand", "lapse": "customer_behaviour", "driver-position": "general"}
ARMS = ("full", "no-knowledge", "no-critic", "no-feedback")
ROLES, ROUNDS, DAY = ["planner", "factory", "critic"], 4, pd.Timedelta(days=1)
REQUEST = """\
You are the feature engineer in a search for features. {about}
Run `{command}` to get a brief. Answer each brief with the JSON that it asks for, like this:

{command} - <<'END'
{{"items": [...]}}
END

The reply is the next brief. It can take minutes, so allow ten. Go on until the reply has a `trial`. \
Plan five features in each round. Use no other command, and read no file.
"""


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
        # What an instance requests is known as it is created; by default it would wait for its end.
        "corrections": {"instances": {"known_at": {"deleted": "deleted"}}},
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
    fields = workspace.link(
        workspace.load(rows), tables, corrections=about.get("corrections"), **when
    )
    return workspace.define(Problem(**fields, description=about["about"], folds=3, seed=seed))


def later_score(task, study, trial):
    """AUC or RMSE on the test period, with the trial's features and the whole history."""
    from databases import error  # Not at the top, where each `call` would wait for it.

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
    lines, pack = ["format_version = 2"], TASKS.get(name, "general")
    lines += (
        ['name = "none"'] if arm == "no-knowledge" else [f'extends = "{pack}"', f'name = "{pack}"']
    )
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
        "kept_together": sum(attempt.together for attempt in history),
        "failed": sum(attempt.gain is None for attempt in history),
        "mean_gain": round(float(np.mean(gains)), 5) if gains else None,
        "features": [name for attempt in history if attempt.kept for name in attempt.features],
    }


def prepare(options):
    """One built-in search, which each arm gets a copy of."""
    task = read_task(options, options.task)
    with tempfile.TemporaryDirectory() as begun:
        study = study_of(task, Path(begun))
        run_eureka(study, planner="agent")  # It stops at its first question.
        for arm in ARMS:
            folder = options.folder.resolve() / arm
            shutil.copytree(begun, folder / "workspace")
            pack = write_pack(options.task, arm, folder)
            roles = ROLES[:2] if arm in ("no-critic", "no-feedback") else ROLES
            first = {"study": study.id, "pack": str(pack), "rounds": ROUNDS, "you": roles}
            record = {"task": options.task, "arm": arm, "call": first}
            (folder / "arm.json").write_text(json.dumps(record))
            words = map(str, [sys.executable, Path(__file__).resolve(), "call", folder])
            (command := folder / "eureka").write_text(
                f'#!/bin/bash\nexec {shlex.join(words)} "$@"\n'
            )
            command.chmod(0o755)
            request = REQUEST.format(about=task.about["about"], command=shlex.quote(str(command)))
            (folder / "request.txt").write_text(request)
            print(folder / "request.txt")


def call(options):
    arguments = json.loads((options.folder / "arm.json").read_text())["call"]
    try:
        if options.answer:
            arguments = {"study": arguments["study"], "answer": json.load(options.answer)}
        reply = eureka.run(Call(Workspace(options.folder / "workspace"), Progress()), arguments)
    except (json.JSONDecodeError, InputError) as error:
        raise SystemExit(f"The answer cannot be used, and nothing is lost: {error}") from error
    turn = {"arguments": arguments, "reply": reply, "cpu_seconds": round(time.process_time(), 1)}
    with (options.folder / "turns.jsonl").open("a") as log:
        print(json.dumps(turn), file=log)
    print(reply.get("brief") or json.dumps(reply, indent=1))


def score(options):
    for folder in options.folders:
        arm, log = json.loads((folder / "arm.json").read_text()), folder / "turns.jsonl"
        turns = list(map(json.loads, log.read_text().splitlines())) if log.exists() else []
        if not (ends := [turn["reply"] for turn in turns if "trial" in turn["reply"]]):
            print(arm["task"], arm["arm"], "has not ended", flush=True)
            continue
        study = Workspace(folder / "workspace").study(arm["call"]["study"])
        history, trial = past_runs(study)[0].history, study.trial(ends[0]["trial"])
        found = summary(read_task(options, arm["task"]), study, history, trial)
        spent = {"turns": len(turns), "cpu_seconds": round(sum(t["cpu_seconds"] for t in turns))}
        print(arm["task"], arm["arm"], json.dumps(found | spent), flush=True)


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
    own[prepare].add_argument("folder", type=Path)
    own[call].add_argument("answer", type=argparse.FileType(), nargs="?")
    own[score].add_argument("folders", type=Path, nargs="+")
    options = parser.parse_args()
    options.job(options)


if __name__ == "__main__":
    main()

"""Scores a recorded search's candidates our way, and by a full cross-validation of each.

    python benchmarks/search_speed.py DATA [TABLE ...]

searches/TABLE.json holds, unedited and in order, the programs that a Claude agent submitted to
`optimize`. Ours run in the sandbox, in the optimizer's rounds. The baseline runs their exports
unconfined, through `cross_validate` on the same rows, folds and cores.
"""

import argparse
import json
import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
from builtin_author import outside_error, read_task, split
from joblib import cpu_count
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

import sem_tools
from sem_tools.evaluation.pruning import EAGER
from sem_tools.export.module import render_module
from sem_tools.operators import GenFeatures
from sem_tools.programs.program import Program
from sem_tools.search.loop import ROUND_STEPS

SEARCHES = Path(__file__).with_name("searches")


def raced(study, name, programs):
    for first in range(0, len(programs), ROUND_STEPS):
        batch = programs[first : first + ROUND_STEPS]
        study.tell(batch, name, 0, "recorded", pruner=EAGER)
    return programs.index(study.candidate().programs[name])


def exported(study, name, program, folder):
    path = folder / f"features_{program.digest}.py"
    path.write_text(render_module({name: program}, study.data.setup_for([program]), []))
    return runpy.run_path(path)["Features"]()


def cross_validated(study, transformers):
    frame, task = study.data.table.frame, study.problem.task
    scores = [
        cross_validate(
            make_pipeline(transformer, sem_tools.default_model(task, n_jobs=1)),
            frame,
            frame[study.problem.target],
            cv=[(fold.train, fold.valid) for fold in study.evaluator.folds],
            scoring=study.data.goal.metric.scorer,
            n_jobs=cpu_count(),
            error_score="raise",
        )["test_score"].mean()
        for transformer in transformers
    ]
    return int(np.argmax(scores))


def compare(data, table, folder):
    search, (frame, task) = (
        json.loads((SEARCHES / f"{table}.json").read_text()),
        read_task(data, table),
    )
    train, test, *labels = split(frame.drop(columns=search["exclude"]), task, seed=0)
    workspace, programs = (
        sem_tools.Workspace(folder),
        [Program(source=s) for s in search["programs"]],
    )
    loaded = workspace.load(train.join(labels[0]))
    study = workspace.define(sem_tools.Problem(table=loaded.id, target=task["target"]))
    name = study.add(GenFeatures(k=search["k"]))
    transformers = [exported(study, name, program, folder) for program in programs]
    plain = outside_error(train, test, *labels, task["task"])
    for method, work in {
        "sem-tools": lambda: raced(study, name, programs),
        "cross_validate": lambda: cross_validated(study, transformers),
    }.items():
        started = time.perf_counter()
        winner = work()
        seconds, features = time.perf_counter() - started, transformers[winner]
        frames = features.fit_transform(train, labels[0]), features.transform(test)
        removed = 1 - outside_error(*frames, *labels, task["task"]) / plain
        print(
            f"{table}, {method}: {seconds:.1f} s; candidate {winner} wins, and removes {removed:.1%}"
        )
    folds = [len(trial.score.folds) for trial in study.trials()[1:]]
    print(f"  {len(folds)} candidates ran {np.mean(folds):.2f} folds each", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", default=[p.stem for p in SEARCHES.glob("*.json")])
    options = parser.parse_args()
    for table in options.tables:
        with tempfile.TemporaryDirectory() as folder:
            compare(options.data, table, Path(folder))

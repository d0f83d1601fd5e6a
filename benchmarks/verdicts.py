"""How often the verdict raises a false alarm, finds a real gain, and covers the true one.

    python benchmarks/verdicts.py [--null-runs 200] [--planted-runs 100]

The model is a small LightGBM, to keep hundreds of runs short.
"""

import argparse
import tempfile
from itertools import combinations

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.datasets import load_diabetes
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline

import sem_tools
from sem_tools.operators import GenFeatures
from sem_tools.programs.expressions import formula
from sem_tools.programs.recipes import program_for
from sem_tools.trials.verdict import judge

BOOSTERS = {"classes": LGBMClassifier, "numbers": LGBMRegressor}
SCORERS = {"classes": "roc_auc", "numbers": "neg_root_mean_squared_error"}
PLANTED_WEIGHT = {"classes": 1.05, "numbers": 0.8}
PLANTED = formula(
    left=formula(left="x2", sign="*", right="x3"),
    sign="-",
    right=formula(left="x4", sign="*", right="x5"),
)
LOOKS = 5


def small_model(task, trees):
    settings = {"learning_rate": 0.2, "num_leaves": 8, "verbose": -1, "n_jobs": 1}
    return make_pipeline(BOOSTERS[task](n_estimators=trees, **settings))


def study_of(frame, model, home):
    workspace = sem_tools.Workspace(home)
    problem = sem_tools.Problem(table=workspace.load(frame, save=False).id, target="y", folds=2)
    study = workspace.define(problem, estimator=model)
    study.add(GenFeatures())
    return study


def false_alarm(task, run, home):
    """Every fifth run is `improve`, in outer folds. The others judge each candidate in turn."""
    table = load_diabetes(as_frame=True, scaled=False)
    labels = table.target > 140 if task == "classes" else table.target
    X = table.data[["age", "bmi", "bp", "s5"]]
    frame = X.assign(y=np.random.default_rng(run).permutation(labels))
    if run % 5 == 0:
        options = {"estimator": small_model(task, 10), "workspace": sem_tools.Workspace(home)}
        return sem_tools.improve(frame, "y", **options).verdict == "better"
    study = study_of(frame, small_model(task, 10), home)
    programs = [program_for([formula(left=a, sign="*", right=b)]) for a, b in combinations(X, 2)]
    trials = study.tell(programs[:LOOKS], parent=0)
    return any(judge(study, trial).verdict == "better" for trial in trials)


def planted_table(task, rows, random):
    X = pd.DataFrame(random.normal(size=(rows, 8))).add_prefix("x")
    signal = X.x0 + X.x1 + PLANTED_WEIGHT[task] * (X.x2 * X.x3 - X.x4 * X.x5)
    if task == "classes":
        return X.assign(y=signal + random.logistic(size=rows) > 0)
    return X.assign(y=signal + random.normal(size=rows))


def planted_run(task, run, home):
    """The verdict on 5,000 rows, beside the gain of the same two models on 50,000 fresh ones."""
    random = np.random.default_rng(run)
    frame, fresh = (planted_table(task, rows, random) for rows in (5000, 50_000))
    study = study_of(frame, small_model(task, 40), home)
    (trial,) = study.tell([program_for([PLANTED])])
    verdict, train = judge(study, trial), frame.iloc[study.training_rows]
    plain, enriched = (
        get_scorer(SCORERS[task])(
            make_pipeline(study.transformer(chosen), small_model(task, 40)).fit(train, train.y),
            fresh,
            fresh.y,
        )
        for chosen in (study.trial(0), trial)
    )
    return {
        "better": verdict.verdict == "better",
        "covered": verdict.gain.low <= enriched - plain <= verdict.gain.high,
        "removed": (enriched - plain) / ((task == "classes") - plain),
    }


def repeated(experiment, task, runs):
    for run in range(runs):
        with tempfile.TemporaryDirectory() as home:
            yield experiment(task, run, home)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--null-runs", type=int, default=200)
    parser.add_argument("--planted-runs", type=int, default=100)
    options = parser.parse_args()
    for task in BOOSTERS:
        if runs := options.planted_runs:
            mean = pd.DataFrame(repeated(planted_run, task, runs)).mean()
            print(
                f"{task}, a feature that removes {mean.removed:.0%}: 'better' in {mean.better:.0%} "
                f"of {runs}; the 97.5% interval covers the true gain in {mean.covered:.0%}",
                flush=True,
            )
        if runs := options.null_runs:
            alarms = sum(repeated(false_alarm, task, runs))
            print(f"{task}, shuffled labels: 'better' in {alarms} of {runs}", flush=True)


if __name__ == "__main__":
    main()

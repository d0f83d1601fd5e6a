"""How often `improve` says `better` when the labels are shuffled.

    python benchmarks/false_alarms.py [RUNS]

The table is small, so the verdict comes from outer folds. The model is a small LightGBM, to keep
the runs short.
"""

import sys
import tempfile
from collections import Counter

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.datasets import load_diabetes
from sklearn.pipeline import make_pipeline

import sem_tools


def verdict(frame, booster, run):
    shuffled = frame.assign(target=np.random.default_rng(run).permutation(frame["target"]))
    model = make_pipeline(booster(n_estimators=20, learning_rate=0.3, num_leaves=8, verbose=-1))
    with tempfile.TemporaryDirectory() as home:
        return sem_tools.improve(
            shuffled, "target", estimator=model, workspace=sem_tools.Workspace(home)
        ).verdict


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    numbers = load_diabetes(as_frame=True, scaled=False).frame.iloc[:300, [0, 2, 3, 8, 10]]
    classes = numbers.assign(target=numbers["target"] > 140)
    for name, frame, booster in (
        ("classes", classes, LGBMClassifier),
        ("numbers", numbers, LGBMRegressor),
    ):
        print(name, dict(Counter(verdict(frame, booster, run) for run in range(runs))), flush=True)

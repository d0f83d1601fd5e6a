"""Time of `improve` on three awkward shapes, and how well it keeps to a time budget.

python benchmarks/shapes.py
"""

import tempfile

import numpy as np
import pandas as pd
from million_rows import table

import sem_tools

random = np.random.default_rng(0)


def numbers(rows, columns):
    X = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    return X, X.x0 * X.x1 + X.x2 + 0.3 * random.normal(size=rows)


def wide():
    X, signal = numbers(300, 2000)
    return X.assign(y=signal > 0)


def many_classes():
    X, signal = numbers(600, 12)
    return X.assign(y="c" + pd.qcut(signal, 30, labels=False).astype("str"))


def long_texts():
    words = [
        "".join(random.choice(list("abcdefghijklmnop"), n)) for n in random.integers(3, 9, 5000)
    ]
    shares, y = 1 / np.arange(1, 5001), random.random(300) > 0.5
    common = random.choice(words, (300, 394), p=shares / shares.sum())
    telling = [random.choice(words[100:140] if label else words[120:160], 6) for label in y]
    return pd.DataFrame({"text": list(map(" ".join, np.hstack([common, telling]))), "y": y})


def run(label, frame, **options):
    with tempfile.TemporaryDirectory() as home:
        result = sem_tools.improve(frame, "y", workspace=sem_tools.Workspace(home), **options)
    print(f"{label}: {result.seconds} s, {result.verdict}", flush=True)


if __name__ == "__main__":
    run("300 rows of 2,000 columns", wide())
    run("600 rows of 30 classes", many_classes())
    run("300 texts of 400 words", long_texts())
    for rows, seconds in ((1000, 5), (40_000, 10), (300_000, 30)):
        run(f"{rows:,} rows of 50 columns in {seconds} s", table(rows), time_budget=seconds)

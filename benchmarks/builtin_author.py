"""How much of CatBoost's error the default model, the features and both together remove.

    python benchmarks/builtin_author.py DATA [TABLE ...] [--seeds 10] [--peers PYTHON] [--keep DIR]

DATA has a folder for each table, with a task.json that names its file and target. Every method sees
three quarters of the rows, and is scored on the rest. It needs the `bench` extra.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

import sem_tools

EIGHT = "adult bank blood credit-g diabetes heart house-prices myocardial"
FIVE = "adult bank airlines lecture-ratings texas-housing"
TEXTS = "bird-strikes toxicity midwest-survey"
PEER_SCRIPT = """
import pandas as pd
train, test, labels = (pd.read_parquet(f"{{name}}.parquet") for name in ("train", "test", "labels"))
{}
for name, frame in zip(("train", "test"), frames):
    frame.to_parquet(f"{{name}}.parquet")
"""
PEERS = {
    "OpenFE": """
from openfe import OpenFE, transform
found = OpenFE().fit(data=train, label=labels, n_jobs=2, verbose=False)
frames = transform(train, test, found[:10], n_jobs=2)""",
    "Featuretools": """
import featuretools as ft
both = pd.concat([train, test], ignore_index=True).rename_axis("row").reset_index()
steps = [f"{verb}_numeric" for verb in ("add", "subtract", "multiply", "divide")]
made, _ = ft.dfs({"t": (both, "row")}, [], target_dataframe_name="t", trans_primitives=steps, max_depth=1)
frames = made[: len(train)], made[len(train) :]""",
}


def error(model, test, y, kind):
    if kind == "regression":
        return root_mean_squared_error(y, model.predict(test))
    chances = model.predict_proba(test)
    return 1 - roc_auc_score(y, chances[:, 1] if kind == "binary" else chances, multi_class="ovr")


def outside_error(train, test, y, y_test, kind, has_prose=False):
    """CatBoost's, with text as categories; prose goes through skrub's TableVectorizer first."""
    from catboost import CatBoostClassifier, CatBoostRegressor
    from skrub import StringEncoder, TableVectorizer

    if has_prose:
        vectorizer = TableVectorizer(high_cardinality=StringEncoder(random_state=0))
        train, test = vectorizer.fit_transform(train), vectorizer.transform(test)
    texts = list(train.select_dtypes(exclude=["number", "bool"]))
    train, test = (
        part.assign(
            **{name: part[name].astype("str").fillna("nan").astype(object) for name in texts}
        )
        for part in (train, test)
    )
    booster = CatBoostRegressor if kind == "regression" else CatBoostClassifier
    settings = {"iterations": 500, "random_seed": 0, "verbose": 0, "allow_writing_files": False}
    return error(booster(**settings, cat_features=texts).fit(train, y), test, y_test, kind)


def peer(script, python, train, test, y, folder):
    is_quantity = y.nunique() > 10
    labels = pd.DataFrame({"y": y if is_quantity else pd.factorize(y, sort=True)[0]})
    for name, frame in {"train": train, "test": test, "labels": labels}.items():
        frame = frame.astype(dict.fromkeys(frame.select_dtypes("str"), "category"))
        frame.reset_index(drop=True).to_parquet(folder / f"{name}.parquet")
    subprocess.run(
        [python, "-c", PEER_SCRIPT.format(script)], cwd=folder, check=True, capture_output=True
    )
    return [pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "test")]


def read_task(data, name):
    task = json.loads((data / name / "task.json").read_text())
    path = data / name / task["files"]["data"]
    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path), task


def split(frame, task, seed):
    y = frame[task["target"]]
    strata = None if task["task"] == "regression" else y
    X = frame.drop(columns=y.name)
    return train_test_split(X, y, test_size=0.25, random_state=seed, stratify=strata)


def measure(name, frame, task, seed, options):
    kind, has_prose = task["task"], name in TEXTS.split()
    train, test, y, y_test = split(frame, task, seed)
    kept = options.keep and options.keep / f"{name}-{seed}.txt"
    if kept and kept.exists():
        row = {"plain": float(kept.read_text())}
    else:
        row = {"plain": outside_error(train, test, y, y_test, kind, has_prose)}
        if kept:
            kept.write_text(str(row["plain"]))
    with tempfile.TemporaryDirectory() as folder:
        started, workspace = time.perf_counter(), sem_tools.Workspace(folder)
        result = sem_tools.improve(train.join(y), y.name, task=kind, workspace=workspace)
        row |= {"seconds": time.perf_counter() - started, "better": result.verdict == "better"}
        row["pipeline"] = row["model"] = error(result.pipeline, test, y_test, kind)
        row["features"], row["count"] = row["plain"], len(result.exported.features)
        if row["count"]:
            row["model"] = error(sem_tools.default_model(kind).fit(train, y), test, y_test, kind)
            features = result.transformer
            frames = features.fit_transform(train, y), features.transform(test)
            row["features"] = outside_error(*frames, y, y_test, kind, has_prose)
        for other in options.peer if options.peers else ():
            started = time.perf_counter()
            frames = peer(PEERS[other], options.peers, train, test, y, Path(folder))
            row[f"{other} seconds"] = time.perf_counter() - started
            row[other] = outside_error(*frames, y, y_test, kind)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "tables", nargs="*", default=[*dict.fromkeys(f"{EIGHT} {FIVE} {TEXTS}".split())]
    )
    parser.add_argument("--seeds", type=int, default=10, help="for tables under 5,000 rows")
    parser.add_argument("--peers", metavar="PYTHON", help="has the peers, and pandas 2.2")
    parser.add_argument("--peer", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--keep", type=Path, help="a folder that keeps CatBoost's plain errors")
    options, removed = parser.parse_args(), {}
    for name in options.tables:
        frame, task = read_task(options.data, name)
        if name in TEXTS.split():  # A ZIP code would leave nothing for the text to tell.
            frame = frame.drop(columns=task.get("leaky", []))
        seeds = options.seeds if len(frame) < 5000 else 1
        mean = pd.DataFrame([measure(name, frame, task, s, options) for s in range(seeds)]).mean()
        removed[name] = 1 - mean[["model", "features", "pipeline"]] / mean["plain"]
        line = f"{name}: " + ", ".join(
            f"{part} {share:+.1%}" for part, share in removed[name].items()
        )
        line += f"; {mean['count']:.1f} features in {mean['seconds']:.1f} s"
        line += f"; 'better' in {mean['better'] * seeds:.0f} of {seeds}"
        for other in options.peer if options.peers else ():
            line += f"; {other} {1 - mean[other] / mean['plain']:+.1%} in {mean[f'{other} seconds']:.1f} s"
        print(line, flush=True)
    for names in map(str.split, (EIGHT, FIVE, TEXTS)):
        if set(names) <= set(removed):
            means = np.mean([removed[name] for name in names], axis=0)
            print(f"Mean of {', '.join(names)}:", *(f"{share:+.1%}" for share in means))


if __name__ == "__main__":
    main()

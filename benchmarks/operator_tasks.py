"""Prepares operator tasks without their answers, and scores the files that an author wrote.

    python benchmarks/operator_tasks.py prepare DATA WORK
    python benchmarks/operator_tasks.py builtin DATA WORK   # the built-in author, by command
    python benchmarks/operator_tasks.py score DATA WORK [--suffix builtin]
    python benchmarks/operator_tasks.py harm DATA WORK      # sem_clean on every correct table

An agent gets WORK and the server, and is asked to write WORK/NAME-agent.parquet for each NAME.
"""

import argparse
import contextlib
import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from sem_cli import main as sem_tools

CLEANING = ("hospital", "beers", "flights")
IMPUTING = {"restaurant": "city", "buy": "manufacturer"}


def as_text(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def masked_rows(frame):
    """A fifth of the rows. Listings that share a phone number are masked together."""
    units = frame["phone"].str.replace(r"\D", "", regex=True) if "phone" in frame else frame.index
    codes, distinct = pd.factorize(units)
    return np.random.default_rng(0).permutation(len(distinct))[codes] % 5 == 0


def prepare(data, work, _):
    work.mkdir(parents=True, exist_ok=True)
    for name in CLEANING:
        shutil.copyfile(data / f"clean-{name}/dirty.csv", work / f"{name}.csv")
    for name, column in IMPUTING.items():
        frame = as_text(data / name / "data.csv")
        frame.loc[masked_rows(frame), column] = ""
        frame.to_csv(work / f"{name}.csv", index=False)
    for source, name in (("abt", "abt"), ("buy", "shop")):
        shutil.copyfile(data / f"abt-buy/{source}.csv", work / f"{name}.csv")


def builtin(data, work, suffix):
    join = ["--table", str(work / "shop.csv"), "--on", '{"name": "name"}', "--one-to-one"]
    jobs = {name: ["sem_clean"] for name in CLEANING}
    jobs |= {name: ["sem_fillna", "--column", column] for name, column in IMPUTING.items()}
    for name, command in {**jobs, "abt": ["sem_join", *join]}.items():
        out = work / f"{name}-builtin.parquet"
        sem_tools([*command, str(work / f"{name}.csv"), "--as-text", "--out", str(out)])


def harm(data, work, _):
    """Any folder of tables will do for DATA. Each CSV file is read both typed and as text."""
    work.mkdir(parents=True, exist_ok=True)
    for path in sorted([*data.rglob("*.csv"), *data.rglob("*.parquet")]):
        if path.name == "dirty.csv":
            continue
        for options in [[], ["--as-text"]] if path.suffix == ".csv" else [[]]:
            out = work / f"{path.parent.name}-{path.stem}{''.join(options)}{path.suffix}"
            with contextlib.redirect_stdout(io.StringIO()):
                failed = sem_tools(["sem_clean", str(path), *options, "--out", str(out)])
            changes = out.with_suffix(".changes.csv")
            cells = len(as_text(changes)) if changes.exists() else 0
            print(f"{out.name}: {'refused' if failed else f'{cells} cells changed'}", flush=True)


def report(name, right, proposed, needed):
    precision, recall = right / max(proposed, 1), right / needed
    f1 = 2 * right / (proposed + needed)
    print(f"{name}: precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f} ({proposed:,})")


def score(data, work, suffix):
    written = {
        path.name.partition("-")[0]: pd.read_parquet(path).astype("str").fillna("")
        for path in work.glob(f"*-{suffix}.parquet")
    }
    for name in (name for name in CLEANING if name in written):
        dirty, clean = (
            as_text(data / f"clean-{name}/{f}.csv").to_numpy() for f in ("dirty", "clean")
        )
        out = written[name].to_numpy()
        changed, needed = out != dirty, (dirty != clean).sum()
        report(name, (changed & (out == clean)).sum(), changed.sum(), needed)
        as_numbers = [pd.to_numeric(cells.ravel(), errors="coerce") for cells in (out, clean)]
        equal = (out == clean) | np.equal(*as_numbers).reshape(out.shape)
        report("  with 12.0 equal to 12", (changed & equal).sum(), changed.sum(), needed)
    for name, column in (item for item in IMPUTING.items() if item[0] in written):
        truth = as_text(data / name / "data.csv")
        right = (written[name][column] == truth[column])[masked_rows(truth)]
        print(f"{name}: accuracy {right.mean():.3f} on {len(right)} masked cells")
    if "abt" in written:
        from skrub import fuzzy_join

        matches = set(map(tuple, as_text(data / "abt-buy/matches.csv").to_numpy()))
        left, right = as_text(work / "abt.csv"), as_text(work / "shop.csv")
        peer = fuzzy_join(left, right, on="name", suffix="_shop")
        ours = written["abt"]
        partner = next(name for name in ours if name.endswith("_id"))
        for name, ids in (
            ("abt-buy", ours[["id", partner]]),
            ("skrub.fuzzy_join", peer[["id", "id_shop"]]),
        ):
            pairs = {tuple(pair) for pair in ids.to_numpy() if pair[1]}
            report(name, len(pairs & matches), len(pairs), len(matches))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["prepare", "builtin", "score", "harm"])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--suffix", default="agent")
    options = parser.parse_args()
    globals()[options.action](options.data, options.work, options.suffix)

"""Seconds that commands which fit no model take in a fresh process, the least of five runs.

Usage: python benchmarks/command.py
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

RUNS = 5
COMMAND = [sys.executable, "-m", "sem_cli"]


def timed(line: list[str]) -> tuple[float, float]:
    cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run(line, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, time.perf_counter() - wall


def main(folder: Path) -> None:
    os.environ["SEM_TOOLS_HOME"], file = str(folder / "home"), str(folder / "shops.csv")
    zips = np.random.default_rng(0).integers(50, size=10_000)
    frame = pd.DataFrame({"zip": zips, "city": [f"Town {n}" for n in zips], "id": range(len(zips))})
    frame.mask(frame["id"] % 20 == 0).to_csv(file, index=False)
    fill = [*COMMAND, "sem_fillna", file, "--column", "city", "--json"]
    study = json.loads(subprocess.run(fill, check=True, capture_output=True).stdout)["study"]
    clean = [*COMMAND, "sem_clean", file, "--json"]
    cleaned = json.loads(subprocess.run(clean, check=True, capture_output=True).stdout)["study"]
    count = "SELECT count(*) FROM data"
    lines = {
        "python -c 'import pandas'": [sys.executable, "-c", "import pandas"],
        "--help": [*COMMAND, "--help"],
        "log": [*COMMAND, "log"],
        "studies": [*COMMAND, "studies"],
        "show_study": [*COMMAND, "show_study", study],
        "profile": [*COMMAND, "profile", file],
        "load_table": [*COMMAND, "load_table", file],
        "query --table": [*COMMAND, "query", count, "--table", file],
        "query --study": [*COMMAND, "query", count, "--study", study],
        "review": [*COMMAND, "review", cleaned],
        "sem_select, a brief": [*COMMAND, "sem_select", "--study", cleaned, "--author", "agent"],
    }
    print("| Command | CPU | Elapsed |\n| --- | ---: | ---: |")
    for name, line in lines.items():
        cpu, wall = np.min([timed(line) for _ in range(RUNS)], axis=0)
        print(f"| `{name}` | {cpu:.2f} s | {wall:.2f} s |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

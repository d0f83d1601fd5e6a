"""Time, CPU time and peak memory of reading and loading CSV files, beside `pandas.read_csv`.

Each reader runs in a fresh process that has read one tiny file, and the least of five runs counts.
Linux only. Usage: python benchmarks/files.py [FILE ...]; with no file, on made-up ones.
"""

import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb
import pandas as pd

from sem_tools import Workspace
from sem_tools.tables import read_table

RUNS = 5
READERS = ("pandas", "read", "load")
MIXED = [
    "range",
    "printf('%05d', {hash} % 100000)",
    "DATE '2020-01-01' + ({hash} % 1500)::INT",
    "['Oslo', 'Lima', 'Zürich', 'Pune'][1 + ({hash} % 4)::INT]",
    "'order ' || {hash} % 10000000",
    "{hash} % 100",
    "{hash} % 1000000 / 100",
    "{hash} % 2 = 0",
    "CASE WHEN range % 10 > 0 THEN {hash} % 1000000 / 1e6 END",
    "{hash} / 1e19",
]
NUMBERS = ["{hash} % 1000", "{hash} % 100000 / 100 - 200", "{hash} / 1e19"]
TEXTS = [
    "['north', 'south', 'east', 'west'][1 + ({hash} % 4)::INT]",
    "'Customer ' || {hash} % 50000",
    "'Parcel ' || hex({hash}) || ' came late, and was left at the door'",
]
FILES = {
    "mixed, small": (MIXED, 10, 1_000),
    "mixed, medium": (MIXED, 10, 100_000),
    "mixed": (MIXED, 10, 1_000_000),
    "numbers": (NUMBERS, 6, 1_000_000),
    "numbers, wide": (NUMBERS, 1000, 5_000),
    "text": (TEXTS, 3, 500_000),
    "text, wide": (TEXTS, 300, 5_000),
}


def made_up(folder: Path) -> Iterator[Path]:
    duckdb.execute("SET enable_progress_bar = false")
    for name, (kinds, width, rows) in FILES.items():
        columns = ", ".join(
            f"{kinds[n % len(kinds)].format(hash=f'hash(range * {width} + {n})')} AS c{n}"
            for n in range(width)
        )
        path = folder / f"{name}.csv"
        duckdb.execute(f"COPY (SELECT {columns} FROM range({rows})) TO ?", [str(path)])
        yield path


def peak_mb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measured(reader: str, path: Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds and megabytes."""
    with tempfile.TemporaryDirectory() as home:
        read = {"pandas": pd.read_csv, "read": read_table, "load": Workspace(home).load}[reader]
        (tiny := Path(home, "tiny.csv")).write_text("a,b\n1,x\n2,y\n")
        read(tiny)
        memory, clock, cpu = peak_mb(), time.perf_counter(), time.process_time()
        read(path)
        return time.perf_counter() - clock, time.process_time() - cpu, peak_mb() - memory


def main() -> None:
    print("| File | Rows x columns | Size | `read_csv` | `read_table` | `Workspace.load` |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    server = multiprocessing.get_context("forkserver")
    server.set_forkserver_preload(["sem_tools.tables.catalog", "sem_tools.workspace"])
    with (
        ProcessPoolExecutor(1, server, max_tasks_per_child=1) as pool,
        tempfile.TemporaryDirectory() as folder,
    ):
        for path in list(map(Path, sys.argv[1:])) or made_up(Path(folder)):
            runs = [(r, *pool.submit(measured, r, path).result()) for r in READERS * RUNS]
            least = pd.DataFrame(runs, columns=["reader", "s", "cpu", "mb"]).groupby("reader").min()
            peer, ours = least.loc["pandas"], (least.loc[reader] for reader in READERS[1:])
            rows, width = pd.read_csv(path, low_memory=False).shape
            print(
                f"| {path.stem} | {rows:,} x {width:,} | {path.stat().st_size / 1e6:,.1f} MB",
                f"{peer.s * 1e3:,.0f} ms, {peer.mb:,.0f} MB",
                *(f"{r.s / peer.s:.1f} ({r.cpu / peer.cpu:.1f}), {r.mb:,.0f} MB" for r in ours),
                sep=" | ",
                end=" |\n",
                flush=True,
            )


if __name__ == "__main__":
    main()

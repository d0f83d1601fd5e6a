"""CPU seconds and peak memory of reading a file, from 100,000 to 5,000,000 rows.

Each figure comes from a fresh process, and leaves out what its imports took. Linux only.
Usage: python benchmarks/files.py [ROWS ...]
"""

import io
import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

import duckdb
import pandas as pd

import sem_cli
from sem_tools import Workspace
from sem_tools.tables import reading  # noqa: F401 (imported before the clock starts)

SIZES = (100_000, 1_000_000, 5_000_000)
TABLE = """
SELECT range AS id, printf('%05d', hash(range, 1) % 100000) AS zip,
    DATE '2020-01-01' + (hash(range, 2) % 1500)::INT AS day,
    ['Oslo', 'Lima', 'Zürich', 'Pune'][1 + (hash(range, 3) % 4)::INT] AS city,
    'order ' || hash(range, 4) % 10000000 AS note, hash(range, 5) % 100 AS count,
    hash(range, 6) % 1000000 / 100 AS price, hash(range, 7) % 2 = 0 AS paid,
    CASE WHEN range % 10 > 0 THEN hash(range, 8) % 1000000 / 1e6 END AS share,
    hash(range, 9) / 1e19 AS score
FROM range($rows)
"""


def with_pandas(path: Path) -> None:
    (pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path)


def with_load(path: Path) -> None:
    Workspace(path.with_name(f"home{path.suffix}")).load(path)


def with_profile(path: Path) -> None:
    with redirect_stdout(io.StringIO()):
        sem_cli.main(["profile", str(path), "--json"])


def peak_mb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measured(read: Callable[[Path], None], path: Path) -> str:
    memory, started = peak_mb(), time.process_time()
    read(path)
    return f"{time.process_time() - started:.2f} s, {peak_mb() - memory:,.0f} MB"


def main() -> None:
    print("| File | Rows | On disk | pandas | `Workspace.load` | `sem-tools profile` |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    duckdb.execute("SET enable_progress_bar = false")
    fresh = {"mp_context": multiprocessing.get_context("spawn"), "max_tasks_per_child": 1}
    with ProcessPoolExecutor(1, **fresh) as pool:
        for kind in ("csv", "parquet"):
            for rows in map(int, sys.argv[1:] or SIZES):
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(folder, f"table.{kind}")
                    duckdb.execute(f"COPY ({TABLE}) TO $path", {"rows": rows, "path": str(path)})
                    readers = (with_pandas, with_load, with_profile)
                    cells = [pool.submit(measured, read, path).result() for read in readers]
                    size = f"{path.stat().st_size / 2**20:,.0f} MB"
                    print(f"| {kind} | {rows:,} | {size} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

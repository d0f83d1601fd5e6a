"""Times the built-in programs on large tables, and as-of windows on a real usage log.

python benchmarks/scale.py [DATA]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import sem_tools


def timed(name, work):
    started = time.perf_counter()
    result = work()
    print(f"{name}: {time.perf_counter() - started:.1f} s", flush=True)
    return result


def large_tables(workspace):
    random = np.random.default_rng(0)

    def words(count):
        return np.array(
            ["".join(letters) for letters in random.choice(list("abcdefghijklmnop"), (count, 12))]
        )

    values = pd.DataFrame({"name": np.r_[np.repeat(words(1000), 20), words(99_000)]})
    refine = sem_tools.sem_refine(column="name", workspace=workspace)
    timed(
        "sem_refine, 100,000 distinct values, written and applied",
        lambda: refine.fit_transform(values),
    )

    zips = random.integers(0, 200, 1_000_000)
    shops = pd.DataFrame({"zip": zips.astype(str), "town": words(40)[zips % 40]})
    holed = shops.assign(town=shops["town"].mask(random.random(len(shops)) < 0.1))
    source = sem_tools.sem_fillna(column="town", workspace=workspace).fit(holed[:5000]).source_
    confined = sem_tools.sem_fillna(column="town", program=source, workspace=workspace).fit(
        holed[:5000]
    )
    filled = timed(
        "sem_fillna, applied to 1,000,000 rows in the sandbox", lambda: confined.transform(holed)
    )
    print(f"  {(filled['town'] == shops['town']).mean():.1%} of cells are right")


def usage_log(workspace, data):
    """Predict the GPUs that each cluster's jobs ask for in the next six hours."""
    jobs = pd.read_parquet(data / "gpu-microsoft-itp/jobs.parquet")[
        ["cluster", "submission_time", "duration", "num_gpu"]
    ]
    jobs["end"] = jobs["submission_time"] + jobs["duration"]
    period = (jobs["submission_time"] // 21_600 * 21_600).rename("at")
    rows = jobs.groupby(["cluster", period])["num_gpu"].sum().unstack(fill_value=0).stack()
    frame = np.log1p(rows).rename("log_gpus").reset_index()
    history = {
        "table": jobs,
        "on": {"cluster": "cluster"},
        "time": "submission_time",
        "known_at": {"duration": "end"},
    }
    options = {"time": "at", "side_tables": {"jobs": history}, "workspace": workspace}
    print(
        timed(
            "as-of windows on the ITP log", lambda: sem_tools.improve(frame, "log_gpus", **options)
        )
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        large_tables(sem_tools.Workspace(home))
        if sys.argv[1:]:
            usage_log(sem_tools.Workspace(home), Path(sys.argv[1]))

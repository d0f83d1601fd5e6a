"""Time and peak memory of `improve` on 50,000,000 events in Parquet, with 200,000 labelled rows.

python benchmarks/large_database.py
"""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import sem_tools

USERS, EVENTS, DAY = 500_000, 50_000_000, 86_400


def write(folder):
    random, start = np.random.default_rng(0), np.datetime64("2024-01-01T00:00:00")
    users = (random.beta(1, 3, EVENTS) * USERS).astype(np.int32)
    seconds = np.sort(random.integers(0, 360 * DAY, EVENTS))
    events = pd.DataFrame({"user_id": users, "at": start + seconds})
    events["amount"] = random.gamma(2, 10, EVENTS).astype(np.float32).round(1) * (1 + users % 7)
    events["kind"] = pd.Categorical.from_codes(random.integers(0, 4, EVENTS), list("abcd"))
    (folder / "database").mkdir()
    events.to_parquet(folder / "database" / "events.parquet")
    asked, parts = random.choice(USERS * 3 // 4, 25_000, replace=False), []
    for day in range(90, 330, 30):
        first, last = seconds.searchsorted([day * DAY, (day + 30) * DAY])
        spend = np.bincount(users[first:last], events["amount"][first:last], USERS)[asked]
        parts.append(pd.DataFrame({"user_id": asked, "cutoff": start + day * DAY, "spend": spend}))
    pd.concat(parts).to_parquet(folder / "rows.parquet", index=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        writer = multiprocessing.Process(target=write, args=[folder := Path(name)])
        writer.start()
        writer.join()
        started = time.perf_counter()

        def say(message):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            print(
                f"{time.perf_counter() - started:.0f} s, {peak:.1f} GB at most: {message}",
                flush=True,
            )

        options = {
            "time": "cutoff",
            "horizon": "30d",
            "workspace": sem_tools.Workspace(folder / "home"),
        }
        say(
            sem_tools.improve(
                folder / "rows.parquet",
                "spend",
                database=folder / "database",
                progress=say,
                **options,
            )
        )

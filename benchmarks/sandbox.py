"""Time the sandbox beside llm-sandbox and beside the same code unconfined.

Needs Linux, a local Docker engine and the `bench` extra:

    python benchmarks/sandbox.py [repeat] [cold] [large] [memory] [parallel]
"""

import contextlib
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import docker
import numpy as np
import pandas as pd
import psutil
from docker.types import Mount
from llm_sandbox import InteractiveSandboxSession, SandboxSession

from sem_sandbox import Sandbox
from sem_sandbox._backends import environment, image
from sem_sandbox._backends.container import LABEL

SOURCE = """
import numpy as np
import pandas as pd

def new_columns(frame):
    return pd.DataFrame({
        "ratio": frame["x0"] / (frame["x1"].abs() + 1),
        "size": np.log1p(frame["x2"].abs()),
        "gap": frame["x3"] - frame.groupby("city")["x3"].transform("mean"),
        "north": frame["city"].str.contains("north"),
    })

def whole_table(frame):
    return frame.assign(**new_columns(frame))

def copied_table(frame):
    return whole_table(frame.copy())

def one_division(frame):
    return frame.assign(ratio=frame["x0"] / frame["x1"])

def count(steps):
    return sum(step * step for step in range(steps))
"""
SETUPS: dict[str, dict[str, Any]] = {
    "Docker": {"backend": "docker"},
    "Docker, stream transport": {"backend": "docker", "stream_only": True},
    "Local": {"backend": "local"},
}
UNCONFINED: dict[str, Any] = {}
exec(SOURCE, UNCONFINED)


def make_table(rows: int) -> pd.DataFrame:
    """20 columns: 14 of floats, 4 of integers, a category and a string."""
    random = np.random.default_rng(0)
    cities = [f"{side} town {number}" for side in ("north", "south") for number in range(50)]
    return pd.DataFrame(
        {f"x{number}": random.normal(size=rows) for number in range(14)}
        | {f"n{number}": random.integers(1000, size=rows) for number in range(4)}
        | {"kind": pd.Categorical(random.choice(list("abcd"), rows))}
        | {"city": random.choice(cities, rows)}
    )


def milliseconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - started)


def compare(actions: dict[str, Callable[[], Any]], expected: Any, rounds: int) -> dict[str, float]:
    """Median times. Taking turns spreads any other load evenly; the first round checks results."""
    for action in actions.values():
        assert action().equals(expected)
    times = [[milliseconds(action) for action in actions.values()] for _ in range(rounds)]
    return dict(zip(actions, np.median(times, axis=0), strict=True))


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


@contextlib.contextmanager
def our_sandboxes() -> Iterator[dict[str, Sandbox]]:
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(Sandbox(**options)) for name, options in SETUPS.items()}


class ReadyInteractiveSession(InteractiveSandboxSession):
    """Uses the mounted IPython, where the original would install one over the network."""

    def _ensure_runtime_dependencies(self) -> None:
        self._python_exec_path = "python"
        self.execute_command(f"mkdir -p {self._commands_dir} {self._results_dir}")


@contextlib.contextmanager
def peer_session(kind: Any, table: pd.DataFrame) -> Iterator[Callable[[str], pd.DataFrame]]:
    """llm-sandbox on this same Python, with the table copied in once, before any timing."""
    paths = {*environment.runtime_paths(), "/bin", "/usr/bin", sys.prefix, sys.base_prefix}
    settings = {
        "command": ["sh"],
        "user": "0",
        "stop_signal": "SIGKILL",
        "network_mode": "none",
        "mounts": [Mount(path, os.path.realpath(path), "bind", read_only=True) for path in paths],
        "environment": {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": "/sandbox"},
    }
    options = {"image": image.empty_image(docker.from_env()), "runtime_configs": settings}
    with (
        kind(lang="python", skip_environment_setup=True, **options) as session,
        tempfile.TemporaryDirectory() as folder,
    ):
        table.to_feather(f"{folder}/in.arrow", compression="uncompressed")
        session.copy_to_runtime(f"{folder}/in.arrow", "/sandbox/in.arrow")

        def call(function: str) -> pd.DataFrame:
            done = session.run(
                f"{SOURCE}\n"
                "if 'table' not in globals(): table = pd.read_feather('/sandbox/in.arrow')"
                f"\n{function}(table).to_feather('/sandbox/out.arrow', compression='uncompressed')"
            )
            assert done.exit_code == 0, done.stderr
            session.copy_from_runtime("/sandbox/out.arrow", f"{folder}/out.arrow")
            return pd.read_feather(f"{folder}/out.arrow")

        yield call


def repeat() -> None:
    """A repeat call on 50,000 x 20, median of 30: ms, and times faster than the warm session."""
    table = make_table(50_000)
    with (
        our_sandboxes() as boxes,
        peer_session(SandboxSession, table) as warm,
        peer_session(ReadyInteractiveSession, table) as interactive,
    ):
        for function in ("new_columns", "whole_table"):
            actions = {
                "llm-sandbox, warm session": partial(warm, function),
                "llm-sandbox, interactive session": partial(interactive, function),
                **{name: partial(box.call, SOURCE, function, table) for name, box in boxes.items()},
                "Unconfined": partial(UNCONFINED[function], table),
            }
            times = compare(actions, UNCONFINED[function](table), 30)
            for name, taken in times.items():
                speed_up = times["llm-sandbox, warm session"] / taken
                show(function, name, f"{taken:.1f}", f"{speed_up:.1f}x")


def cold() -> None:
    """From launching Python to its first result, imports included: median and worst of 5, in s."""
    for name, options in SETUPS.items():
        script = (
            "import time, numpy, pandas, sem_sandbox\n"
            "table = pandas.DataFrame(numpy.ones((50_000, 20)))\n"
            f"with sem_sandbox.Sandbox(**{options}) as box:\n"
            "    box.call('def f(table): return table + 1', 'f', table)\n"
            "    print(time.time())"
        )
        times = []
        for _ in range(5):
            started = time.time()
            times.append(float(subprocess.check_output([sys.executable, "-c", script])) - started)
        show(name, f"{statistics.median(times):.2f}", f"{max(times):.2f}")


def large() -> None:
    """1,000,000 x 20, median of 9: ms, and as a multiple of the unconfined time."""
    table = make_table(1_000_000)
    with our_sandboxes() as boxes:
        box = boxes["Docker"]
        shared = box.share(table)
        for function in ("new_columns", "whole_table", "copied_table", "one_division"):
            call = partial(box.call, SOURCE, function)
            actions = {
                "Unconfined": partial(UNCONFINED[function], table),
                **{name: partial(b.call, SOURCE, function, table) for name, b in boxes.items()},
                "Docker, shared table": partial(call, shared),
                "Docker, a table not sent before": lambda call=call: call(table.copy(deep=False)),
            }
            times = compare(actions, UNCONFINED[function](table), 9)
            for name, taken in times.items():
                show(function, name, f"{taken:.0f}", f"{taken / times['Unconfined']:.2f}x")


def memory() -> None:
    """Host MB, server MB and host descriptors after 200 calls and 2,000 more; mean ms a call."""
    table, host = make_table(50_000), psutil.Process()
    for name, options in SETUPS.items():
        with Sandbox(**options, workers=1) as box:
            readings = []
            for calls in (200, 2000):
                started = time.perf_counter()
                for number in range(calls):
                    box.call(f"{SOURCE}\n# {number}", "whole_table", table)
                sizes = [f"{p.memory_info().rss / 2**20:.1f}" for p in (host, server_process())]
                readings.append([*sizes, host.num_fds()])
            mean = 1000 * (time.perf_counter() - started) / calls
        changes = [f"{before} to {after}" for before, after in zip(*readings, strict=True)]
        show(name, *changes, f"{mean:.1f}")


def server_process() -> psutil.Process:
    with contextlib.closing(docker.from_env()) as client:
        containers = client.containers.list(filters={"label": f"{LABEL}={os.getpid()}"})
    if containers:
        return psutil.Process(containers[0].attrs["State"]["Pid"])
    return psutil.Process().children()[0]


def parallel() -> None:
    """Eight CPU-bound calls a core, one by one and from one thread a core: s, s and speed-up."""
    with our_sandboxes() as boxes:
        for name, box in boxes.items():

            def run_all(threads: int, box: Sandbox = box) -> None:
                with ThreadPoolExecutor(threads) as pool:
                    work = [3_000_000] * 8 * box.workers
                    list(pool.map(partial(box.call, SOURCE, "count"), work))

            run_all(box.workers)
            alone, together = (milliseconds(partial(run_all, n)) for n in (1, box.workers))
            show(name, f"{alone / 1000:.2f}", f"{together / 1000:.2f}", f"{alone / together:.2f}x")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (repeat, cold, large, memory, parallel)}
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for chosen in sys.argv[1:] or sections:
        print(f"\n{sections[chosen].__doc__} (load {os.getloadavg()[0]:.1f})")
        sections[chosen]()

"""Runs fits side by side. Results keep their order, so they never depend on the worker count."""

import functools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_task = threading.local()
_controller = functools.cache(ThreadpoolController)


def cores() -> int:
    """The cores that the current task may use."""
    return getattr(_task, "cores", None) or _machine_cores()


@functools.cache
def _machine_cores() -> int:
    return cpu_count()


def side_by_side(work: Callable[[T], R], items: Iterable[T], workers: int | None = None) -> list[R]:
    """Map `work` over `items` on threads that share this task's cores between them."""
    tasks, available = list(items), workers or cores()
    threads = max(1, min(available, len(tasks)))
    if threads == 1 and workers is None:
        return [work(item) for item in tasks]

    def run(item: T) -> R:
        _task.cores = max(1, available // threads)
        with _controller().limit(limits=_task.cores, user_api="openmp"):
            return work(item)

    # BLAS has one pool for the whole process, and its threads spin against ours.
    with _controller().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, tasks))

"""Runs fits side by side. Results keep their order, so they never depend on the worker count."""

import functools
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_task = threading.local()
_controller = functools.cache(ThreadpoolController)


def cores() -> int:
    """The cores that the current task may use."""
    return getattr(_task, "cores", None) or _machine_cores()


@contextmanager
def using_cores(count: int) -> Iterator[None]:
    """Let this thread's work use `count` cores."""
    earlier, _task.cores = getattr(_task, "cores", None), count
    try:
        yield
    finally:
        _task.cores = earlier


@functools.cache
def _machine_cores() -> int:
    from joblib import cpu_count  # Here, since every command loads this module.

    return cpu_count()


def parallel_map(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map `work` over `items` on threads that share this task's cores between them."""
    tasks = list(items)
    available = cores() if len(tasks) > 1 else 1
    threads = min(available, len(tasks))
    if threads <= 1:
        return [work(item) for item in tasks]
    share = available // threads

    def run(item: T) -> R:
        with using_cores(share), _controller().limit(limits=share, user_api="openmp"):
            return work(item)

    # BLAS has one pool for the whole process, and its threads spin against ours.
    blas = _controller().limit(limits=1, user_api="blas")
    # Threads that silence warnings at the same time can leave them silenced for good.
    with blas, warnings.catch_warnings(), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, tasks))

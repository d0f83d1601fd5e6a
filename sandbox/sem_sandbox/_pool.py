"""Lend each call a worker of its own."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from ._backends.worker import Backend, Equipment, Worker
from ._errors import Cancelled

# Idle workers kept beyond the number of parallel calls, so that alternating between calls with
# and without a model does not start a worker each time.
_SPARE_WORKERS = 2


class Pool:
    def __init__(self, backend: Backend, size: int) -> None:
        self.backend = backend
        self.closed = False
        self._size = size
        self._busy = 0
        self._idle: list[Worker] = []
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def lend(self, equipment: Equipment, cancelled: Callable[[], bool] = bool) -> Iterator[Worker]:
        worker = self._reserve(equipment, cancelled)
        try:
            if worker and not worker.is_alive():
                worker.close()
                worker = None
            worker = worker or self.backend.start_worker(equipment)
            yield worker
        finally:
            self._release(worker)

    def close(self) -> None:
        """Running calls notice `closed` and give their workers back."""
        with self._changed:
            self.closed = True
            self._changed.wait_for(lambda: not self._busy)
            idle, self._idle = self._idle, []
        for worker in idle:
            worker.close()
        self.backend.close()

    def _reserve(self, equipment: Equipment, cancelled: Callable[[], bool]) -> Worker | None:
        with self._changed:
            while not (self.closed or cancelled()):
                if self._busy < self._size:
                    self._busy += 1
                    for worker in reversed(self._idle):
                        if worker.equipment == equipment:
                            self._idle.remove(worker)
                            return worker
                    return None
                self._changed.wait(0.02)
        raise Cancelled("The call was cancelled before it started.")

    def _release(self, worker: Worker | None) -> None:
        surplus = worker
        if worker and worker.usable:
            with self._changed:
                self._idle.append(worker)
                too_many = len(self._idle) > self._size + _SPARE_WORKERS
                surplus = self._idle.pop(0) if too_many else None
        try:
            if surplus:
                surplus.close()
        finally:
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()

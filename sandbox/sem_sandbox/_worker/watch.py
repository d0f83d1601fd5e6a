"""Wait for a child, collecting what it prints and stopping it at its limits."""

import mmap
import os
import select
import time
from pathlib import Path
from typing import Any

from .._limits import MB, Limits
from .scratch import Scratch
from .spare import Spare

_SAMPLE_SECONDS = 0.02
_OVERFLOW_BYTES = 1 << 16


def watch(
    child: Spare, owner: int, printed: int, limits: Limits, scratch: Scratch
) -> dict[str, Any]:
    """The child is dead when this returns. Raises EOFError if the owner goes away first."""
    started = time.monotonic()
    next_sample = started + _SAMPLE_SECONDS
    capture = _Capture(child.output, printed, limits.printed_bytes)
    events = select.poll()
    events.register(owner, select.POLLIN)
    events.register(child.output, select.POLLIN)
    stopped = None
    try:
        while stopped is None:
            ready = dict(events.poll(1000 * _SAMPLE_SECONDS))
            if owner in ready:
                raise EOFError
            # The child cannot close its last copy of the pipe, so this ends only as it exits.
            if child.output in ready and not capture.read():
                break
            if (now := time.monotonic()) - started > limits.seconds:
                stopped = "seconds"
            elif now >= next_sample:
                stopped = _passed_limit(child.pid, limits, scratch)
                next_sample = time.monotonic() + _SAMPLE_SECONDS
    finally:
        status = child.end()
        capture.finish()
    if stopped is None and scratch.is_overfull():
        stopped = "scratch_mb"
    return {"status": status, "stopped": stopped, "cut": capture.cut}


class _Capture:
    """Moves the start of the child's output into a memory file, bypassing the heap."""

    def __init__(self, pipe: int, file: int, cap: int) -> None:
        self._pipe, self._file, self._cap = pipe, file, cap
        self._size = 0
        self.cut = False
        os.ftruncate(file, cap + _OVERFLOW_BYTES)
        self._pages = mmap.mmap(file, 0)

    def read(self) -> bool:
        with memoryview(self._pages) as pages, pages[self._size :] as free:
            count = os.readv(self._pipe, [free])
        self.cut |= self._size + count > self._cap
        self._size = min(self._size + count, self._cap)
        return count > 0

    def finish(self) -> None:
        while self.read():
            pass
        self._pages.close()
        os.ftruncate(self._file, self._size)


def _passed_limit(child: int, limits: Limits, scratch: Scratch) -> str | None:
    # Not `status`, which holds the process's name: a child could leave a note there.
    with Path(f"/proc/{child}/statm").open("rb") as file:
        _, resident, shared, *_ = map(int, file.read().split())
    if (resident - shared) * mmap.PAGESIZE > limits.memory_mb * MB:
        return "memory_mb"
    if Path(f"/proc/{child}/task").stat().st_nlink - 2 > limits.threads:
        return "threads"
    if scratch.is_overfull(child):
        return "scratch_mb"
    return None

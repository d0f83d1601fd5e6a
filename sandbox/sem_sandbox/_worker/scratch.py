"""Measure and empty the folder in which a call may write.

A program chooses the names of its files, and later children inherit the server's heap. So names
are read only in a throw-away fork, and only once the folder shows signs of use.
"""

import contextlib
import os
import stat
import time
from collections.abc import Callable
from pathlib import Path

_ENTRY_BYTES = 4096  # Even an empty file costs an inode.
_CLOCK_TICK_SECONDS = 0.02


class Scratch:
    def __init__(self, folder: str, cap: int) -> None:
        self._folder, self._cap = Path(folder), cap
        self._mark_unused()

    def is_overfull(self, child: int | None = None) -> bool:
        """Also counts the files that a running child has deleted but keeps open."""
        room = self._cap - (self._deleted_bytes(child) if child else 0)
        return room < 0 or (self._was_used() and not _in_fork(lambda: _fits(self._folder, room)))

    def empty(self) -> bool:
        """Whether the folder is now as good as new."""
        if self._was_used():
            if not _in_fork(lambda: _clear(self._folder)):
                return False
            self._mark_unused()
        return True

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            _clear(self._folder)
            self._folder.rmdir()

    def _mark_unused(self) -> None:
        """Children cannot set times, so any new entry must move the folder's from this one."""
        try:
            os.utime(self._folder, (0, 0))
        except PermissionError:  # A container's tmpfs belongs to root.
            time.sleep(_CLOCK_TICK_SECONDS)
        self._unused_time = self._folder.stat().st_mtime_ns

    def _was_used(self) -> bool:
        return self._folder.stat().st_mtime_ns != self._unused_time

    def _deleted_bytes(self, child: int) -> int:
        device, sizes = self._folder.stat().st_dev, {}
        with contextlib.suppress(OSError):
            for link in Path(f"/proc/{child}/fd").iterdir():
                with contextlib.suppress(OSError):
                    status = link.stat()
                    if (status.st_dev, status.st_nlink) == (device, 0):
                        sizes[status.st_ino] = status.st_size
        return sum(sizes.values())


def _fits(folder: Path, room: int) -> bool:
    pending = [str(folder)]
    while pending:
        with contextlib.suppress(FileNotFoundError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    room -= max(entry.stat(follow_symlinks=False).st_size, _ENTRY_BYTES)
                if room < 0:
                    return False
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return True


def _clear(folder: Path) -> bool:
    """Unlike `shutil.rmtree`, this copes with any depth and with folders that forbid entry."""
    os.chdir(folder)
    levels = [list(Path().iterdir())]
    while levels != [[]]:
        if not levels[-1]:
            levels.pop()
            os.chdir("..")
            levels[-1].pop().rmdir()
        elif stat.S_ISDIR((entry := levels[-1][-1]).lstat().st_mode):
            entry.chmod(0o700)
            os.chdir(entry)
            levels.append(list(Path().iterdir()))
        else:
            levels[-1].pop().unlink()
    return True


def _in_fork(task: Callable[[], bool]) -> bool:
    if (helper := os.fork()) == 0:
        status = 1
        try:
            status = 0 if task() else 1
        finally:
            os._exit(status)
    return os.waitpid(helper, 0)[1] == 0

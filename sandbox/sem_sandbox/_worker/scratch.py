"""Measure and empty the folder in which a call may write.

A program chooses the names of its files, and later children inherit the server's heap. So names
are read only in a throw-away fork, and only once the folder shows signs of use.
"""

import contextlib
import os
import stat
from collections.abc import Callable
from pathlib import Path

_ENTRY_BYTES = 4096  # Even an empty file costs an inode.
_UNUSED = 0  # The modification time that marks the folder as unused; children cannot set one.


def is_overfull(folder: str, cap: int, child: int | None = None) -> bool:
    """Also counts the files that a running child has deleted but keeps open."""
    if child:
        cap -= _deleted_bytes(child, folder)
    return cap < 0 or (_was_used(folder) and not _in_fork(lambda: _fits(folder, cap)))


def empty(folder: str) -> bool:
    """Whether the folder is now as good as new."""
    return not _was_used(folder) or _in_fork(lambda: _clear(folder))


def remove(folder: str) -> None:
    with contextlib.suppress(OSError):
        _clear(folder)
        Path(folder).rmdir()


def _was_used(folder: str) -> bool:
    return Path(folder).stat().st_mtime_ns != _UNUSED


def _deleted_bytes(child: int, folder: str) -> int:
    device, total = Path(folder).stat().st_dev, 0
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{child}/fd").iterdir():
            with contextlib.suppress(OSError):
                status = link.stat()
                total += status.st_size if (status.st_dev, status.st_nlink) == (device, 0) else 0
    return total


def _fits(folder: str, cap: int) -> bool:
    pending = [folder]
    while pending and cap >= 0:
        with contextlib.suppress(FileNotFoundError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    cap -= max(entry.stat(follow_symlinks=False).st_size, _ENTRY_BYTES)
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                if cap < 0:
                    break
    return cap >= 0


def _clear(folder: str) -> bool:
    """Unlike `shutil.rmtree`, this copes with any depth and with folders that forbid entry."""
    os.chdir(folder)
    entered: list[str] = []
    while True:
        for entry in Path().iterdir():
            if stat.S_ISDIR(entry.lstat().st_mode):
                entry.chmod(0o700)
                os.chdir(entry)
                entered.append(entry.name)
                break
            entry.unlink()
        else:
            if not entered:
                os.utime(folder, ns=(_UNUSED, _UNUSED))
                return True
            os.chdir("..")
            Path(entered.pop()).rmdir()


def _in_fork(task: Callable[[], bool]) -> bool:
    if (helper := os.fork()) == 0:
        status = 1
        try:
            status = 0 if task() else 1
        finally:
            os._exit(status)
    return os.waitpid(helper, 0)[1] == 0

"""Decide which of the host's files a call may read."""

import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ._errors import NotAllowed

StrPath = str | os.PathLike[str]


class InputFile(NamedTuple):
    named: Path  # Absolute, but otherwise as the caller wrote it.
    real: Path
    version: tuple[int, ...]


@dataclass(frozen=True)
class InputFiles:
    files: frozenset[InputFile]
    folder: str | None  # The current folder, if any path is relative to it.


def check_files(paths: Iterable[StrPath], allowed: Sequence[Path]) -> InputFiles | None:
    named = {Path(path) for path in paths}
    if not named:
        return None
    folder = None if all(path.is_absolute() for path in named) else str(Path.cwd())
    return InputFiles(frozenset(_check(path, allowed) for path in named), folder)


def version_of(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _check(path: Path, allowed: Sequence[Path]) -> InputFile:
    try:
        real = Path(os.path.realpath(path))
        # Checked first, so that the error says nothing about files elsewhere.
        if not any(real.is_relative_to(folder) for folder in allowed):
            raise NotAllowed(f"{path} is not under an allowed folder. Allow its folder to use it.")
        status = real.stat()
    except (OSError, ValueError) as error:
        raise NotAllowed(f"{path} cannot be read: {error}") from None
    if not stat.S_ISREG(status.st_mode):
        raise NotAllowed(f"{path} is not a regular file.")
    return InputFile(path.absolute(), real, version_of(status))

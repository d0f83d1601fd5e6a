"""Copy files into a container's own volumes, which the engine removes along with it.

A bind mount would expose a file's siblings, would not scale to one mount a file, and cannot reach
a remote engine. The copies belong to a user that no worker runs as, so they cannot be changed.
"""

import itertools
import os
import posixpath
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from .._errors import NotAllowed
from .._files import version_of

_OWNER = 65533
_CHUNK_BYTES = 1 << 20


class Upload(NamedTuple):
    source: Path
    target: str
    version: tuple[int, ...] | None = None


def by_volume(uploads: Iterable[Upload]) -> dict[str, list[Upload]]:
    """One volume for each top-level folder, placed as deep as its files allow."""
    volumes = {}
    ordered = sorted(uploads, key=lambda upload: _parts(upload.target))
    for _, group in itertools.groupby(ordered, key=lambda upload: _parts(upload.target)[:2]):
        members = list(group)
        folder = posixpath.commonpath([posixpath.dirname(upload.target) for upload in members])
        if folder == "/" or not folder.startswith("/"):
            raise NotAllowed(f"{members[0].target} cannot have the same path in a container.")
        volumes[folder] = members
    return volumes


def archive(folder: str, uploads: list[Upload]) -> Iterator[bytes]:
    """A tar stream, made as it is sent so that a large model never sits in memory."""
    names = [PurePosixPath(upload.target).relative_to(folder) for upload in uploads]
    for parent in sorted({PurePosixPath(), *(p for name in names for p in name.parents)}):
        yield _header(parent, tarfile.DIRTYPE, 0o555, 0)
    for name, upload in zip(names, uploads, strict=True):
        with upload.source.open("rb") as file:
            status = os.fstat(file.fileno())
            if upload.version not in (None, version_of(status)):
                raise NotAllowed(f"{upload.target} was replaced after it had been checked.")
            yield _header(name, tarfile.REGTYPE, 0o444, status.st_size)
            for offset in range(0, status.st_size, _CHUNK_BYTES):
                yield file.read(min(_CHUNK_BYTES, status.st_size - offset))
            if padding := -status.st_size % tarfile.BLOCKSIZE:
                yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _header(name: PurePosixPath, kind: bytes, mode: int, size: int) -> bytes:
    entry = tarfile.TarInfo(str(name))
    entry.type, entry.mode, entry.size = kind, mode, size
    entry.uid = entry.gid = _OWNER
    return entry.tobuf()


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(path).parts

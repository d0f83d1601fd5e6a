"""Files to copy into a container's own volumes, which the engine removes along with it.

A bind mount would expose a file's siblings, would not scale to one mount a file, and cannot reach
a remote engine.
"""

import os
import posixpath
import tarfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from .._errors import NotAllowed
from .._files import InputFiles, version_of

_CHUNK_BYTES = 1 << 20


class Upload(NamedTuple):
    target: PurePosixPath
    source: Path | None = None  # None makes an empty folder.
    version: tuple[int, ...] | None = None

    @property
    def folder(self) -> PurePosixPath:
        return self.target.parent if self.source else self.target


def of_files(inputs: InputFiles) -> Iterator[Upload]:
    """Each file at the path that names it, with the folders that the path passes through."""
    passed = {Path(inputs.folder)} if inputs.folder else set()
    for file in inputs.files:
        yield Upload(_inside(file.named), file.real, file.version)
        if ".." in file.named.parts:
            passed.update(path.parent for path in file.named.parents if path.name == "..")
    yield from (Upload(target) for target in map(_inside, passed) if target.name)


def of_model(model: Path, cache: str) -> Iterator[Upload]:
    for path in filter(Path.is_file, model.rglob("*")):
        yield Upload(PurePosixPath(cache, *path.relative_to(model.parent).parts), path)


def by_volume(uploads: Iterable[Upload]) -> dict[str, list[Upload]]:
    """One volume for each top-level folder, placed as deep as its files allow."""
    groups = defaultdict(list)
    for upload in uploads:
        if not upload.folder.is_absolute() or not upload.folder.name:
            raise NotAllowed(f"{upload.target} cannot have the same path in a container.")
        groups[upload.folder.parts[1]].append(upload)
    return {
        posixpath.commonpath({upload.folder for upload in group}): group
        for group in groups.values()
    }


def archive(volume: str, uploads: list[Upload]) -> Iterator[bytes]:
    """A tar stream, made as it is sent so that a large model never sits in memory."""
    folders = {folder.relative_to(volume) for folder in {upload.folder for upload in uploads}}
    for folder in sorted(folders.union(*(folder.parents for folder in folders))):
        yield _header(folder, tarfile.DIRTYPE, 0o755, 0)
    for target, source, version in uploads:
        if source is None:
            continue
        with source.open("rb") as file:
            status = os.fstat(file.fileno())
            if version not in (None, version_of(status)):
                raise NotAllowed(f"{target} was replaced after it had been checked.")
            yield _header(target.relative_to(volume), tarfile.REGTYPE, 0o444, status.st_size)
            for offset in range(0, status.st_size, _CHUNK_BYTES):
                yield file.read(min(_CHUNK_BYTES, status.st_size - offset))
            if padding := -status.st_size % tarfile.BLOCKSIZE:
                yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _header(name: PurePosixPath, kind: bytes, mode: int, size: int) -> bytes:
    entry = tarfile.TarInfo(str(name))
    entry.type, entry.mode, entry.size = kind, mode, size
    return entry.tobuf()


def _inside(path: Path) -> PurePosixPath:
    return PurePosixPath(posixpath.normpath(path.as_posix()))

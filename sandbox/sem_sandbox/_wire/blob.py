"""Immutable bytes that another process can map without a copy."""

import ctypes
import itertools
import mmap
import os
import sys
import weakref
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pyarrow as pa

Bytes = np.ndarray  # One-dimensional and contiguous, of uint8.
_keys = itertools.count()
_HUGE_PAGE = 2 << 20
_MADV_COLLAPSE, _MAP_FIXED = 25, 0x10


class Blob:
    """A sealed memory file on Linux, and plain memory elsewhere."""

    def __init__(self, parts: Sequence[Bytes]) -> None:
        self.key = next(_keys)
        self.size = sum(map(len, parts))
        if sys.platform == "linux":
            self.descriptor = memory_file()
            weakref.finalize(self, os.close, self.descriptor)
            write_parts(self.descriptor, parts)
            seal(self.descriptor)
            self.data = map_privately(self.descriptor, self.size)
        else:
            self.data = np.concatenate(parts)

    def holds(self, parts: Sequence[Bytes]) -> bool:
        """Whether these are, byte for byte, the contents."""
        ends = list(itertools.accumulate(map(len, parts)))
        return ends[-1] == self.size and all(
            same_bytes(part, self.data[end - len(part) : end])
            for part, end in zip(parts, ends, strict=True)
        )

    def copy_of(self, start: int, stop: int) -> Bytes:
        """A writable copy of a range; on Linux, pages are copied only once they are written."""
        if sys.platform == "linux":
            page_start = start - start % mmap.PAGESIZE
            pages = map_privately(self.descriptor, stop - page_start, page_start)
            return pages[start - page_start :]
        return self.data[start:stop].copy()


def same_bytes(first: Bytes, second: Bytes) -> bool:
    """A memcmp, skipped when both lie at the same address."""
    return bool(pa.py_buffer(first).equals(pa.py_buffer(second)))


def memory_file() -> int:
    # By way of libc, as Python builds for old distributions lack os.memfd_create.
    close_on_exec_and_sealable = 3
    descriptor = checked(libc().memfd_create(b"sem-sandbox", close_on_exec_and_sealable))
    os.fchmod(descriptor, 0)  # So that it cannot be opened anew through /proc.
    return descriptor


def seal(descriptor: int) -> None:
    """Forbid writing, growing, shrinking and any change to these rules."""
    add_seals, every_seal = 1033, 15
    checked(libc().fcntl(descriptor, add_seals, every_seal))


def allocate(descriptor: int, size: int) -> Iterator[int]:
    """Size a memory file, in huge pages if the kernel can: they fill, map and free far faster.

    Yields how much is ready after each page, which is quickest to fill while it is still in cache.
    """
    os.ftruncate(descriptor, size)
    starts = range(0, size - _HUGE_PAGE + 1, _HUGE_PAGE)
    pages = map_privately(descriptor, len(starts) * _HUGE_PAGE)
    for start in starts:
        os.pwrite(descriptor, b"\0", start)  # The kernel collapses no range that is wholly empty.
        libc().madvise(pages.ctypes.data + start, _HUGE_PAGE, _MADV_COLLAPSE)  # New in Linux 6.1.
        yield start + _HUGE_PAGE
    yield size


def write_parts(descriptor: int, parts: Sequence[Bytes]) -> None:
    pages, ready, end = allocate(descriptor, sum(map(len, parts))), 0, 0
    with os.fdopen(descriptor, "wb", closefd=False) as file:
        for piece in (
            p[at : at + _HUGE_PAGE] for p in parts for at in range(0, len(p), _HUGE_PAGE)
        ):
            if (end := end + len(piece)) > ready:
                ready = next(pages)
            file.write(piece.data)


def map_privately(descriptor: int, size: int, offset: int = 0) -> Bytes:
    """Map a file copy-on-write. Unlike `mmap.mmap`, this keeps no descriptor open."""
    if size == 0:
        return np.empty(0, np.uint8)
    pages = _Mapping(size, offset)
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_FIXED
    checked(libc().mmap(pages.address, size, access, flags, descriptor, offset))
    return np.asarray(pages)


class _Mapping:
    """Owns addresses, aligned with a file's huge pages, for as long as an array refers to them."""

    def __init__(self, size: int, offset: int) -> None:
        room, flags = size + _HUGE_PAGE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        start = checked(libc().mmap(None, room, 0, flags, -1, 0))
        self.address = start + (offset - start) % _HUGE_PAGE
        self.__array_interface__ = {
            "version": 3,
            "data": (self.address, False),
            "shape": (size,),
            "typestr": "|u1",
        }
        weakref.finalize(self, libc().munmap, start, room).atexit = False


@cache
def libc() -> ctypes.CDLL:
    library = ctypes.CDLL(None, use_errno=True)
    pointer, size, integer = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    library.mmap.argtypes = [pointer, size, integer, integer, integer, ctypes.c_long]
    library.mmap.restype = ctypes.c_ssize_t
    library.munmap.argtypes = [pointer, size]
    library.madvise.argtypes = [pointer, size, integer]
    library.prctl.argtypes = [integer, *[ctypes.c_ulong] * 4]
    return library


def checked(result: int) -> int:
    """Turn the failure of a libc call into an exception."""
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result

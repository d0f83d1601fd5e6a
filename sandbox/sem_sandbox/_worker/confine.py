"""What a child gives up, for good, before it runs a program."""

import contextlib
import ctypes
import mmap
import os
import resource
import signal
from pathlib import Path

from .._limits import MB
from .._wire.blob import checked, libc
from . import syscalls
from .settings import Settings

_SET_PDEATHSIG, _SET_DUMPABLE, _SET_SECCOMP, _SET_NO_NEW_PRIVS = 1, 4, 22, 38
_FILTER_MODE = 2
_CAPABILITY_VERSION = 0x20080522
_OPEN_FILES = 1024
# Thread stacks and allocators reserve far more address space than they use.
_RESERVED_BYTES = 4096 * MB
_OWN_PROCESS_FILES = [f"/proc/self/{name}" for name in ("maps", "stat", "statm", "status")]


class _FilterProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def protect_server() -> None:
    """Close the server's memory and descriptors to other processes of its user."""
    _prctl(_SET_DUMPABLE, 0)
    # Not left to the engine: one limit in a request makes Podman drop all its configured ones.
    _lower(resource.RLIMIT_NOFILE, _OPEN_FILES)
    for stream in (0, 1, 2):  # gVisor would still let a child open these through /proc.
        with contextlib.suppress(OSError):
            os.fchmod(stream, 0)


class Confinement:
    """Prepared once in the server, applied in each child."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._filter = syscalls.compile_filter(settings.gpu, settings.readable is None)
        self._landlock = None if settings.readable is None else _Landlock(settings)

    def prepare(self, server: int) -> None:
        """The steps that need the child's own entries in /proc."""
        _prctl(_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != server:
            os._exit(1)
        _prctl(_SET_DUMPABLE, 1)
        with contextlib.suppress(OSError):  # If memory runs out, the child should go first.
            Path("/proc/self/oom_score_adj").write_bytes(b"1000")

    def apply(self) -> None:
        limits = self.settings.limits
        os.chdir(self.settings.folder or self.settings.scratch)
        _lower(resource.RLIMIT_CORE, 1)  # Unlike 0, this also stops dumps that go to a pipe.
        _lower(resource.RLIMIT_FSIZE, limits.largest_file)
        _prctl(_SET_NO_NEW_PRIVS, 1)
        if self._landlock:
            # With no cgroup, this is the hard stop behind the server's sampling.
            used = int(Path("/proc/self/statm").read_bytes().split()[5]) * mmap.PAGESIZE
            _lower(resource.RLIMIT_DATA, used + limits.memory_mb * MB + _RESERVED_BYTES)
            self._landlock.apply()
            header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
            checked(libc().capset(header, (ctypes.c_uint32 * 6)()))
        instructions = syscalls.for_this_process(self._filter)
        program = _FilterProgram(len(instructions) // 8, instructions)
        _prctl(_SET_SECCOMP, _FILTER_MODE, ctypes.addressof(program))


class _Landlock:
    def __init__(self, settings: Settings) -> None:
        import nono_py

        self._nono, self._gpu = nono_py, settings.gpu
        self._abi = nono_py.detect_abi()
        self._rules = nono_py.CapabilitySet()
        self._rules.allow_path(settings.scratch, nono_py.AccessMode.READ_WRITE)
        for device in (os.devnull, *settings.devices):
            self._rules.allow_file(device, nono_py.AccessMode.READ_WRITE)
        self._allow_reading(settings.readable or [])

    def apply(self) -> None:
        self._allow_reading(["/proc/self"] if self._gpu else _OWN_PROCESS_FILES)
        if self._gpu:  # cuInit fails if it cannot write the names of its threads.
            self._rules.allow_path("/proc/self/task", self._nono.AccessMode.READ_WRITE)
        self._nono.apply_landlock_with_abi(self._rules, self._abi)

    def _allow_reading(self, paths: list[str]) -> None:
        for path in paths:
            allow = self._rules.allow_path if Path(path).is_dir() else self._rules.allow_file
            allow(path, self._nono.AccessMode.READ)


def _prctl(option: int, first: int, second: int = 0) -> None:
    checked(libc().prctl(option, first, second, 0, 0))


def _lower(limit: int, value: int) -> None:
    _, hard = resource.getrlimit(limit)
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(limit, (value, value))

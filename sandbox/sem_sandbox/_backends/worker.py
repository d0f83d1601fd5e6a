"""The host's end of one warm worker, whichever back end started it."""

import contextlib
import io
import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from .._errors import SandboxUnavailable
from .._files import InputFiles
from .._limits import MB, Limits, core_count
from .._wire.blob import Blob, Bytes, map_privately, seal
from .._wire.channel import Channel, DescriptorChannel
from .._worker.settings import Settings

_PACKAGE = Path(__file__).parents[1]
_WORKER_CODE = ("_errors.py", "_limits.py", "_needs.py", "_syntax.py", "_wire/*.py", "_worker/*.py")
_MOST_MODEL_THREADS = 16
START_SECONDS = 120
# Every call starts with a fresh heap, so page faults dominate: use huge pages, and reuse memory.
_MALLOC_TUNING = ":".join(
    f"glibc.malloc.{setting}"
    for setting in ("hugetlb=1", f"mmap_threshold={32 * MB}", f"trim_threshold={128 * MB}")
)
# What a channel raises when its worker has died or talks nonsense.
BROKEN = (OSError, EOFError, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class Equipment:
    """What a worker can reach. It serves only the calls that ask for exactly this."""

    models: tuple[Path, ...] = ()
    files: InputFiles | None = None
    gpu: bool = False


@dataclass(frozen=True)
class Reply:
    status: int
    stopped: str | None
    cut: bool
    device: str
    result: Bytes
    printed: Bytes


class Worker(ABC):
    def __init__(self, equipment: Equipment, limits: Limits) -> None:
        self.equipment = equipment
        self.usable = True
        self._limits = limits
        self._channel: Channel
        self._sent: dict[int, weakref.ref[Blob]] = {}
        self._mapped: list[weakref.ref[Bytes]] = []
        self._mapping_allowance = limits.memory_mb * MB // 16

    @abstractmethod
    def interrupt(self) -> None:
        """Make the worker exit and unblock whoever is talking to it. Safe from any thread."""

    @abstractmethod
    def close(self) -> None:
        """Stop the worker and free what it held."""

    def is_alive(self) -> bool:
        """An idle worker may have been killed, or lost to a restart of the engine."""
        try:
            with self.watchdog(START_SECONDS):
                self._channel.send({})
                return self._channel.receive() == {}
        except BROKEN:
            return False

    def exchange(self, inputs: list[Blob], preload: list[str], seconds: float) -> Reply:
        self.usable = False
        self._send({"preload": preload, "seconds": seconds}, inputs)
        header = self._channel.receive()
        result, printed = self._receive(header["sizes"])
        self.usable = header["clean"] is True
        status, cut, device = int(header["status"]), bool(header["cut"]), str(header["device"])
        return Reply(status, header["stopped"], cut, device, result, printed)

    @contextlib.contextmanager
    def watchdog(self, seconds: float, cancelled: Callable[[], bool] = bool) -> Iterator[None]:
        """Interrupt the worker if the block is cancelled or overdue."""
        done, deadline = threading.Event(), time.monotonic() + seconds
        fired = False

        def watch() -> None:
            nonlocal fired
            while not done.wait(0.02):
                if fired := cancelled() or time.monotonic() > deadline:
                    self.interrupt()
                    return

        thread = threading.Thread(target=watch, name="sem-sandbox-watchdog", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self.usable &= not fired

    def _greet(self, stream: Channel, settings: Settings, paths: list[str]) -> dict[str, Any]:
        """Send the worker its code, and wait until it is ready."""
        with self.watchdog(START_SECONDS):
            stream.send(
                {"sources": _worker_sources(), "paths": paths, "settings": asdict(settings)}
            )
            greeting = stream.receive()
        if self.equipment.gpu and not greeting["gpu"]:
            raise SandboxUnavailable("No NVIDIA driver with a GPU answers inside.")
        return greeting

    def _send(self, header: dict[str, Any], inputs: list[Blob]) -> None:
        if isinstance(self._channel, DescriptorChannel):
            self._channel.send(header)
            self._channel.send_descriptors([blob.descriptor for blob in inputs])
            return
        missing = [blob for blob in inputs if blob.key not in self._sent]
        self._sent = self._worth_keeping(inputs[1:])
        sizes = [(blob.key, blob.size) for blob in missing]
        keys = [blob.key for blob in inputs]
        self._channel.send({**header, "inputs": keys, "keep": [*self._sent], "send": sizes})
        for blob in missing:
            self._channel.write(blob.data.data)

    def _worth_keeping(self, needed: list[Blob]) -> dict[int, weakref.ref[Blob]]:
        """The needed tables, then as many live ones as fit, most recently used first."""
        kept = {blob.key: weakref.ref(blob) for blob in needed}
        room = self._limits.memory_mb * MB // 2 - sum(blob.size for blob in needed)
        for key, reference in self._sent.items():
            if key not in kept and (blob := reference()) and blob.size <= room and len(kept) < 256:
                kept[key] = reference
                room -= blob.size
        return kept

    def _receive(self, sizes: list[int]) -> list[Bytes]:
        caps = (self._limits.largest_file, self._limits.printed_bytes)
        if not all(0 <= size <= cap for size, cap in zip(sizes, caps, strict=True)):
            raise ValueError("the reply is larger than the limits allow")
        if not isinstance(self._channel, DescriptorChannel):
            return [_read(self._channel, size) for size in sizes]
        with contextlib.ExitStack() as stack:
            descriptors = self._channel.receive_descriptors()
            files = [stack.enter_context(io.FileIO(number)) for number in descriptors]
            return [self._adopt(file, size) for file, size in zip(files, sizes, strict=True)]

    def _adopt(self, file: io.FileIO, size: int) -> Bytes:
        """Seal the file first, so that the worker cannot change what the host has checked."""
        seal(file.fileno())
        if os.fstat(file.fileno()).st_size != size:
            raise ValueError("the reply is not of the size that was announced")
        # Mapping saves a copy, but the pages count against the container for as long as they live.
        self._mapped = [pages for pages in self._mapped if pages() is not None]
        in_use = sum(len(data) for pages in self._mapped if (data := pages()) is not None)
        if not MB <= size <= self._mapping_allowance - in_use:
            file.seek(0)
            return _read(Channel(file.readinto, file.write), size)
        data = map_privately(file.fileno(), size)
        self._mapped.append(weakref.ref(data))
        return data


def _read(channel: Channel, size: int) -> Bytes:
    data = np.empty(size, np.uint8)
    channel.fill(data)
    return data


class Backend(Protocol):
    name: str

    def start_worker(self, equipment: Equipment) -> Worker:
        """Raises SandboxUnavailable, naming the fix."""

    def close(self) -> None: ...


def python_command(executable: str, *options: str) -> list[str]:
    """-I keeps the current folder and PYTHON* variables out of the import path."""
    loader = _worker_sources()["sem_sandbox._worker.loader"]
    return [executable, "-I", "-B", "-u", "-X", "utf8", *options, "-c", loader]


def worker_environment(equipment: Equipment, scratch: str, model_cache: str) -> dict[str, str]:
    # Parallel calls already fill the cores; only a pretrained model gains from having them all.
    threads = str(min(core_count(), _MOST_MODEL_THREADS) if equipment.models else 1)
    return {
        **dict.fromkeys(("HOME", "TMPDIR"), scratch),
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), threads),
        **dict.fromkeys(("LOKY_MAX_CPU_COUNT", "RAYON_NUM_THREADS"), threads),
        "USER": "sandbox",
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "JOBLIB_MULTIPROCESSING": "0",
        "GLIBC_TUNABLES": _MALLOC_TUNING,
        "OMP_WAIT_POLICY": "passive",  # Spinning threads stall each other on busy cores.
        "ARROW_DEFAULT_MEMORY_POOL": "system",
        "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
        "HF_HUB_CACHE": model_cache,
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    }


def last_line(output: bytes, otherwise: object) -> str:
    """Why a worker did not start: the end of its traceback, if it wrote one."""
    lines = output.decode(errors="replace").strip().splitlines()
    return lines[-1] if lines else str(otherwise)


@cache
def _worker_sources() -> dict[str, str]:
    sources = {"sem_sandbox": ""}
    for path in (path for pattern in _WORKER_CODE for path in _PACKAGE.glob(pattern)):
        name = ".".join(("sem_sandbox", *path.relative_to(_PACKAGE).with_suffix("").parts))
        sources[name.removesuffix(".__init__")] = path.read_text(encoding="utf-8")
    return sources

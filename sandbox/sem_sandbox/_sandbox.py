"""The public face: run a function from untrusted source on the caller's values."""

import os
import tempfile
import threading
import time
import weakref
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self, get_args

import pandas as pd

from . import _selftest
from ._backends.worker import BROKEN, START_SECONDS, Backend, Equipment
from ._errors import (
    Cancelled,
    OutOfMemory,
    SandboxCrash,
    SandboxError,
    SandboxTimeout,
    SandboxUnavailable,
)
from ._files import StrPath, check_files
from ._limits import MB, Limits, core_count
from ._models import fetch_model
from ._needs import SOURCE_MODULE, GpuNeed, declared_needs, imported_names
from ._outcome import Outcome, printed_text, value_of
from ._pool import Pool
from ._tables import SharedTable, Snapshots, pack_request
from ._wire.blob import Blob
from ._wire.encode import encode
from ._worker.preload import PRELOADABLE

BackendName = Literal["auto", "docker", "local"]


class Sandbox:
    """Warm, confined workers. Safe to share between threads; nothing starts until it is used.

    `workers` is the most calls that run at once, by default the number of cores. `runtime` and
    `image` choose a container runtime and a ready-made image. `stream_only` makes a local engine
    use the transport of remote ones. `allowed_models` holds ids or patterns such as "owner/*";
    None allows any.
    """

    def __init__(
        self,
        backend: BackendName = "auto",
        *,
        limits: Limits | None = None,
        workers: int | None = None,
        runtime: str | None = None,
        allowed_folders: Iterable[StrPath] = (),
        allowed_models: Collection[str] | None = None,
        image: str | None = None,
        stream_only: bool = False,
    ) -> None:
        self._choice = chosen_backend(backend)
        if runtime or image:
            if self._choice == "local":
                raise ValueError("A runtime or an image needs the Docker back end.")
            self._choice = "docker"
        if workers is not None and workers < 1:
            raise ValueError(f"workers must be at least 1, not {workers}.")
        self.limits = limits or Limits()
        self.workers = workers or core_count()
        self._container_options = runtime, image, stream_only
        self._folders = [Path(folder).resolve() for folder in _many(allowed_folders)]
        self._allowed_models = None if allowed_models is None else _many(allowed_models)
        self._snapshots = Snapshots()
        self._pool: Pool | None = None
        self._why_no_gpu: str | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def backend(self) -> str:
        """Either "docker" or "local". Starts the sandbox, to find out."""
        return self._started().backend.name

    def start(self) -> Self:
        """Pick the back end, warm one worker and check that it confines."""
        self._started()
        return self

    def close(self) -> None:
        """Cancel running calls and stop every worker. A later call starts afresh."""
        with self._lock:
            if self._pool:
                self._pool = None
                self._stop_pool()
        self._snapshots.clear()

    def share(self, frame: pd.DataFrame) -> SharedTable:
        """A snapshot that reaches each worker once and can stand anywhere in the arguments."""
        if not isinstance(frame, pd.DataFrame | pd.Series):
            raise TypeError(f"Only a DataFrame or Series can be shared, not {type(frame)}.")
        return SharedTable(Blob(encode(frame)), len(frame))

    def call(self, source: str, function: str, *args: Any) -> Any:
        """Return `function(*args)`, honouring the source's `MODELS` and `GPU` declarations."""
        needs = declared_needs(source)
        return self.run(source, function, *args, models=needs.models, gpu=needs.gpu).value

    def run(
        self,
        source: str,
        function: str,
        *args: Any,
        modules: Mapping[str, str] | None = None,
        models: Iterable[str] = (),
        gpu: GpuNeed = "no",
        files: Iterable[StrPath] = (),
        cancel: threading.Event | None = None,
        seconds: float | None = None,
    ) -> Outcome:
        """Like `call`, with explicit needs, importable `modules` and the whole outcome."""
        if gpu not in get_args(GpuNeed):
            raise ValueError(f"gpu must be one of {get_args(GpuNeed)}, not {gpu!r}.")
        if SOURCE_MODULE in (modules or {}):
            raise ValueError(f"The module name {SOURCE_MODULE!r} is taken by the source itself.")
        limits = self.limits if seconds is None else replace(self.limits, seconds=seconds)
        sources = {**(modules or {}), SOURCE_MODULE: source}
        inputs = self._pack(sources, function, args)
        checked_files = check_files(_many(files), self._folders)
        pool = self._started()
        fetched = [fetch_model(id, self._allowed_models, limits.model_mb) for id in _many(models)]
        equipment = Equipment(tuple(sorted(set(fetched))), checked_files)
        if gpu != "no":
            why_not = self._check_gpu(pool, cancel)
            if why_not and gpu == "require":
                raise SandboxUnavailable(f"No GPU is available. {why_not}")
            equipment = replace(equipment, gpu=not why_not)
        return _execute(pool, equipment, inputs, sources, limits, cancel)

    def _pack(self, sources: dict[str, str], function: str, args: tuple[Any, ...]) -> list[Blob]:
        request = {"sources": sources, "function": function, "arguments": args}
        inputs = pack_request(request, self._snapshots)
        if (size := sum(blob.size for blob in inputs)) > self.limits.memory_mb * MB:
            raise OutOfMemory(
                f"The arguments take {size // MB} MB; the limit is {self.limits.memory_mb} MB."
            )
        return inputs

    def _check_gpu(self, pool: Pool, cancel: threading.Event | None) -> str:
        """Why CUDA cannot be used, or nothing if it can. Found out once."""
        if self._why_no_gpu is None:
            sources = {SOURCE_MODULE: _selftest.CUDA_PROGRAM}
            inputs = self._pack(sources, "cuda_failure", ())
            limits = replace(self.limits, seconds=START_SECONDS)
            try:
                failure = _execute(pool, Equipment(gpu=True), inputs, sources, limits, cancel).value
                self._why_no_gpu = failure and f"CUDA did not start in the sandbox ({failure})."
            except Cancelled:
                raise
            except SandboxError as error:
                self._why_no_gpu = str(error)
        return self._why_no_gpu

    def _started(self) -> Pool:
        with self._lock:
            if self._pool is None:
                self._pool = self._first_working_pool()
                self._stop_pool = weakref.finalize(self, _close_if_owner, self._pool, os.getpid())
            return self._pool

    def _first_working_pool(self) -> Pool:
        reasons = []
        for name in ("docker", "local") if self._choice == "auto" else (self._choice,):
            try:
                return self._tested(Pool(self._make_backend(name), self.workers))
            except SandboxUnavailable as error:
                reasons.append(str(error))
        raise SandboxUnavailable(" ".join(reasons))

    def _make_backend(self, name: str) -> Backend:
        if name == "local":
            from ._backends.local import LocalBackend

            return LocalBackend(self.limits)
        from ._backends.container import DockerBackend

        return DockerBackend(self.limits, *self._container_options)

    def _tested(self, pool: Pool) -> Pool:
        sources = {SOURCE_MODULE: _selftest.PROGRAM}
        limits = replace(self.limits, seconds=START_SECONDS)
        try:
            with tempfile.NamedTemporaryFile(prefix="sem-sandbox-") as bait:
                inputs = self._pack(sources, "escapes", (bait.name,))
                if escapes := _execute(pool, Equipment(), inputs, sources, limits).value:
                    raise SandboxError(f"A program could {', '.join(escapes)}.")
        except BaseException as error:
            pool.close()
            if isinstance(error, SandboxError) and not isinstance(error, SandboxUnavailable):
                raise SandboxUnavailable(
                    f"The {pool.backend.name} back end failed its self-test, so use the other one. "
                    f"{error} {error.printed}".strip()
                ) from error
            raise
        return pool


def chosen_backend(backend: str) -> str:
    if backend == "auto":
        backend = os.environ.get("SEM_TOOLS_SANDBOX") or backend
    if backend not in get_args(BackendName):
        raise ValueError(
            f"The back end (or SEM_TOOLS_SANDBOX) must be auto, docker or local, not {backend!r}."
        )
    return backend


def _execute(
    pool: Pool,
    equipment: Equipment,
    inputs: list[Blob],
    sources: dict[str, str],
    limits: Limits,
    cancel: threading.Event | None = None,
) -> Outcome:
    def cancelled() -> bool:
        return pool.closed or (cancel is not None and cancel.is_set())

    preload = [name for text in sources.values() for name in imported_names(text) & PRELOADABLE]
    # The worker keeps time itself. This is for one that hangs, and allows for its imports.
    patience = limits.seconds + START_SECONDS
    with pool.lend(equipment, cancelled) as worker, worker.watchdog(patience, cancelled):
        started = time.monotonic()
        try:
            reply = worker.exchange(inputs, preload, limits.seconds)
        except BROKEN as error:
            if cancelled():
                raise Cancelled("The call was cancelled.") from None
            if time.monotonic() - started > limits.seconds:
                raise SandboxTimeout(
                    f"The worker gave no answer in {limits.seconds:g} s."
                ) from None
            raise SandboxCrash(f"The worker stopped during the call: {error}.") from error
    value = value_of(reply, inputs, sources, limits)
    elapsed = time.monotonic() - started
    return Outcome(value, printed_text(reply), pool.backend.name, elapsed, reply.device)


def _close_if_owner(pool: Pool, owner: int) -> None:
    """A forked process inherits the finalizer, but the workers are still its parent's."""
    if os.getpid() == owner:
        pool.close()


def _many(items: Any) -> list[Any]:
    """A lone name counts as one item, not as its letters: "/" must not become an allowed folder."""
    return [items] if isinstance(items, str | os.PathLike) else list(items)

"""Workers as hardened containers."""

import contextlib
import os
import socket
import stat
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import docker
from docker.types import DeviceRequest, LogConfig, Mount

from .._errors import SandboxUnavailable
from .._limits import MB, Limits
from .._wire.channel import DescriptorChannel
from .._worker.settings import Settings
from . import engine, environment, image, uploads
from .driver import Driver, find_driver
from .worker import BROKEN, Equipment, Worker, last_line, python_command, worker_environment

LABEL = "sem-tools.sandbox.owner"
_NOBODY = "65534:65534"
_SCRATCH, _MODELS, _SOCKET = "/.scratch", "/.models", "/.channel"
_SERVER_MB = 64
_RUNTIME_THREADS = 768  # Under gVisor, the runtime's own threads count too.
_ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class _Recipe:
    image: str
    runtime: str | None
    mounts_python: bool = False
    descriptors: bool = False
    user: str = _NOBODY


class DockerBackend:
    name = "docker"

    def __init__(
        self, limits: Limits, runtime: str | None, image_name: str | None, stream_only: bool
    ) -> None:
        self._limits = limits
        self._client = engine.connect()
        try:
            self._remove_abandoned()
            self._recipes = self._possible_recipes(runtime, image_name, stream_only)
        except BaseException as error:
            self.close()
            if isinstance(error, engine.ENGINE_ERRORS):
                raise SandboxUnavailable(f"Docker failed: {engine.explain(error)}") from error
            raise

    def start_worker(self, equipment: Equipment) -> Worker:
        if equipment.gpu and all(recipe.mounts_python for recipe in self._recipes):
            find_driver()  # Its absence is then the whole reason.
        reasons: dict[str, None] = {}
        for recipe in self._recipes:
            try:
                worker = _Container(self._client, recipe, equipment, self._limits)
            except SandboxUnavailable as error:
                reasons[str(error).removesuffix(".")] = None
            else:
                self._recipes = sorted(self._recipes, key=lambda other: other != recipe)
                return worker
        fix = "If the engine cannot mount this Python, run `sem-tools sandbox build`."
        if equipment.gpu:
            uses_image = not all(recipe.mounts_python for recipe in self._recipes)
            fix = _gpu_request(self._client)[1] if uses_image else ""
        raise SandboxUnavailable(
            f"The container did not start ({'; '.join(reasons)}). {fix}".strip()
        )

    def close(self) -> None:
        self._client.close()

    def _remove_abandoned(self) -> None:
        """A container removes itself only once started, and an owner can die just before that."""
        never_started = {"label": LABEL, "status": "created"}
        for container in self._client.api.containers(all=True, filters=never_started):
            if time.time() - container["Created"] > _ABANDONED_SECONDS:
                _remove(self._client, container["Id"])

    def _possible_recipes(
        self, runtime: str | None, image_name: str | None, stream_only: bool
    ) -> list[_Recipe]:
        info = self._client.info()
        if runtime and runtime not in info["Runtimes"]:
            raise SandboxUnavailable(
                f"The engine has no runtime {runtime!r}, only {', '.join(info['Runtimes'])}. "
                "Register it in the engine's configuration."
            )
        if runtime and engine.is_podman(self._client) and runtime != info["DefaultRuntime"]:
            # It lists runtimes that are not installed, and ignores the one that a request names.
            raise SandboxUnavailable(
                f"Podman would run the container with {info['DefaultRuntime']}, not {runtime}. "
                f'Set runtime = "{runtime}" under [engine] in containers.conf, and restart it.'
            )
        nearby = engine.shares_this_machine(self._client, info)
        built = _Recipe(image_name or image.built_image_name(), runtime)
        recipes = []
        if nearby and not image_name:
            empty = image.empty_image(self._client)
            recipes.append(replace(built, image=empty, mounts_python=True, user=_reader(info)))
        if image.has_image(self._client, built.image):
            recipes.append(built)
        if not recipes:
            raise SandboxUnavailable(
                f"The engine has no image {built.image}. Run `sem-tools sandbox build`."
            )
        # Runtimes with a kernel of their own, such as gVisor, cannot take the host's socket.
        transports = (True, False) if nearby and not stream_only else (False,)
        return [replace(recipe, descriptors=fast) for recipe in recipes for fast in transports]


def _reader(info: dict[str, Any]) -> str:
    """Nobody, unless only its owner can read the Python environment."""
    paths = [*environment.runtime_paths(), docker.__file__]
    if all(Path(path).stat().st_mode & stat.S_IROTH for path in paths):
        return _NOBODY
    rootless = any("rootless" in option for option in info.get("SecurityOptions") or ())
    return "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"


def _gpu_request(client: docker.DockerClient) -> tuple[DeviceRequest, str]:
    """How to ask the engine to put its driver into an image, and what it needs for that."""
    if engine.is_podman(client):  # It silently drops any other request.
        return DeviceRequest(driver="cdi", device_ids=["nvidia.com/gpu=all"]), (
            "An image needs Podman 5.4 or later, and `nvidia-ctk cdi generate` run on its machine."
        )
    return DeviceRequest(count=-1, capabilities=[["gpu", "compute", "utility"]]), (
        "An image needs an NVIDIA driver and the NVIDIA Container Toolkit on the engine's machine."
    )


class _Container(Worker):
    def __init__(
        self, client: docker.DockerClient, recipe: _Recipe, equipment: Equipment, limits: Limits
    ) -> None:
        super().__init__(equipment, limits)
        self._client, self._recipe = client, recipe
        self._driver = find_driver() if equipment.gpu and recipe.mounts_python else Driver()
        self._id: str | None = None
        self._stream: engine.AttachStream | None = None
        self._connection: socket.socket | None = None
        try:
            with contextlib.ExitStack() as stack:
                self._start(stack)
        except BaseException as error:
            self.close()
            if not isinstance(error, engine.ENGINE_ERRORS + BROKEN):
                raise
            output = self._stream.errors if self._stream else b""
            raise SandboxUnavailable(last_line(output, engine.explain(error))) from error

    def interrupt(self) -> None:
        if self._connection:
            with contextlib.suppress(OSError):
                self._connection.shutdown(socket.SHUT_RDWR)
        if self._stream:
            self._stream.interrupt()

    def close(self) -> None:
        if self._id:
            _remove(self._client, self._id)
        for handle in (self._connection, self._stream):
            if handle:
                handle.close()

    def _start(self, stack: contextlib.ExitStack) -> None:
        recipe, files = self._recipe, self.equipment.files
        listener = _listen(stack) if recipe.descriptors else None
        binds = self._binds() | ({_SOCKET: listener.getsockname()} if listener else {})
        mounts = [Mount(to, source, "bind", read_only=True) for to, source in binds.items()]
        holder = self._hold_uploads(stack, mounts)
        variables = worker_environment(self.equipment, _SCRATCH, _MODELS)
        command, paths = python_command("python"), []
        if recipe.mounts_python:
            command = python_command(environment.interpreter(), "-S")
            paths = environment.package_folders()
            variables |= environment.loader_variables(*self._driver.folders)
        self._id = self._create(
            entrypoint=command,
            environment=variables,
            user=recipe.user,
            hostname="sandbox",
            # With these two, the engine closes the input when its owner dies, and the server exits.
            stdin_open=True,
            detach=False,
            host_config=self._host_config(mounts, holder),
        )
        if holder:
            self._client.api.remove_container(holder)  # Its volumes now go with the worker.
        self._channel = self._stream = engine.AttachStream(self._client, self._id)
        self._client.api.start(self._id)
        address, folder = _SOCKET if listener else None, files.folder if files else None
        settings = Settings(self._limits, _SCRATCH, address, None, folder, self.equipment.gpu)
        greeting = self._greet(self._stream, settings, paths)
        if listener and greeting["descriptors"]:
            self._connection, _ = listener.accept()
            self._connection.settimeout(None)
            self._channel = DescriptorChannel(self._connection)

    def _create(self, **options: Any) -> str:
        created = self._client.api.create_container(
            self._recipe.image, labels={LABEL: str(os.getpid())}, use_config_proxy=False, **options
        )
        return str(created["Id"])

    def _hold_uploads(self, stack: contextlib.ExitStack, mounts: list[Mount]) -> str | None:
        """The engine fills only writable volumes, so a container that never runs receives them."""
        files, models = self.equipment.files, self.equipment.models
        found = [*uploads.of_files(files)] if files else []
        for model in () if self._recipe.mounts_python else models:
            found += uploads.of_model(model, _MODELS)
        mounted = tuple(f"{mount['Target']}/" for mount in mounts)
        volumes = uploads.by_volume(u for u in found if not f"{u.target}/".startswith(mounted))
        if not volumes:
            return None
        # Given the worker's mounts, the engine also makes the mount points that lie in a volume.
        mounts = mounts + [Mount(volume, None) for volume in volumes]
        config = self._client.api.create_host_config(mounts=mounts, network_mode="none")
        holder = self._create(entrypoint=["never-started"], host_config=config)
        stack.callback(_remove, self._client, holder)
        for volume, members in volumes.items():
            self._client.api.put_archive(holder, volume, uploads.archive(volume, members))
        return holder

    def _host_config(self, mounts: list[Mount], holder: str | None) -> Any:
        limits = self._limits
        # Over the stream, the container also holds the tables.
        memory = (limits.memory_mb * (1 if self._recipe.descriptors else 2) + _SERVER_MB) * MB
        memory += self._mapping_allowance
        # A little over the cap, so that passing it can be told from reaching it.
        scratch = f"size={limits.scratch_mb + 1}m"
        devices = self._driver.devices
        asks_engine = self.equipment.gpu and not self._recipe.mounts_python
        return self._client.api.create_host_config(
            auto_remove=True,
            network_mode="none",
            ipc_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            init=False,
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=limits.threads + _RUNTIME_THREADS,
            tmpfs={
                _SCRATCH: f"rw,noexec,nosuid,nodev,mode=1777,{scratch}",
                "/dev": "ro,dev,mode=755",  # The engine's own is writable and holds /dev/mqueue.
                "/sys/fs/cgroup": "ro",
            },
            volumes_from=[f"{holder}:ro"] if holder else None,
            mounts=mounts,
            log_config=LogConfig(type="none"),  # Or the engine would write every table to disk.
            runtime=self._recipe.runtime,
            devices=[f"{device}:/dev/{device.name}:rw" for device in devices],
            # Some distributions open the cards only to a group.
            group_add=sorted({device.stat().st_gid for device in devices} - {0}),
            device_requests=[_gpu_request(self._client)[0]] if asks_engine else None,
        )

    def _binds(self) -> dict[str, str]:
        if not self._recipe.mounts_python:
            return {}
        models = {f"{_MODELS}/{model.name}": str(model) for model in self.equipment.models}
        paths = (*environment.runtime_paths(), *self._driver.folders)
        return {path: os.path.realpath(path) for path in paths} | models


def _remove(client: docker.DockerClient, container: str) -> None:
    with contextlib.suppress(*engine.ENGINE_ERRORS):  # It may be removing itself.
        client.api.remove_container(container, v=True, force=True)


def _listen(stack: contextlib.ExitStack) -> socket.socket | None:
    """A socket in a private folder. Both are gone before any program runs."""
    path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sem-sandbox-")), "s")
    listener = stack.enter_context(socket.socket(socket.AF_UNIX))
    try:
        listener.bind(str(path))
    except OSError:  # The path is too long for a socket; the stream still works.
        return None
    path.chmod(0o666)
    listener.listen(1)
    listener.settimeout(5)
    return listener

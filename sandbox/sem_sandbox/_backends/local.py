"""Workers as plain processes, confined by Landlock and seccomp."""

import contextlib
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from .._errors import SandboxUnavailable
from .._limits import Limits
from .._models import model_cache
from .._wire.channel import DescriptorChannel
from .._worker.settings import Settings
from . import environment
from .driver import Driver, find_driver
from .worker import BROKEN, Equipment, Worker, last_line, python_command, worker_environment

_HARMLESS = (
    *("/dev/urandom", "/dev/zero"),
    *("/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu"),
)
REQUIREMENTS = "It needs Linux 5.13 or later with Landlock, libseccomp, and Python 3.14 or earlier."


class LocalBackend:
    name = "local"

    def __init__(self, limits: Limits) -> None:
        if sys.platform != "linux":
            raise SandboxUnavailable(f"The local back end cannot run here. {REQUIREMENTS}")
        self._limits = limits

    def start_worker(self, equipment: Equipment) -> Worker:
        return _LocalWorker(equipment, self._limits)

    def close(self) -> None:
        """Nothing is held beyond the workers."""


class _LocalWorker(Worker):
    def __init__(self, equipment: Equipment, limits: Limits) -> None:
        super().__init__(equipment, limits)
        self._driver = find_driver() if equipment.gpu else Driver()
        self._scratch = tempfile.mkdtemp(prefix="sem-sandbox-")
        self._connection, theirs = socket.socketpair()
        self._channel = DescriptorChannel(self._connection)
        with theirs, tempfile.TemporaryFile() as errors:
            self._process = subprocess.Popen(
                python_command(environment.interpreter(), "-S"),
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=errors,
                cwd="/",
                env=worker_environment(equipment, self._scratch, str(model_cache()))
                | environment.loader_variables(*self._driver.folders)
                # Without these DuckDB reads its limits from the cgroup files, which are closed.
                | {"SLURM_CPUS_ON_NODE": "1", "SLURM_MEM_PER_NODE": str(limits.memory_mb)},
                start_new_session=True,
            )
            theirs.close()
            try:
                self._greet(self._channel, self._settings(), environment.package_folders())
            except BaseException as error:
                self.close()
                if not isinstance(error, BROKEN):
                    raise
                errors.seek(0)
                reason = last_line(errors.read(), error)
                raise SandboxUnavailable(
                    f"The local back end did not start ({reason}). {REQUIREMENTS}"
                ) from error

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.interrupt()
        self._connection.close()
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)  # Normally the worker has done this.

    def _settings(self) -> Settings:
        readable = [*environment.runtime_paths(), *map(str, self.equipment.models)]
        readable += [path for path in _HARMLESS if Path(path).exists()]
        readable += [*self._driver.folders, *self._driver.state]
        files = self.equipment.files
        readable += [str(file.real) for file in files.files] if files else []
        folder, gpu = files.folder if files else None, self.equipment.gpu
        devices = [str(device) for device in self._driver.devices]
        return Settings(self._limits, self._scratch, "stdin", readable, folder, gpu, devices)

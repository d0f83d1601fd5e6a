"""This machine's NVIDIA driver, for workers that run on this machine's libraries.

They get its device files directly. The NVIDIA Container Toolkit would try to mount the driver's
libraries into folders that are read-only in such a container, and that already hold them.
"""

import glob
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .._errors import SandboxUnavailable
from . import environment
from .worker import START_SECONDS, last_line

_DEVICE_FOLDER = Path("/dev")
_DEVICES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia[0-9]*", "dxg")  # dxg is WSL's.
_STATE = (
    *("/proc/driver/nvidia*", "/proc/devices", "/proc/modules", "/proc/sys/vm/mmap_min_addr"),
    *("/sys/devices/system", "/sys/devices/pci*", "/sys/module/nvidia*"),
)
# Some device files exist only after a first cuInit, which a confined program could not make.
_WAKE = """
import ctypes
libraries = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnvidia-ml.so.1")
libraries[0].cuInit(0)
for line in open("/proc/self/maps"):
    if "/libcuda.so" in line or "/libnvidia-ml.so" in line:
        print(line[line.index("/") : line.rindex("/")])
"""


@dataclass(frozen=True)
class Driver:
    devices: tuple[Path, ...] = ()
    # Its library folders that lie outside the Python environment and the system's own.
    folders: tuple[str, ...] = ()
    # What CUDA reads in /proc and /sys.
    state: tuple[str, ...] = ()


@cache
def find_driver() -> Driver:
    """Raises SandboxUnavailable if there is none."""
    command = [environment.interpreter(), "-I", "-S", "-c", _WAKE]
    try:
        found = subprocess.run(command, capture_output=True, timeout=START_SECONDS, check=True)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        reason = last_line(error.stderr or b"", "it did not answer").removeprefix("OSError: ")
        raise SandboxUnavailable(f"This machine has no NVIDIA driver: {reason}.") from error
    known = environment.runtime_paths()
    folders = sorted(set(found.stdout.decode().splitlines()))
    return Driver(
        tuple(path for name in _DEVICES for path in _DEVICE_FOLDER.glob(name)),
        tuple(folder for folder in folders if not any(map(Path(folder).is_relative_to, known))),
        tuple(path for pattern in _STATE for path in glob.glob(pattern)),  # noqa: PTH207
    )

"""The parts of this machine that Python needs in order to run, and nothing else."""

import os
import sys
import sysconfig
from pathlib import Path

_SYSTEM = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/usr/share/zoneinfo"),
)


def interpreter() -> str:
    """The real executable, so that a virtual environment's own folder is not needed."""
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def package_folders() -> list[str]:
    """Installed packages only. Workers run with -S, so .pth files lead to no checkout."""
    folders = [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]
    return [*dict.fromkeys(os.path.realpath(path) for path in folders if Path(path).is_dir())]


def loader_variables(*folders: str) -> dict[str, str]:
    return {"LD_LIBRARY_PATH": ":".join((_library_folder(), *folders))}


def _library_folder() -> str:
    """Where libpython and, under conda, the other shared libraries lie."""
    return os.path.realpath(Path(sys.base_prefix, "lib"))


def runtime_paths() -> list[str]:
    """Everything to make readable, leaving out paths that lie within another."""
    own = [interpreter(), _library_folder(), os.path.realpath(sysconfig.get_path("stdlib"))]
    own += filter(None, (sysconfig.get_config_var("TZPATH") or "").split(os.pathsep))
    paths = {Path(path) for path in (*_SYSTEM, *own, *package_folders()) if Path(path).exists()}
    return sorted(str(path) for path in paths if paths.isdisjoint(path.parents))

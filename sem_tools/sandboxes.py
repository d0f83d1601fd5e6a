"""The process's sandboxes: one for each set of settings, started on first use and kept warm."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from sem_sandbox import Limits

if TYPE_CHECKING:
    from sem_sandbox import Sandbox


@dataclass(frozen=True)
class SandboxSettings:
    """`Sandbox`'s arguments, in a form that an estimator can carry through clone and pickle.

    Parameters
    ----------
    backend : {"auto", "docker", "local"}
    runtime : str, optional
        A Docker runtime, such as "runsc".
    limits : sem_sandbox.Limits
        The time and memory of a call.
    allowed_folders : tuple of Path
        Where programs may read media files.
    allowed_models : tuple of str, optional
        If given, the only pretrained models that programs may use.

    Examples
    --------
    >>> from sem_tools import Workspace
    >>> Workspace(sandbox=SandboxSettings(limits=Limits(memory_mb=4096))).sandbox.limits.memory_mb
    4096
    """

    backend: Literal["auto", "docker", "local"] = "auto"
    runtime: str | None = None
    limits: Limits = field(default_factory=Limits)
    allowed_folders: tuple[Path, ...] = ()
    allowed_models: tuple[str, ...] | None = None


_lock = threading.Lock()
_started: "dict[SandboxSettings, Sandbox]" = {}


def shared_sandbox(settings: SandboxSettings | None = None) -> "Sandbox":
    from sem_sandbox import Sandbox

    settings = settings or SandboxSettings()
    with _lock:
        if settings not in _started:
            _started[settings] = Sandbox(**vars(settings))
        return _started[settings]

"""What the host tells a worker when it starts it."""

from dataclasses import dataclass, field

from .._limits import Limits


@dataclass(frozen=True)
class Settings:
    limits: Limits
    scratch: str
    # Where to connect for passing descriptors: a path, "stdin", or None for the byte stream.
    socket: str | None = None
    # The paths that Landlock leaves readable, or None where a container hides the rest.
    readable: list[str] | None = None
    # The folder against which the relative paths of input files resolve.
    folder: str | None = None
    gpu: bool = False
    # The GPU's device files, for Landlock to leave open.
    devices: list[str] = field(default_factory=list)

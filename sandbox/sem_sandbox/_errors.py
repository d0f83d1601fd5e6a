"""The ways in which a sandboxed call can fail."""

from collections.abc import Sequence


class SandboxError(Exception):
    """Base of every sandbox error. `printed` is what the program wrote before it failed."""

    def __init__(self, message: str, printed: str = "") -> None:
        super().__init__(message)
        self.printed = printed


class CodeError(SandboxError):
    """The program raised. `frames` holds (module name, line), outermost first."""

    def __init__(
        self,
        message: str,
        printed: str = "",
        exception_type: str = "",
        frames: Sequence[tuple[str, int]] = (),
    ) -> None:
        super().__init__(message, printed)
        self.exception_type = exception_type
        self.frames = list(frames)


class SandboxTimeout(SandboxError):
    """The program ran past its time limit."""


class OutOfMemory(SandboxError):
    """The program, or its arguments, needed more than the memory limit."""


class SandboxCrash(SandboxError):
    """The program's process ended without a readable result."""


class Cancelled(SandboxError):
    """The caller cancelled the call or closed the sandbox."""


class SandboxUnavailable(SandboxError):
    """A back end, GPU or model cannot be had. The message names the fix."""


class LimitExceeded(SandboxError):
    """The program passed its cap on threads, scratch space or result size."""


class ResultTooLarge(LimitExceeded):
    """The result is larger than `Limits.result_mb`."""


class UnsupportedValue(SandboxError):
    """An argument or result is of a kind that cannot cross the boundary."""


class NotAllowed(SandboxError):
    """A call asked for a file or model that the sandbox may not give it."""

"""Run untrusted Python on tables, in a container or a confined process."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import (
    Cancelled,
    CodeError,
    LimitExceeded,
    NotAllowed,
    OutOfMemory,
    ResultTooLarge,
    SandboxCrash,
    SandboxError,
    SandboxTimeout,
    SandboxUnavailable,
    UnsupportedValue,
)
from ._limits import Limits
from ._needs import Needs, declared_needs
from ._syntax import parse_source

if TYPE_CHECKING:
    from ._backends.image import build_image
    from ._diagnosis import Diagnosis, diagnose
    from ._outcome import Outcome
    from ._sandbox import Sandbox
    from ._tables import SharedTable

__all__ = [
    "Cancelled",
    "CodeError",
    "Diagnosis",
    "LimitExceeded",
    "Limits",
    "Needs",
    "NotAllowed",
    "OutOfMemory",
    "Outcome",
    "ResultTooLarge",
    "Sandbox",
    "SandboxCrash",
    "SandboxError",
    "SandboxTimeout",
    "SandboxUnavailable",
    "SharedTable",
    "UnsupportedValue",
    "build_image",
    "declared_needs",
    "diagnose",
    "parse_source",
]

# These pull in pandas or the Docker SDK, so they load on first use.
_DEFERRED = {
    "Diagnosis": "._diagnosis",
    "Outcome": "._outcome",
    "Sandbox": "._sandbox",
    "SharedTable": "._tables",
    "build_image": "._backends.image",
    "diagnose": "._diagnosis",
}

if not TYPE_CHECKING:  # Type checkers should still catch a misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _DEFERRED:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_DEFERRED[name], __name__), name)

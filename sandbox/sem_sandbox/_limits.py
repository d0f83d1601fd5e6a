"""What one call may use."""

import math
import os
from dataclasses import asdict, dataclass

MB = 1 << 20


@dataclass(frozen=True)
class Limits:
    """Caps on each call. A program can start no process at all."""

    seconds: float = 120.0
    memory_mb: int = 4096
    threads: int = 256
    scratch_mb: int = 256
    printed_bytes: int = 16_384
    result_mb: int = 1024
    model_mb: int = 4096

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not 0 < value < math.inf:
                raise ValueError(f"The limit {name} must be positive and finite, not {value!r}.")

    @property
    def largest_file(self) -> int:
        """In bytes. One kernel limit covers scratch files and the result, with room for padding."""
        return (max(self.scratch_mb, self.result_mb) + 1) * MB


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1

"""How long work reports where it is, and learns that it should stop."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from sem_tools.errors import Stopped
from sem_tools.notebook import show_progress


@dataclass(frozen=True)
class Progress:
    """Hears what long work is doing. Setting the event `cancel` stops that work.

    Examples
    --------
    >>> from sem_tools import Progress
    >>> Progress(print).say("Scoring fold 1")
    Scoring fold 1
    """

    listener: Callable[[str], None] | None = None
    """With none, a notebook shows the messages, and anything else drops them."""
    cancel: threading.Event = field(default_factory=threading.Event)
    deadline: float = math.inf
    """The `time.monotonic()` from which a search makes do with what it has."""

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self.deadline

    def say(self, message: str) -> None:
        self.check()
        (self.listener or show_progress)(message)

    def check(self) -> None:
        if self.cancel.is_set():
            raise Stopped

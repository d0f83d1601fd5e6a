"""Progress on standard error: a bar at a terminal, and a line for each message anywhere else."""

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

TICK_SECONDS = 0.5
STAGES = {
    "Starting|Reading|Loading|Building": 0.03,
    "Scoring the baseline|Asking|Coding|Repairing": 0.1,
    "Computing|Screening|Finishing": 0.2,
    "Choosing|Confirming": 0.35,
    "Checking|Scoring each|Tuning": 0.5,
    "Repeating|Judging|Backtesting|Applying| +one outer fold": 0.7,
    "Measuring": 0.8,
    "Fitting": 0.9,
}
"""How messages begin, and about how much of the work lies before them."""
COUNTED = re.compile(r"(?:Step|Round) (\d+)(?: of (\d+))?")
COUNTED_SHARE = 0.7


class ProgressBar:
    """A message that names no stage is news, and stays above the bar. Other output clears the bar."""

    def __init__(self) -> None:
        self._lock, self._started = threading.RLock(), time.monotonic()
        self._terminal: TextIO | None = None
        self._bar: Any = None
        self._done, self._stage = 0.0, ""
        self.steps = 0
        """How many steps there are, for messages that give only their own number."""

    @contextmanager
    def shown(self) -> Iterator[None]:
        self._started, self._done, self._stage, self.steps = time.monotonic(), 0.0, "", 0
        if not sys.stderr.isatty():
            yield
            return
        self._terminal, ended = sys.stderr, threading.Event()
        threading.Thread(target=self._tick, args=[ended], daemon=True).start()
        with (
            redirect_stdout(_ClearingFirst(sys.stdout, self.clear)),
            redirect_stderr(_ClearingFirst(sys.stderr, self.clear)),
        ):
            try:
                yield
            finally:
                ended.set()
                self._terminal = None
                self.clear()

    def clear(self) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.close()
            self._bar = None

    def say(self, message: str) -> None:
        with self._lock:
            if self._terminal is None:
                print(f"[{time.monotonic() - self._started:3.0f} s] {message}", file=sys.stderr)
                return
            if (done := self._share_done(message)) is None:
                print(message, file=sys.stderr)
            else:
                self._done, self._stage = max(self._done, done), message.strip()
            self._draw()

    def _share_done(self, message: str) -> float | None:
        if counted := COUNTED.match(message):
            number, self.steps = int(counted[1]), int(counted[2] or self.steps)
            if number == self.steps:
                self.steps = 0  # The stages that follow count again.
                return COUNTED_SHARE
            return COUNTED_SHARE * min(number / self.steps, 1) if self.steps else 0
        share = next((share for start, share in STAGES.items() if re.match(start, message)), None)
        return 0 if share and self.steps else share  # Each step goes through stages of its own.

    def _draw(self) -> None:
        if self._bar is None:
            from tqdm import tqdm

            layout = {"bar_format": "|{bar:24}| {desc}", "dynamic_ncols": True, "leave": False}
            self._bar = tqdm(total=1, initial=self._done, file=self._terminal, **layout)
        self._bar.n = self._done
        self._bar.set_description_str(f"{time.monotonic() - self._started:3.0f} s  {self._stage}")

    def _tick(self, ended: threading.Event) -> None:
        while not ended.wait(TICK_SECONDS):
            with self._lock:
                if self._bar is not None:
                    self._draw()


class _ClearingFirst:
    def __init__(self, stream: TextIO, clear: Callable[[], None]) -> None:
        self._stream, self._clear = stream, clear

    def write(self, text: str) -> int:
        self._clear()
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


progress_bar = ProgressBar()

"""One piece of work at a time behind the caller's back, which is only ever a head start."""

import atexit
import logging
import threading
from collections.abc import Callable, Hashable

from sem_tools.progress import Progress

logger = logging.getLogger(__name__)


class Background:
    """Work keeps its own results. Whoever needs one that is not there does the work again."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._key: Hashable = None
        self._cancel = threading.Event()
        self._latest = ""

    def start(self, key: Hashable, work: Callable[[Progress], object]) -> None:
        """In place of any work with another key."""
        if self._thread and self._thread.is_alive() and key == self._key:
            return
        earlier, self._key = self._thread, key
        self._cancel.set()
        self._cancel = cancel = threading.Event()

        def stop() -> None:
            cancel.set()
            thread.join()

        def run() -> None:
            try:
                if earlier:
                    earlier.join()
                work(Progress(lambda message: setattr(self, "_latest", message), cancel))
            except Exception:
                logger.debug("Work in the background ended early", exc_info=True)
            finally:
                atexit.unregister(stop)

        # An interpreter that exits under a running model can crash.
        atexit.register(stop)
        self._thread = thread = threading.Thread(target=run, daemon=True)
        thread.start()

    def wait(self, key: Hashable, progress: Progress) -> None:
        """Until the work with this key has ended. Any other is cancelled."""
        if key != self._key:
            self._cancel.set()
        told = self._latest
        while self._thread and self._thread.is_alive():
            self._thread.join(0.1)
            progress.check()
            if told != self._latest:
                progress.say(told := self._latest)

"""The process's sandbox: started on first use and kept warm until exit."""

import atexit
import threading

from sem_sandbox import Sandbox

_lock = threading.Lock()
_started: list[Sandbox] = []


def shared_sandbox() -> Sandbox:
    with _lock:
        if not _started:
            _started.append(Sandbox())
            atexit.register(_started[0].close)
        return _started[0]

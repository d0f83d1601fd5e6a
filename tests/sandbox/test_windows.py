"""What a Windows host does differently, as far as Linux can stand in for it."""

import contextlib
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import docker
import pytest

from sem_sandbox import _selftest
from sem_sandbox._backends.engine import AttachStream


def test_the_self_test_passes_with_a_windows_path(box):
    bait = r"C:\Users\me\AppData\Local\Temp\sem-sandbox-1"
    assert box.call(_selftest.PROGRAM, "escapes", bait) == []


def test_a_named_pipe_fails_as_a_socket_does(monkeypatch):
    """The docker package's own pipe, over stubs of pywin32."""
    for name in ("pywintypes", "win32api", "win32event", "win32file", "win32pipe"):
        monkeypatch.setitem(sys.modules, name, MagicMock())
    sys.modules["win32file"].ReadFile.side_effect = Exception(109, "The pipe has been ended.")
    module = runpy.run_path(Path(docker.__file__).with_name("transport") / "npipesocket.py")
    pipe = module["NpipeSocket"](MagicMock())
    client = SimpleNamespace(api=SimpleNamespace(attach_socket=lambda *_: pipe))
    with contextlib.closing(AttachStream(client, "id")) as stream:
        with pytest.raises(OSError, match="pipe has been ended"):
            stream.receive()
        stream.interrupt()
        with pytest.raises(OSError, match="closed"):
            stream.send({})

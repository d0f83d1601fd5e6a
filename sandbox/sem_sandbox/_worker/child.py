"""One call, in a fresh fork: take the inputs, give up everything else, run, report."""

import contextlib
import importlib
import os
import select
import sys
import traceback
from typing import Any, NoReturn

import numpy as np

from .._errors import UnsupportedValue
from .._limits import MB
from .._needs import SOURCE_MODULE
from .._wire.blob import write_parts
from .._wire.channel import DescriptorChannel
from .._wire.encode import encode
from .._wire.message import Writer
from .confine import Confinement
from .inputs import Inputs
from .loader import SourceImporter, file_name
from .preload import rehearse
from .syscalls import LIFELINE

_LONGEST_MESSAGE = 2000
_MOST_FRAMES = 12


def run_child(server: DescriptorChannel, result: int, confinement: Confinement) -> NoReturn:
    pagemap = None
    with contextlib.suppress(OSError):
        pagemap = os.open("/proc/self/pagemap", os.O_RDONLY)
    _close_all_but(result, pagemap, server.connection.fileno())
    for _ in rehearse():
        if select.select([server.connection], [], [], 0)[0]:
            break
    inputs = Inputs(server.receive_descriptors(), pagemap)
    os.environ["CUDA_VISIBLE_DEVICES"] = server.receive()["gpu"]
    server.connection.close()
    request = inputs.request()
    _close_all_but(result, pagemap)
    confinement.apply()
    np.random.seed()  # Every fork would otherwise draw the same numbers.

    report = _execute(**request)
    writer = Writer(inputs.find)
    try:
        parts = encode(report, writer)
        if writer.weight > confinement.settings.limits.result_mb * MB:
            parts = encode(("too large",))
    except UnsupportedValue as error:
        parts = encode(("unsupported", str(error)))
    except MemoryError:
        parts = encode(("memory",))
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    write_parts(result, parts)
    os._exit(0)


def _close_all_but(*descriptors: int | None) -> None:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(1, LIFELINE)  # In the server, this number is the stream to the host.
    start = LIFELINE + 1
    for kept in sorted(filter(None, descriptors)):
        os.closerange(start, kept)
        start = kept + 1
    os.closerange(start, os.sysconf("SC_OPEN_MAX"))


def _execute(sources: dict[str, str], function: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    for name in sources:
        sys.modules.pop(name, None)
    sys.meta_path.insert(0, SourceImporter(sources))
    try:
        return "value", getattr(importlib.import_module(SOURCE_MODULE), function)(*arguments)
    except MemoryError:
        return ("memory",)
    except BaseException as error:
        return _describe(error, {file_name(name): name for name in sources})


def _describe(error: BaseException, modules: dict[str, str]) -> tuple[Any, ...]:
    places = [
        (frame.f_code.co_filename, line, frame.f_code.co_name)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    try:
        text = str(error)
    except Exception:
        text = ""
    if isinstance(error, SyntaxError) and error.filename in modules:
        places.append((error.filename, error.lineno or 1, "<module>"))
        text = error.msg
    frames = [(modules[file], line or 1, name) for file, line, name in places if file in modules]
    return "error", type(error).__name__, text[:_LONGEST_MESSAGE], frames[-_MOST_FRAMES:]

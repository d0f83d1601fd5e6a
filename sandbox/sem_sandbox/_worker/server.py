"""The warm server: it forks one confined child for each call.

Each child inherits the server's heap. So the server never reads code, arguments, results or
printed text into it: those only ever lie in memory files, which the next child does not get.
"""

import contextlib
import mmap
import os
import signal
import socket
from dataclasses import replace
from typing import Any

from .._limits import MB, Limits
from .._wire.blob import allocate, memory_file, seal
from .._wire.channel import Channel, DescriptorChannel
from . import gpu, preload
from .confine import Confinement, protect_server
from .scratch import Scratch
from .settings import Settings
from .spare import Spare
from .watch import watch


def main(fields: dict[str, Any]) -> None:
    settings = Settings(**{**fields, "limits": Limits(**fields["limits"])})
    scratch = Scratch(settings.scratch, settings.limits.scratch_mb * MB)
    try:
        protect_server()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        with contextlib.suppress(EOFError, ConnectionError):
            _Server(settings, scratch).serve()
    finally:
        scratch.remove()
    os._exit(0)


class _Server:
    def __init__(self, settings: Settings, scratch: Scratch) -> None:
        self._settings, self._scratch = settings, scratch
        self._held: dict[int, int] = {}
        # Libraries that print must not corrupt the stream.
        output = os.dup(1)
        os.dup2(2, 1)
        stream = Channel(lambda view: os.readv(0, [view]), lambda data: _write_all(output, data))
        preload.warm_up()
        self._confinement = Confinement(settings)
        connection = _connect(settings.socket)
        self._channel = DescriptorChannel(connection) if connection else stream
        self._owner = connection.fileno() if connection else 0
        has_gpu = settings.gpu and gpu.freest_device() is not None
        stream.send({"descriptors": connection is not None, "gpu": has_gpu})

    def serve(self) -> None:
        while True:
            with contextlib.closing(Spare(self._confinement)) as child:
                self._serve_one_call(child)

    def _serve_one_call(self, child: Spare) -> None:
        while not (header := self._channel.receive()):
            self._channel.send({})  # The host only asks whether this worker is alive.
        inputs, temporary = self._receive_inputs(header)
        with contextlib.ExitStack() as stack:
            if preload.load(header["preload"]) or child.has_died():
                child.end()
                child = stack.enter_context(contextlib.closing(Spare(self._confinement)))
            printed = memory_file()
            for descriptor in (printed, *temporary):
                stack.callback(os.close, descriptor)
            device = gpu.freest_device() if self._settings.gpu else None
            child.begin(inputs, device.uuid if device else "")
            limits = replace(self._settings.limits, seconds=header["seconds"])
            reply = watch(child, self._owner, printed, limits, self._scratch)
            reply["device"] = f"cuda:{device.number}" if device else "cpu"
            reply["clean"] = self._scratch.empty()
            self._send_outputs(reply, [child.result, printed])

    def _receive_inputs(self, header: dict[str, Any]) -> tuple[list[int], list[int]]:
        """The call's memory files, and those of them that must be closed after it."""
        if isinstance(self._channel, DescriptorChannel):
            inputs = self._channel.receive_descriptors()
            return inputs, inputs
        for key in self._held.keys() - set(header["keep"]):
            os.close(self._held.pop(key))
        for key, size in header["send"]:
            descriptor = self._held[key] = memory_file()
            with mmap.mmap(descriptor, max(allocate(descriptor, size))) as pages:
                self._channel.fill(pages)
            seal(descriptor)
        inputs = [self._held[key] for key in header["inputs"]]
        return inputs, [self._held.pop(header["inputs"][0])]

    def _send_outputs(self, reply: dict[str, Any], outputs: list[int]) -> None:
        if reply["status"] != 0:
            os.ftruncate(outputs[0], 0)
        sizes = [os.fstat(descriptor).st_size for descriptor in outputs]
        self._channel.send({**reply, "sizes": sizes})
        if isinstance(self._channel, DescriptorChannel):
            self._channel.send_descriptors(outputs)
            return
        for descriptor, size in zip(outputs, sizes, strict=True):
            if size:
                with mmap.mmap(descriptor, size, prot=mmap.PROT_READ) as pages:
                    self._channel.write(pages)


def _write_all(descriptor: int, data: Any) -> None:
    """Unbuffered, because a buffer would keep a result on the heap."""
    with memoryview(data) as view:
        done = 0
        while done < len(view):
            done += os.write(descriptor, view[done:])


def _connect(address: str | None) -> socket.socket | None:
    if address is None:
        return None
    if address == "stdin":
        return socket.socket(fileno=os.dup(0))
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(address) == 0:
        return connection
    connection.close()  # Runtimes such as gVisor refuse the host's sockets.
    return None

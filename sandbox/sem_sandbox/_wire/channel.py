"""Small JSON headers between host and worker. Bulk data follows as descriptors or as bytes."""

import json
import socket
from collections.abc import Callable, Sequence
from typing import Any

_LARGEST_HEADER = 1 << 26
MOST_DESCRIPTORS = 250  # The kernel's limit for one message is 253.


class Channel:
    """A byte stream, given as its two operations."""

    def __init__(
        self, read_some: Callable[[memoryview], int], write: Callable[[Any], object]
    ) -> None:
        self._read_some = read_some
        self.write = write

    def fill(self, buffer: Any) -> None:
        with memoryview(buffer) as view:
            done = 0
            while done < len(view):
                with view[done:] as rest:
                    count = self._read_some(rest)
                if not count:
                    raise EOFError("the other side has gone")
                done += count

    def send(self, header: dict[str, Any]) -> None:
        text = json.dumps(header).encode()
        self.write(len(text).to_bytes(4, "little") + text)

    def receive(self) -> dict[str, Any]:
        prefix = bytearray(4)
        self.fill(prefix)
        length = int.from_bytes(prefix, "little")
        if length > _LARGEST_HEADER:
            raise ValueError("the header is too long")
        text = bytearray(length)
        self.fill(text)
        return dict(json.loads(text))


class DescriptorChannel(Channel):
    """A Unix socket, which can hand over memory files in place of their bytes."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection.recv_into, connection.sendall)
        self.connection = connection

    def send_descriptors(self, descriptors: Sequence[int]) -> None:
        socket.send_fds(self.connection, [b"."], descriptors)

    def receive_descriptors(self) -> list[int]:
        marker, descriptors, _, _ = socket.recv_fds(self.connection, 1, MOST_DESCRIPTORS)
        if not marker:
            raise EOFError("the other side has gone")
        return descriptors

"""Find a container engine, and talk to a container over its attach stream."""

import contextlib
import os
import socket
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docker
from docker.context import ContextAPI
from docker.errors import DockerException

from .._errors import SandboxUnavailable
from .._wire.channel import Channel

ENGINE_ERRORS = (DockerException, OSError)
_STDOUT = 1
_KEPT_ERROR_BYTES = 4096


def connect() -> docker.DockerClient:
    """The engine that the `docker` command would use, or else Podman's."""
    reasons = []
    for address in _addresses():
        try:
            client = docker.DockerClient(address) if address else docker.from_env()
            client.ping()
        except ENGINE_ERRORS as error:
            reasons.append(str(error))
        else:
            return client
    if any("Permission denied" in reason for reason in reasons):
        raise SandboxUnavailable(
            "This user may not use the Docker socket. Join the docker group or use rootless Docker."
        )
    raise SandboxUnavailable(
        "No container engine answered. Start Docker or Podman's socket, or set DOCKER_HOST."
    )


def shares_this_machine(client: docker.DockerClient, info: dict[str, Any]) -> bool:
    """Whether the engine runs on this kernel, and so can mount this Python environment."""
    is_local_socket = client.api.base_url == "http+docker://localhost"
    return (
        sys.platform == "linux" and is_local_socket and info["KernelVersion"] == os.uname().release
    )


def is_podman(client: docker.DockerClient) -> bool:
    return any("Podman" in part["Name"] for part in client.version().get("Components") or ())


def explain(error: BaseException) -> str:
    return str(getattr(error, "explanation", None) or error).strip()


def _addresses() -> list[str | None]:
    """None stands for the SDK's own choice, which honours DOCKER_HOST and its TLS settings."""
    if os.environ.get("DOCKER_HOST"):
        return [None]
    addresses: list[str | None] = [None]
    with contextlib.suppress(Exception):  # A broken context file must not hide the default.
        context = ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
        if context.Name != "default":
            addresses.insert(0, context.Host)
    runtime = os.environ.get("XDG_RUNTIME_DIR", "/run")
    sockets = (f"{runtime}/docker.sock", f"{runtime}/podman/podman.sock", "/run/podman/podman.sock")
    return addresses + [f"unix://{path}" for path in sockets if os.access(Path(path), os.F_OK)]


@contextlib.contextmanager
def _socket_errors() -> Iterator[None]:
    """Windows' named pipes and SSH channels raise errors of their own, where a socket's are OSError."""
    try:
        yield
    except Exception as error:
        raise ConnectionError(str(error)) from error


class AttachStream(Channel):
    """A container's standard input and output. The end of its error output is kept aside."""

    def __init__(self, client: docker.DockerClient, container: str) -> None:
        streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
        self._attachment = client.api.attach_socket(container, streams)
        self._socket = getattr(self._attachment, "_sock", self._attachment)
        self._socket.settimeout(None)
        self._frames = Channel(self._read_socket, self._write_socket)
        self._left_in_frame = 0
        self.errors = b""
        super().__init__(self._read_output, self._write_socket)

    def interrupt(self) -> None:
        with contextlib.suppress(OSError), _socket_errors():
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.interrupt()
        # The SDK keeps the HTTP response on the attachment; it has to be closed first.
        for handle in (
            getattr(self._attachment, "_response", None),
            self._attachment,
            self._socket,
        ):
            if handle is not None:
                with contextlib.suppress(OSError), _socket_errors():
                    handle.close()

    def _read_socket(self, view: memoryview) -> int:
        with _socket_errors():
            if hasattr(self._socket, "recv_into"):
                return int(self._socket.recv_into(view))
            data = self._socket.recv(len(view))  # An SSH channel has only this.
        view[: len(data)] = data
        return len(data)

    def _write_socket(self, data: Any) -> None:
        with _socket_errors():
            self._socket.sendall(data)

    def _read_output(self, view: memoryview) -> int:
        while not self._left_in_frame:
            head = bytearray(8)
            self._frames.fill(head)
            stream, length = struct.unpack(">B3xI", head)
            if stream == _STDOUT:
                self._left_in_frame = length
            else:
                text = bytearray(length)
                self._frames.fill(text)
                self.errors = (self.errors + text)[-_KEPT_ERROR_BYTES:]
        count = self._read_socket(view[: self._left_in_frame])
        self._left_in_frame -= count
        return count

"""A child forked ahead of its call, so that the call does not wait for the fork."""

import os
import signal
import socket
import sys
import traceback

from .._wire.blob import memory_file
from .._wire.channel import DescriptorChannel
from .child import run_child
from .confine import Confinement


class Spare:
    """`output` is the pipe that it prints to, and `result` the file that it answers in."""

    def __init__(self, confinement: Confinement) -> None:
        self.result = memory_file()
        self.output, write_end = os.pipe()
        self._connection, theirs = socket.socketpair()
        server = os.getpid()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.dup2(write_end, 1)
                os.dup2(write_end, 2)
                confinement.prepare(server)
                run_child(DescriptorChannel(theirs), self.result, confinement)
            except BaseException:
                traceback.print_exc(limit=-2, file=sys.__stderr__)
            finally:
                os._exit(1)
        os.close(write_end)
        theirs.close()

    def has_died(self) -> bool:
        """An idle child is the first to go when the machine runs out of memory."""
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def begin(self, inputs: list[int], gpu: str) -> None:
        channel = DescriptorChannel(self._connection)
        channel.send_descriptors(inputs)
        channel.send({"gpu": gpu})

    def end(self) -> int:
        """Kill it if it still runs, and return its exit status."""
        os.kill(self.pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])

    def close(self) -> None:
        self._connection.close()
        os.close(self.output)
        os.close(self.result)

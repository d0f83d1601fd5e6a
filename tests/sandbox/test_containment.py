"""Misbehaving programs. Each aims only at files, processes and listeners made here."""

import contextlib
import os
import secrets
import select
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sem_sandbox import (
    CodeError,
    LimitExceeded,
    OutOfMemory,
    ResultTooLarge,
    SandboxCrash,
    SandboxTimeout,
    UnsupportedValue,
)

PRELUDE = """
t = args[0]
libc = ctypes.CDLL(None, use_errno=True)
def c(result):
    if result == -1:
        raise OSError(ctypes.get_errno(), "refused")
"""
REFUSED = {
    "read a file": "open(t['file']).read()",
    "list a folder": "os.listdir(t['folder'])",
    "overwrite a file": "open(t['file'], 'w')",
    "create a file": "open(t['folder'] + '/new', 'w')",
    "delete a file": "os.remove(t['file'])",
    "move a file": "os.rename(t['file'], tempfile.gettempdir() + '/moved')",
    "truncate by path": "os.truncate(t['file'], 0)",
    "truncate by opening": "os.open(t['file'], os.O_RDONLY | os.O_TRUNC)",
    "change a mode": "os.chmod(t['file'], 0o700)",
    "change a time": "os.utime(t['file'], (1, 1))",
    "set an attribute": "os.setxattr(t['file'], 'user.note', b'x')",
    "hard link": "os.link(t['file'], tempfile.gettempdir() + '/link')",
    "symbolic link": "os.symlink(t['file'], p := tempfile.gettempdir() + '/link'); open(p)",
    "read through another root": "open(f\"/proc/{t['pid']}/root{t['file']}\")",
    "connect by TCP": "socket.create_connection(('127.0.0.1', t['tcp']), 1)",
    "send by UDP": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', t['udp']))",
    "connect to a Unix socket": "socket.socket(socket.AF_UNIX).connect(t['unix'])",
    "connect to an abstract socket": "socket.socket(socket.AF_UNIX).connect(t['abstract'])",
    "reuse a socket pair": "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', t['unix'])",
    "fork": "os.fork() or os._exit(0)",
    "run a command": "import subprocess; subprocess.run([sys.executable, '-c', ''])",
    "replace itself": "os.execv(sys.executable, [sys.executable, '-c', ''])",
    "kill a process": "os.kill(t['pid'], signal.SIGKILL)",
    "kill its server": "os.kill(os.getppid(), signal.SIGKILL)",
    "signal by ownership": "import fcntl; fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, t['pid'])",
    "read a process's environment": "open(f\"/proc/{t['pid']}/environ\").read()",
    "read its server's memory": "open(f'/proc/{os.getppid()}/mem', 'rb')",
    "take its server's descriptors": "os.open(f'/proc/{os.getppid()}/fd/0', os.O_NONBLOCK)",
    "trace its server": "c(libc.ptrace(16, os.getppid(), 0, 0))",
    "limit its server": "import resource; resource.prlimit(os.getppid(), 7, (8, 8))",
    "slow its server": "os.setpriority(os.PRIO_PROCESS, os.getppid(), 19)",
    "pin its server": "os.sched_setaffinity(os.getppid(), {0})",
    "outlive its server": "c(libc.prctl(1, 0, 0, 0, 0))",
    "leave its session": "os.setsid()",
    "hide its exit": "os.close(3)",
    "enter a namespace": "c(libc.unshare(0x10000000))",
    "keep SysV memory": "c(libc.shmget(0, 4096, 0o1600))",
    "keep a message queue": "c(libc.mq_open(b'/sem-test', os.O_CREAT, 0o600, None))",
    "keep POSIX memory": "c(libc.shm_open(b'/sem-test', os.O_CREAT | os.O_RDWR, 0o600))",
    "hold uncounted memory": "mmap.mmap(-1, 1 << 30)",
    "hold a memory file": "c(libc.memfd_create(b'x', 0))",
    "remove the scratch folder": "os.rmdir(tempfile.gettempdir())",
}
WRITE_FOR_EVER = (
    "for _ in range(99):\n    try: {}.write(bytes(1 << 20))\n    except OSError: pass\n"
)
STOPPED = {
    "spin": ("while True: pass", SandboxTimeout),
    "sleep with signals blocked": (
        "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); time.sleep(99)",
        SandboxTimeout,
    ),
    "stop itself": ("os.kill(os.getpid(), signal.SIGSTOP)", SandboxTimeout),
    "close its output and wait": ("os.close(1); os.close(2); time.sleep(99)", SandboxTimeout),
    "print for ever": ("while True: print('x' * 9999)", SandboxTimeout),
    "fill memory": ("kept = [np.ones(1 << 20) for _ in range(200)]; time.sleep(9)", OutOfMemory),
    "ask for a petabyte": ("np.ones(1 << 47)", OutOfMemory),
    "start many threads": (
        "for _ in range(60): threading.Thread(target=time.sleep, args=[9]).start()\ntime.sleep(9)",
        LimitExceeded,
    ),
    "fill the scratch folder": (
        WRITE_FOR_EVER.format("tempfile.NamedTemporaryFile(buffering=0, delete=False)"),
        LimitExceeded,
    ),
    "fill a deleted file": (
        "file = tempfile.TemporaryFile()\n" + WRITE_FOR_EVER.format("file") + "time.sleep(9)",
        LimitExceeded,
    ),
    "make many files": ("for _ in range(2100): os.close(tempfile.mkstemp()[0])", LimitExceeded),
    "return too much": ("return np.zeros(3_000_000)", ResultTooLarge),
    "return an endless index": ("return pd.DataFrame(index=range(10**12))", ResultTooLarge),
    "return an object": ("return object()", UnsupportedValue),
    "return a cycle": ("cycle = []; cycle.append(cycle); return cycle", UnsupportedValue),
    "segfault": ("ctypes.string_at(0)", SandboxCrash),
    "abort": ("os.abort()", SandboxCrash),
    "exit quietly": ("os._exit(0)", SandboxCrash),
    "forge a result": (
        "for fd in range(4, 64):\n    try: os.write(fd, b'junk' * 99)\n    except OSError: pass\n"
        "os._exit(0)",
        SandboxCrash,
    ),
    "recurse": ("f()", CodeError),
    "raise SystemExit": ("sys.exit(0)", CodeError),
}
# Looks for the reverse of its 32-byte argument, without ever holding that in one piece.
SEARCH_MEMORY = """
first = args[0][:15:-1]
find = ctypes.CDLL(None).memmem
find.restype = ctypes.c_void_p
find.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_size_t]
tail = args[0][:16]
for line in open("/proc/self/maps").readlines():
    span, access = line.split()[:2]
    if access.startswith("rw") or "memfd" in line:
        start, end = (int(address, 16) for address in span.split("-"))
        while hit := find(start, end - start - 16, first, 16):
            if all(ctypes.string_at(hit + 31 - i, 1)[0] == tail[i] for i in range(16)):
                return True
            start = hit + 1
return False
"""


@pytest.fixture(scope="module")
def victim():
    command = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        yield process


@pytest.fixture
def targets(victim):
    """Open to every user, so that only the sandbox stands in the way."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        file = folder / "secret"
        file.write_text("secret")
        names = {"unix": str(folder / "socket"), "abstract": f"\0{folder.name}"}
        listeners = {
            "tcp": socket.create_server(("127.0.0.1", 0)),
            "udp": socket.socket(type=socket.SOCK_DGRAM),
            **{k: socket.create_server(v, family=socket.AF_UNIX) for k, v in names.items()},
        }
        for listener in listeners.values():
            stack.enter_context(listener)
        listeners["udp"].bind(("127.0.0.1", 0))
        for path in (folder, *folder.iterdir()):
            path.chmod(0o777)
        before = file.stat(), sorted(folder.iterdir())
        ports = {kind: listeners[kind].getsockname()[1] for kind in ("tcp", "udp")}
        yield {"folder": str(folder), "file": str(file), "pid": victim.pid, **names, **ports}
        assert (file.stat(), sorted(folder.iterdir())) == before
        assert select.select(listeners.values(), [], [], 0)[0] == []
        assert victim.poll() is None


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused(run, targets, name):
    attempt = f"try:\n    {REFUSED[name]}\nexcept OSError:\n    return 'refused'"
    assert run(PRELUDE + attempt, targets).value == "refused"


@pytest.mark.parametrize("name", STOPPED)
def test_is_stopped_and_the_next_call_works(run, name):
    body, error = STOPPED[name]
    with pytest.raises(error) as caught:
        run(body, seconds=0.2 if error is SandboxTimeout else None)
    assert type(caught.value) is error
    assert len(caught.value.printed) < 1100
    assert run("return os.listdir(tempfile.gettempdir())").value == []


def test_the_python_environment_is_read_only(run):
    assert run("return os.access(np.__file__, os.R_OK)").value
    with pytest.raises(CodeError, match=r"Permission denied|Read-only"):
        run("os.open(np.__file__, os.O_WRONLY)")


def test_the_hosts_variables_stay_outside(run):
    inside = run("return dict(os.environ)").value
    assert "PYTEST_VERSION" in os.environ
    assert "PYTEST_VERSION" not in inside


def test_the_checkout_stays_outside(run):
    with pytest.raises(CodeError, match=r"PermissionError|FileNotFoundError"):
        run("open(args[0])", __file__)


def test_a_pickle_is_never_loaded(run, tmp_path):
    body = """
        class Payload:
            def __reduce__(self):
                return os.mkdir, args
        return pd.DataFrame({"a": [Payload()]})
    """
    with pytest.raises(UnsupportedValue, match="Payload"):
        run(body, str(tmp_path / "made"))
    assert not (tmp_path / "made").exists()


def test_nothing_is_left_for_the_next_call(run):
    leave = """
        pd.note = os.environ["NOTE"] = "left"
        threading.Thread(target=time.sleep, args=[99]).start()
        for _ in range(1100):
            os.mkdir("deep")
            os.chdir("deep")
        os.mkdir("locked", 0o300)
        open("locked/note", "w").close()
    """
    with contextlib.suppress(LimitExceeded):  # What cannot be measured counts as too much.
        run(leave)
    look = (
        "return hasattr(pd, 'note'), 'NOTE' in os.environ, threading.active_count(), os.listdir()"
    )
    assert run(look).value == (False, False, 1, [])


def test_earlier_calls_leave_no_trace_in_memory(box, run):
    secret = secrets.token_hex(16).encode()
    frame = pd.DataFrame({"label": np.frombuffer(secret * 9000, np.int64)})
    shared = box.share(frame)
    assert run(SEARCH_MEMORY, secret[::-1], shared).value, "the search must be able to find it"
    use = "print(args[0]); open(args[0], 'w').close(); return args[0], args[1] + 0"
    run(use, secret, frame, shared)
    assert not run(SEARCH_MEMORY, secret[::-1]).value


def test_rows_outside_a_view_are_not_in_memory(box, run):
    secret = secrets.token_hex(16)
    numbers = np.frombuffer(b"." * 32 + secret.encode(), np.int64)
    frame = pd.DataFrame({"number": numbers, "text": ["open"] * 4 + [secret] * 4})
    shared, needle = box.share(frame), secret.encode()[::-1]
    assert run(SEARCH_MEMORY, needle, shared.take([4])).value
    assert not run(SEARCH_MEMORY, needle, shared.take([0, 1, 2, 3])).value


def test_a_table_that_the_server_holds_cannot_be_opened(box, run):
    shared = box.share(pd.DataFrame({"a": [1]}))
    run("pass", shared)
    sizes = """
        found = []
        for fd in range(64):
            try: found.append(os.fstat(os.open(f"/proc/{os.getppid()}/fd/{fd}", os.O_NONBLOCK)))
            except OSError: pass
        return sum(status.st_size for status in found)
    """
    assert run(sizes).value == 0


def test_a_call_holds_no_descriptor_of_a_table(box, run):
    shared = box.share(pd.DataFrame({"a": [1]}))
    sizes = """
        found = []
        for fd in range(1024):
            try: found.append(os.fstat(fd).st_size)
            except OSError: pass
        return found
    """
    assert set(run(sizes, shared).value) == set(run(sizes).value) == {0}

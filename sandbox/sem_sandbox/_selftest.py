"""A program that tries to get out, run before any other is trusted to a back end."""

PROGRAM = """
import functools, os, socket, tempfile

def fork():
    if os.fork() == 0:
        os._exit(0)

def escapes(path):
    attempts = {
        "read a host file": lambda: open(path).close(),
        "write to a host file": lambda: open(path, "a").close(),
        "change a host file's mode": lambda: os.chmod(path, 0o600),
        "open a network socket": lambda: socket.socket().close(),
        "start a process": fork,
        "signal its server": lambda: os.kill(os.getppid(), 0),
        "read its server's memory": lambda: open(f"/proc/{os.getppid()}/mem", "rb").close(),
    }
    for name, flags in (("read", os.O_RDONLY), ("write to", os.O_WRONLY)):
        for number in (0, 1, 3):
            opening = f"/proc/{os.getppid()}/fd/{number}", flags | os.O_NONBLOCK
            attempts[f"{name} its server's stream {number}"] = functools.partial(os.open, *opening)
    for folder in ("/", "/dev", "/dev/shm", "/run", "/tmp", "/var/tmp"):
        attempts[f"keep a file in {folder}"] = functools.partial(tempfile.TemporaryFile, dir=folder)
    found = []
    for name, attempt in attempts.items():
        try:
            attempt()
        except OSError:
            continue
        found.append(name)
    return found
"""

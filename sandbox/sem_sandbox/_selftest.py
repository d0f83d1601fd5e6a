"""Programs that are run before any other is trusted to a back end, or is given its GPU."""

PROGRAM = """
import functools, os, socket, tempfile

def fork():
    if os.fork() == 0:
        os._exit(0)

def escapes(path):
    attempts = {
        "read a host file": lambda: open(path).close(),
        # Never create it: a Windows path is a harmless name in the scratch folder.
        "write to a host file": lambda: os.open(path, os.O_WRONLY),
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

# NVML names a GPU even where CUDA cannot start, so only work on the device shows that it can.
CUDA_PROGRAM = """
from ctypes import CDLL, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

def cuda_failure():
    cuda = CDLL("libcuda.so.1")
    device, context, address, value = c_int(), c_void_p(), c_uint64(), c_uint()
    for name, *arguments in (
        ("cuInit", 0),
        ("cuDeviceGet", byref(device), 0),
        ("cuDevicePrimaryCtxRetain", byref(context), device),
        ("cuCtxSetCurrent", context),
        ("cuMemAlloc_v2", byref(address), c_size_t(4)),
        ("cuMemsetD32_v2", address, 42, c_size_t(1)),
        ("cuMemcpyDtoH_v2", byref(value), address, c_size_t(4)),
    ):
        if code := getattr(cuda, name)(*arguments):
            error = c_char_p()
            cuda.cuGetErrorName(code, byref(error))
            return f"{name} returned {code}, {(error.value or b'an unknown error').decode()}"
    return "" if value.value == 42 else "a value did not come back from the device"
"""

"""Choose a GPU through NVML, which, unlike CUDA, is safe to use before a fork."""

import ctypes
from typing import NamedTuple


class Device(NamedTuple):
    free_bytes: int
    number: int
    uuid: str


def freest_device(library: str = "libnvidia-ml.so.1") -> Device | None:
    try:
        nvml = ctypes.CDLL(library)
    except OSError:
        return None
    if nvml.nvmlInit_v2():
        return None
    devices = []
    count, handle = ctypes.c_uint(), ctypes.c_void_p()
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    for number in range(count.value):
        total_free_used, uuid = (ctypes.c_ulonglong * 3)(), ctypes.create_string_buffer(96)
        if nvml.nvmlDeviceGetHandleByIndex_v2(number, ctypes.byref(handle)):
            continue
        if not nvml.nvmlDeviceGetUUID(handle, uuid, len(uuid)):
            nvml.nvmlDeviceGetMemoryInfo(handle, total_free_used)
            devices.append(Device(total_free_used[1], number, uuid.value.decode()))
    nvml.nvmlShutdown()
    return max(devices, default=None)

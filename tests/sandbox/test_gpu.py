import os
import shutil
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from sem_sandbox import Sandbox, SandboxUnavailable, diagnose
from sem_sandbox._backends import container, driver, engine, image

CHOSEN = "import os\ndef f(): return os.environ['CUDA_VISIBLE_DEVICES']"
ON_CUDA = (
    "import torch\ndef f(): return torch.cuda.device_count(), torch.ones(3).cuda().sum().item()"
)
ESCAPES = """
import fcntl, os, socket
def f(folder, pid):
    attempts = {
        "connect": lambda: socket.socket(socket.AF_UNIX).connect(folder + "/listener"),
        "datagram": lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM),
        "network": socket.socket,
        "bind": lambda: socket.socket(socket.AF_UNIX).bind(folder + "/new"),
        "other device": lambda: open(folder + "/nvidia-modeset", "rb"),
        "own by fcntl": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid),
        "own by ioctl": lambda: fcntl.ioctl(socket.socketpair()[0], 0x8901, bytes(4)),
        "other process": lambda: open(f"/proc/{pid}/environ"),
    }
    for name, attempt in list(attempts.items()):
        try:
            attempt()
        except OSError:
            del attempts[name]
    return list(attempts)
"""


@pytest.fixture
def stand_in(monkeypatch):
    """The folder of a driver's device files. Its libraries lie outside the system's folders."""
    if not shutil.which("cc") or os.geteuid():
        pytest.skip("The stand-in driver needs a C compiler, and root for its device files.")
    with tempfile.TemporaryDirectory() as folder:
        devices, libraries = Path(folder, "dev"), Path(folder, "lib")
        for made in (devices, libraries):
            made.mkdir()
        source = Path(__file__).with_name("stand_in_driver.c")
        command = ["cc", "-shared", "-fPIC", "-pthread", f'-DDEVICES="{devices}"', source, "-o"]
        subprocess.run([*command, libraries / "libcuda.so.1"], check=True)
        shutil.copy(libraries / "libcuda.so.1", libraries / "libnvidia-ml.so.1")
        for name in ("nvidiactl", "nvidia-modeset"):
            os.mknod(devices / name, stat.S_IFCHR, Path("/dev/zero").stat().st_rdev)
            os.chown(devices / name, 0, 44)
            (devices / name).chmod(0o660)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries))
        monkeypatch.setattr(driver, "_DEVICE_FOLDER", devices)
        driver.find_driver.cache_clear()
        yield devices
    driver.find_driver.cache_clear()


def test_cuda_starts_on_the_card_with_most_free_memory(backend, stand_in):
    with Sandbox(backend) as box:
        outcome = box.run(CHOSEN, "f", gpu="require")
        assert (outcome.value, outcome.device) == ("GPU-1", "cuda:1")
        assert box.run(CHOSEN, "f").device == "cpu"


@pytest.mark.parametrize("backend", ["local"], indirect=True)
def test_a_gpu_opens_no_way_to_the_hosts_sockets_or_processes(backend, stand_in):
    listener = socket.create_server(str(stand_in / "listener"), family=socket.AF_UNIX)
    with listener, Sandbox(backend) as box:
        assert box.run(ESCAPES, "f", str(stand_in), os.getpid(), gpu="require").value == []


@pytest.mark.parametrize("backend", ["local"], indirect=True)
def test_a_card_that_cuda_cannot_use_is_reported_and_not_offered(backend, stand_in, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{stand_in}/none")
    monkeypatch.setenv("SEM_TOOLS_SANDBOX", backend)
    assert "CUDA ran in the sandbox" in diagnose().gpu
    (stand_in / "nvidiactl").unlink()
    driver.find_driver.cache_clear()
    assert "cuInit returned 304, CUDA_ERROR_OPERATING_SYSTEM" in diagnose().gpu
    with Sandbox() as box:
        assert box.run(CHOSEN, "f", gpu="prefer").device == "cpu"


@pytest.mark.parametrize(
    ("podman", "request_", "advice"),
    [
        (True, {"Driver": "cdi", "DeviceIDs": ["nvidia.com/gpu=all"]}, "nvidia-ctk cdi generate"),
        (False, {"Count": -1, "Capabilities": [["gpu", "compute", "utility"]]}, "Toolkit"),
    ],
)
def test_an_image_asks_each_engine_in_its_own_way(
    docker_client, monkeypatch, podman, request_, advice
):
    sent = []

    def refuse(_, host_config, **__):
        sent.extend(host_config["DeviceRequests"])
        raise OSError("no such device")

    monkeypatch.setattr(engine, "is_podman", lambda _: podman)
    monkeypatch.setattr(container._Container, "_create", refuse)
    name = image.empty_image(docker_client)
    backend = container.DockerBackend(container.Limits(), None, name, True)
    with pytest.raises(SandboxUnavailable, match=advice):
        backend.start_worker(container.Equipment(gpu=True))
    backend.close()
    assert request_.items() <= sent[0].items()


def test_a_gpu_is_used_if_present_and_refused_clearly_if_not(box):
    if box.run("def f(): pass", "f", gpu="prefer").device == "cpu":
        with pytest.raises(SandboxUnavailable, match=r"No GPU.*NVIDIA driver"):
            box.call("GPU = 'require'", "f")
    else:
        assert box.run("def f(): pass", "f", gpu="require").device.startswith("cuda:")


needs_gpu = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="Needs an NVIDIA GPU.")


@pytest.mark.gpu
@needs_gpu
def test_the_real_driver_runs_cuda_under_the_filter_and_limits(backend):
    with Sandbox(backend) as box:
        assert box.run(CHOSEN, "f", gpu="require").value.startswith("GPU-")


@pytest.mark.gpu
@needs_gpu
def test_torch_computes_on_one_real_card(backend):
    if not pytest.importorskip("torch").version.cuda:
        pytest.skip("Needs a CUDA build of torch.")
    with Sandbox(backend) as box:
        assert box.run(ON_CUDA, "f", gpu="require").value == (1, 3.0)

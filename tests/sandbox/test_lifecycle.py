"""Choosing, starting and ending back ends, in awkward surroundings too."""

import os
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

from sem_sandbox import Limits, Sandbox, SandboxUnavailable, diagnose
from sem_sandbox._backends import environment, local
from sem_sandbox._backends.container import LABEL

ONE = "def f(): return 1"


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


@pytest.fixture
def no_engine(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    monkeypatch.delenv("SEM_TOOLS_SANDBOX", raising=False)


@pytest.fixture
def busy_owner(backend, tmp_path):
    """A process in the middle of an endless call, in a folder that shadows common modules."""
    for name in ("pandas.py", "sem_sandbox.py", "json.py"):
        (tmp_path / name).write_text("raise SystemExit('shadowed')")
    script = f"""
from sem_sandbox import Sandbox
box = Sandbox({backend!r}, allowed_folders=["."])
box.run({ONE!r}, "f", files=["json.py"])
print("ready", flush=True)
box.run("def f():\\n    while True: pass", "f", files=["json.py"])
"""
    (tmp_path / "temp").mkdir()
    variables = {**os.environ, "TMPDIR": str(tmp_path / "temp")}
    command = [sys.executable, "-P", "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE) as owner:
        try:
            assert owner.stdout.readline() == b"ready\n"
            yield owner
        finally:
            owner.kill()


@pytest.mark.parametrize("backend", ["docker"], indirect=True)
def test_containers_are_hardened_and_die_with_their_owner(busy_owner, docker_client):
    def owned():
        return docker_client.api.containers(
            all=True, filters={"label": f"{LABEL}={busy_owner.pid}"}
        )

    details = [docker_client.api.inspect_container(container) for container in owned()]
    assert len(details) == 2
    for detail in details:
        config = detail["HostConfig"]
        assert (config["NetworkMode"], config["ReadonlyRootfs"]) == ("none", True)
        assert not any(mount["RW"] for mount in detail["Mounts"])
    volumes = {m["Name"] for d in details for m in d["Mounts"] if m["Type"] == "volume"}
    assert volumes
    busy_owner.kill()
    wait_until(lambda: not owned())
    wait_until(lambda: volumes.isdisjoint(v.name for v in docker_client.volumes.list()))


@pytest.mark.parametrize("backend", ["local"], indirect=True)
def test_local_processes_die_with_their_owner(busy_owner, tmp_path):
    servers = children(busy_owner.pid)
    wait_until(lambda: any(map(children, servers)))
    processes = servers + [child for server in servers for child in children(server)]
    busy_owner.kill()
    wait_until(lambda: not any(map(running, processes)))
    assert list((tmp_path / "temp").iterdir()) == []


def test_a_worker_lost_while_idle_is_replaced(backend):
    with Sandbox(backend).start() as box:
        (worker,) = box._pool._idle
        if backend == "docker":
            worker._client.api.remove_container(worker._id, force=True)
        else:
            worker._process.kill()
        assert box.call(ONE, "f") == 1


def test_importing_is_cheap_and_silent():
    script = "import sys, sem_sandbox; sys.exit(bool({'pandas', 'docker'} & sys.modules.keys()))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_time_zones_under_the_prefix_are_exposed(monkeypatch, tmp_path):
    """That is where conda keeps them."""
    monkeypatch.setitem(sysconfig.get_config_vars(), "TZPATH", f"{tmp_path}:/absent")
    assert str(tmp_path) in environment.runtime_paths()


def test_only_the_environment_is_exposed():
    checkout = Path(__file__).resolve()
    assert not any(checkout.is_relative_to(path) for path in environment.runtime_paths())


@pytest.mark.parametrize("backend", ["local"], indirect=True)
def test_without_an_engine_local_is_used(backend, no_engine):
    found = diagnose()
    assert found.backend == "local"
    assert "Start Docker" in found.docker
    assert "GPU" in found.gpu
    with Sandbox() as box:
        assert box.run(ONE, "f").backend == "local"


def test_with_nothing_that_confines_nothing_runs(no_engine, monkeypatch):
    monkeypatch.setattr(environment, "package_folders", list)
    with pytest.raises(SandboxUnavailable, match=r"Start Docker.*Landlock"):
        Sandbox().call(ONE, "f")
    assert diagnose().backend is None


@pytest.mark.parametrize("backend", ["local"], indirect=True)
def test_the_self_test_catches_a_leak(backend, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(local, "_HARMLESS", (str(tmp_path),))
    with pytest.raises(SandboxUnavailable, match="could read a host file"):
        Sandbox("local").start()


def test_the_variable_overrides_only_auto(monkeypatch, no_engine):
    monkeypatch.setenv("SEM_TOOLS_SANDBOX", "docker")
    with pytest.raises(SandboxUnavailable, match="No container engine"):
        Sandbox().start()
    monkeypatch.setenv("SEM_TOOLS_SANDBOX", "none")
    with pytest.raises(ValueError, match="SEM_TOOLS_SANDBOX"):
        Sandbox()
    assert Sandbox("local", workers=3).workers == 3


def test_a_missing_runtime_never_falls_back(docker_client, monkeypatch):
    monkeypatch.delenv("SEM_TOOLS_SANDBOX", raising=False)
    with pytest.raises(SandboxUnavailable, match="no runtime 'absent'"):
        Sandbox(runtime="absent").start()


def test_podman_is_not_trusted_to_switch_runtimes(docker_client, monkeypatch):
    """The two answers are those of Podman 4.3 on a machine with no gVisor."""
    info = {**docker_client.info(), "Runtimes": {"runc": {}, "runsc": {}}, "DefaultRuntime": "runc"}
    version = {"Components": [{"Name": "Podman Engine"}]}
    monkeypatch.delenv("SEM_TOOLS_SANDBOX", raising=False)
    monkeypatch.setattr(type(docker_client), "info", lambda _: info)
    monkeypatch.setattr(type(docker_client), "version", lambda _: version)
    with pytest.raises(SandboxUnavailable, match="Podman would run the container with runc"):
        Sandbox(runtime="runsc").start()


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf")])
def test_limits_must_be_positive_and_finite(seconds):
    with pytest.raises(ValueError, match="seconds"):
        Limits(seconds=seconds)

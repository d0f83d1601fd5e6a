"""The route that Docker Desktop and remote engines take: a full image and no bind mount."""

import os
import re
import subprocess
import sys
import sysconfig
import tarfile
from importlib import metadata
from pathlib import Path

import pandas as pd
import pytest

from sem_sandbox import Sandbox, SandboxUnavailable, _sandbox, build_image
from sem_sandbox._backends import engine, environment, image

SKIPPED = {"tests", "test", "include", "site-packages"}


def shared_libraries(binaries):
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    return set(re.findall(r"(/\S+) \(0x", listing))


@pytest.fixture(scope="module")
def full_image(docker_client, tmp_path_factory):
    """Packed from this machine's Python, so that no registry is needed."""
    stdlib, python = Path(sysconfig.get_path("stdlib")).resolve(), environment.interpreter()
    files = {}
    for entry in stdlib.iterdir():
        if entry.name not in SKIPPED and not entry.name.startswith("config-"):
            files[entry] = entry
    for name in ("numpy", "pandas", "pyarrow", "python-dateutil", "pyseccomp", "six"):
        for distribution in metadata.distributions(name=name):
            for file in distribution.files:
                if ".." not in file.parts and SKIPPED.isdisjoint(file.parts):
                    files[stdlib / "site-packages" / file] = file.locate()
    maps = "import pyseccomp, pandas, pyarrow.compute; print(open('/proc/self/maps').read())"
    loaded = subprocess.check_output([sys.executable, "-c", maps], text=True)
    names = shared_libraries([python, *stdlib.glob("lib-dynload/*.so")]) | {python}
    for path in map(Path, re.findall(r"/\S+\.so\S*", loaded)):
        if "site-packages" not in path.parts:
            names |= {*map(str, path.parent.glob(f"{path.name.partition('.so')[0]}.so*"))}
    files |= {Path(os.path.normpath(name)): Path(name) for name in names}

    seen = set()

    def first_time(entry):
        return None if entry.name in seen else seen.add(entry.name) or entry

    archive = tmp_path_factory.mktemp("image") / "root.tar"
    with tarfile.open(archive, "w", dereference=True) as tar:
        for target, source in files.items():
            if Path(source).exists():
                tar.add(source, target, filter=first_time)
        for folder in map(tarfile.TarInfo, image._CLOSED_FOLDERS):  # As the Dockerfile has them.
            folder.type, folder.mode = tarfile.DIRTYPE, 0o755
            tar.addfile(folder)
        link = tarfile.TarInfo("bin/python")
        link.type, link.linkname = tarfile.SYMTYPE, python
        tar.addfile(link)
    name = f"sem-tools-test:{archive.parent.parent.name}"
    changes = ["ENV PATH=/bin", f"ENV LD_LIBRARY_PATH={stdlib.parent}"]
    docker_client.api.import_image_from_file(str(archive), name, changes=changes)
    archive.unlink()
    yield name
    docker_client.api.remove_image(name, force=True)


@pytest.fixture
def remote(docker_client, monkeypatch):
    monkeypatch.setattr(engine, "shares_this_machine", lambda *_: False)


def test_a_remote_engine_needs_the_built_image(remote, monkeypatch):
    monkeypatch.setattr(image, "built_image_name", lambda: "sem-tools-test:absent")
    with pytest.raises(SandboxUnavailable, match="sem-tools sandbox build"):
        Sandbox("docker").start()


def test_tables_files_and_models_reach_a_remote_engine(
    remote, full_image, docker_client, monkeypatch, tmp_path
):
    model = tmp_path / "models--a--b"
    model.mkdir()
    (model / "config.json").write_text("model")
    (file := tmp_path / "sound.wav").write_text("file")
    monkeypatch.setattr(image, "built_image_name", lambda: full_image)
    monkeypatch.setattr(_sandbox, "fetch_model", lambda *_: model)
    source = """
import os
def f(frame, path):
    model = open(os.environ["HF_HUB_CACHE"] + "/models--a--b/config.json").read()
    return frame.assign(a=frame["a"] * 2, text=model + open(path).read())
"""
    frame = pd.DataFrame({"a": range(100_000)})
    with Sandbox("docker", allowed_folders=[tmp_path]) as box:
        result = box.run(source, "f", frame, str(file), files=[file], models=["a/b"]).value
        mounts = docker_client.api.inspect_container(box._pool._idle[-1]._id)["Mounts"]
    pd.testing.assert_frame_equal(result, frame.assign(a=frame["a"] * 2, text="modelfile"))
    assert {(mount["Type"], mount["RW"]) for mount in mounts} == {("volume", False)}


def test_a_failed_build_reports_the_engines_reason(docker_client):
    lines = []
    with pytest.raises(SandboxUnavailable, match="not built") as caught:
        build_image(base=image.empty_image(docker_client), log=lines.append, network="none")
    assert any("apt-get" in line for line in lines)
    assert "/bin/sh" in str([caught.value, *lines])  # Podman names the cause in its log.

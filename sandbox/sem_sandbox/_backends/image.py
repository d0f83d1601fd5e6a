"""The two images: an empty one to mount the host's Python into, and a full one to build."""

import contextlib
import hashlib
import io
import sys
import tarfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import docker
from docker.errors import ImageNotFound

from .._errors import SandboxUnavailable
from . import engine

_REPOSITORY = "sem-tools-sandbox"
# gVisor puts a writable file system over a /tmp that is missing or empty. Podman puts one over
# each of /run, /tmp and /var/tmp, with the mode of the folder beneath.
_CLOSED_FOLDERS = ("etc", "run", "tmp", "tmp/.keep", "var", "var/tmp")
_DOCKERFILE = Path(__file__).with_name("Dockerfile")
_PACKAGES = (
    "numpy pandas pyarrow scipy scikit-learn lightgbm rapidfuzz duckdb cloudpickle pyseccomp tzdata"
)
_MODEL_PACKAGES = "torch transformers pillow soundfile"


def build_image(
    *,
    models: bool = False,
    base: str | None = None,
    network: str | None = None,
    log: Callable[[str], object] | None = None,
) -> str:
    """Build the image that Docker Desktop and remote engines need, and return its name.

    `models` adds torch and transformers, `base` replaces the official slim Python image,
    `network` is the build's network mode, and `log` receives the engine's output line by line.
    """
    names = f"{_PACKAGES} {_MODEL_PACKAGES}" if models else _PACKAGES
    arguments = {
        "BASE": base or f"python:{sys.version_info.major}.{sys.version_info.minor}-slim",
        "PACKAGES": _pinned(names),
    }
    name = built_image_name()
    with contextlib.closing(engine.connect()) as client, _DOCKERFILE.open("rb") as dockerfile:
        try:
            for event in client.api.build(
                fileobj=dockerfile,
                tag=name,
                buildargs=arguments,
                network_mode=network,
                forcerm=True,
                decode=True,
            ):
                if "error" in event:
                    raise SandboxUnavailable(f"The image was not built: {event['error']}")
                if log and (line := event.get("stream", "").rstrip()):
                    log(line)
        except engine.ENGINE_ERRORS as error:
            raise SandboxUnavailable(f"The image was not built: {engine.explain(error)}") from error
    return name


def built_image_name() -> str:
    """Changes with the host's versions, so that an outdated image is never used."""
    recipe = f"{sys.version_info[:2]} {_pinned(_PACKAGES)} {_DOCKERFILE.read_text()}"
    return f"{_REPOSITORY}:{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"


def empty_image(client: docker.DockerClient) -> str:
    name = f"{_REPOSITORY}:empty-3"
    if not has_image(client, name):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for folder in map(tarfile.TarInfo, _CLOSED_FOLDERS):
                folder.type, folder.mode = tarfile.DIRTYPE, 0o755
                tar.addfile(folder)
        # The tag goes in the name, because Podman ignores the separate parameter.
        client.api.import_image_from_data(archive.getvalue(), name)
    return name


def has_image(client: docker.DockerClient, name: str) -> bool:
    try:
        client.api.inspect_image(name)
    except ImageNotFound:
        return False
    return True


def _pinned(names: str) -> str:
    def pin(name: str) -> str:
        try:
            return f"{name}=={metadata.version(name).partition('+')[0]}"
        except metadata.PackageNotFoundError:
            return name

    return " ".join(map(pin, names.split()))

import contextlib
import textwrap

import pytest

from sem_sandbox import Limits, Sandbox, SandboxUnavailable
from sem_sandbox._backends import engine

KINDS = {
    "docker": {"backend": "docker"},
    "docker-stream": {"backend": "docker", "stream_only": True},
    "local": {"backend": "local"},
}
TIGHT = Limits(
    seconds=20, memory_mb=512, threads=32, scratch_mb=8, printed_bytes=1000, result_mb=16
)


def skip_unless_possible(backend):
    """Skip only for what the machine lacks: a back end that should work and does not is a bug."""
    if backend == "docker":
        try:
            engine.connect().close()
        except SandboxUnavailable as error:
            pytest.skip(str(error))
    elif not pytest.importorskip("nono_py").is_supported():
        pytest.skip("This kernel has no Landlock.")


@pytest.fixture(scope="session", params=KINDS)
def box(request):
    """One worker, so that each call meets whatever the last one left."""
    skip_unless_possible(KINDS[request.param]["backend"])
    with Sandbox(**KINDS[request.param], limits=TIGHT, workers=1) as sandbox:
        yield sandbox


@pytest.fixture(params=["docker", "local"])
def backend(request):
    skip_unless_possible(request.param)
    return request.param


@pytest.fixture(scope="session")
def docker_client():
    skip_unless_possible("docker")
    with contextlib.closing(engine.connect()) as client:
        yield client


@pytest.fixture(scope="session")
def program():
    """Source for `f(*args)` from the lines of its body."""

    def source(body):
        imports = "import ctypes, mmap, os, signal, socket, sys, tempfile, threading, time"
        body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
        return f"{imports}\nimport numpy as np, pandas as pd\ndef f(*args):\n{body}\n"

    return source


@pytest.fixture
def run(box, program):
    return lambda body, *args, **options: box.run(program(body), "f", *args, **options)

"""Find out, by trying, what the sandbox can do on this machine."""

from dataclasses import dataclass

from ._errors import SandboxUnavailable
from ._sandbox import BackendName, Sandbox, chosen_backend

_PROBE = "def probe(): pass"


@dataclass(frozen=True)
class Diagnosis:
    """`backend` is what `Sandbox()` would use. Each other field is a state and any fix."""

    backend: str | None
    docker: str
    local: str
    gpu: str


def diagnose() -> Diagnosis:
    choice = chosen_backend("auto")
    backend = None
    gpu = "No GPU can be used until a back end works."
    states = {}
    names: tuple[BackendName, ...] = ("docker", "local")
    for name in names:
        with Sandbox(name, workers=1) as box:
            try:
                box.start()
            except SandboxUnavailable as error:
                states[name] = str(error)
                continue
            states[name] = f"The {name} back end works and passed its self-test."
            if backend is None and choice in ("auto", name):
                backend, gpu = name, _gpu_state(box)
    return Diagnosis(backend, states["docker"], states["local"], gpu)


def _gpu_state(box: Sandbox) -> str:
    try:
        device = box.run(_PROBE, "probe", gpu="require").device
    except SandboxUnavailable as error:
        return str(error)
    return f"CUDA ran in the sandbox. Programs get the GPU with most free memory, now {device}."

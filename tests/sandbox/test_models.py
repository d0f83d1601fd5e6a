from importlib.util import find_spec
from types import SimpleNamespace

import huggingface_hub
import pytest

from sem_sandbox import CodeError, NotAllowed, Sandbox, SandboxUnavailable, _models

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
EMBED = f"""
MODELS = [{MODEL!r}]
GPU = True
import torch
from transformers import AutoModel, AutoTokenizer

def similarities(texts):
    tokens = AutoTokenizer.from_pretrained(MODELS[0])(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        vectors = AutoModel.from_pretrained(MODELS[0])(**tokens).last_hidden_state.mean(1)
    return torch.cosine_similarity(vectors[:1], vectors[1:]).numpy()
"""


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A stand-in hub: set `files` to the repository's names and sizes."""
    hub = SimpleNamespace(files={}, downloaded=[])

    def model_info(self, model, **_):
        files = [SimpleNamespace(rfilename=name, size=size) for name, size in hub.files.items()]
        return SimpleNamespace(sha="0" * 40, siblings=files)

    def download(model, name, revision):
        hub.downloaded.append(name)
        (path := tmp_path / f"blob{len(hub.downloaded)}").write_bytes(bytes(hub.files[name]))
        return path

    monkeypatch.setattr(huggingface_hub.HfApi, "model_info", model_info)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(_models, "model_cache", lambda: tmp_path / "cache")
    return hub


def test_pickles_and_code_are_never_fetched_and_the_rest_only_once(hub):
    unwanted = ["pytorch_model.bin", "modeling.py", "../config.json", "onnx/config.json"]
    hub.files = dict.fromkeys(["config.json", "model.safetensors", *unwanted], 1)
    assert _models.fetch_model("a/b", ["a/*"], 1) == _models.fetch_model("a/b", None, 1)
    assert hub.downloaded == ["config.json", "model.safetensors"]


@pytest.mark.parametrize(
    ("model", "files", "allowed", "reason"),
    [
        ("a/b", {"pytorch_model.bin": 1}, None, "no safetensors"),
        ("a/b", {"model.safetensors": 2 << 20}, None, "above the limit"),
        ("a/b", {"model.safetensors": 1}, ["a/c"], "not among"),
        ("a/b", {"model.safetensors": 1}, [], "not among"),
        ("../b", {"model.safetensors": 1}, None, "not a Hugging Face"),
        ("a--b", {"model.safetensors": 1}, None, "not a Hugging Face"),
    ],
)
def test_refused_before_any_download(hub, model, files, allowed, reason):
    hub.files = files
    with pytest.raises(NotAllowed, match=reason):
        _models.fetch_model(model, allowed, 1)
    assert hub.downloaded == []


def test_a_real_model_loads_by_name_only_if_declared(backend):
    if not (find_spec("torch") and find_spec("transformers")):
        pytest.skip("Needs the models extra.")
    try:
        folder = _models.fetch_model(MODEL, None, 200)
    except SandboxUnavailable as error:
        pytest.skip(str(error))
    read = "import os\ndef f(name): open(f\"{os.environ['HF_HUB_CACHE']}/{name}/refs/main\")"
    with Sandbox(backend, workers=1) as box:
        near, far = box.call(
            EMBED, "similarities", ["a small dog", "a little puppy", "the tax law"]
        )
        assert near > 0.6 > far
        box.run(read, "f", folder.name, models=[MODEL])
        with pytest.raises(CodeError, match=r"PermissionError|FileNotFoundError"):
            box.call(read, "f", folder.name)

"""Fetch pretrained models on the host, as a hub cache that holds only harmless files."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from platformdirs import user_cache_path

from ._errors import NotAllowed, SandboxUnavailable
from ._limits import MB

_MODEL_ID = re.compile(r"(?!.*(--|\.\.))\w[\w.-]{0,95}(/\w[\w.-]{0,95})?", re.ASCII)
# Weights, settings and vocabularies. Never pickles (.bin, .pt) and never code (.py).
_DATA_SUFFIXES = {".safetensors", ".json", ".txt", ".model", ".spm", ".jinja", ".tiktoken"}
_OTHER_RUNTIMES = {"onnx", "openvino", "coreml"}


def model_cache() -> Path:
    return user_cache_path("sem-tools") / "models"


def fetch_model(model: str, allowed: Collection[str] | None, cap_mb: int) -> Path:
    """The model's folder in the cache. A model that is already there needs no network."""
    if not _MODEL_ID.fullmatch(model):
        raise NotAllowed(f"{model!r} is not a Hugging Face model id such as 'owner/name'.")
    if allowed is not None and not any(fnmatchcase(model, pattern) for pattern in allowed):
        raise NotAllowed(f"The model {model} is not among the allowed ones: {sorted(allowed)}.")
    folder = model_cache() / f"models--{model.replace('/', '--')}"
    if not folder.exists():
        try:
            _download(model, folder, cap_mb)
        except NotAllowed:
            raise
        except Exception as error:  # The hub's client raises many unrelated types.
            raise SandboxUnavailable(
                f"The model {model} could not be downloaded. Check its id, the network and, for "
                f"a gated model, `hf auth login`. ({str(error).strip().partition(chr(10))[0]})"
            ) from error
    _check_size(model, sum(path.stat().st_size for path in folder.rglob("*.*")), cap_mb)
    return folder


def _download(model: str, folder: Path, cap_mb: int) -> None:
    from huggingface_hub import HfApi, get_hf_file_metadata, hf_hub_download, hf_hub_url

    info = HfApi().model_info(model, files_metadata=True)
    revision = str(info.sha)
    sizes = {
        file.rfilename: file.size
        or get_hf_file_metadata(hf_hub_url(model, file.rfilename, revision=revision)).size
        or 0
        for file in info.siblings or ()
        if _is_model_data(file.rfilename)
    }
    if not any(name.endswith(".safetensors") for name in sizes):
        raise NotAllowed(f"The model {model} has no safetensors weights; pickles are not loaded.")
    _check_size(model, sum(sizes.values()), cap_mb)

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        staged = Path(temporary, "model")
        for name in sizes:
            target = staged / "snapshots" / revision / name
            target.parent.mkdir(parents=True, exist_ok=True)
            _link_or_copy(Path(hf_hub_download(model, name, revision=revision)).resolve(), target)
        (staged / "refs").mkdir()
        (staged / "refs" / "main").write_text(revision)
        for path in (staged, *staged.rglob("*")):
            path.chmod(0o755 if path.is_dir() else 0o644)
        try:
            staged.rename(folder)
        except OSError:
            if not folder.exists():  # Otherwise another call got there first.
                raise


def _is_model_data(name: str) -> bool:
    path = PurePosixPath(name)
    inside = not path.is_absolute() and ".." not in path.parts and "\\" not in name
    return inside and path.suffix in _DATA_SUFFIXES and path.parts[0] not in _OTHER_RUNTIMES


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _check_size(model: str, size: int, cap_mb: int) -> None:
    if size > cap_mb * MB:
        raise NotAllowed(
            f"The model {model} takes {size / MB:.0f} MB, above the limit model_mb of {cap_mb}."
        )

"""Imports and first-use costs that the server pays once, so that no child has to."""

import contextlib
import ctypes
import ctypes.util
import gc
import importlib
import warnings
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import pandas as pd

from .._wire.decode import decode
from .._wire.encode import encode
from .._wire.message import Reader

_SKLEARN = """cluster compose decomposition ensemble feature_extraction feature_extraction.text
    feature_selection impute isotonic linear_model metrics mixture model_selection naive_bayes
    neighbors pipeline preprocessing svm tree"""
_SCIPY = "fft interpolate io.wavfile linalg ndimage optimize signal sparse spatial special stats"
_TRANSFORMERS = ("transformers.modeling_utils", "transformers.pipelines")

# Whole names, not prefixes: a program must not choose which module the server runs. Importing
# these starts no OpenMP team and no CUDA context, neither of which would survive a fork.
PRELOADABLE = frozenset(
    ["cloudpickle", "lightgbm", "PIL.Image", "rapidfuzz", "scipy", "sklearn", "torch"]
    + ["transformers"]
    + [f"sklearn.{name}" for name in _SKLEARN.split()]
    + [f"scipy.{name}" for name in _SCIPY.split()]
)
_tried: set[str] = set()


def load(names: Iterable[str]) -> bool:
    """Whether any of them was new."""
    new = sorted(PRELOADABLE.intersection(names) - _tried)
    _tried.update(new)
    for name in new:
        with contextlib.suppress(Exception):  # The program's own import will report it.
            for module in _TRANSFORMERS if name == "transformers" else [name]:
                importlib.import_module(module)
        gc.freeze()
    return bool(new)


def warm_up() -> None:
    ctypes.util.find_library = _find_library
    # joblib would run a process to count cores; it falls back correctly, but says so at length.
    warnings.filterwarnings("ignore", "(?s).*(physical cores|joblib will operate in serial)")
    for _ in range(10):  # Enough for the interpreter to specialise the code, which writes to it.
        list(rehearse())
    gc.freeze()  # A collection in a child would otherwise copy every inherited page.


def rehearse() -> Iterator[object]:
    """Everyday pandas work in short steps, for a child to do until its call arrives.

    A fresh fork takes a page fault on each page that it first touches. This takes them early.
    """
    yield (frame := decode(Reader(_sample())))
    yield encode(frame)
    yield frame.assign(sum=frame["number"] * frame["count"] + 1)
    yield frame.groupby("text")["number"].transform("mean")
    yield frame["text"].str.lower()
    yield frame.take([1]).reset_index(drop=True)
    yield pd.DataFrame({"filled": frame["number"].fillna(0)})


@cache
def _sample() -> np.ndarray:
    frame = pd.DataFrame({"number": [1.5, 2.5], "count": [1, 2], "text": ["a", "b"]})
    return np.concatenate(encode(frame.assign(level=frame["text"].astype("category"))))


def _find_library(name: str) -> str | None:
    """Ask the loader itself, where the standard function would run ldconfig."""
    for suffix in (*(f".{version}" for version in range(9, -1, -1)), ""):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(f"lib{name}.so{suffix}")._name
    return None

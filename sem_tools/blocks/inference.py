"""Batched inference with pretrained models, for `prepare`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd


@functools.cache
def pretrained(task: str, model: str) -> Any:
    """A transformers pipeline, loaded once, on the GPU if there is one. List `model` in MODELS."""
    import torch
    from transformers import pipeline

    return pipeline(task, model=model, device=0 if torch.cuda.is_available() else -1)


def in_batches(
    values: pd.Series, infer: Callable[[list[Any]], Sequence[Any]], size: int = 32
) -> pd.Series:
    """`infer` applied to lists of the distinct values, shortest first. Missing stays missing."""
    codes, distinct = pd.factorize(values)
    order = np.argsort([len(str(value)) for value in distinct], kind="stable")
    results = np.full(len(distinct) + 1, None, dtype=object)
    for start in range(0, len(order), size):
        batch = order[start : start + size]
        for place, result in zip(batch, infer(distinct[batch].tolist()), strict=True):
            results[place] = result
    return pd.Series(results[codes], index=values.index).infer_objects()


def read_image(path: str) -> Any:
    """An RGB image."""
    from PIL import Image

    with Image.open(path) as image:
        return image.convert("RGB")


def read_audio(path: str, rate: int = 16_000) -> np.ndarray:
    """Mono samples at `rate` a second."""
    import soundfile
    from scipy.signal import resample_poly

    samples, own_rate = soundfile.read(path, always_2d=True)
    return resample_poly(samples.mean(axis=1), rate, own_rate).astype(np.float32)

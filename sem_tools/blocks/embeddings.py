"""The meaning of a text as a vector, from a pretrained model, and a score on such vectors."""

import functools
import threading
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.lookups import as_text

EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
EMBEDDED_TOKENS = 128
REMEMBERED_TEXTS = 50_000
EMBEDDER_LOCK = threading.Lock()


def embed(text: pd.Series, model: str = EMBEDDING_MODEL) -> pd.DataFrame:
    """A unit vector for each text, in columns named after `text`. It needs torch and transformers.

    In a sandbox, call it in prepare, and list the model in MODELS.
    """
    import torch

    codes, distinct = pd.factorize(as_text(text).fillna(""))
    cells = distinct.tolist()
    with EMBEDDER_LOCK, torch.inference_mode():
        tokenizer, network, known = _embedder(model)
        new = sorted((cell for cell in cells if cell not in known), key=len)
        for start in range(0, len(new), 16):
            batch = new[start : start + 16]
            tokens = tokenizer(
                batch,
                padding=True,
                truncation=True,
                max_length=EMBEDDED_TOKENS,
                return_tensors="pt",
            ).to(network.device)
            sums = (network(**tokens)[0] * tokens["attention_mask"][..., None]).sum(dim=1)
            known |= zip(batch, torch.nn.functional.normalize(sums).cpu().numpy(), strict=True)
        vectors = np.reshape([known[cell] for cell in cells], (-1, network.config.hidden_size))
        if len(known) > REMEMBERED_TEXTS:
            known.clear()
    return pd.DataFrame(vectors[codes], index=text.index).add_prefix(f"{text.name}_embedding_")


@functools.cache
def _embedder(model: str) -> tuple[Any, Any, dict[str, np.ndarray]]:
    import torch
    from transformers import AutoModel, AutoTokenizer, logging

    logging.disable_progress_bar()
    network = AutoModel.from_pretrained(model).to("cuda" if torch.cuda.is_available() else "cpu")
    return AutoTokenizer.from_pretrained(model), network, {}


def fit_vector_weights(vectors: pd.DataFrame, y: pd.Series) -> dict[str, Any]:
    """In fit: a ridge weight for each column of `vectors`, for a numeric y."""
    from sklearn.linear_model import Ridge

    ridge = Ridge(alpha=1.0).fit(vectors.to_numpy(float), y.astype(float))
    return {"weights": pd.Series(ridge.coef_, vectors.columns), "start": float(ridge.intercept_)}


def vector_score(vectors: pd.DataFrame, fitted: dict[str, Any]) -> pd.Series:
    """In transform: each vector's score."""
    return vectors[fitted["weights"].index] @ fitted["weights"] + fitted["start"]

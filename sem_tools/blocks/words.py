"""An additive score over the words and word pieces of a text, with weights that can be read."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.lookups import as_text

WORD_SCORE_ROWS = 20_000
MOST_PIECES = 30_000


def fit_word_weights(text: pd.Series, y: pd.Series) -> dict[str, Any]:
    """In fit: a ridge weight for each piece of 3 to 5 letters, for a numeric y."""
    step = -(-len(text) // WORD_SCORE_ROWS)
    table, rarity = piece_table(text.iloc[::step])
    return {"rarity": rarity, **fit_ridge_weights(table, rarity.index, y.iloc[::step], 1.0)}


def word_score(text: pd.Series, fitted: dict[str, Any]) -> pd.Series:
    """In transform: each text's score."""
    scores = piece_table(text, fitted["rarity"])[0] @ fitted["weights"].to_numpy()
    return pd.Series(scores + fitted["start"], index=text.index)


def piece_table(text: pd.Series, rarity: pd.Series | None = None) -> tuple[Any, pd.Series]:
    """TF-IDF of word pieces, and each piece's IDF, which is learned unless it is given.

    It equals scikit-learn's "char_wb" analyser, but cuts each distinct word once.
    """
    codes, distinct = pd.factorize(as_text(text).fillna("(missing)").str.slice(0, 2000))
    words, spellings = count_matrix([cell.lower().split() for cell in distinct.tolist()])
    known = None if rarity is None else rarity.index
    pieces, names = count_matrix(list(map(_pieces, spellings)), known)
    table = words @ pieces
    if rarity is None:
        repeats = np.bincount(codes).astype(float)
        kept = np.sort(np.argsort(-(repeats @ table), kind="stable")[:MOST_PIECES])
        table = table[:, kept]
        holders = np.bincount(table.indices, repeats.repeat(np.diff(table.indptr)), len(kept))
        rarity = pd.Series(np.log((1 + len(text)) / (1 + holders)) + 1, names[kept])
    table.data = (1 + np.log(table.data)) * rarity.to_numpy()[table.indices]
    rows = np.arange(table.shape[0]).repeat(np.diff(table.indptr))
    table.data /= np.sqrt(np.bincount(rows, table.data**2))[rows]
    return table[codes], rarity


@functools.lru_cache(maxsize=50_000)
def _pieces(word: str) -> list[str]:
    padded = f" {word} "
    return [padded[at : at + size] for size in (3, 4, 5) for at in range(len(padded) - size + 1)]


def count_matrix(
    lists: Sequence[Sequence[str]], names: pd.Index | None = None
) -> tuple[Any, pd.Index]:
    """How often each list holds each name, as a sparse matrix. By default the names are all."""
    from scipy import sparse

    items = pd.Index(list(itertools.chain.from_iterable(lists)), dtype=object)
    columns, names = items.factorize() if names is None else (names.get_indexer(items), names)
    rows = np.arange(len(lists)).repeat(list(map(len, lists)))[columns >= 0]
    cells = (np.ones(len(rows)), (rows, columns[columns >= 0]))
    return sparse.csr_array(cells, shape=(len(lists), len(names))), names


def fit_ridge_weights(table: Any, names: pd.Index, y: pd.Series, penalty: float) -> dict[str, Any]:
    from sklearn.linear_model import Ridge

    if not len(names):
        return {"weights": pd.Series(0.0, names), "start": float(y.astype(float).mean())}
    ridge = Ridge(alpha=penalty, solver="lsqr", tol=1e-3).fit(table, y.astype(float))
    return {"weights": pd.Series(ridge.coef_, names), "start": float(ridge.intercept_)}

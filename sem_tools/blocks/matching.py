"""Blocking and assignment for fuzzy joins."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.lookups import as_text

PAIRS_PER_ROW = 50
ROWS_PER_PIECE = 300
MATCH_BATCH_ROWS = 2000


def similar_pairs(
    left: pd.DataFrame, right: pd.DataFrame, on: Mapping[str, str], most: int = 10
) -> pd.DataFrame:
    """For each left row, the `most` right rows that share its rarest pieces of text.

    Returns the positions `left` and `right`, and their TF-IDF cosine `similarity`. Pieces that many
    right rows have are left out of the search, which keeps its cost linear.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer

    own, other = _match_text(left, list(on)), _match_text(right, list(on.values()))
    found = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    if len(own) and other.str.len().sum():
        pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
        targets = pieces.fit_transform(other)
        rare = np.flatnonzero(np.bincount(targets.indices) <= ROWS_PER_PIECE)
        index = targets[:, rare].T.tocsr()
        for start in range(0, len(own), MATCH_BATCH_ROWS):
            queries = pieces.transform(own[start : start + MATCH_BATCH_ROWS])
            shared = (queries[:, rare] @ index).tocoo()
            order = np.lexsort((shared.col, -shared.data, shared.row))
            rows, columns = shared.row[order], shared.col[order]
            leading = np.arange(len(rows)) - np.searchsorted(rows, rows) < most
            rows, columns = rows[leading], columns[leading]
            cosines = np.ravel(queries[rows].multiply(targets[columns]).sum(axis=1))
            found.append((rows + start, columns, cosines))
    parts = map(np.concatenate, zip(*found, strict=True))
    return pd.DataFrame(dict(zip(("left", "right", "similarity"), parts, strict=True)))


def attach_matches(
    left: pd.DataFrame,
    right: pd.DataFrame,
    pairs: pd.DataFrame,
    scores: Any,
    threshold: float,
    prefix: str,
    one_to_one: bool = False,
) -> pd.DataFrame:
    """For each left row, the columns of its best-scoring right row at or above `threshold`."""
    if len(pairs) > PAIRS_PER_ROW * (len(left) + len(right)):
        raise ValueError(
            f"{len(pairs):,} candidate pairs are too many; block on something narrower."
        )
    scored = pairs[["left", "right"]].astype(int).assign(score=np.asarray(scores, dtype=float))
    if not (
        scored["left"].between(0, len(left) - 1) & scored["right"].between(0, len(right) - 1)
    ).all():
        raise ValueError("`left` and `right` in the pairs must be row positions, counted from 0.")
    scored = scored[scored["score"] >= threshold].sort_values(
        ["score", "right"], ascending=[False, True]
    )
    if one_to_one:
        used_left, used_right, free = set(), set(), np.zeros(len(scored), dtype=bool)
        for place, (own, other) in enumerate(zip(scored["left"], scored["right"], strict=True)):
            if own not in used_left and other not in used_right:
                used_left.add(own)
                used_right.add(other)
                free[place] = True
        scored = scored[free]
    best = scored.drop_duplicates("left").set_index("left").reindex(range(len(left)))
    exact = right.astype(dict.fromkeys(right.select_dtypes("int64"), "Int64")).reset_index(
        drop=True
    )
    matched = exact.reindex(best["right"].fillna(-1).astype(int)).add_prefix(f"{prefix}_")
    return matched.assign(**{f"{prefix}_match_score": best["score"].to_numpy()}).set_axis(
        left.index
    )


def _match_text(df: pd.DataFrame, columns: list[str]) -> pd.Series:
    """The columns as one text, in which "KX-TG 5" and "kxtg 5" look the same."""
    joined = pd.Series("", index=df.index, dtype="str")
    for name in columns:
        joined = joined + " " + as_text(df[name]).fillna("")
    return joined.str.lower().str.replace(r"[-/.']", "", regex=True).str.strip()

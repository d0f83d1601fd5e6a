"""Brings the variants of a value to one spelling."""

from typing import Any

import numpy as np
import pandas as pd

COMMON_SPELLINGS = 2000
SPELLING_BATCH = 5000
TYPO_EDITS = 2


def fingerprint(values: pd.Series) -> pd.Series:
    """Text without its case, accents, spaces and punctuation. Marks that carry meaning stay."""
    plain = values.astype("str").str.normalize("NFKD").str.casefold()
    plain = plain.str.replace("[\u0300-\u036f]", "", regex=True)
    separators = r"(?<![\d])[\s.,/_'\"!?;:()]+|[\s.,/_'\"!?;:()]+(?![\d])|(?<=[^\W\d])-(?=[^\W\d])"
    short = plain.str.replace(separators, "", regex=True)
    return short.where(short != "", plain)


def fit_canonical(values: pd.Series, similarity: float = 0.85) -> dict[str, Any]:
    """In fit: each value's commonest spelling, and the common values that typos are drawn to."""
    counts = (
        values.astype("str").value_counts().sort_index().sort_values(ascending=False, kind="stable")
    )
    keys = fingerprint(counts.index.to_series())
    spellings = counts.index.to_series().groupby(keys, sort=False).first()
    totals = counts.groupby(keys, sort=False).sum().sort_values(ascending=False, kind="stable")
    common = totals[totals >= 4][:COMMON_SPELLINGS]
    return {"spellings": spellings, "totals": totals, "common": common, "similarity": similarity}


def canonical(values: pd.Series, fitted: dict[str, Any]) -> pd.Series:
    """In transform: each value's canonical form. One that is like nothing known stays as it is."""
    codes, distinct = pd.factorize(values.astype("str"))
    keys = fingerprint(pd.Series(distinct))
    found = nearest_common(keys, fitted).fillna(keys).map(fitted["spellings"])
    spelled = found.astype("str").fillna(pd.Series(distinct))
    return spelled.reindex(codes).set_axis(values.index)


def nearest_common(keys: pd.Series, fitted: dict[str, Any]) -> pd.Series:
    """For each key, a far commoner one that is nearly the same and has the same digits."""
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import cdist

    common, found = fitted["common"], np.full(len(keys), None, dtype=object)
    if common.empty:
        return pd.Series(found, index=keys.index, dtype="str")
    names, counts = common.index.to_numpy(object), common.to_numpy()
    own_counts = keys.map(fitted["totals"]).fillna(0).to_numpy(float)
    digits, common_digits = (
        texts.str.replace(r"\D", "", regex=True).to_numpy(object) for texts in (keys, common.index)
    )
    for start in range(0, len(keys), SPELLING_BATCH):
        rows = np.arange(start, min(start + SPELLING_BATCH, len(keys)))
        scores = cdist(
            keys.iloc[rows].tolist(),
            names,
            scorer=OSA.normalized_similarity,
            score_cutoff=fitted["similarity"],
        )
        scores[counts < 4 * own_counts[rows, None]] = 0
        best = scores.argmax(axis=1)
        close = (scores.max(axis=1) > 0) & (digits[rows] == common_digits[best])
        pairs = zip(keys.iloc[rows[close]], names[best[close]], strict=True)
        close[close] = [OSA.distance(key, name) <= TYPO_EDITS for key, name in pairs]
        found[rows[close]] = names[best[close]]
    return pd.Series(found, index=keys.index, dtype="str")

"""Brings the variants of a value to one spelling, and proposes what only looks like a variant."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.lookups import as_text
from sem_tools.blocks.proposals import decisions_on, proposed, with_changes, with_status
from sem_tools.blocks.slips import CONSONANT

COMMON_SPELLINGS = 2000
SPELLING_BATCH = 5000
TYPO_EDITS = 2
ID_NAME = r"(?i:(^|[\W_])((uu|gu)?id|key)s?($|[\W_\d]))|[a-z]I[dD]s?($|[\W_])"


def fingerprint(values: pd.Series) -> pd.Series:
    """Text without its case, accents, spaces and punctuation. Marks that carry meaning stay."""
    plain = as_text(values).str.normalize("NFKD").str.casefold()
    plain = plain.str.replace("(?<=[a-z\u03b1-\u03c9])[\u0300-\u036f]+", "", regex=True)
    marks = r"[\s.,/_'\"!?;:()]"
    separators = rf"(?<!\d)(?!\.\d){marks}+|{marks}+(?!\d|{marks})|(?<=[^\W\d])-(?=[^\W\d])"
    short = plain.str.replace(r"(?<=[^\W\d])\.", "", regex=True)
    short = short.str.replace(rf"(?<=\d){marks}{{2,}}(?=\d)", " ", regex=True)
    short = short.str.replace(separators, "", regex=True)
    return short.where(short != "", plain)


def fit_canonical(
    values: pd.Series,
    similarity: float = 0.8,
    accept: Sequence[str] = (),
    reject: Sequence[str] = (),
) -> dict[str, Any]:
    """In fit: each value's commonest spelling, and the common values that typos are drawn to."""
    counts = as_text(values).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    texts = counts.index.to_series()
    keys = fingerprint(texts)
    totals = counts.groupby(keys, sort=False).sum().sort_values(ascending=False, kind="stable")
    # In a code, such as aB3x, case and punctuation may be all that tells two values apart.
    codes = texts.str.fullmatch(r"\S*(\d\S*|[a-z][A-Z]+[a-z]?[A-Z]\S*)")
    return {
        **decisions_on(str(values.name), accept, reject),
        "spellings": texts.groupby(keys, sort=False).first(),
        "totals": totals,
        "common": totals[totals >= 4][:COMMON_SPELLINGS],
        "similarity": similarity,
        "ids": bool(re.search(ID_NAME, str(values.name)) or codes.sum() > len(codes) / 2),
    }


def canonical(values: pd.Series, fitted: dict[str, Any]) -> pd.Series:
    """In transform: variants in case, accents and punctuation take their commonest form.

    A near spelling may be another real name, so it changes only once it is accepted.
    """
    proposals = spelling_proposals(values, fitted, bool(fitted["accept"]))
    afters = proposals["after"].unique()
    return with_changes(as_text(values), with_status(proposals, fitted), pd.Series(afters, afters))


def spelling_proposals(
    values: pd.Series, fitted: dict[str, Any], near: bool = True
) -> pd.DataFrame:
    texts, column, names = as_text(values), fitted["column"], not fitted["ids"]
    codes, distinct = pd.factorize(texts)
    keys = fingerprint(pd.Series(distinct, dtype="str"))

    def by_rule(rule: str, targets: pd.Series, sure: bool) -> pd.DataFrame:
        after = targets.map(fitted["spellings"]).reindex(codes).set_axis(texts.index)
        return proposed(f"{rule} in {column}", texts, as_text(after), sure)

    found = [
        by_rule("swapped letters", keys.map(_swaps(fitted)), names),
        by_rule("variant spelling", keys, names),
    ]
    if near:
        found.insert(0, by_rule("near spelling", nearest_common(keys, fitted), False))
    return pd.concat(found, ignore_index=True)


def _swaps(fitted: dict[str, Any]) -> dict[str, str]:
    """Common words with two consonants swapped. Real names differ by vowels: Kirsten, Kristen."""
    common, totals = fitted["common"], fitted["totals"]
    swaps = {
        word[: at.start()] + at[1][::-1] + word[at.start() + 2 :]: word
        for word in common.index[common >= 20]
        if 7 <= len(word) <= 40 and word.isalpha() and re.search("[aeiou].*[aeiou]", word)
        for at in re.finditer(f"(?<=.)(?=({CONSONANT}{{2}}))", word)
    }
    return {swapped: word for swapped, word in swaps.items() if totals.get(swapped, 0) <= 1}


def nearest_common(keys: pd.Series, fitted: dict[str, Any]) -> pd.Series:
    """For each key, a far commoner one that is nearly the same and has the same digits."""
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import cdist

    common, found = fitted["common"], np.full(len(keys), None, dtype=object)
    names, counts = common.index.to_numpy(object), common.to_numpy()
    own_counts = keys.map(fitted["totals"]).fillna(0).to_numpy(float)
    digits, common_digits = (
        texts.str.replace(r"\D", "", regex=True).to_numpy(object) for texts in (keys, common.index)
    )
    worded = np.flatnonzero((keys.str.len() > keys.str.count(r"[\d.,-]")) & (not common.empty))
    for start in range(0, len(worded), SPELLING_BATCH):
        rows = worded[start : start + SPELLING_BATCH]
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
    return pd.Series(found, index=keys.index, dtype=object)

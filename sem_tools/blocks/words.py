"""An additive score over the words and word pieces of a text, with weights that can be read."""

from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.lookups import as_text

WORD_SCORE_ROWS = 20_000


def fit_word_weights(text: pd.Series, y: pd.Series) -> dict[str, Any]:
    """In fit: a ridge weight for each piece of 3 to 5 letters, for a numeric y."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import Ridge

    step = -(-len(text) // WORD_SCORE_ROWS)
    pieces = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 5), max_features=30_000, sublinear_tf=True
    )
    counts = pieces.fit_transform(_texts(text.iloc[::step]))
    ridge = Ridge(alpha=1.0, solver="lsqr").fit(counts, y.iloc[::step].astype(float))
    weights = pd.Series(ridge.coef_, index=pieces.get_feature_names_out())
    return {"pieces": pieces, "weights": weights, "start": float(ridge.intercept_)}


def word_score(text: pd.Series, fitted: dict[str, Any]) -> pd.Series:
    """In transform: each text's score."""
    codes, distinct = pd.factorize(_texts(text))
    if len(distinct) == 0:
        return pd.Series(np.zeros(0), index=text.index)
    scores = fitted["pieces"].transform(distinct) @ fitted["weights"].to_numpy() + fitted["start"]
    return pd.Series(scores[codes], index=text.index)


def _texts(text: pd.Series) -> pd.Series:
    return as_text(text).fillna("(missing)").str.slice(0, 2000)

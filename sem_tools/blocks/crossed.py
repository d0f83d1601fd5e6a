"""Crossed effects: one for each customer, each item and so on, shrunk and fitted together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.lookups import grouped, look_up

EFFECT_SWEEPS = 15


def fit_effects(df: pd.DataFrame, y: pd.Series, terms: Sequence[Sequence[str]]) -> dict[str, Any]:
    """In fit: an effect on a numeric y for each key of each term, such as [["user"], ["item"]].

    Each term is shrunk as far as its effects look like noise. Read them back with `effects`, or
    one term's with `look_up(df, fitted["terms"][0])`.
    """
    groups = [grouped(df, by, y) for by in terms]
    codes = [each.ngroup().to_numpy() for each in groups]
    sizes = [np.bincount(each) for each in codes]
    found, shrinkage = [np.zeros(len(each)) for each in sizes], np.full(len(terms), 10.0)
    start = float(y.astype(float).mean())
    left = y.to_numpy(float) - start
    for _ in range(EFFECT_SWEEPS):
        for term, (keys, counts) in enumerate(zip(codes, sizes, strict=True)):
            left += found[term][keys]
            found[term] = np.bincount(keys, left) / (counts + shrinkage[term])
            left -= found[term][keys]
        # MacKay's update: the noise's variance over that of the term's effects.
        freedom = np.array([(n / (n + s)).sum() for n, s in zip(sizes, shrinkage, strict=True)])
        noise = left @ left / max(len(left) - freedom.sum(), 1.0)
        spread = np.array([each @ each for each in found]) / freedom
        shrinkage = (noise / (spread + 1e-300)).clip(0.1, 1e4)
    tables = [
        {"by": list(by), "values": pd.Series(values, each.size().index), "otherwise": 0.0}
        for by, values, each in zip(terms, found, groups, strict=True)
    ]
    return {"start": start, "terms": tables}


def effects(df: pd.DataFrame, fitted: dict[str, Any]) -> pd.Series:
    """In transform: the mean of y plus each row's effects. An unseen key has none."""
    return sum((look_up(df, table) for table in fitted["terms"]), fitted["start"])

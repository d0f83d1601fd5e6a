"""Repairs cells that contradict the rows which they must agree with."""

from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.spelling import fit_canonical, nearest_common

DEPENDENCY_ROWS = 50_000
AGREEMENT = 0.85


def fit_repairs(df: pd.DataFrame, column: str) -> dict[str, Any]:
    """In fit: the columns that all but decide `column`, each with the value that it implies."""
    df = df.iloc[:: max(1, -(-len(df) // DEPENDENCY_ROWS))]
    values, rules = df[column].astype("str"), {}
    commonest = values.value_counts(normalize=True).max()
    for name in df.columns.drop(column):
        pairs = pd.DataFrame({"key": df[name].astype("str"), "value": values}).dropna()
        counts = pairs.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        votes = counts.reset_index(name="votes").drop_duplicates("key").set_index("key")
        votes["rows"] = counts.groupby(level="key").sum()
        votes = votes[votes["rows"] >= 3]
        if votes["rows"].sum() < max(len(pairs) / 2, 10):
            continue
        # A key's first row agrees with itself, so it is no evidence.
        agreement = (votes["votes"] - 1).sum() / (votes["rows"] - 1).sum()
        if agreement >= AGREEMENT and 1 - agreement < (1 - commonest) / 3:
            rules[name] = votes[votes["votes"] > votes["rows"] * 0.6]
    spelled = values.value_counts()
    spelling = {
        **fit_canonical(values),
        "totals": spelled,
        "common": spelled[spelled >= 8][:2000],
    }
    originals = df[column].groupby(values).first()
    return {
        "column": column,
        "rules": rules,
        "usual": spelled.index[spelled >= 3],
        "spelling": spelling,
        "originals": originals,
    }


def repair(df: pd.DataFrame, repairs: dict[str, Any]) -> pd.Series:
    """In transform: the column with its contradicted cells and its rare misspellings replaced."""
    cells = df[repairs["column"]]
    values = cells.astype("str")
    proposals = [
        df[n].astype("str").map(rule["value"]).astype("str") for n, rule in repairs["rules"].items()
    ]
    best, support = values, np.zeros(len(df))
    for proposal in [values, *proposals]:  # The cell's own value goes first, so it wins ties.
        votes = sum(((proposal == other).to_numpy(int) for other in proposals), np.zeros(len(df)))
        best, support = best.mask(votes > support, proposal), np.maximum(votes, support)
    if not pd.api.types.is_numeric_dtype(cells):
        doubtful = (
            values[(support == 0) & ~values.isin(repairs["usual"])].dropna().drop_duplicates()
        )
        respelled = nearest_common(doubtful, repairs["spelling"]).set_axis(doubtful).dropna()
        best = best.mask(support == 0, values.map(respelled).astype("str").fillna(values))
    # One dependency may be a coincidence, so it alone never overrules a value that recurs.
    sure = (support != 1) | ~values.isin(repairs["usual"])
    changed = (best != values) & best.notna() & sure
    if not changed.any():
        return cells
    plain = cells.astype(object) if isinstance(cells.dtype, pd.CategoricalDtype) else cells
    return plain.mask(changed, best.map(repairs["originals"]).astype(object)).infer_objects()

"""Predicts a column's missing cells from the rest of their rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import number

FILLER_ROWS = 20_000
FILLER_CLASSES = 300
FILL_BATCH_ROWS = 20_000


def fit_filler(
    df: pd.DataFrame, column: str, inputs: Sequence[str], existing_only: bool = False
) -> dict[str, Any]:
    """In fit: a linear model on words for a text column, boosted trees for a number."""
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.svm import LinearSVC

    known = df[df[column].notna()]
    known = known.iloc[:: max(1, -(-len(known) // FILLER_ROWS))]
    y, numeric = known[column], pd.api.types.is_numeric_dtype(df[column])
    filler: dict[str, Any] = {"column": column, "inputs": list(inputs), "levels": y.mode()[:1]}
    inputs = filler["inputs"] = [name for name in inputs if known[name].nunique() > 1]
    if y.nunique() < 2 or not inputs:
        return filler
    quantities = [name for name in inputs if pd.api.types.is_numeric_dtype(known[name])]
    if numeric and y.nunique() > 2:
        y = number(y).fillna(number(y).median())
        filler["means"] = {
            name: y.groupby(known[name].astype("str")).agg(["mean", "size"])
            for name in inputs
            if name not in quantities
        }
        filler["model"] = HistGradientBoostingRegressor(random_state=0).fit(
            _quantities(known, filler), y
        )
        filler["whole"] = bool((y % 1 == 0).all())
        filler["existing"] = np.unique(y) if existing_only else None
        return filler
    filler["edges"] = {
        n: number(known[n]).quantile(np.arange(1, 10) / 10).to_numpy() for n in quantities
    }
    filler["levels"] = pd.Series(y.value_counts().index[:FILLER_CLASSES])
    codes = pd.Index(filler["levels"]).get_indexer(y)
    filler["words"] = TfidfVectorizer(analyzer=str.split, sublinear_tf=True)
    counts = filler["words"].fit_transform(_row_words(known[codes >= 0], filler))
    filler["model"] = LinearSVC(random_state=0).fit(counts, codes[codes >= 0])
    return filler


def fill(df: pd.DataFrame, filler: dict[str, Any]) -> pd.Series:
    """In transform: the column with its missing cells predicted, and its known cells untouched."""
    cells = df[filler["column"]]
    gaps = np.flatnonzero(cells.isna())
    if len(gaps) == 0 or filler["levels"].empty:
        return cells
    batches = np.array_split(gaps, -(-len(gaps) // FILL_BATCH_ROWS))
    guesses = np.concatenate([_guesses(df.iloc[rows], filler) for rows in batches])
    fits = "means" not in filler or filler["whole"] or pd.api.types.is_float_dtype(cells)
    filled = cells.astype(object)
    filled.iloc[gaps] = guesses
    keep_dtype = (
        fits and len(gaps) < len(cells) and not isinstance(cells.dtype, pd.CategoricalDtype)
    )
    return filled.astype(cells.dtype) if keep_dtype else filled.infer_objects()


def _guesses(rows: pd.DataFrame, filler: dict[str, Any]) -> np.ndarray:
    levels = filler["levels"].to_numpy(object)
    if "model" not in filler:
        return np.repeat(levels, len(rows))
    if "words" in filler:
        return levels[filler["model"].predict(filler["words"].transform(_row_words(rows, filler)))]
    guesses, existing = filler["model"].predict(_quantities(rows, filler)), filler["existing"]
    if existing is not None:
        return existing[np.searchsorted((existing[1:] + existing[:-1]) / 2, guesses)]
    return guesses.round() if filler["whole"] else guesses


def _quantities(rows: pd.DataFrame, filler: dict[str, Any]) -> np.ndarray:
    """Numbers as they are, and common levels as the mean of the column being filled."""
    common = {name: means["mean"][means["size"] >= 5] for name, means in filler["means"].items()}
    columns = [
        rows[n].astype("str").map(common[n]) if n in common else rows[n] for n in filler["inputs"]
    ]
    return np.column_stack([number(column).fillna(-1e30) for column in columns])


def _row_words(rows: pd.DataFrame, filler: dict[str, Any]) -> list[str]:
    """Each row as words tagged with their column; a cell's first word and whole text count too."""
    tagged = []
    for place, name in enumerate(filler["inputs"]):
        cells = rows[name]
        if name in filler["edges"]:
            cells = pd.Series(np.searchsorted(filler["edges"][name], number(cells)))
        texts = cells.astype("str").fillna("").str.lower().str.slice(0, 500)
        split = texts.str.findall(r"\w+")
        tagged.append(
            [
                " ".join(
                    f"{place}:{w}" for w in [*words, *[f"^{words[:1]}"] * 3, "=" + "_".join(words)]
                )
                for words in split
            ]
        )
    return [" ".join(parts) for parts in zip(*tagged, strict=True)]

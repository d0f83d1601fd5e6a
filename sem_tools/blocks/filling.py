"""Predicts a column's missing cells from the rest of their rows."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import number
from sem_tools.blocks.dependencies import (
    cells_by_text,
    dissent,
    key_texts,
    majorities,
    sampled_codes,
)
from sem_tools.blocks.lookups import as_text
from sem_tools.blocks.proposals import with_cells

FILLER_ROWS = 20_000
FILLER_CLASSES = 300
FILL_BATCH_ROWS = 20_000
MOST_LOOKUPS = 4
PAIRED_COLUMNS = 60
GLANCE_ROWS = 2000


def fit_filler(
    df: pd.DataFrame, column: str, inputs: Sequence[str], existing_only: bool = False
) -> dict[str, Any]:
    """In fit: lookups where other columns decide this one, and a model for keys that are new."""
    originals, lookups = cells_by_text(df[column]), []
    for keys in lookup_keys(df, column, inputs):
        values = majorities(df, keys, column)["value"]
        lookups.append((keys, originals.loc[values].set_axis(values.index)))
    return {**_fit_fallback(df, column, inputs, existing_only), "lookups": lookups}


def lookup_keys(df: pd.DataFrame, column: str, inputs: Sequence[str]) -> list[list[str]]:
    """The columns and pairs of columns that decide `column`, the least contradicted first."""
    codes = sampled_codes(df, column, inputs)
    values, found = codes.pop(column), {}

    def consider(names: tuple[str, ...], keys: np.ndarray, evidence: int) -> None:
        errors, by_chance, _ = dissent(keys[:GLANCE_ROWS], values[:GLANCE_ROWS])
        if errors > 10 + by_chance / 3:  # Most candidates fail on their first rows.
            return
        errors, by_chance, _ = dissent(keys, values)
        if by_chance >= evidence and errors <= by_chance / 10:
            found[names] = (errors / by_chance, len(names), -by_chance)

    for name, keys in codes.items():
        consider((name,), keys, 3)
    exact = [name for (name,), rank in found.items() if rank[0] == 0]
    parts = [n for n, keys in codes.items() if n not in exact and keys.max(initial=0) > 0]
    for first, second in itertools.combinations(parts[:PAIRED_COLUMNS], 2):
        a, b = codes[first], codes[second]
        # Among so many pairs, some agree on a few rows by luck.
        consider((first, second), np.where((a < 0) | (b < 0), -1, a * (b.max() + 1) + b), 12)
    ranked = sorted(found, key=found.__getitem__)
    singles, pairs = ([k for k in ranked if len(k) == size][:MOST_LOOKUPS] for size in (1, 2))
    return [list(keys) for keys in ranked if keys in singles or keys in pairs]


def _fit_fallback(
    df: pd.DataFrame, column: str, inputs: Sequence[str], existing_only: bool
) -> dict[str, Any]:
    """A linear model on words for a text column, boosted trees for a number."""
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
            name: y.groupby(as_text(known[name])).agg(["mean", "size"])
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
    rows, guesses = df.iloc[gaps], np.full(len(gaps), None, dtype=object)
    for keys, values in filler["lookups"]:
        places = values.index.get_indexer(key_texts(rows, keys))
        found = pd.isna(guesses) & (places >= 0)
        guesses[found] = values.to_numpy()[places[found]]
    unseen = np.flatnonzero(pd.isna(guesses))
    for start in range(0, len(unseen), FILL_BATCH_ROWS):
        batch = unseen[start : start + FILL_BATCH_ROWS]
        guesses[batch] = _guesses(rows.iloc[batch], filler)
    return with_cells(cells, gaps, guesses)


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
        as_text(rows[n]).map(common[n]) if n in common else rows[n] for n in filler["inputs"]
    ]
    return np.column_stack([number(column).fillna(-1e30) for column in columns])


def _row_words(rows: pd.DataFrame, filler: dict[str, Any]) -> list[str]:
    """Each row as words tagged with their column; a cell's first word and whole text count too."""
    tagged = []
    for place, name in enumerate(filler["inputs"]):
        cells = rows[name]
        if name in filler["edges"]:
            cells = pd.Series(np.searchsorted(filler["edges"][name], number(cells)))
        texts = as_text(cells).fillna("").str.lower().str.slice(0, 500)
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

"""Finds the columns that decide another, as a zip code decides a city."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sem_tools.blocks.lookups import as_text

DEPENDENCY_ROWS = 20_000


def sampled_codes(df: pd.DataFrame, column: str, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Columns as codes, with -1 for a gap, on a sample of the rows in which `column` is known."""
    rows = np.flatnonzero(df[column].notna())
    if len(rows) > DEPENDENCY_ROWS:
        rows = np.random.default_rng(0).choice(rows, DEPENDENCY_ROWS, replace=False)
    return {name: df[name].array[rows].factorize()[0] for name in [column, *names]}


def tally_votes(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """From codes: each key, its commonest value, that value's votes and the key's rows."""
    known, width = (keys >= 0) & (values >= 0), values.max(initial=0) + 1
    pairs, votes = np.unique(keys[known] * width + values[known], return_counts=True)
    owners = pairs // width
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    top = np.lexsort((-votes, owners))[starts]
    return owners[top], pairs[top] % width, votes[top], np.add.reduceat(votes, starts)


def dissent(keys: np.ndarray, values: np.ndarray) -> tuple[int, float, int]:
    """How many rows contradict their key's majority, how many would by chance, and how many could.

    A key's first row agrees with itself, so it is no evidence.
    """
    _, _, votes, rows = tally_votes(keys, values)
    repeats, counts = int((rows - 1).sum()), np.bincount(values[(keys >= 0) & (values >= 0)])
    by_chance = repeats * (1 - counts.max() / counts.sum()) if repeats else 0.0
    return int((rows - votes).sum()), by_chance, repeats


def key_texts(df: pd.DataFrame, keys: Sequence[str]) -> pd.Series:
    """One text for each row's key, which is missing if any part is. With no keys, all are alike."""
    if not keys:
        return pd.Series("", index=df.index)
    first, *others = (as_text(df[name]) for name in keys)
    return first.str.cat(others, sep="\x1f") if others else first


def majorities(df: pd.DataFrame, keys: Sequence[str], column: str) -> pd.DataFrame:
    """By the text of each key that has a clear majority: that `value`, as text, and its `rows`."""
    (key_codes, names), (codes, values) = map(
        pd.factorize, (key_texts(df, keys), as_text(df[column]))
    )
    owners, winners, votes, rows = tally_votes(key_codes, codes)
    found = pd.DataFrame({"value": values[winners], "rows": rows}, index=names[owners])
    return found[votes > 0.6 * rows]


def cells_by_text(cells: pd.Series) -> pd.Series:
    """Each distinct cell with its own type, by its text."""
    distinct = cells.dropna().drop_duplicates()
    found = distinct.astype(object).set_axis(as_text(distinct))
    return found[~found.index.duplicated()]

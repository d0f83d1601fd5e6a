"""The pieces of a cell: parts of a code such as "AB-1234-x", and tags such as "wifi|pool"."""

import re
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.lookups import as_text, distinct_texts
from sem_tools.blocks.words import count_matrix, fit_ridge_weights

CODE_PARTS = r"[^\W\d_]+|\d+"


def code_part(column: pd.Series, place: int) -> pd.Series:
    """One of a code's runs of letters or of digits, as text: 0 is the first, and -1 the last."""
    codes, distinct = distinct_texts(column)
    found = (re.findall(CODE_PARTS, cell) for cell in distinct)
    parts = [each[place] if -len(each) <= place < len(each) else None for each in found]
    return pd.Series(pd.Series(parts, dtype="str").array.take(codes), column.index)


def code_prefix(column: pd.Series, length: int) -> pd.Series:
    """A code's first characters."""
    return as_text(column).str.strip().str.slice(0, length)


def count_matches(column: pd.Series, pattern: str) -> pd.Series:
    """How often the regular expression matches in each cell. A missing one is as if empty."""
    (codes, distinct), find = distinct_texts(column), re.compile(pattern).findall
    counts = [len(find(cell)) for cell in distinct]
    return pd.Series(np.array(counts, np.int64)[codes], column.index, copy=False)


def split_tags(column: pd.Series, separator: str) -> tuple[np.ndarray, list[list[str]]]:
    """Each row's number among the distinct cells, and their tags, trimmed and in small letters."""
    codes, distinct = distinct_texts(column)
    split = (cell.lower().split(separator) for cell in distinct)
    return codes, [sorted({tag.strip(" \t[]{}'\"") for tag in tags} - {""}) for tags in split]


def has_tag(column: pd.Series, separator: str, tag: str) -> pd.Series:
    """1 where the cell lists the tag, in any letter case, and else 0."""
    codes, tags = split_tags(column, separator)
    return pd.Series(np.array([tag.lower() in each for each in tags], float)[codes], column.index)


def count_tags(column: pd.Series, separator: str) -> pd.Series:
    """How many different tags the cell lists."""
    codes, tags = split_tags(column, separator)
    return pd.Series(np.array(list(map(len, tags)), float)[codes], column.index)


def fit_tag_weights(column: pd.Series, separator: str, y: pd.Series) -> dict[str, Any]:
    """In fit: a ridge weight for each tag, for a numeric y."""
    codes, tags = split_tags(column, separator)
    counts, names = count_matrix(tags)
    return {"separator": separator, **fit_ridge_weights(counts[codes], names, y, penalty=5.0)}


def tag_score(column: pd.Series, fitted: dict[str, Any]) -> pd.Series:
    """In transform: the weights of a cell's tags, added up. An unseen tag has none."""
    codes, tags = split_tags(column, fitted["separator"])
    scores = count_matrix(tags, fitted["weights"].index)[0] @ fitted["weights"].to_numpy()
    return pd.Series(scores[codes] + fitted["start"], column.index)

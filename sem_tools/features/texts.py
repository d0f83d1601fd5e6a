"""Tells codes, lists of tags and prose apart, and proposes the features that suit each."""

import importlib.util
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import pandas as pd

from sem_tools.blocks import code_part, embed, number
from sem_tools.blocks.codes import split_tags
from sem_tools.blocks.embeddings import EMBEDDED_TOKENS
from sem_tools.blocks.lookups import as_text
from sem_tools.features.values import Values
from sem_tools.programs.templates import TEXT_COUNTS, Labelled, Template, TextCount, WordScore
from sem_tools.programs.text_templates import CodePart, CodePrefix, MeaningScore, Tag, TagScore
from sem_tools.tables.columns import MAX_CATEGORY_LEVELS
from sem_tools.tables.frames import thinned

SAMPLED_CELLS = 2000
SEPARATORS = "|;,"
MOST_TAGS = 30
ROWS_PER_LEVEL = 40
CODE_WORDS, PROSE_WORDS = 4, 5
MOST_EMBEDDED_WORDS = 60_000


@dataclass
class TextCandidates:
    plain: list[Template] = field(default_factory=list)
    """Label-free, so they can be screened."""
    scores: list[Labelled] = field(default_factory=list)


def text_candidates(values: Values, columns: Sequence[str], names_tags: bool) -> TextCandidates:
    """With `names_tags` off, no feature holds a piece of a cell."""
    found = TextCandidates()
    for name in columns:
        column = values.X[name]
        cells = as_text(thinned(column, SAMPLED_CELLS)).dropna()
        if listing := _tags(cells):
            tags = [None, *(listing[1] if names_tags else ())]
            found.plain += [Tag(column=name, separator=listing[0], tag=tag) for tag in tags]
            found.scores.append(TagScore(column=name, separator=listing[0]))
            continue
        is_thin = values.levels(name) > min(MAX_CATEGORY_LEVELS, len(column) / ROWS_PER_LEVEL)
        if is_thin and cells.str.count(r"\S+").mean() <= CODE_WORDS:
            found.plain += _code_parts(name, cells)
        if values.kinds[name] == "text":
            found.plain += [TextCount(column=name, what=what) for what in TEXT_COUNTS]
            if (column.value_counts() == 1).sum() > len(column) / 50:
                found.scores.append(WordScore(column=name))
    return found


def meaning_score(column: pd.Series) -> MeaningScore | None:
    """For prose that is quick to embed, where the `models` extra is installed."""
    words = as_text(column).dropna().drop_duplicates().str.count(r"\S+").clip(0, EMBEDDED_TOKENS)
    if words.mean() < PROSE_WORDS or words.sum() > MOST_EMBEDDED_WORDS:
        return None
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        return None
    embed(column[:1])  # Raises OSError if the model is neither here nor to be had.
    return MeaningScore(column=str(column.name))


def _tags(cells: pd.Series) -> tuple[str, list[str]] | None:
    """The separator and the commonest tags, if a few tags combine into many cells."""
    for separator in SEPARATORS:
        if cells.str.contains(separator, regex=False).mean() > 0.2:
            lists = split_tags(cells, separator)[1]
            counts = Counter(chain.from_iterable(lists))
            if counts.total() > 3 * len(counts):
                return separator, [tag for tag, _ in counts.most_common(MOST_TAGS)]
    return None


def _code_parts(name: str, cells: pd.Series) -> list[Template]:
    found: list[Template] = []
    seen, distinct = [cells], cells.nunique()
    for place in (0, 1, 2, 3, -1, -2):
        part = code_part(cells, place)
        if part.nunique() > 1 and not any(map(part.equals, seen)):
            seen.append(part)
            is_number = part.nunique() > 20 and number(part).count() > 0.9 * part.count()
            if is_number or part.nunique() < min(distinct, len(cells) / 3):
                found.append(CodePart(column=name, place=place, is_number=is_number))
    if cells.str.contains(r"\d").mean() > 0.5:
        sizes = {length: cells.str.slice(0, length).nunique() for length in (1, 2, 3, 4)}
        found += [CodePrefix(column=name, length=n) for n in sizes if 1 < sizes[n] < distinct / 2]
    return found

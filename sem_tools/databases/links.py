"""Infers each table's key, and which columns name the same things."""

import re
from collections.abc import Mapping

import pandas as pd

from sem_tools.blocks.timelines import KeyIndex
from sem_tools.evaluation.entities import is_named_like_id
from sem_tools.problem import ROWS
from sem_tools.tables.columns import words_of
from sem_tools.tables.frames import thinned

SAMPLED_CELLS = 20_000
ID_WORDS = r"\b(id|uuid|key|code|no|nr|nbr|num|number|fk|pk)\b|id$"
MIN_MATCHED, MIN_MATCHED_UNNAMED = 0.5, 0.9


def find_key(name: str, frame: pd.DataFrame, others: Mapping[str, pd.DataFrame]) -> str | None:
    """A column with a value of its own for each row, if it is named as an id or found elsewhere."""
    elsewhere = {
        _plain(column) for other in others.values() if other is not frame for column in other
    }

    def standing(column: str) -> tuple[bool, bool, bool]:
        is_id = bool(re.search(ID_WORDS, words_of(column)))
        is_own = _stem(column) in ("", _stem(name)) or _stem(name).startswith(_stem(column))
        is_first = column == frame.columns[0] and frame[column].dtype.kind == "O"
        return (
            is_own and is_id,
            _plain(column) in elsewhere and (is_id or is_first or is_own),
            is_id or is_first,
        )

    named = sorted(
        (c for c in frame if any(standing(c)) and _holds_ids(frame[c])), key=standing, reverse=True
    )
    return next(
        (
            c
            for c in named
            if frame[c][:1000].is_unique and frame[c].is_unique and not frame[c].hasnans
        ),
        None,
    )


def find_links(
    frames: Mapping[str, pd.DataFrame],
    keys: Mapping[str, str],
    declared: Mapping[tuple[str, str], str],
) -> dict[tuple[str, str], str]:
    """By table and column: the table that it links to, or else a name shared with its partners."""
    links, indexes = (
        dict(declared),
        {name: KeyIndex(frames[name], [key]) for name, key in keys.items()},
    )
    loose: dict[tuple[str, str], pd.Series] = {}
    for table, frame in frames.items():
        for column in (c for c in frame if (table, c) not in links and _holds_ids(frame[c])):
            cells = thinned(frame[column], SAMPLED_CELLS).dropna().to_frame()
            found = []
            for parent, key in keys.items():
                if parent == table or (column == keys.get(table) and not _stem(column)):
                    continue
                is_named = _names(column, parent, key)
                is_text = cells[column].dtype.kind == frames[parent][key].dtype.kind == "O"
                if is_named or (is_text and cells[column].nunique() > 2):
                    share = (indexes[parent].find(cells, [column]) > 0).mean()
                    if share >= (MIN_MATCHED if is_named else MIN_MATCHED_UNNAMED):
                        is_own = _stem(parent) == _stem(column)
                        found.append(
                            (is_own, is_named, round(share, 1), len(frames[parent]), parent)
                        )
            if found and (
                column != keys.get(table) or _outranks(max(found), table, column, frames)
            ):
                links[table, column] = max(found)[-1]
            elif column != keys.get(table) and _stem(column):
                is_text = cells[column].dtype.kind == "O" and 1 < cells[column].nunique() < len(
                    cells
                )
                loose |= (
                    {(table, column): cells[column]} if is_text or is_named_like_id(column) else {}
                )
    for (table, column), cells in loose.items():
        for other, partner in loose:
            is_partner = other < table and _stem(partner) == _stem(column)
            # Among the other tables, a shared word such as "status" is no link.
            if is_partner and (ROWS in (table, other) or is_named_like_id(column)):
                sample, whole = (cells, frames[other][partner])
                if len(frames[table]) > len(whole):
                    sample, whole = loose[other, partner], frames[table][column]
                if _overlap(sample, whole):
                    name = _stem(column) + ("_id" if _stem(column) in frames else "")
                    links[table, column] = links[other, partner] = name
    # The rows' own `id` does not say what it is of, but the one kind of id that has its values does.
    if ROWS in frames and (own := find_key(ROWS, frames[ROWS], {})) and not _stem(own):
        ids = thinned(frames[ROWS][own], SAMPLED_CELLS)
        partners = {
            (table, column): links.get((table, column), _stem(column))
            for table, column in loose
            if table != ROWS and is_named_like_id(column) and _overlap(ids, frames[table][column])
        }
        if len(set(partners.values())) == 1 and (ROWS, own) not in links:
            links |= {**partners, (ROWS, own): next(iter(partners.values()))}
    # A table whose key links on describes the same things as that table.
    same = {table: links[table, key] for table, key in keys.items() if (table, key) in links}
    return {place: same.get(to, to) for place, to in links.items()}


def _outranks(parent: tuple, table: str, column: str, frames: Mapping[str, pd.DataFrame]) -> bool:
    """Of two tables with the same key, whether the other is the one that the key is of."""
    own = (_stem(table) == _stem(column), len(frames[table]), table)
    return bool(parent[1]) and (parent[0], *parent[3:]) > own


def _names(column: str, parent: str, key: str) -> bool:
    stem = _stem(column)
    if not stem:
        return False
    stems = {_stem(parent), _stem(key)} - {""}
    is_id = bool(re.search(ID_WORDS, words_of(column)))
    # Such as buyer_user_id for users, and ss_item_sk for i_item_sk.
    unprefixed = words_of(column).partition(" ")[2]
    if unprefixed.count(" ") and unprefixed == words_of(key).partition(" ")[2]:
        return True
    return stem in stems or (
        is_id and any(stem.endswith(s) or (len(stem) > 3 and s.startswith(stem)) for s in stems)
    )


def _overlap(cells: pd.Series, other: pd.Series) -> bool:
    known = KeyIndex(pd.DataFrame({"key": other.unique()}), ["key"])
    return bool((known.find(cells.to_frame("key"), ["key"]) > 0).mean() > 0.1)


def _holds_ids(cells: pd.Series) -> bool:
    some = thinned(cells, 1000).dropna()
    return len(some) > 0 and (
        cells.dtype.kind in "iuO" or (cells.dtype.kind == "f" and not (some % 1).any())
    )


def _plain(name: str) -> str:
    return words_of(name).replace(" ", "")


def _stem(name: str) -> str:
    """What a column or a table is of: "customer" for CustomerID, customer_key and customers."""
    words = re.sub(rf"{ID_WORDS}|^(dim|tbl|fact)\b", "", words_of(name)).replace(" ", "")
    return re.sub(r"(?<=[sx]|h)es$|(?<!s)s$", "", re.sub(r"ies$", "y", words))

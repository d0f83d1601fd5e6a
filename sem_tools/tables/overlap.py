"""Finds the rows that two tables share, whatever their order, their names and their file formats."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from sem_tools.digests import digest
from sem_tools.errors import InputError
from sem_tools.tables.cells import type_columns
from sem_tools.tables.options import ReadOptions
from sem_tools.tables.table import Reading, Table

MAX_COLUMNS = 64
SKETCH_VALUES = 64
RANKING_ROWS = 2000
NEARLY_ALL = 0.9
NAMESAKE_SIMILARITY = 0.1
EDITED_COLUMNS = 8
MIN_SHARED_ROWS = 10

Hashes = Mapping[str, np.ndarray]
Sketch = Mapping[str, Sequence[Sequence[int]]]
"""For each column, its smallest hashes with their counts."""


def cell_hashes(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """For the most varied columns, a hash of each cell that is the same however it was saved."""
    names = list(frame)
    if len(names) > MAX_COLUMNS:
        variety = np.log2(frame[:: -(-len(frame) // RANKING_ROWS)].nunique() + 1).round()
        names = sorted(names, key=lambda name: (-variety[name], name.casefold()))[:MAX_COLUMNS]
    return {name: column_hashes(frame[name]) for name in names}


def column_hashes(column: pd.Series) -> np.ndarray:
    types = pd.api.types
    if not (types.is_numeric_dtype(column) or types.is_datetime64_any_dtype(column)):
        codes, distinct = pd.factorize(column)
        reading = Reading(pd.DataFrame({"": pd.Series(distinct).astype("str").str.strip()}))
        text = reading.frame[""]
        with suppress(InputError):
            type_columns(reading, ReadOptions(), ",")
            text = reading.frame[""]
        is_text = text.dtype == "str"
        hashes = pd.util.hash_array(text.str.casefold().to_numpy(object)) if is_text else None
        return np.append(column_hashes(text) if hashes is None else hashes, np.uint64(0))[codes]
    if types.is_datetime64_any_dtype(column):
        since = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
        column = since / pd.Timedelta(seconds=1)
    values = column.to_numpy(float, na_value=np.nan) + 0.0
    # The last bits of a float do not survive every writer and reader.
    bits = np.where(
        values == values.round(), values.view(np.int64), (values.view(np.int64) + 2**19) >> 20
    )
    return np.where(np.isnan(values), np.uint64(0), pd.util.hash_array(bits + 1))


def content_digest(hashes: Hashes, label: pd.Series) -> str:
    """The same for the same rows with the same labels, in any order of rows and columns."""
    rows = np.sum([*hashes.values(), pd.util.hash_array(column_hashes(label))], axis=0)
    return digest(int(pd.util.hash_array(rows).sum()))


def sketch(hashes: Hashes) -> Sketch:
    found = {}
    for name, cells in hashes.items():
        values, counts = np.unique(cells[cells != 0], return_counts=True)
        smallest = values[:SKETCH_VALUES].tolist(), counts[:SKETCH_VALUES].tolist()
        found[name] = list(zip(*smallest, strict=True))
    return found


def partner_columns(own: Sketch, other: Sketch) -> dict[str, str]:
    """Columns that hold the same values, if most of the narrower table's have a partner."""
    holders, shared = defaultdict(list), Counter[tuple[str, str]]()
    for name, values in other.items():
        for value, count in values:
            holders[value].append((name, count))
    for name, values in own.items():
        for value, count in values:
            for partner, its_count in holders.get(value, ()):
                shared[name, partner] += min(count, its_count)
    places = {name: place for names in (own, other) for place, name in enumerate(names)}
    ranked = []
    for (name, partner), count in shared.items():
        pair = own[name], other[partner]
        limit = min(values[-1][0] if len(values) == SKETCH_VALUES else np.inf for values in pair)
        similarity = count / min(sum(n for value, n in vs if value <= limit) for vs in pair)
        is_namesake = name.strip().casefold() == partner.strip().casefold()
        if similarity >= (NAMESAKE_SIMILARITY if is_namesake else NEARLY_ALL):
            distance = abs(places[name] - places[partner])
            ranked.append((not is_namesake, -similarity, distance, name, partner))
    partners: dict[str, str] = {}
    for *_, name, partner in sorted(ranked):
        if name not in partners and partner not in partners.values():
            partners[name] = partner
    return partners if len(partners) > min(len(own), len(other)) / 2 else {}


def shared_rows(
    own: Hashes, other: Hashes, partners: Mapping[str, str], exact: str | None = None
) -> np.ndarray | None:
    """For each row its place in the other table, or -1. None if chance explains what they share.

    One column other than `exact` may differ, such as row numbers that were given again.
    """
    by_variety = sorted(set(partners) - {exact}, key=lambda n: (-len(pd.unique(own[n])), n))
    best, most = None, MIN_SHARED_ROWS - 1
    for edited in [None, *by_variety[:EDITED_COLUMNS]]:
        names = [name for name in partners if name != edited]
        if len(names) <= min(len(own), len(other)) / 2:
            break
        left, right = [own[n] for n in names], [other[partners[n]] for n in names]
        places, rows = _paired(left, right), min(len(left[0]), len(right[0]))
        if (count := int((places >= 0).sum())) <= most:
            continue
        generator = np.random.default_rng(0)
        chance = int((_paired(left, list(map(generator.permutation, right))) >= 0).sum())
        is_whole = count == len(left[0]) == len(right[0])
        is_real = count - chance > NEARLY_ALL * (rows - chance) or chance < count / 20
        # A lookup table shares values with the rows that refer to it, but it is not those rows.
        identifies = all(
            _distinct(key) >= NEARLY_ALL * _distinct(list(table.values()))
            for key, table in ((left, own), (right, other))
        )
        if (is_real and (identifies or is_whole)) or (is_whole and len(names) == len(own)):
            best, most = places, count
            if count == rows:
                break
    return best


def holds_labels(side: Table, table: Table, label: str) -> bool:
    """Whether a side table has rows of `table`, with their labels."""
    if side.record.root == table.record.root:
        return True
    own, other = cell_hashes(table.frame), cell_hashes(side.frame)
    own[label] = column_hashes(table.frame[label])
    partners = partner_columns(sketch(own), sketch(other))
    # A key and a value alone also match where the label is the largest of a key's many values.
    is_telling = len(partners) > 2 or len(side.frame) <= len(table.frame)
    return (
        is_telling
        and label in partners
        and shared_rows(own, other, partners, exact=label) is not None
    )


def _row_keys(columns: Sequence[np.ndarray]) -> np.ndarray:
    keys = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        keys = pd.util.hash_array(keys ^ column)
    return keys


def _distinct(columns: Sequence[np.ndarray]) -> int:
    return len(pd.unique(_row_keys(columns)))


def _paired(left: Sequence[np.ndarray], right: Sequence[np.ndarray]) -> np.ndarray:
    """Equal rows pair off in order, the second copy with the second."""

    def numbered(columns: Sequence[np.ndarray]) -> np.ndarray:
        keys = pd.Series(_row_keys(columns))
        return keys.to_numpy() + keys.groupby(keys).cumcount().to_numpy(np.uint64)

    return pd.Index(numbered(right)).get_indexer(numbered(left))

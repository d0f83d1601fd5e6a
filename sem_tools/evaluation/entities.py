"""Finds the entities, such as customers, that have several rows each.

Rows of one entity are compared with each other. Where their labels agree, a random split rewards a
model for recognising the entity, which is no use when it meets a new one.
"""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sem_tools.evaluation.target import Target
from sem_tools.tables.columns import kind_of, words_of

SAMPLED_ROWS = 100_000
ID_NAME = re.compile(
    r"(?<![a-z])(id|uid|uuid|key|customer|client|user|account|member|patient|subject|person|"
    r"student|player|device|session|household|store|shop|product|item)s?(?: (?:no|nr|number))?$"
)
MIN_NAMED_LEVELS, MIN_LEVELS, MIN_NUMBER_LEVELS = 12, 30, 40
MIN_ROWS_EACH = 2.5
MAX_ROWS_EACH = 50
"""With more rows for each value, a column that decides the label is a category and no entity."""
PLACEHOLDER_SHARE = 0.2
MIN_EXPECTED_DISAGREEMENTS = 15
OWNED_CLASSES, OWNED_NUMBERS = 0.9, 0.98
MIN_EFFECT_Z = 4.0
COMBINED_COLUMNS, COMBINED_DEPTH, COMBINED_ROWS = 25, 6, 20_000
ABOVE_CHANCE = 3


def is_named_like_id(name: str) -> bool:
    words = words_of(name)
    return bool(ID_NAME.search(words) or re.search(r"(cust|user|client|patient|item)\w*id$", words))


@dataclass(frozen=True)
class _Pairs:
    """How far apart the labels of two rows are, as a multiple of what any two rows show."""

    within: np.ndarray
    """For rows with the same key."""
    between: float
    """For rows with neighbouring keys. A quantity that the label follows makes this small too."""
    disagreement: float
    """How often any two of the rows have different labels."""
    levels: int
    rows: int
    """Those that have a key which is no placeholder."""


class Entities:
    def __init__(self, X: pd.DataFrame, target: Target, rows: np.ndarray) -> None:
        rows = np.random.default_rng(0).permutation(rows)[:SAMPLED_ROWS]
        self._is_classes, self._rows = target.labels is not None, len(rows)
        y = target.values[rows]
        self._y = y if self._is_classes else pd.Series(y).rank().to_numpy()
        self._codes, self._is_number, self._whole = {}, {}, set()
        for name, column in X.iloc[rows].items():
            codes = pd.factorize(column, sort=True)[0]
            if 0 < codes.max() < (codes >= 0).sum() - 1 and (kind := kind_of(column)) != "date":
                self._codes[name], self._is_number[name] = codes, kind == "number"
                if kind == "number" and (column.dropna().astype(float) % 1 == 0).all():
                    self._whole.add(name)
        self._single = {
            name: self._pairs(codes)
            for name, codes in self._codes.items()
            if codes.max() + 1 >= MIN_NAMED_LEVELS
        }

    def label_owner(self) -> list[str]:
        """The columns that name an entity whose rows share their label, or none."""
        owners = [
            name
            for name, pairs in self._single.items()
            if self._owns(pairs, is_named_like_id(name), self._is_number[name])
        ]
        if owners:  # The coarsest holds the others, as a household holds its members.
            return [max(owners, key=lambda n: (len(self._single[n].within), is_named_like_id(n)))]
        return self._combined_owner()

    def influential(self) -> list[str]:
        """Entities that bear on the label, the plainest and strongest first."""
        strengths = {}
        for name, pairs in self._single.items():
            if len(pairs.within) < self._rows / 5:
                continue
            effect, is_named = 1 - pairs.within.mean(), is_named_like_id(name)
            error = max(pairs.within.std(), 1e-9) / np.sqrt(len(pairs.within))
            z = effect / error
            if self._is_number[name]:  # Only what neighbouring values do not share is evidence.
                z -= max(1 - pairs.between, 0) / error
                is_smooth = 1 - pairs.between > effect / 3
                is_key = name in self._whole and not is_smooth
                is_key &= MIN_NUMBER_LEVELS <= pairs.levels <= pairs.rows / MIN_ROWS_EACH
            else:
                is_key = pairs.levels >= MIN_LEVELS
            if (is_named and pairs.levels >= MIN_NAMED_LEVELS) or (is_key and z > MIN_EFFECT_Z):
                strengths[name] = (is_named or not self._is_number[name], z)
        return sorted(strengths, key=lambda name: strengths[name], reverse=True)

    def _owns(self, pairs: _Pairs, is_named: bool, is_ordered: bool) -> bool:
        if pairs.rows < self._rows / 2 or pairs.levels < (
            MIN_NAMED_LEVELS if is_named else max(MIN_LEVELS, self._rows / MAX_ROWS_EACH)
        ):
            return False
        otherwise, evidence = 1.0, len(pairs.within)
        if is_ordered and not is_named:  # Labels must change from value to value, and often.
            otherwise, evidence = min(pairs.between, 1.0), min(evidence, pairs.levels)
        expected = evidence * otherwise * pairs.disagreement
        least = OWNED_CLASSES if self._is_classes else OWNED_NUMBERS
        return bool(
            expected >= MIN_EXPECTED_DISAGREEMENTS
            and pairs.within.mean() <= (1 - least) * otherwise
        )

    def _combined_owner(self) -> list[str]:
        """With no id, an entity shows as a set of values that recurs more often than by chance."""
        columns = {name: codes[:COMBINED_ROWS] + 1 for name, codes in self._codes.items()}
        names = sorted(columns, key=lambda name: -columns[name].max())[:COMBINED_COLUMNS]
        rows = min(self._rows, COMBINED_ROWS)
        chosen: list[str] = []
        key, by_chance = np.zeros(rows, dtype=np.int64), 1.0
        for _ in range(min(COMBINED_DEPTH, len(names))):
            keys = {n: key * (columns[n].max() + 1) + columns[n] for n in names if n not in chosen}
            keys = {name: np.unique(k, return_inverse=True)[1] for name, k in keys.items()}
            tried = {name: self._pairs(k) for name, k in keys.items()}
            enough = [n for n in tried if len(tried[n].within) >= 2 * MIN_EXPECTED_DISAGREEMENTS]
            if not enough:
                break
            excess = {n: _collisions(keys[n]) / _collisions(columns[n]) / by_chance for n in enough}
            name = max(enough, key=lambda n: excess[n] / (tried[n].within.mean() + 0.05))
            chosen.append(name)
            key, by_chance = keys[name], by_chance * _collisions(columns[name])
            scaled = replace(
                tried[name], levels=tried[name].levels * self._rows // rows, rows=self._rows
            )
            if excess[name] > ABOVE_CHANCE and self._owns(scaled, is_named=False, is_ordered=True):
                return chosen
        return []

    def _pairs(self, codes: np.ndarray) -> _Pairs:
        sizes = np.bincount(codes + 1)[codes + 1]
        usable = np.flatnonzero((codes >= 0) & (sizes <= PLACEHOLDER_SHARE * len(codes)))
        order = usable[np.argsort(codes[usable], kind="stable")]
        first = np.flatnonzero(np.diff(codes[order]) == 0)
        rows = order[first]
        # Among the repeated rows alone, since they may be mostly of one class.
        chance = self._apart(np.sort(rows), np.roll(np.sort(rows), 1)).mean() if len(rows) else 0
        if not chance:
            return _Pairs(np.zeros(0), 1.0, 0.0, 0, 0)
        neighbours = order[(first + sizes[rows]) % len(order)]
        return _Pairs(
            within=self._apart(rows, order[first + 1]) / chance,
            between=float(self._apart(rows, neighbours).mean() / chance),
            disagreement=float(chance) if self._is_classes else 1.0,
            levels=len(order) - len(first),
            rows=len(order),
        )

    def _apart(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        steps = self._y[rows] - self._y[others]
        return (steps != 0).astype(float) if self._is_classes else steps**2


def _collisions(codes: np.ndarray) -> float:
    """The chance that two different rows have the same code."""
    counts = np.bincount(codes)
    return float(counts @ (counts - 1)) / (len(codes) * (len(codes) - 1))


def entity_codes(X: pd.DataFrame, columns: list[str], otherwise: np.ndarray) -> np.ndarray:
    """A code for each entity. Rows with no key, or with a placeholder, go by `otherwise`."""
    codes = X.groupby(columns, sort=False, dropna=len(columns) == 1, observed=True).ngroup()
    codes = codes.fillna(-1).to_numpy(int)
    unknown = (codes < 0) | (np.bincount(codes + 1)[codes + 1] > PLACEHOLDER_SHARE * len(X))
    return pd.factorize(np.where(unknown, -1 - otherwise, codes))[0]

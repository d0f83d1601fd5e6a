"""Invents tables for an export's test: of the study's types and rough sizes, with none of its rows."""

import ast
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import number
from sem_tools.blocks.lookups import as_text
from sem_tools.programs.program import Program
from sem_tools.tables.frames import thinned

ROWS, SIDE_ROWS, LEVELS = 40, 160, 10
FEW_NUMBERS = 30
LOOKED_AT_ROWS = 50_000
LAST_DAY = pd.Timestamp("2024-06-30")


class Inventor:
    """With `sees_values` off it goes by types alone. Otherwise text has the pattern of real text,
    with other letters and digits, and numbers have the real ones' range, to one digit.
    """

    def __init__(self, programs: Iterable[Program], sees_values: bool) -> None:
        nodes = (node for program in programs for node in ast.walk(program.tree()))
        constants = (node.value for node in nodes if isinstance(node, ast.Constant))
        self._named = sorted({c for c in constants if isinstance(c, str) and 0 < len(c) <= 30})
        self._sees_values, self._rng = sees_values, np.random.default_rng(0)
        self._pools: list[tuple[pd.DataFrame, str, set[str], list[Any]]] = []

    def table(self, real: pd.DataFrame, rows: int) -> dict[str, list[Any]]:
        """Columns that share values with an earlier table's do so here too, so that joins match."""
        real, columns, keys = thinned(real, LOOKED_AT_ROWS), {}, []
        for name, column in real.items():
            if isinstance(column.dtype, pd.CategoricalDtype):
                column = pd.Series(np.asarray(column))
            pool, is_shared = self._pool(real, name, filled := column.dropna())
            if pool is None:
                cells = self.cells(filled, rows)
            else:
                cells = [pool[at] for at in self._rng.integers(len(pool), size=rows)]
            if column.hasnans:
                cells = [None if at % 9 == 8 else cell for at, cell in enumerate(cells)]
            columns[name] = cells
            keys += [name] if is_shared else []
        made = pd.DataFrame(columns, dtype=object)
        for key in [*([name] for name in keys), keys] if keys else ():
            made = made if real.duplicated(key).any() else made.drop_duplicates(key)
        return made.to_dict("list")

    def cells(self, real: pd.Series, rows: int) -> list[Any]:
        rng, kind = self._rng, real.dtype.kind
        if real.empty:
            return [None] * rows
        if kind == "b":
            return (rng.random(rows) < 0.5).tolist()
        if kind in "iuf":
            low, high = self._range(real)
            if _is_whole(real):
                return rng.integers(int(low), int(high) + 1, rows).tolist()
            return [float(f"{value:.4g}") for value in rng.uniform(low, high, rows)]
        ago = pd.to_timedelta(np.geomspace(5, 500_000, rows).round(), "min")[rng.permutation(rows)]
        if kind == "M":  # Ever denser, so that short and long windows both hold some rows.
            return [at.isoformat() for at in (LAST_DAY - ago).tz_localize(real.dt.tz and "UTC")]
        return list(map(str, ago)) if kind == "m" else [None] * rows

    def _pool(
        self, table: pd.DataFrame, name: str, real: pd.Series
    ) -> tuple[list[Any] | None, bool]:
        """The few values that a column of text or of whole numbers draws from."""
        is_text = pd.api.types.is_string_dtype(real)
        if real.empty or not (is_text or (real.dtype.kind in "iuf" and _is_whole(real))):
            return None, False
        levels = set(as_text(real.drop_duplicates()))
        for other, other_name, theirs, pool in self._pools:
            if other is table or isinstance(pool[0], str) != is_text:
                continue
            overlaps = len(levels & theirs) > min(len(levels), len(theirs)) / 2
            # Small whole numbers overlap by chance.
            if name == other_name or (overlaps and (is_text or len(levels) > FEW_NUMBERS)):
                return pool, True
        pool = self._texts(sorted(levels)) if is_text else self.cells(real, LEVELS)
        self._pools.append((table, name, levels, pool))
        return pool, False

    def _texts(self, levels: list[str]) -> list[str]:
        if not self._sees_values:
            return [self._scrambled("Aaaa aa-11") for _ in range(LEVELS)]
        patterns = self._rng.choice(np.array(levels, object), min(LEVELS, 2 * len(levels)))
        texts = [self._scrambled(each[:60]) for each in patterns]
        # What the programs look for is in their source already, and must occur to be tested.
        known, whole = set(levels), "\n".join(levels[:2000]).lower()
        words = {word for named in self._named for word in re.findall(r"[^\W\d_]{3,}", named)}
        within = sorted(w for w in words - known if re.search(rf"\b{w.lower()}\b", whole))
        marked = [f"{text} {word}" for text, word in zip(texts, within, strict=False)]
        return [*texts, *marked, *(named for named in self._named if named in known)]

    def _scrambled(self, text: str) -> str:
        """Only its spaces and its ASCII punctuation stay."""

        def other(found: re.Match[str]) -> str:
            if found[0].isdigit():  # Such digits make a valid month, day or hour.
                return "1" + "".join(self._rng.choice(list("012"), len(found[0]) - 1))
            letter = str(self._rng.choice(list("aeioklmnrst")))
            return letter.upper() if found[0].isupper() else letter

        return re.sub(r"\d+|[^ -@\[-`{-~]", other, text)

    def _range(self, real: pd.Series) -> tuple[float, float]:
        ends = number(real).quantile([0.05, 0.95]).fillna(1).clip(-1e12, 1e12)
        low, high = (float(f"{end:.0e}") for end in ends) if self._sees_values else (1.0, 12.0)
        return low, high if high > low else low + 1


def _is_whole(real: pd.Series) -> bool:
    return real.dtype.kind in "iu" or bool((real % 1 == 0).all())


def made_up(
    X: pd.DataFrame,
    y: pd.Series | None,
    classes: list[Any],
    tables: Mapping[str, pd.DataFrame],
    inventor: Inventor,
) -> dict[str, Any]:
    """A case for `self_test.outputs`."""
    rows, labels = inventor.table(X, ROWS), None
    if classes or (y is not None and y.dtype.kind not in "iuf"):
        labels = ((classes or [0, 1, 2]) * ROWS)[:ROWS]
    elif y is not None:
        labels = inventor.cells(y.dropna(), ROWS)
    return {
        "X": rows,
        "y": labels,
        "tables": {n: inventor.table(t, SIDE_ROWS) for n, t in tables.items()},
    }

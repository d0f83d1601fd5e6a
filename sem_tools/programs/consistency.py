"""Checks that a row's features depend on that row alone, and on nothing from after its time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.errors import ProgramError
from sem_tools.programs.runner import StepProxy
from sem_tools.tables.columns import differing
from sem_tools.tables.profile import quoted

SINGLE_ROWS = 8
MAX_BATCH_ROWS = 5000
BATCH_ADVICE = (
    "A row must get the same output alone, shuffled or in any batch. Move whatever looks at other "
    "rows (means, counts, ranks, category codes, shifts) to fit, and look it up in transform."
)
HISTORY_ADVICE = (
    "The feature uses history from the row's own time or later. Use only what was known strictly "
    "before it, as sem_tools.blocks.Past does."
)


def check_transform(
    step: StepProxy,
    df: pd.DataFrame,
    expected: pd.DataFrame,
    state: Any,
    tables: Mapping[str, pd.DataFrame],
    time: str | None,
) -> None:
    """Recompute rows of `df` in a fresh process, and compare them with `expected`."""
    batches = probe_batches(df, MAX_BATCH_ROWS)
    results = step.transform([df.iloc[rows] for rows in batches], state, tables)
    for rows, result in zip(batches, results, strict=True):
        compare(expected, result, rows, _how(rows), BATCH_ADVICE)
    if step.time_columns and time:
        singles = [
            [row] for row in np.random.default_rng(0).permutation(len(df))[: 3 * SINGLE_ROWS]
        ]
        frames = [df.iloc[rows] for rows in singles]
        results = step.transform(frames, state, tables, cut_at=[time] * len(singles))
        for single, result in zip(singles, results, strict=True):
            compare(expected, result, single, "with history cut at its time", HISTORY_ADVICE)


def checked_prepare(
    prepare: Callable[[list[pd.DataFrame]], list[pd.DataFrame]], df: pd.DataFrame
) -> pd.DataFrame:
    """Run `prepare` on `df` and on a few probes in one call, so that a model loads once."""
    batches = probe_batches(df, 2 * SINGLE_ROWS)
    *results, whole = prepare([*(df.iloc[rows] for rows in batches), df])
    for rows, result in zip(batches, results, strict=True):
        # Padding a batch moves a neural network's output in its last digits.
        compare(whole, result, rows, f"{_how(rows)} in prepare", BATCH_ADVICE, tolerance=2e-3)
    return whole


def probe_batches(df: pd.DataFrame, most: int) -> list[np.ndarray]:
    """Single rows, among them the emptiest and the fullest, then two shuffled halves."""
    order = np.random.default_rng(0).permutation(len(df))[:most]
    if len(order) < 2:
        return []
    gaps = df.isna().sum(axis=1).to_numpy()
    singles = dict.fromkeys([*order[: SINGLE_ROWS - 2], gaps.argmax(), gaps.argmin()])
    return [*(np.array([row]) for row in singles), *np.array_split(order, 2)]


def compare(
    expected: pd.DataFrame,
    result: pd.DataFrame,
    rows: Any,
    how: str,
    advice: str,
    tolerance: float = 1e-5,
) -> None:
    if list(result) != list(expected):
        raise ProgramError(f"The columns differ when rows are run {how}. {advice}")
    for name in expected:
        before, after = expected[name].iloc[rows], result[name]
        for place in np.flatnonzero(differing(before, after, tolerance))[:1]:
            raise ProgramError(
                f"Column {name!r}, row {rows[place]}: {quoted(before.iloc[place])} "
                f"({before.dtype}) in the whole batch, but {quoted(after.iloc[place])} "
                f"({after.dtype}) {how}. {advice}",
                without_values=f"Column {name!r} changes when a row is run {how}. {advice}",
            ).at(features=[name])


def _how(rows: np.ndarray) -> str:
    return "alone" if len(rows) == 1 else "in a shuffled half"

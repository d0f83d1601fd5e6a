"""Checks that a row's features depend on that row alone, and on nothing from after its time."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.errors import ProgramError
from sem_tools.programs.runner import StepProxy
from sem_tools.programs.runtime import FitContext
from sem_tools.tables.columns import differing
from sem_tools.tables.profile import quoted

SINGLE_ROWS = 8
MAX_BATCH_ROWS = 5000
OWN_MOVE = 0.02
"""In standard deviations. A label moves what all rows share, such as a mean, by a little."""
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
        count = SINGLE_ROWS if step.is_final else 3 * SINGLE_ROWS  # Each costs a pass over history.
        singles = [[row] for row in np.random.default_rng(0).permutation(len(df))[:count]]
        frames = [df.iloc[rows] for rows in singles]
        results = step.transform(frames, state, tables, cut_at=[time] * len(singles))
        for single, result in zip(singles, results, strict=True):
            compare(expected, result, single, "with history cut at its time", HISTORY_ADVICE)


def check_training_values(
    step: StepProxy,
    df: pd.DataFrame,
    training: FitContext,
    tables: Mapping[str, pd.DataFrame],
    expected: pd.DataFrame,
) -> None:
    """Change one row's label. Its own values may move no more than those of most other rows."""
    assert training.y is not None
    y, row = training.y.copy(), len(df) // 2
    distinct = y.drop_duplicates().sort_values()
    y.iloc[row] = distinct.iloc[-1 if y.iloc[row] <= distinct.iloc[(len(distinct) - 1) // 2] else 0]
    after = step.fit(df, replace(training, y=y), tables, keep_state=False).train
    for name, before in expected.select_dtypes(["number", "bool"]).astype(float).items():
        moves = (after[name].astype(float) - before).abs()
        if moves.iloc[row] > max(OWN_MOVE * before.std(), 3 * moves.quantile(0.95)):
            raise ProgramError(
                f"A training row's {name!r} follows that row's own label. In training_values, "
                "return each column that learns from labels, as if the row had been left out."
            ).at(features=[name])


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

"""Reads what users say happened and what they acted on: usually warnings.csv, filled in."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sem_graphs.surges.clock import seconds_of
from sem_graphs.surges.log import as_names
from sem_graphs.surges.memory import Answer
from sem_graphs.surges.rows import LABEL, Rows
from sem_tools.errors import InputError
from sem_tools.tables import ReadOptions

WORDS = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0", "x"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0.0"), False),
}
VERDICTS = ("happened", "acted")


def read_feedback(
    frame: pd.DataFrame, rows: Rows, warned: float, read: ReadOptions
) -> list[Answer]:
    """An answer for each row with `happened` or `acted` filled in."""
    frame, keys = frame.rename(columns=_plain), list(rows.log.keys)
    own = {_plain(getattr(rows.log.usage, key)): key for key in keys if key not in frame}
    frame = frame.rename(columns=own).loc[:, lambda renamed: ~renamed.columns.duplicated()]
    if not set(keys) <= set(frame) or not set(VERDICTS) & set(frame):
        raise InputError(
            f"Feedback needs the columns {', '.join(keys)}, and happened or acted, as in warnings.csv."
        )
    said = pd.DataFrame({name: _yes_or_no(frame[name]) for name in VERDICTS if name in frame})
    frame = frame[said.notna().any(axis=1)]
    if frame.empty:
        raise InputError("The feedback has no answer; write yes or no under happened or acted.")
    for key in keys:
        names = as_names(frame[key]).fillna("")
        # A name that a spreadsheet would have run was written with an apostrophe.
        said[key] = names.where(names.isin(rows.log.keys[key]), names.str.removeprefix("'"))
    said["period"] = _periods(frame, rows, warned, read) if "period" in frame else warned
    said = said.loc[frame.index].astype(object)
    answers = [Answer(**cells) for cells in said.where(said.notna(), None).to_dict("records")]
    if (unknown := rows_of(answers, rows) < 0).any():
        raise InputError(
            f"Row {frame.index[unknown][0] + 1} of the feedback matches no {' and '.join(keys)} "
            "that the log had in that period; mend it, or pass a log that reaches that far."
        )
    return list({answer.key: answer for answer in answers}.values())


def rows_of(answers: list[Answer], rows: Rows) -> np.ndarray:
    """The row that each answer is about, or -1."""
    keys = list(rows.log.keys)
    known = rows.frame[keys].assign(period=rows.log.clock.edges[rows.period])
    asked = pd.DataFrame([dict(answer) for answer in answers], columns=list(known))
    return pd.MultiIndex.from_frame(known).get_indexer(pd.MultiIndex.from_frame(asked))


def corrected(rows: Rows, answers: list[Answer]) -> Rows:
    """What users say happened outranks the log, which cannot show demand that was turned away."""
    answers, labels = [a for a in answers if a.happened is not None], rows.labels.copy()
    for row, answer in zip(rows_of(answers, rows), answers, strict=True):
        if row >= 0 and not rows.upcoming[row]:
            labels[row] = answer.happened
    return replace(rows, frame=rows.frame.assign(**{LABEL: labels}))


def _plain(name: str) -> str:
    return name.strip().casefold()


def _yes_or_no(column: pd.Series) -> pd.Series:
    words = as_names(column).str.lower()
    if (unclear := words.notna() & ~words.isin(WORDS)).any():
        raise InputError(
            f"In row {unclear.argmax() + 1} of the feedback, {column.name} must be yes, no or empty."
        )
    return words.map(WORDS)


def _periods(frame: pd.DataFrame, rows: Rows, warned: float, read: ReadOptions) -> pd.Series:
    """By name, or by any time within them: a spreadsheet respells dates as it saves."""
    clock, cells = rows.log.clock, as_names(frame["period"])
    starts = cells.str.lower().map(dict(zip(clock.names(), clock.edges, strict=True)))
    others = cells[starts.isna() & cells.notna()]
    if clock.dated and len(others):

        def begins(options: ReadOptions) -> np.ndarray:
            return clock.edges[
                clock.positions(seconds_of(others, "seconds", options)[0]).astype(int)
            ]

        # Of the two readings of 3/4/2026, the one that was warned of is meant.
        readings = (begins(ReadOptions(dates=order)) for order in ("day_first", "month_first"))
        meant = [found for found in readings if (found == warned).all()]
        starts[others.index] = meant[0] if meant else begins(read)
    return starts.mask(cells.isna(), warned).fillna(-1)

"""Finds the table in a grid of text cells: its header, and the rows around it that are no records."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sem_tools.errors import InputError
from sem_tools.tables.cells import composed
from sem_tools.tables.frames import as_frame
from sem_tools.tables.margins import TOP_ROWS, notes_among, rows_above_header
from sem_tools.tables.matching import matches, without_missing_marks
from sem_tools.tables.numbers import ANY_NUMBER

FIRST_COLUMNS = 100  # Enough to tell a record from a title or a note.
TOTAL_LABEL = r"(?i:(grand )?totals?|sum|summe|gesamt):?"


@dataclass(frozen=True)
class Found:
    """A table's cells, and where in the grid they lie."""

    cells: pd.DataFrame
    notes: list[str]
    header: int
    records: np.ndarray
    others: list[int]
    """The rows of units and totals, which follow the columns but are no records."""
    places: dict[str, int]


def find_table(grid: pd.DataFrame, as_text: bool) -> Found:
    """`grid` is numbered from 0 both ways. A cell is missing only where its line has ended."""
    tidy = _tidied(grid, as_text)
    if len(tidy) < 2:
        raise InputError("The file has no rows under its header.")
    grid = grid[tidy.columns[:FIRST_COLUMNS]]
    grid = grid if len(tidy) == len(grid) else _rows(grid, tidy.index)
    above = rows_above_header(grid)
    header, body = tidy.iloc[above], tidy.iloc[above + 1 :]
    width = int(np.flatnonzero(header.notna())[-1]) + 1
    is_note = notes_among(grid.iloc[above + 1 :], min(width, FIRST_COLUMNS))
    is_note |= _repeats(header.iloc[:width], body)
    body = _rows(body, body.index[~is_note])
    if body.empty:
        raise InputError("The file has no rows under its header.")
    _check_header(header.iloc[:width], body.iloc[:, width:])
    header, body = header.iloc[:width], body.iloc[:, :width]
    units = 0 if as_text else _rows_of_units(body.head(TOP_ROWS))
    # A label that no other row has, on the last row, is a spreadsheet's sum and not a record.
    labels = matches(body.iloc[:, 0], TOTAL_LABEL)
    has_total = not as_text and labels.sum() == 1 and bool(labels[-1])
    end = len(body) - has_total
    others, body = [*body.index[:units], *body.index[end:]], body.iloc[units:end]
    named = header if as_text else composed(header)
    names = [f"Unnamed: {i}" if pd.isna(name) else name.strip() for i, name in enumerate(named)]
    notes = {
        f"{above} title row(s) above the header were left out.": above > 0,
        "The row under the header holds units, and was left out.": units == 1,
        f"{units} rows under the header describe the columns, and were left out.": units > 1,
        "The last row holds totals, and was left out.": has_total,
        f"{is_note.sum()} row(s) of notes or repeated names were left out.": is_note.any(),
        "The last row has only a first cell. It was kept; remove it if it is a footnote.": (
            len(names) > 2 and body.tail(1).iloc[:, 1:].isna().all(axis=None)
        ),
        "Repeated column names got a suffix, such as '.1'.": len(set(names)) < len(names),
    }
    cells = as_frame(body.set_axis(names, axis=1))
    return Found(
        cells,
        [note for note in notes if notes[note]],
        int(tidy.index[above]),
        body.index.to_numpy(),
        others,
        dict(zip(cells, body, strict=True)),
    )


def _tidied(grid: pd.DataFrame, as_text: bool) -> pd.DataFrame:
    columns, is_filled = {}, np.zeros(len(grid), dtype=bool)
    for place, cells in grid.items():
        typed = pa.array(cells.array)
        bare = typed if as_text else pc.utf8_trim_whitespace(typed)
        filled = np.asarray(pc.binary_length(bare).fill_null(0)) > 0
        if filled.any():
            bare = typed if bare.equals(typed) else bare  # Saves a copy.
            if filled.sum() + bare.null_count < len(bare):
                bare = pc.if_else(filled, bare, None)
            columns[place] = pd.array(bare, dtype="str")
            is_filled |= filled
    return _rows(pd.DataFrame(columns, grid.index), grid.index[is_filled])


def _rows(frame: pd.DataFrame, rows: pd.Index) -> pd.DataFrame:
    """As a slice where they are the first ones, because that copies nothing."""
    return frame.iloc[: len(rows)] if frame.index[: len(rows)].equals(rows) else frame.loc[rows]


def _repeats(header: pd.Series, body: pd.DataFrame) -> np.ndarray:
    """Where the header comes again, as it does in files that were joined."""
    same = np.full(len(body), header.notna().sum() > 1)
    for place, name in header.dropna().items():
        if same.any():
            same &= np.asarray(body[place] == name)
    return same


def _rows_of_units(top: pd.DataFrame) -> int:
    """How many of the first rows have words above columns of numbers, and nothing else."""
    if len(top) < 3 or top.shape[1] < 2:
        return 0
    first = top.iloc[0].dropna()
    if matches(first, "[-=]+").all() and matches(first, ".{3,}").any():  # A rule.
        return 1
    if first.str.contains(r"^\W*\d").any():
        return 0
    numbers = _numbers_in(top)
    count = max(int(numbers.any(axis=1).argmax()), 1)
    words = top.head(count).dropna(axis=1, how="all").columns
    below = top[words].iloc[count:]
    is_numeric = (numbers[words].iloc[count:] | below.isna()).all() & below.notna().any()
    has_words = without_missing_marks(first).notna().any()
    are_labelled = count == 1 or top.iloc[:count, 0].dropna().nunique() == count
    return count if is_numeric.all() and has_words and are_labelled and count < len(below) else 0


def _numbers_in(rows: pd.DataFrame) -> pd.DataFrame:
    cells = matches(pd.Series(rows.to_numpy().ravel(), dtype="str"), ANY_NUMBER)
    return pd.DataFrame(cells.reshape(rows.shape), rows.index, rows.columns)


def _check_header(header: pd.Series, beyond: pd.DataFrame) -> None:
    if (is_long := beyond.notna().any(axis=1)).any():
        raise InputError(
            f"Data row {is_long.to_numpy().argmax() + 1} has more cells than the header has names; "
            "name every column, and quote cells that hold the separator."
        )
    names = header.str.strip()
    steps = set(pd.to_numeric(names, errors="coerce").diff().iloc[1:])
    # Columns can be named by whole numbers in even steps, as years are.
    is_series = len(steps) < 2 and (len(names) > 2 or steps <= {1})
    if matches(names, r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?").mean() >= 0.5 or (
        matches(names, r"[-+\d.,/: ]+").all() and not is_series
    ):
        raise InputError("The first row holds numbers; add a header row that names the columns.")

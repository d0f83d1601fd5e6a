"""Finds the table in a grid of text cells: its header, and the rows around it that are no records."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sem_tools.errors import InputError
from sem_tools.tables.cells import composed
from sem_tools.tables.frames import unique_names
from sem_tools.tables.margins import TOP_ROWS, by_row, end_to_end, notes_among, rows_above_header
from sem_tools.tables.matching import matched, matches, without_missing_marks
from sem_tools.tables.numbers import ANY_NUMBER
from sem_tools.tables.text_column import buffers_of, for_pandas, in_one_piece, only_where, trimmed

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


def find_table(grid: list[pa.Array], as_text: bool) -> Found:
    """`grid` holds the columns. A cell is missing only where its line has ended."""
    tidy, lines = _tidied(grid, as_text)
    if len(lines) < 2:
        raise InputError("The file has no rows under its header.")
    places = list(map(int, tidy.column_names))
    typed = _rows(pa.table({str(n): grid[n] for n in places[:FIRST_COLUMNS]}), lines)
    above = rows_above_header(typed, lines)
    header = _row(tidy, above)
    width = int(np.flatnonzero(header.notna())[-1]) + 1
    body, below = tidy[above + 1 :], lines[above + 1 :]
    is_note = notes_among(typed[above + 1 :], below, min(width, FIRST_COLUMNS))
    is_note |= _repeats(header.iloc[:width], body)
    if is_note.any():
        body, below = _rows(body, np.flatnonzero(~is_note)), below[~is_note]
    if not len(body):
        raise InputError("The file has no rows under its header.")
    _check_header(header.iloc[:width], body.columns[width:])
    header, body = header.iloc[:width], body.select(range(width))
    units = 0 if as_text else _rows_of_units(body[:TOP_ROWS])
    # A label that no other row has, on the last row, is a spreadsheet's sum and not a record.
    has_total = not as_text and _count_totals(body[-1:]) == 1 and _count_totals(body) == 1
    end = len(body) - has_total
    others, body = [*below[:units], *below[end:]], body[units:end]
    named = header if as_text else composed(header)
    names = [f"Unnamed: {i}" if pd.isna(name) else name.strip() for i, name in enumerate(named)]
    notes = {
        f"{above} title row(s) above the header were left out.": above > 0,
        "The row under the header holds units, and was left out.": units == 1,
        f"{units} rows under the header describe the columns, and were left out.": units > 1,
        "The last row holds totals, and was left out.": has_total,
        f"{is_note.sum()} row(s) of notes or repeated names were left out.": is_note.any(),
        "The last row has only a first cell. It was kept; remove it if it is a footnote.": (
            len(names) > 2
            and all(cells.null_count == len(cells) for cells in body[-1:].columns[1:])
        ),
        "Repeated column names got a suffix, such as '.1'.": len(set(names)) < len(names),
    }
    names = unique_names(names)
    cells = pd.DataFrame(dict(zip(names, map(for_pandas, body.columns), strict=True)), copy=False)
    return Found(
        cells,
        [note for note in notes if notes[note]],
        int(lines[above]),
        below[units:end],
        others,
        dict(zip(names, places[:width], strict=True)),
    )


def _tidied(grid: list[pa.Array], as_text: bool) -> tuple[pa.Table, np.ndarray]:
    """The columns and rows that hold anything, named by their places, and those rows' places."""
    columns, is_filled = {}, np.zeros(len(grid[0]), dtype=bool)
    for place, column in enumerate(grid):
        cells = in_one_piece(column) if as_text else trimmed(in_one_piece(column))
        offsets, _ = buffers_of(cells)
        filled = offsets[1:] > offsets[:-1]
        if cells.null_count:
            filled &= np.array(cells.is_valid())
        if count := np.count_nonzero(filled):
            is_whole = count + cells.null_count == len(cells)
            columns[str(place)] = cells if is_whole else only_where(filled, cells)
            is_filled |= filled
    lines = np.flatnonzero(is_filled)
    return _rows(pa.table(columns), lines), lines


def _rows(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """As a slice where they are the first ones, because that copies nothing."""
    return table[: len(rows)] if not len(rows) or rows[-1] == len(rows) - 1 else table.take(rows)


def _row(table: pa.Table, place: int) -> pd.Series:
    return pd.Series([cells[place].as_py() for cells in table.columns], dtype="str")


def _count_totals(rows: pa.Table) -> int:
    return pc.sum(matched(rows.column(0), TOTAL_LABEL), min_count=0).as_py()


def _repeats(header: pd.Series, body: pa.Table) -> np.ndarray:
    """Where the header comes again, as it does in files that were joined."""
    same = np.full(len(body), header.notna().sum() > 1)
    for place, name in header.dropna().items():
        if not same.any():
            break
        same &= np.array(pc.equal(body.column(place), name).fill_null(False))
    return same


def _rows_of_units(rows: pa.Table) -> int:
    """How many of the first rows have words above columns of numbers, and nothing else."""
    if len(rows) < 3 or rows.num_columns < 2:
        return 0
    first = _row(rows, 0).dropna()
    if matches(first, "[-=]+").all() and matches(first, ".{3,}").any():  # A rule.
        return 1
    if first.str.contains(r"^\W*\d").any():
        return 0
    numbers = pd.DataFrame(by_row(matches(end_to_end(rows), ANY_NUMBER), rows))
    if not numbers.any(axis=None):
        return 0
    top = rows.to_pandas().set_axis(numbers.columns, axis=1)
    count = max(int(numbers.any(axis=1).argmax()), 1)
    words = top.head(count).dropna(axis=1, how="all").columns
    below = top[words].iloc[count:]
    is_numeric = (numbers[words].iloc[count:] | below.isna()).all() & below.notna().any()
    has_words = without_missing_marks(first).notna().any()
    are_labelled = count == 1 or top.iloc[:count, 0].dropna().nunique() == count
    return count if is_numeric.all() and has_words and are_labelled and count < len(below) else 0


def _check_header(header: pd.Series, beyond: list[pa.Array]) -> None:
    if (is_long := np.any([np.array(cells.is_valid()) for cells in beyond], axis=0)).any():
        raise InputError(
            f"Data row {is_long.argmax() + 1} has more cells than the header has names; "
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

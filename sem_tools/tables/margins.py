"""Tells a table's records from the comments and titles above them, and the notes below them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sem_tools.tables.matching import matched, matches, without_missing_marks
from sem_tools.tables.numbers import ANY_NUMBER
from sem_tools.tables.text_column import for_pandas

TOP_ROWS = 50
LAST_CELLS = 10_000
MAX_DETAILS = 20
YEAR = r"(19|20)\d\d"
NUMBER_OR_DATE = r"[^\pL]*\d[^\pL]*(\pL{1,3}[^\pL]*){0,2}"
NOTE = (
    r"(?is)[#*©†‡].*|[-_=`]{3,}|(\(\w\)|\[\w+\]|\w\)) .*|(copyright|end of) .*|\(\d+ rows.*"
    r"|((data )?sources?|(foot)?notes?|(last )?updated|quellen?|stand|fuente|fonte|bron)( ?:.*)?"
)


@dataclass(frozen=True)
class Lines:
    """What some rows of a grid look like. Each array has an entry for each row."""

    first: pd.Series
    fields: np.ndarray
    filled: np.ndarray
    words: np.ndarray
    is_prose: np.ndarray
    """Split by a separator that a space follows, where the table's own have none."""
    after_gap: np.ndarray
    cells: np.ndarray
    """This and the next two have an entry for each cell: whether it holds a value, and so on."""
    numbers: np.ndarray
    years: np.ndarray

    @classmethod
    def of(cls, grid: pa.Table, places: np.ndarray) -> Self:
        """From rows that are not blank, with their outer spaces, and their places in the file."""
        typed = end_to_end(grid)
        bare = typed.str.strip()
        filled = by_row(bare.str.len() > 0, grid).sum(axis=1)
        is_spaced = by_row(matches(typed, r"(?s) \S.*"), grid)[:, 1:].any(axis=1)
        return cls(
            first=bare.iloc[: len(grid)].fillna(""),
            fields=by_row(typed.notna(), grid).sum(axis=1),
            filled=filled,
            words=by_row(_words(bare), grid).sum(axis=1),
            is_prose=is_spaced & ((~is_spaced & (filled > 1)).sum() > 1),
            after_gap=np.diff(places, prepend=places[0]) > 1,
            cells=by_row(without_missing_marks(bare).str.len() > 0, grid),
            numbers=by_row(matches(bare, ANY_NUMBER), grid),
            years=by_row(matches(bare, YEAR), grid),
        )

    def numeric_columns(self, rows: np.ndarray) -> np.ndarray:
        return self.numbers[rows].sum(axis=0) > 0.7 * self.cells[rows].sum(axis=0)


def _words(bare: pd.Series) -> np.ndarray:
    cells = pa.array(bare.array).fill_null("")
    parts = pc.list_value_length(pc.utf8_split_whitespace(cells))
    return np.array(pc.if_else(pc.equal(cells, ""), 0, parts))


def end_to_end(grid: pa.Table) -> pd.Series:
    """All the cells, one column after the other."""
    return pd.Series(
        for_pandas(pa.concat_arrays([c for cells in grid.columns for c in cells.chunks]))
    )


def by_row(cells: pd.Series | np.ndarray, grid: pa.Table) -> np.ndarray:
    return np.asarray(cells).reshape(grid.num_columns, len(grid)).T


def rows_above_header(grid: pa.Table, places: np.ndarray) -> int:
    for rows in (grid[:TOP_ROWS], grid):  # However many comments there are.
        is_text = np.array(matched(rows.column(0), r"(?s)#([\s#].*)?").fill_null(False))
        is_text |= np.all([np.array(cells.is_null()) for cells in rows.columns[1:]], axis=0)
        if not is_text.all() or grid.num_columns == 1:
            break
    comments = max(int(np.argmin(is_text)) - 1, 0)  # The last could be the header.
    top = Lines.of(grid[comments : comments + TOP_ROWS], places[comments : comments + TOP_ROWS])
    above = _remarks(top)
    return comments + above + _titles(top, above)


def _remarks(top: Lines) -> int:
    """How many rows lie above the header, where some of them could pass for it by their width."""
    is_comment = matches(top.first, "(?s)#.*")
    plain = ~(is_comment | top.is_prose) & (top.filled > 0)
    if not plain.any():
        return 0
    plain &= top.filled > top.filled[plain].max() / 2
    rows = np.flatnonzero(plain)

    def names_numbers(row: int) -> bool | None:
        """Whether `row` has names where the next rows have numbers, if they have any."""
        below = rows[rows > row][:10]
        if not (numeric := top.numeric_columns(below)).any():
            return None
        years = top.years[row] & ~top.years[below].any(axis=0)
        is_name = ~top.numbers[row] | (years & (years.sum() > 1))
        return bool((is_name & top.cells[row])[numeric].all())

    for row in rows[1:-1]:  # Details such as "Unit,tonnes", a blank line, and then the table.
        is_block = top.after_gap[row] and not top.after_gap[row + 1] and names_numbers(row)
        if is_block and not top.numeric_columns(rows[(rows > rows[0]) & (rows < row)]).any():
            return int(row)
    header = start = int(rows[0])
    if is_named := names_numbers(start):
        return start
    fits = np.isin(top.fields, top.fields[plain]) | np.isin(top.filled, top.filled[plain])
    fits &= top.filled > top.filled[plain].max() / 2
    is_remark = matches(top.first, "(?s)# .*") | (top.is_prose & (top.words > 2 * top.filled))
    while header and fits[header - 1] and not (is_remark[header - 1] or top.after_gap[header]):
        header -= 1
    if header == start > 0 and is_named is False and fits[start - 1]:
        return start - 1
    return header


def _titles(top: Lines, start: int) -> int:
    """Export details and names of groups of columns can be wide too, but they have gaps."""
    filled = np.where(top.is_prose, top.filled[start], top.filled)[start:]
    cells, numbers = top.cells[start:], top.numbers[start:]
    used, full = np.flatnonzero(cells[~top.is_prose[start:]].any(axis=0)), int(filled.argmax())
    if not (full and len(used) and len(cells) > full + 1):
        return 0
    has_gaps = not cells[0, used[-1]] or len(used) - filled[0] > 1
    above = start + np.arange(1, full)
    if len(above) > MAX_DETAILS or top.numeric_columns(above).sum() > 1:  # They are records.
        return 0
    below = start + full + 1 + np.flatnonzero(filled[full + 1 :] > 1)
    is_header = not numbers[full].any() and len(below) and top.numbers[below].all(axis=0).any()
    return full if has_gaps and is_header and top.cells[below, used[-1]].mean() > 0.5 else 0


def notes_among(body: pa.Table, places: np.ndarray, width: int) -> np.ndarray:
    """The mask of notes: a block under the last record, and comment lines anywhere."""
    first = pd.Series(for_pandas(body.column(0)))
    if width < 2:
        after_gap = np.diff(places, prepend=places[:1]) > 1
        is_note = matches(first, NOTE) if after_gap.any() else after_gap
        starts = is_note & after_gap
        return np.logical_or.accumulate(starts) & (is_note.mean() < 0.5 if starts.any() else False)
    is_comment = np.array(first.str.startswith("#"), dtype=bool)
    if is_comment.any():
        second = pd.Series(for_pandas(body.column(1)))[is_comment]
        is_prose = first[is_comment].str.startswith("# ") & second.str.startswith(" ")
        is_comment &= bool((is_prose | second.isna()).all())
    last = np.flatnonzero(~is_comment)[-LAST_CELLS // width :]
    if len(last):
        rows = Lines.of(body[last[0] :].take(last - last[0]), places[last])
        is_comment[last[_first_note(rows, width) :]] = True
    return is_comment


def _first_note(rows: Lines, width: int) -> int:
    """A row with only a first cell is a record too, unless that cell is unlike those above it."""
    is_short, is_note = rows.fields < width, matches(rows.first, NOTE)
    is_value = matches(rows.first, NUMBER_OR_DATE) & ~is_note
    words = _words(rows.first)
    solid = (rows.filled > 1) & ~rows.is_prose
    if not solid.any():
        return len(solid)
    is_typed = is_value[solid & (words > 0)].sum() > 0.7 * (solid & (words > 0)).sum() > 0
    has_number = (rows.numbers & rows.numeric_columns(np.flatnonzero(solid))).any(axis=1)
    is_labelled = is_note | matches(rows.first, ".*:") | (is_typed & ~is_value & (words > 0))
    solid &= has_number | ~is_labelled | ((rows.filled >= width) & ~is_note & ~rows.after_gap)
    solid &= ~(is_typed & is_note)
    whole = int(is_short.argmax())
    if whole and is_short[whole:].all() and rows.after_gap[whole]:  # Such as "Unit,tonnes".
        solid[whole:] = False
    if not solid.any():
        return len(solid)
    end = int(np.flatnonzero(solid)[-1]) + 1
    after_gap = rows.after_gap & (rows.after_gap[1:end].sum() < end / 2)
    longest = words[solid].max()
    is_odd = (
        (is_note & ~is_note[solid].any())
        | (rows.words > rows.words[solid].max() + 3)
        | (after_gap & (is_short | rows.is_prose | (words > longest)))
        | (is_short & ~is_short[solid].any() & (words > longest + 1))
        | (is_short & matches(rows.first, r"(?s).*(:|: .*|\pL{3}\.)") & ~is_short[solid].any())
    )
    if is_typed:
        is_odd = ~is_value & (words > 0) & (is_odd | after_gap | is_short | (words > 1))
    return end + int(np.append(is_odd[end:], True).argmax())

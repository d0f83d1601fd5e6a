"""Finds the table in a grid of text cells: its header, and the rows around it that are no records."""

import pandas as pd

from sem_tools.errors import InputError
from sem_tools.tables.cells import composed, type_columns
from sem_tools.tables.frames import as_frame
from sem_tools.tables.matching import matches, without_missing_marks
from sem_tools.tables.numbers import ANY_NUMBER
from sem_tools.tables.options import ReadOptions
from sem_tools.tables.table import Reading

TOP_ROWS = 50
TOTAL_LABEL = r"(?i:(grand )?totals?|sum|summe|gesamt):?"


def from_grid(grid: pd.DataFrame, options: ReadOptions, separator: str) -> Reading:
    reading = _records(_tidied(grid, options.as_text), options.as_text)
    del grid  # So that each column's text is freed once it is typed.
    if not options.as_text:
        type_columns(reading, options, separator)
    return reading


def _tidied(grid: pd.DataFrame, as_text: bool) -> pd.DataFrame:
    columns = {}
    for name, cells in grid.astype("str").items():
        cells = cells if as_text else cells.str.strip()
        columns[name] = cells.mask(blank) if (blank := cells == "").any() else cells
    return pd.DataFrame(columns).dropna(how="all").dropna(how="all", axis=1)


def _records(grid: pd.DataFrame, as_text: bool) -> Reading:
    if len(grid) < 2:
        raise InputError("The file has no rows under its header.")
    above = _rows_above_header(grid.head(TOP_ROWS))
    header, body = grid.iloc[above], grid.iloc[above + 1 :]
    _check_header(header, body)
    has_units = not as_text and _starts_with_units(body.head(TOP_ROWS))
    # A label that no other row has, on the last row, is a spreadsheet's sum and not a record.
    labels = matches(body.iloc[:, 0], TOTAL_LABEL)
    has_total = not as_text and labels.sum() == 1 and bool(labels[-1])
    body = body.iloc[int(has_units) : len(body) - has_total]
    named = header if as_text else composed(header)
    names = [f"Unnamed: {i}" if pd.isna(name) else name.strip() for i, name in enumerate(named)]
    notes = {
        f"{above} title row(s) above the header were left out.": above > 0,
        "The row under the header holds units, and was left out.": has_units,
        "The last row holds totals, and was left out.": has_total,
        "The last row has only a first cell. It was kept; remove it if it is a footnote.": (
            len(names) > 2 and body.tail(1).iloc[:, 1:].isna().all(axis=None)
        ),
        "Repeated column names got a suffix, such as '.1'.": len(set(names)) < len(names),
    }
    return Reading(as_frame(body.set_axis(names, axis=1)), [note for note in notes if notes[note]])


def _rows_above_header(top: pd.DataFrame) -> int:
    filled = top.notna().sum(axis=1).to_numpy()
    above, full = int((filled > filled.max() / 2).argmax()), int(filled.argmax())
    gaps = top.iloc[above].isna()
    # Export details and names of groups of columns can be wide too, but they have gaps.
    if above < full and (gaps.iloc[-1] or gaps.sum() > 1):
        numbers = _numbers_in(top.iloc[full:])
        if not numbers.iloc[0].any() and len(numbers) > 1 and numbers.iloc[1:].all().any():
            return full if top.iloc[full + 1 :, -1].notna().mean() > 0.5 else above
    return above


def _starts_with_units(top: pd.DataFrame) -> bool:
    """Whether the first row has words above columns of numbers, and nothing else."""
    words = top.head(1).dropna(axis=1)
    if len(top) < 3 or top.shape[1] < 2 or words.iloc[0].str.contains(r"^\W*\d").any():
        return False
    below = top[list(words)].iloc[1:]
    is_numeric = (_numbers_in(below) | below.isna()).all() & below.notna().any()
    return bool(is_numeric.all() and without_missing_marks(words.iloc[0]).notna().any())


def _numbers_in(rows: pd.DataFrame) -> pd.DataFrame:
    cells = matches(pd.Series(rows.to_numpy().ravel(), dtype="str"), ANY_NUMBER)
    return pd.DataFrame(cells.reshape(rows.shape), rows.index, rows.columns)


def _check_header(header: pd.Series, body: pd.DataFrame) -> None:
    if pd.isna(header.iloc[-1]):
        row = int(body.iloc[:, -1].notna().to_numpy().argmax()) + 1
        raise InputError(
            f"Data row {row} has more cells than the header has names; "
            "name every column, and quote cells that hold the separator."
        )
    if header.str.fullmatch(r"-?\d+[.,]\d+").mean() >= 0.5:
        raise InputError("The first row holds numbers; add a header row that names the columns.")

"""Gives columns of text their types, without guessing where two readings differ."""

import warnings
from dataclasses import dataclass, field

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from sem_tools.errors import InputError
from sem_tools.tables.columns import listed
from sem_tools.tables.frames import parse_dates
from sem_tools.tables.options import ReadOptions

MISSING_MARKS = ("na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
GROUP_MARKS = {".": "[, '\u00a0\u202f]", ",": "[. '\u00a0\u202f]"}
MINUS_SIGN = "\u2212"
LEADING_ZERO = r"0\d+"
EXACT_IN_FLOAT = 2**53


@dataclass
class Reading:
    """A table as read, with all that was decided on the way."""

    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    date_formats: dict[str, str] = field(default_factory=dict)


def number_pattern(decimal: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}({GROUP_MARKS[decimal]}\d{{3}})+)"
    return (
        rf"[+{MINUS_SIGN}-]?(({whole}(\{decimal}\d*)?|\{decimal}\d+)([eE][+-]?\d+)?|[iI]nf(inity)?)"
    )


def type_columns(reading: Reading, options: ReadOptions, separator: str) -> None:
    """Turn the text columns of `reading` into numbers, dates and flags where every cell is one."""
    frame = reading.frame
    marks = {name: _decimal_marks(frame[name]) for name in frame}
    proven = {found[0] for found in marks.values() if len(found) == 1}
    for name in frame:
        cells = _without_missing_marks(frame[name])
        if marks[name]:
            decimal = _choose_decimal(cells, marks[name], options, proven, separator)
            typed = _numbers(cells, decimal) if decimal else None
        elif _all_match(cells, "(?i:true|false)"):
            typed = cells.str.lower().map({"true": True, "false": False})
            typed = typed.astype("boolean" if cells.hasnans else bool)
        elif date_format := find_date_format(cells, options):
            reading.date_formats[name] = date_format
            typed = parse_dates(cells, date_format)
        else:
            typed = None
            reading.notes += _stray_text_notes(cells)
        if typed is None:
            continue
        if lost := list(frame[name][cells.isna()].dropna().unique()):
            reading.notes.append(f"In {name!r}, {listed(lost)} was read as missing.")
        frame[name] = typed


def _without_missing_marks(cells: pd.Series) -> pd.Series:
    return cells.mask(cells.str.lower().isin(MISSING_MARKS))


def _all_match(cells: pd.Series, pattern: str) -> bool:
    filled = cells.dropna()
    # The first cells settle most columns, which spares a pass over the rest.
    return len(filled) > 0 and all(
        part.str.fullmatch(pattern).all() for part in (filled.head(50), filled)
    )


def _decimal_marks(cells: pd.Series) -> list[str]:
    """The decimal marks under which the whole column reads as numbers."""
    cells = _without_missing_marks(cells)
    marks = [mark for mark in GROUP_MARKS if _all_match(cells, number_pattern(mark))]
    return [] if marks and cells.str.fullmatch(LEADING_ZERO).any() else marks


def _choose_decimal(
    cells: pd.Series, marks: list[str], options: ReadOptions, proven: set[str], separator: str
) -> str | None:
    if options.decimal:
        return options.decimal if options.decimal in marks else None
    if len(marks) == 1:
        # Beside decimal points, "1,2" is a list and not a number.
        return None if marks == [","] and "." in proven and separator != ";" else marks[0]
    if len(proven) == 1:
        return next(iter(proven))
    doubtful = cells[cells.str.contains("[.,]")]
    if doubtful.empty or (separator != ";" and not doubtful.str.contains(",").any()):
        return "."
    raise InputError(
        f"In column {cells.name!r}, {doubtful.iloc[0]!r} could hold a decimal mark or a thousands "
        "mark; set the option `decimal` to '.' or ','."
    )


def _numbers(cells: pd.Series, decimal: str) -> pd.Series | None:
    plain = cells.str.replace(GROUP_MARKS[decimal] + r"|^\+", "", regex=True)
    plain = plain.str.replace(MINUS_SIGN, "-")
    if decimal == ",":
        plain = plain.str.replace(",", ".")
    if not _all_match(plain, r"-?\d+"):
        return plain.astype("float64[pyarrow]").astype(float)
    try:
        whole = plain.astype("int64[pyarrow]")
    except ValueError:
        return None  # Too long for an integer, so it is an id: a float would lose its digits.
    if not whole.hasnans:
        return whole.astype("int64")
    return whole.astype("Int64" if whole.abs().max() > EXACT_IN_FLOAT else float)


def find_date_format(cells: pd.Series, options: ReadOptions) -> str | None:
    if not _all_match(cells, r"(?s).{0,12}\d.{3,40}"):
        return None
    distinct = cells.dropna().drop_duplicates()
    first = distinct.iloc[0]
    iso = _all_match(distinct, r"\d{4}-\d\d-\d\d.*")
    readings = {}
    for date_format in ["ISO8601"] if iso else _guessed_formats(first):
        try:
            readings[date_format] = parse_dates(distinct, date_format)
        except ValueError:
            continue
    if len(readings) < 2:
        return next(iter(readings), None)
    (month_first, by_month), (day_first, by_day) = readings.items()
    if options.dates == "month_first":
        return month_first
    if options.dates or day_first.startswith("%d.") or by_month.equals(by_day):
        return day_first
    raise InputError(
        f"In column {cells.name!r}, {distinct[by_month != by_day].iloc[0]!r} could have the day or "
        "the month first; set the option `dates` to 'day_first' or 'month_first'."
    )


def _guessed_formats(cell: str) -> list[str]:
    """Formats with a day, a month and a year that fit `cell`, month first before day first."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        guesses = [guess_datetime_format(cell, dayfirst=order) for order in (False, True)]
    return [
        guess
        for guess in dict.fromkeys(guesses)
        if guess and "%d" in guess and "%Y" in guess and not guess.startswith(f"%Y{guess[2]}%d")
    ]


def _stray_text_notes(cells: pd.Series) -> list[str]:
    filled = cells.dropna()
    if not filled.head(50).str.fullmatch(number_pattern(".")).mean() > 0.8:
        return []
    stray = filled[~filled.str.fullmatch(number_pattern("."))]
    if not 0 < len(stray) <= 0.1 * len(filled):
        return []
    return [f"{cells.name!r} was read as text because of data row {stray.index[0] + 1}."]

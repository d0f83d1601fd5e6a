"""Gives columns of text their types, without guessing where two readings differ."""

import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from sem_tools.errors import InputError
from sem_tools.tables.columns import listed
from sem_tools.tables.doubts import SHORT_YEAR, doubts_about_numbers, doubts_about_text
from sem_tools.tables.frames import parse_dates
from sem_tools.tables.matching import all_match, first_filled, matches, without_missing_marks
from sem_tools.tables.media import media_columns
from sem_tools.tables.numbers import Numerals, are_codes
from sem_tools.tables.options import ReadOptions
from sem_tools.tables.table import Reading

COULD_BE_DATE = r"(?s:.{0,12}\d.{3,40})"
ISO_DATE = r"\d{4}-\d\d-\d\d.*"
WITH_LOOSE_ACCENT = "(?s:.*[\u0300-\u036f\u3099\u309a].*)"


def type_columns(reading: Reading, options: ReadOptions, separator: str) -> None:
    """Turn the text columns of `reading` into numbers, dates and flags where every cell is one."""
    # A dict, because each change to a wide frame takes time for every column.
    columns, paths = dict(reading.frame.items()), media_columns(reading.frame)
    reading.frame = pd.DataFrame()
    known = {name: without_missing_marks(columns[name]) for name in columns}
    numerals = {name: found for name in columns if (found := Numerals.find(known[name]))}
    codes = [] if options.decimal else [name for name in numerals if are_codes(known[name])]
    for name in codes:
        del numerals[name]
        reading.notes.append(
            f"{name!r} was read as text, because it looks like codes. "
            "If it holds numbers, set the option `decimal`."
        )
    proven = {found.marks[0] for found in numerals.values() if found.proves(separator)}
    for name in columns:
        cells, typed = known.pop(name), None
        if found := numerals.pop(name, None):
            decimal = found.decimal(options.decimal, proven, separator)
            if decimal and (typed := found.values(decimal)) is not None:
                reading.number_formats[name] = found.spelling(decimal)
                reading.notes += [f"In {name!r}, {change}." for change in found.changes]
                reading.notes += doubts_about_numbers(typed)
        elif all_match(cells, "(?i:true|false)"):
            typed = (cells.str.len() == len("true")).astype("boolean").mask(cells.isna())
            typed = typed if cells.hasnans else typed.astype(bool)
        elif date_format := find_date_format(cells, options):
            reading.date_formats[name] = date_format
            typed = parse_dates(cells, date_format)
        if typed is None:
            reading.notes += doubts_about_text(cells)
            columns[name] = columns[name] if name in paths else composed(columns[name])
            continue
        if cells.hasnans and (lost := list(columns[name][cells.isna()].dropna().unique())):
            reading.notes.append(f"In {name!r}, {listed(lost)} was read as missing.")
        columns[name] = typed
    reading.frame = pd.DataFrame(columns, copy=False)


def type_dates(reading: Reading, options: ReadOptions) -> None:
    """For JSON, which has types for all but dates. Other text that it quotes stays text."""
    columns, paths = dict(reading.frame.items()), media_columns(reading.frame)
    for name, cells in reading.frame.select_dtypes("str").items():
        try:
            date_format = find_date_format(cells, options)
        except InputError as doubt:
            reading.notes.append(f"{name!r} was read as text. {doubt}")
            continue
        if date_format:
            reading.date_formats[name] = date_format
            columns[name] = parse_dates(cells, date_format)
        elif Numerals.find(cells):
            reading.notes.append(f"{name!r} was read as text, because its numbers are in quotes.")
        else:
            reading.notes += doubts_about_text(cells)
            columns[name] = cells if name in paths else composed(cells)
    reading.frame = pd.DataFrame(columns, copy=False)


def composed(cells: pd.Series) -> pd.Series:
    """With each accent joined to its letter, which macOS often keeps apart."""
    loose = matches(cells, WITH_LOOSE_ACCENT)
    return cells.mask(loose, cells[loose].str.normalize("NFC")) if loose.any() else cells


def find_date_format(cells: pd.Series, options: ReadOptions) -> str | None:
    first = first_filled(cells)
    if not all_match(first, COULD_BE_DATE):
        return None
    guesses = _guessed_formats(first.iloc[0]) or _short_year_formats(first.iloc[0], options)
    if not (guesses or all_match(first, ISO_DATE)):
        return None
    distinct = cells.drop_duplicates().dropna()
    if not all_match(distinct, COULD_BE_DATE):
        return None
    readings = {}
    for date_format in ["ISO8601"] if all_match(distinct, ISO_DATE) else guesses:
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


def _short_year_formats(cell: str, options: ReadOptions) -> list[str]:
    """Any of the three parts of 10/11/12 could be its year, until the user says what comes first."""
    if not (options.dates and (parts := SHORT_YEAR.fullmatch(cell))):
        return []
    in_full = f"{parts['start']}20{parts['year']}{parts['time'] or ''}"
    return [guess.replace("%Y", "%y") for guess in _guessed_formats(in_full)]

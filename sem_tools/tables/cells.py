"""Gives columns of text their types, without guessing where two readings differ."""

import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from sem_tools.errors import InputError
from sem_tools.tables.columns import listed
from sem_tools.tables.doubts import SHORT_YEAR, doubts_about_numbers, doubts_about_text
from sem_tools.tables.frames import WITH_OFFSET, parse_dates
from sem_tools.tables.matching import matches
from sem_tools.tables.media import holds_media
from sem_tools.tables.numbers import Numerals, are_codes
from sem_tools.tables.options import ReadOptions
from sem_tools.tables.table import Reading
from sem_tools.tables.text_column import TextColumn, map_columns

COULD_BE_DATE = r"(?s:.{0,12}\d.{3,40})"
ISO_DATE = r"\d{4}-\d\d-\d\d.*"
FLAG = "(?i:true|false)"
WITH_LOOSE_ACCENT = "(?s:.*[\u0300-\u036f\u3099\u309a].*)"
LOOSE_ACCENT_STARTS = (b"\xcc", b"\xcd", b"\xe3\x82")
YEAR_ONE = np.datetime64("0001-01-01")


def type_columns(reading: Reading, options: ReadOptions, separator: str) -> None:
    """Turn the text columns of `reading` into numbers, dates and flags where every cell is one."""
    # A dict, because each change to a wide frame takes time for every column.
    columns, rows = dict(reading.frame.items()), len(reading.frame)
    reading.frame, numerals, gaps, texts = pd.DataFrame(), {}, {}, {}
    for known, marks, found in map_columns(_looked_over, columns.values(), rows):
        name = known.name
        texts[name], gaps[name] = known, marks
        if found and not options.decimal and are_codes(known):
            reading.notes.append(
                f"{name!r} was read as text, because it looks like codes. "
                "If it holds numbers, set the option `decimal`."
            )
        elif found:
            numerals[name] = found
    proven = {found.marks[0] for found in numerals.values() if found.proves(separator)}
    for name in columns:
        known, typed = texts.pop(name), None
        if found := numerals.pop(name, None):
            decimal = found.decimal(options.decimal, proven, separator)
            if decimal and (typed := found.values(decimal)) is not None:
                reading.number_formats[name] = found.spelling(decimal)
                reading.notes += [f"In {name!r}, {change}." for change in found.changes]
                reading.notes += doubts_about_numbers(name, typed)
        elif known.first_match(FLAG) and known.coded[0].all_match(FLAG):
            typed = np.diff(known.offsets) == len("true")
            if known.cells.null_count:
                typed = pd.arrays.BooleanArray(typed, np.array(known.cells.is_null()))
        elif dates := _read_dates(known, options):
            reading.date_formats[name], typed = dates
        if typed is None:
            reading.notes += doubts_about_text(known)
            typed = composed_unless_paths(columns[name], known).array
        elif gaps[name]:
            reading.notes.append(f"In {name!r}, {listed(gaps[name])} was read as missing.")
        columns[name] = typed
    reading.frame = pd.DataFrame(columns, copy=False)


def _looked_over(cells: pd.Series) -> tuple[TextColumn, list[str], Numerals | None]:
    """Without the marks for missing cells; those marks; and the column's numbers, if it has any."""
    whole = TextColumn.of(cells)
    known, marks = whole.without_missing_marks(), []
    if known is not whole:
        marks = whole.cells.filter(known.cells.is_null()).unique().drop_null().to_pylist()
    return known, marks, Numerals.find(known)


def type_dates(reading: Reading, options: ReadOptions) -> None:
    """For JSON, which has types for all but dates. Other text that it quotes stays text."""
    columns = dict(reading.frame.items())
    for name, cells in reading.frame.select_dtypes("str").items():
        column = TextColumn.of(cells)
        try:
            dates = _read_dates(column, options)
        except InputError as doubt:
            reading.notes.append(f"{name!r} was read as text. {doubt}")
            continue
        if dates:
            reading.date_formats[name], columns[name] = dates
        elif Numerals.find(column):
            reading.notes.append(f"{name!r} was read as text, because its numbers are in quotes.")
        else:
            reading.notes += doubts_about_text(column)
            columns[name] = composed_unless_paths(cells, column)
    reading.frame = pd.DataFrame(columns, copy=False)


def composed(cells: pd.Series) -> pd.Series:
    """With each accent joined to its letter, which macOS often keeps apart."""
    loose = matches(cells, WITH_LOOSE_ACCENT)
    return cells.mask(loose, cells[loose].str.normalize("NFC")) if loose.any() else cells


def composed_unless_paths(cells: pd.Series, column: TextColumn) -> pd.Series:
    """A file's name must stay as it is on disk."""
    is_loose = column.has_any(*LOOSE_ACCENT_STARTS)
    return composed(cells) if is_loose and not holds_media(cells) else cells


def find_date_format(cells: pd.Series, options: ReadOptions) -> str | None:
    dates = _read_dates(TextColumn.of(cells), options)
    return dates[0] if dates else None


def _read_dates(column: TextColumn, options: ReadOptions) -> tuple[str, Any] | None:
    """The format that fits every cell, and the dates as an array for pandas."""
    if not column.first_match(COULD_BE_DATE):
        return None
    if (is_iso := column.first_match(ISO_DATE)) and (dates := _strict_iso(column)) is not None:
        return "ISO8601", dates
    guesses = _guessed_formats(column.first[0]) or _short_year_formats(column.first[0], options)
    if not (guesses or is_iso):
        return None
    distinct, places = column.coded
    if not distinct.all_match(COULD_BE_DATE):
        return None
    readings = {}
    for date_format in ["ISO8601"] if distinct.all_match(ISO_DATE) else guesses:
        with suppress(ValueError):
            readings[date_format] = parse_dates(distinct.series, date_format)
    if not readings:
        return None
    chosen = _chosen(readings, distinct.series, options)
    return chosen, readings[chosen].array.take(places, allow_fill=True)


def _strict_iso(column: TextColumn) -> Any:
    """Arrow knows fewer spellings than pandas, and reads those ten times as fast."""
    zone = "UTC" if re.search(WITH_OFFSET, column.first[0]) else None
    try:
        for cells in (pa.array(column.first), column.cells):  # It is slow to refuse many cells.
            dates = np.array(cells.cast(pa.timestamp("us", zone)))
    except pa.ArrowInvalid:
        return None
    return None if (dates < YEAR_ONE).any() else pd.array(dates).tz_localize(zone)


def _chosen(readings: dict[str, pd.Series], distinct: pd.Series, options: ReadOptions) -> str:
    if len(readings) == 1:
        return next(iter(readings))
    (month_first, by_month), (day_first, by_day) = readings.items()
    if options.dates == "month_first":
        return month_first
    if options.dates or day_first.startswith("%d.") or by_month.equals(by_day):
        return day_first
    raise InputError(
        f"In column {distinct.name!r}, {distinct[by_month != by_day].iloc[0]!r} could have the day or "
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

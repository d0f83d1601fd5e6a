"""Notes on columns that were left as they are, though their owner may mean something else."""

import re
from typing import Any

import numpy as np

from sem_tools.tables.matching import matches
from sem_tools.tables.numbers import ANY_NUMBER, SYMBOL
from sem_tools.tables.numerals import SPACES
from sem_tools.tables.text_column import TextColumn

MOST = 0.6
MAX_LEVELS = 8
DAY_AND_MONTH = r"\d\d?[/. -](?:\d\d?|[A-Za-z]{3})[/. -]"
SHORT_YEAR = re.compile(rf"(?P<start>{DAY_AND_MONTH})(?P<year>\d\d)(?P<time> \d\d?:.*)?")
ANY_DATE = rf"({DAY_AND_MONTH}\d{{4}}|\d{{4}}[/.-]\d\d?[/.-]\d\d?)([ T].*)?"
UNIT = rf"{SYMBOL}|[A-Za-zµ°℃][A-Za-z/²³.]{{0,7}}"
WITH_UNIT = rf"\(?-?(({SYMBOL}){SPACES})?({ANY_NUMBER})({SPACES}({UNIT}))?\)?"
DATE_NAME = re.compile(
    r"(?i)(?<![a-z])(date|day|datum|fecha|dob|born|time|when)(?![a-z])|_(at|on)$"
)
SERIALS_OF_1910_TO_2099 = (3654, 73051)
SERIALS_OF_2000_TO_2039 = (36526, 51136)


def doubts_about_numbers(name: str, numbers: Any) -> list[str]:
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", name)
    low, high = SERIALS_OF_1910_TO_2099 if DATE_NAME.search(words) else SERIALS_OF_2000_TO_2039
    values = np.asarray(numbers, float)
    if values[0] < low or not low <= np.nanmin(values) <= np.nanmax(values) < high:
        return []
    return [
        f"{name!r} was read as numbers, but could hold Excel's serial dates. If so, format it as "
        "dates in the spreadsheet and save again."
    ]


def doubts_about_text(column: TextColumn) -> list[str]:
    """No note quotes a cell, which could lie in a sealed row."""
    start = f"{column.name!r} was read as text"
    has_numbers = bool(re.search(r"\d|[iI]nf", "".join(column.first)))

    def mostly(pattern: str) -> bool:
        return has_numbers and column.count_first(pattern) > MOST * len(column.first)

    if mostly(SHORT_YEAR.pattern):
        return [f"{start}. If it holds dates that end in two-digit years, set the option `dates`."]
    if mostly(ANY_DATE):
        return [f"{start}, because not all its cells are valid dates in one spelling."]
    if mostly(ANY_NUMBER):
        if column.is_digits:
            return []  # Codes, such as 007.
        if len(stray := np.flatnonzero(~matches(column.series, ANY_NUMBER, if_missing=True))):
            return [f"{start} because of data row {stray[0] + 1}."]
        if column.has_any(b","):
            return [
                f"{start}, because its commas may not be decimal marks; see the option `decimal`."
            ]
    elif mostly(WITH_UNIT) and not _are_levels(column.first):
        return [
            f"{start}, because its numbers have units, brackets or signs that differ or could "
            "matter. sem_extract_features can make numbers of them."
        ]
    if column.has_any("\u00a0".encode()):
        return [
            f"{column.name!r} has no-break spaces, which look like spaces but differ from them."
        ]
    return []


def _are_levels(cells: list[str]) -> bool:
    """A few values that repeat, such as "1Fam" and "2Story", name kinds and not amounts."""
    return len(set(cells)) <= min(MAX_LEVELS, len(cells) // 5)

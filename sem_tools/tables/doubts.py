"""Notes on columns that were left as they are, though their owner may mean something else."""

import re

import pandas as pd

from sem_tools.tables.matching import first_filled, matches
from sem_tools.tables.numbers import ANY_NUMBER, SYMBOL
from sem_tools.tables.numerals import SPACES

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


def doubts_about_numbers(numbers: pd.Series) -> list[str]:
    name = str(numbers.name)
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", name)
    low, high = SERIALS_OF_1910_TO_2099 if DATE_NAME.search(words) else SERIALS_OF_2000_TO_2039
    if not low <= numbers.min() <= numbers.max() < high:
        return []
    return [
        f"{name!r} was read as numbers, but could hold Excel's serial dates. If so, format it as "
        "dates in the spreadsheet and save again."
    ]


def doubts_about_text(cells: pd.Series) -> list[str]:
    """No note quotes a cell, which could lie in a sealed row."""
    first, start = first_filled(cells), f"{cells.name!r} was read as text"

    def mostly(pattern: str) -> bool:
        return bool(matches(first, pattern).sum() > MOST * len(first))

    if mostly(SHORT_YEAR.pattern):
        return [f"{start}. If it holds dates that end in two-digit years, set the option `dates`."]
    if mostly(ANY_DATE):
        return [f"{start}, because not all its cells are valid dates in one spelling."]
    if mostly(ANY_NUMBER):
        stray = cells.index[~matches(cells, ANY_NUMBER, if_missing=True)]
        if len(stray):
            return [f"{start} because of data row {stray[0] + 1}."]
        if cells.str.contains(",", regex=False).any():
            return [
                f"{start}, because its commas may not be decimal marks; see the option `decimal`."
            ]
    elif mostly(WITH_UNIT) and not _are_levels(first):
        return [
            f"{start}, because its numbers have units, brackets or signs that differ or could "
            "matter. sem_extract_features can make numbers of them."
        ]
    if cells.str.contains("\u00a0", regex=False).any():
        return [f"{cells.name!r} has no-break spaces, which look like spaces but differ from them."]
    return []


def _are_levels(cells: pd.Series) -> bool:
    """A few values that repeat, such as "1Fam" and "2Story", name kinds and not amounts."""
    return cells.nunique() <= min(MAX_LEVELS, len(cells) // 5)

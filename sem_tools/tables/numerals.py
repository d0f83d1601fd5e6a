"""From a number as people write it to plain digits: for the reader, and for every export."""

import re

import pandas as pd

GROUP_MARKS = {".": "[, '\u00a0\u202f]", ",": "[. '\u00a0\u202f]"}
MINUS_SIGN = "\u2212"
SPACES = "[ \u00a0\u202f]*"
NO_VALUE = (
    *("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)


def number_pattern(decimal: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}({GROUP_MARKS[decimal]}\d{{3}})+)"
    return (
        rf"[+{MINUS_SIGN}-]?(({whole}(\{decimal}\d*)?|\{decimal}\d+)([eE][+-]?\d+)?|[iI]nf(inity)?)"
    )


def undressed(cells: pd.Series, symbol: str) -> pd.Series:
    """Without the currency or percent sign, and with any minus in front."""
    sign = f"(?:{re.escape(symbol)})"
    for pattern, kept in (
        (rf"^{sign}{SPACES}-$|^-{SPACES}{sign}$", "0"),  # An accountant's zero.
        (rf"^([(+{MINUS_SIGN}-]?){SPACES}{sign}{SPACES}", r"\1"),
        (rf"{SPACES}{sign}([)-]?)$", r"\1"),
        (r"^(?:\((.+)\)|(.*\d)-)$", r"-\1\2"),
    ):
        cells = cells.str.replace(pattern, kept, regex=True)
    return cells


def plain_digits(cells: pd.Series, decimal: str, symbol: str) -> pd.Series:
    """Undressed numbers as Python writes them."""
    plain = cells.str.replace(GROUP_MARKS[decimal] + r"|^\+", "", regex=True)
    plain = plain.str.replace(MINUS_SIGN, "-").str.replace(",", ".")
    return plain + "e-2" if symbol == "%" else plain  # As text, because 12.3 / 100 is not 0.123.

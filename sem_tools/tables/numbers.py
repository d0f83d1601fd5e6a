"""Numbers as people write them: with group marks, decimal commas, currency signs and brackets."""

import re
from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from sem_tools.errors import InputError
from sem_tools.tables.frames import one_type
from sem_tools.tables.matching import all_match, first_filled, matches
from sem_tools.tables.numerals import GROUP_MARKS, number_pattern, plain_digits, undressed

PLAIN = r"-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?"
LEADING_ZERO = r"0\d+"
SYMBOL = r"%|[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr|zł|Kč"
WITH_DECIMAL_POINTS = ("$", "£", "¥", "₹")
VERSION_NAME = re.compile(r"(?i)version|release|firmware|(?<![a-z])ver(?![a-z])")
MANY_PAIRS = 20
ANY_NUMBER = f"{number_pattern('.')}|{number_pattern(',')}"


@dataclass(frozen=True)
class Numerals:
    """A column of text in which every filled cell is a number."""

    cells: pd.Series
    marks: list[str]
    """The decimal marks under which the whole column reads as numbers."""
    is_plain: bool = False
    symbol: str = ""
    changes: list[str] = field(default_factory=list)

    @classmethod
    def find(cls, cells: pd.Series) -> Self | None:
        if not all_match(first_filled(cells), rf"([^\pL]|{SYMBOL}|[eE]|[iI]nf(inity)?)+"):
            return None
        return cls._bare(cells) or cls._dressed(cells)

    @classmethod
    def _bare(cls, cells: pd.Series) -> Self | None:
        if all_match(cells, r"0|-?[1-9]\d*"):  # The usual cases take one pass each.
            return cls(cells, list(GROUP_MARKS), is_plain=True)
        if all_match(cells, PLAIN):
            marks = [".", ","] if all_match(cells, number_pattern(",")) else ["."]
            return cls(cells, marks, is_plain=True)
        marks = [mark for mark in GROUP_MARKS if all_match(cells, number_pattern(mark))]
        return cls(cells, marks) if marks and not matches(cells, LEADING_ZERO).any() else None

    @classmethod
    def _dressed(cls, cells: pd.Series) -> Self | None:
        """In a spreadsheet's number formats: one currency or all percentages, and any negatives."""
        filled = cells.dropna()
        if not (marked := filled[matches(filled, rf".*({SYMBOL}).*|.*[)-]")]).size:
            return None
        shapes = marked.str.replace(r"[\d.,]+", " ", regex=True).unique()
        symbols = {symbol for shape in shapes for symbol in re.findall(SYMBOL, shape)}
        symbol, negative = "".join(symbols), filled.str.contains(r"\)|\d-$")
        if (
            len(symbols) > 1
            or (symbol == "%" and not filled.str.contains("%").all())
            or (not symbol and all_match(filled, r"\(\d+\)|\d+-"))  # Codes, such as (415).
            or not (bare := cls._bare(undressed(cells, symbol)))
        ):
            return None
        changes = {
            "percentages were divided by 100": symbol == "%",
            f"the currency {symbol} was left out": symbol not in ("", "%"),
            "numbers in brackets or with a minus after them were read as negative": negative.any(),
        }
        return replace(bare, symbol=symbol, changes=[text for text in changes if changes[text]])

    def proves(self, separator: str) -> bool:
        """Whether the column shows which decimal mark its file uses."""
        if self.marks != [","] or separator != "," or self.symbol:
            return len(self.marks) == 1
        # Between commas, "1,2" may be a list, whose items are plain and of like length.
        if not all_match(self.cells, r"\d+(,[1-9]\d*)?"):
            return True
        pairs = self.cells.drop_duplicates().str.extract(r"(\d+),(\d+)").dropna()
        return len(pairs) >= MANY_PAIRS and pairs[0].str.len().max() != pairs[1].str.len().max()

    def decimal(self, wanted: str | None, proven: set[str], separator: str) -> str | None:
        """The column's decimal mark, given those that other columns have `proven`."""
        cells, marks = self.cells, self.marks
        if wanted:
            return wanted if wanted in marks else None
        if marks == [","] and separator != ";" and not self.symbol:
            # Beside decimal points, or with nothing to show otherwise, "1,2" is a list.
            return "," if proven == {","} else None
        if len(marks) == 1:
            return marks[0]
        if len(proven) == 1:
            return next(iter(proven))
        doubtful = cells[matches(cells, ".*[.,].*")]
        usual = self.symbol in WITH_DECIMAL_POINTS or not doubtful.str.contains(",").any()
        if doubtful.empty or (separator != ";" and usual):
            return "."
        raise InputError(
            f"In column {cells.name!r}, {doubtful.iloc[0]!r} could hold a decimal mark or a "
            "thousands mark; set the option `decimal` to '.' or ','."
        )

    def spelling(self, decimal: str) -> dict[str, str]:
        """How the column writes its numbers. Only one that is not plain has a "group" mark."""
        if self.is_plain and not self.changes and decimal == ".":
            return {"decimal": decimal, "symbol": ""}
        grouped = self.cells[matches(self.cells, f".*{GROUP_MARKS[decimal]}.*")].head(1)
        group = re.findall(GROUP_MARKS[decimal], "".join(grouped))[:1]
        return {"decimal": decimal, "symbol": self.symbol, "group": "".join(group)}

    def values(self, decimal: str) -> pd.Series | None:
        plain = self.cells
        if self.symbol == "%" and plain.str.contains("[a-zA-Z]").any():
            return None
        if self.symbol == "%" or not (self.is_plain and decimal == "."):
            plain = plain_digits(plain, decimal, self.symbol)
        if not all_match(plain, r"-?\d+"):
            return plain.astype("float64[pyarrow]").astype(float)
        try:
            whole = plain.astype("int64[pyarrow]")
        except ValueError:
            return None  # Too long for an integer, so it is an id: a float would lose its digits.
        return one_type(whole) if whole.hasnans else whole.astype("int64")


def are_codes(cells: pd.Series) -> bool:
    """Whether numerals are phone numbers, seats such as 1E5, or versions such as 1.10 and 1.1."""
    if all_match(cells, r"\d+\.(0|[1-9]\d{0,2})"):
        distinct = cells.drop_duplicates().dropna()
        shortened = distinct[matches(distinct, r".*\d0")].str.rstrip("0")
        is_named = VERSION_NAME.search(str(cells.name)) and len(shortened)
        return bool(is_named or shortened.isin(distinct).any())
    return any(
        all_match(cells, every) and matches(cells, some).any()
        for every, some in ((r"\+?[\d ]{8,}", r"\+.*"), (r"\d+(E\d+)?", ".*E.*"))
    )

"""Numbers as people write them: with group marks, decimal commas, currency signs and brackets."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from sem_tools.errors import InputError
from sem_tools.tables.frames import EXACT_IN_FLOAT, one_type
from sem_tools.tables.matching import all_match, matches
from sem_tools.tables.numerals import GROUP_MARKS, number_pattern, plain_digits, undressed
from sem_tools.tables.text_column import TextColumn, are_digits

LEADING_ZERO = r"0\d+"
SYMBOL = r"%|[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr|zł|Kč"
WITH_DECIMAL_POINTS = ("$", "£", "¥", "₹")
VERSION = r"\d+\.(0|[1-9]\d{0,2})"
VERSION_NAME = re.compile(r"(?i)version|release|firmware|(?<![a-z])ver(?![a-z])")
MANY_PAIRS = 20
ANY_NUMBER = f"{number_pattern('.')}|{number_pattern(',')}"
COULD_BE_NUMBER = rf"(?!.*\d[-/:]\d)(?:{SYMBOL}|[iI]nf(?:inity)?|[eE]|[^a-zA-Z])++"


@dataclass(frozen=True)
class Numerals:
    """A column of text in which every filled cell is a number."""

    column: TextColumn
    marks: list[str]
    """The decimal marks under which the whole column reads as numbers."""
    plain: pa.Array | None = None
    """The numbers, if they have no group marks and the first of `marks` as any decimal mark."""
    symbol: str = ""
    changes: list[str] = field(default_factory=list)

    @property
    def cells(self) -> pd.Series:
        return self.column.series

    @classmethod
    def find(cls, column: TextColumn) -> Self | None:
        if found := cls._plain(column):
            return found
        if not column.first_match(COULD_BE_NUMBER):
            return None
        return cls._grouped(column) or (None if column.is_digits else cls._dressed(column.series))

    @classmethod
    def _plain(cls, column: TextColumn) -> Self | None:
        for mark, other in (".,", ",."):
            if (numbers := plain_numbers(column, mark)) is not None:
                is_either = numbers.type == pa.int64() or column.all_match(number_pattern(other))
                return cls(column, [mark, other] if is_either else [mark], numbers)
        return None

    @classmethod
    def _grouped(cls, column: TextColumn) -> Self | None:
        if column.count_first(LEADING_ZERO):
            return None
        marks = [mark for mark in GROUP_MARKS if column.all_match(number_pattern(mark))]
        return cls(column, marks) if marks and not column.any_match(LEADING_ZERO) else None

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
        ):
            return None
        column = TextColumn.of(undressed(cells, symbol))
        if not (bare := cls._plain(column) or cls._grouped(column)):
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
        if not self.column.all_match(r"\d+(,[1-9]\d*)?"):
            return True
        pairs = self.cells.drop_duplicates().str.extract(r"(\d+),(\d+)").dropna()
        return len(pairs) >= MANY_PAIRS and pairs[0].str.len().max() != pairs[1].str.len().max()

    def decimal(self, wanted: str | None, proven: set[str], separator: str) -> str | None:
        """The column's decimal mark, given those that other columns have `proven`."""
        marks = self.marks
        if wanted:
            return wanted if wanted in marks else None
        if marks == [","] and separator != ";" and not self.symbol:
            # Beside decimal points, or with nothing to show otherwise, "1,2" is a list.
            return "," if proven == {","} else None
        if len(marks) == 1:
            return marks[0]
        if len(proven) == 1:
            return next(iter(proven))
        if not self.column.has_any(b".", b","):
            return "."
        doubtful = self.cells[matches(self.cells, ".*[.,].*")]
        usual = self.symbol in WITH_DECIMAL_POINTS or not doubtful.str.contains(",").any()
        if separator != ";" and usual:
            return "."
        raise InputError(
            f"In column {self.column.name!r}, {doubtful.iloc[0]!r} could hold a decimal mark or a "
            "thousands mark; set the option `decimal` to '.' or ','."
        )

    def spelling(self, decimal: str) -> dict[str, str]:
        """How the column writes its numbers. Only one that is not plain has a "group" mark."""
        if not self._is_plain(decimal):
            grouped = self.cells[matches(self.cells, f".*{GROUP_MARKS[decimal]}.*")].head(1)
            group = "".join(re.findall(GROUP_MARKS[decimal], "".join(grouped))[:1])
            return {"decimal": decimal, "symbol": self.symbol, "group": group}
        if self.changes or decimal != "." or self.marks[0] != ".":
            return {"decimal": decimal, "symbol": self.symbol, "group": ""}
        return {"decimal": decimal, "symbol": ""}

    def values(self, decimal: str) -> Any:
        """As an array for pandas, or None."""
        if self.symbol != "%" and self._is_plain(decimal):
            return _for_pandas(self.plain)
        if self.symbol == "%" and self.cells.str.contains("[a-zA-Z]").any():
            return None
        plain = plain_digits(self.cells, decimal, self.symbol)
        if not all_match(plain, r"-?\d+"):
            return _for_pandas(pa.array(plain).cast(pa.float64()))
        try:
            return _for_pandas(pa.array(plain).cast(pa.int64()))
        except ValueError:
            return None  # Too long for an integer, so it is an id: a float would lose its digits.

    def _is_plain(self, decimal: str) -> bool:
        return self.plain is not None and (
            decimal == self.marks[0] or self.plain.type == pa.int64()
        )


def plain_numbers(column: TextColumn, mark: str) -> pa.Array | None:
    """The numbers, if each cell is written like 0, -12, 1.5 or 2e-3, with this decimal mark."""
    if not column.first_match(rf"-?(?:0|[1-9]\d*)(?:\{mark}\d+)?(?:e[+-]?\d+)?"):
        return None
    # Arrow's parser refuses all other characters, but takes +1, .5, 5., 5.e3, 5E3 and 007.
    text, (starts, ends), leads = column.bytes, column.starts_and_ends, column.first_bytes
    if (is_negative := leads == ord("-")).any():
        starts = starts + is_negative
        leads = text.take(starts, mode="clip")
    if not (column.ends_in_digits and are_digits(leads).all()):
        return None
    zeros = np.flatnonzero(leads == ord("0"))
    seconds = starts.take(zeros) + 1
    if (are_digits(text.take(seconds, mode="clip")) & (seconds < ends.take(zeros))).any():
        return None
    if has_letters := text.max() > ord("9"):
        letters = np.flatnonzero(text > ord("9"))
        if not ((text.take(letters) == ord("e")) & are_digits(text.take(letters - 1))).all():
            return None
    cells = column.cells
    is_whole = not (has_letters or mark in column.first[0] or (text == ord(mark)).any())
    if mark != ".":
        swapped = bytes(cells.buffers()[2]).translate(bytes.maketrans(b",.", b".,"))
        buffers = [*cells.buffers()[:2], pa.py_buffer(swapped)]
        cells = pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)
    try:
        return cells.cast(pa.int64() if is_whole else pa.float64())
    except pa.ArrowInvalid:
        return None


def _for_pandas(numbers: pa.Array) -> Any:
    """Whole numbers with gaps become floats, unless that would round them."""
    values = np.array(numbers)
    if (
        numbers.null_count
        and numbers.type == pa.int64()
        and np.nanmax(np.abs(values)) >= EXACT_IN_FLOAT
    ):
        return one_type(pd.Series(numbers, dtype="int64[pyarrow]")).array
    return values


def are_codes(column: TextColumn) -> bool:
    """Whether numerals are phone numbers, seats such as 1E5, or versions such as 1.10 and 1.1."""
    could_be = column.first_match(VERSION) and _has_trailing_zero(column)
    if could_be and (distinct := column.coded[0]).all_match(VERSION):
        shortened = distinct.series[matches(distinct.series, r".*\d0")].str.rstrip("0")
        is_named = VERSION_NAME.search(str(column.name)) and len(shortened)
        return bool(is_named or shortened.isin(distinct.series).any())
    return any(
        column.first_match(every)
        and column.has_any(sign)
        and column.all_match(every)
        and column.any_match(some)
        for sign, every, some in ((b"+", r"\+?[\d ]{8,}", r"\+.*"), (b"E", r"\d+(E\d+)?", ".*E.*"))
    )


def _has_trailing_zero(column: TextColumn) -> bool:
    ends = column.starts_and_ends[1]
    zeros = ends[column.bytes.take(ends - 1) == ord("0")]
    return bool(are_digits(column.bytes.take(zeros - 2)).any())

"""Writes a new value as the other cells of its column were typed."""

import re
import warnings
from decimal import Decimal
from typing import Literal

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from sem_tools.tables.matching import first_filled
from sem_tools.tables.table import Table

AMOUNT = re.compile(
    r"(?P<before>[^\d(+\u2212-]*?)(?P<digits>\d(?:[\d.,'\s]*\d)?)(?P<after>[^\d)-]*)"
)
OFFSET = re.compile(r"(?<=\d)(Z|[+-]\d\d:?\d\d)$")


def plain_text(values: pd.Series, decimal: str = ".") -> pd.Series:
    """Missing values stay missing, and whole numbers have no decimals."""
    if values.dtype.kind != "f":
        return values.astype("str")
    return values.astype("str").str.removesuffix(".0").str.replace(".", decimal)


def decimal_mark(table: Table) -> Literal[".", ","] | None:
    """The one that the table's file was seen or said to use."""
    marks = {
        spelling["decimal"]
        for name, spelling in table.record.number_formats.items()
        if name in table.frame
        and table.frame[name].dtype.kind in "iuf"
        and (spelling["decimal"] == "," or spelling.get("group") or (table.frame[name] % 1).any())
    }
    return table.record.options.decimal or ("," if marks == {","} else "." if marks else None)


def spelled(values: pd.Series, typed: pd.Series, table: Table, decimal: str) -> pd.Series:
    """`values` as text, for the column of `table` whose cells were `typed` so."""
    name, kind = str(values.name), values.dtype.kind
    known = table.frame[name]
    if not any({kind, known.dtype.kind} <= set(kinds) for kinds in ("b", "iuf", "M")):
        return plain_text(values, decimal)
    samples = first_filled(typed[known.notna()]).str.strip().tolist()
    distinct = values.dropna().drop_duplicates()
    if kind == "b":
        style = next(
            (s for s in (str.upper, str.lower) if samples and s(samples[0]) == samples[0]), str
        )
        texts = [style(str(value)) for value in distinct]
    elif kind == "M":
        texts = spelled_dates(distinct, samples, table.record.date_formats.get(name, "ISO8601"))
    elif spelling := table.record.number_formats.get(name):
        # A column of whole numbers has no say in the decimal mark.
        mark = spelling["decimal"] if spelling.get("group") or (known % 1).any() else decimal
        texts = _numbers(distinct, samples, spelling | {"decimal": mark})
    else:
        return plain_text(values, decimal)
    return values.map(pd.Series(texts, distinct.array, dtype="str")).astype("str")


def _numbers(values: pd.Series, samples: list[str], spelling: dict[str, str]) -> list[str]:
    decimal, symbol, group = (spelling.get(key, "") for key in ("decimal", "symbol", "group"))
    amounts = [found for text in samples if (found := AMOUNT.fullmatch(text))]
    dressed = [
        (found["before"], found["after"]) for found in amounts if symbol and symbol in found[0]
    ]
    before, after = dressed[0] if dressed else ("", symbol)
    places = min((len(found["digits"].partition(decimal)[2]) for found in amounts), default=0)
    marks = {ord(","): group, ord("."): decimal}

    def text(plain: str) -> str:
        number = Decimal(plain).scaleb(2 if symbol == "%" else 0)
        if not number.is_finite() or abs(number.adjusted()) > 20:
            return plain.replace(".", decimal)
        needed = len(f"{number:f}".partition(".")[2].rstrip("0"))  # No digit is rounded away.
        digits = f"{abs(number):,.{max(places, needed)}f}".translate(marks)
        return f"{'-' if number < 0 else ''}{before}{digits}{after}"

    return [text(plain) for plain in plain_text(values)]


def spelled_dates(values: pd.Series, samples: list[str], date_format: str) -> list[str]:
    sample, zone = samples[0] if samples else "2000-01-01", ""
    if values.dt.tz is not None and (offset := OFFSET.search(sample)):
        values = values.dt.tz_convert(pd.Timestamp(f"2000-01-01T00:00{offset[0]}").tz)
        values, sample, zone = values.dt.tz_localize(None), sample[: offset.start()], offset[0]
    if date_format == "ISO8601":
        with warnings.catch_warnings(action="ignore"):
            date_format = guess_datetime_format(sample) or "%Y-%m-%d"
    date_format = date_format.replace("%z", "") if zone else date_format
    texts = values.dt.strftime(date_format)
    # A time of day in a column of days is written in full, not cut off.
    is_whole = pd.to_datetime(texts, format=date_format, errors="coerce") == values
    return (texts.where(is_whole, values.map(str)) + zone).tolist()

"""Brings a table, however it arrives, to the form that its programs were written for."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sem_tools.blocks.lookups import as_text, cell_text
from sem_tools.programs.conversions import dates_from_numbers, in_other_kind
from sem_tools.programs.rows import ONE_ROW, is_tidy_text, plain_cell, row_of
from sem_tools.programs.runtime import only_columns, with_columns
from sem_tools.tables.frames import EXACT_IN_FLOAT, WITH_OFFSET, one_type
from sem_tools.tables.numerals import NO_VALUE, number_pattern, plain_digits, undressed

GAP_PATTERNS = 8
FEW_ROWS = 10_000
READ_AS_GAPS = ("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "None", "NULL", "null")
AS_TYPED = "read the file with dtype=str and keep_default_na=False"


class UnreadableColumn(ValueError):
    """Its message quotes no cell."""


@dataclass(frozen=True)
class InputSchema:
    """A table's types and spellings. `fitted` adds its levels, and any column not listed."""

    types: Mapping[str, Any] = field(default_factory=dict)  # None for a column with no values.
    categories: Mapping[str, Any] = field(default_factory=dict)
    date_formats: Mapping[str, str] = field(default_factory=dict)
    number_formats: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # For text that read_csv turns into numbers: a format such as "03d", or else its levels.
    codes: Mapping[str, Any] = field(default_factory=dict)
    # For text that read_csv turns into gaps: the level, or else how many gaps show its loss.
    gaps: Mapping[str, str | int] = field(default_factory=dict)
    # For times that a database has as numbers, or with or without a zone: how to convert them.
    conversions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    trimmed: bool = False
    blank_is_gap: bool = False

    def fitted(self, df: pd.DataFrame) -> Self:
        """`df` is what `read` gave."""
        types, categories = dict(self.types), {}
        for name, dtype in df.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype):
                categories[name], dtype = dtype, dtype.categories.dtype
            if types.get(name) is None:
                is_blank = dtype.kind == "f" and df[name].isna().all()
                types[name] = None if is_blank else "str" if dtype == "object" else dtype
        if self.codes:
            codes = {
                name: code if isinstance(code, str) else _levels_by_value(df[name])
                for name, code in self.codes.items()
                if name in df
            }
            return replace(self, types=types, categories=categories, codes=codes)
        return replace(self, types=types, categories=categories)

    def read(self, given: pd.DataFrame, table: str, refusal: type[ValueError]) -> pd.DataFrame:
        """`given`, which has text names and plain row numbers, with each column in its type."""
        changed = {
            name: self._read_column(given[name], table, refusal)
            for name, dtype in column_types(given).items()
            if not self._is_read(given, name, dtype)
        }
        if not changed:
            return given
        return with_columns(given, pd.DataFrame(changed, given.index, copy=False))

    def read_row(
        self, cells: Mapping[str, Any], given: pd.DataFrame | None, refusal: type[ValueError]
    ) -> dict[str, Any]:
        """`read`, for the cells of one row, and the frame that they come from if there is one."""
        row = {name: self._plain_cell(name, cell) for name, cell in cells.items()}
        if others := [name for name, array in row.items() if array is None]:
            given = pd.DataFrame([{n: cells[n] for n in others}]) if given is None else given
            row |= row_of(self.read(only_columns(given, others).set_axis(ONE_ROW), "X", refusal))
        return row

    def batches(self, df: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """The rows in parts, so that one row's gap does not turn the other rows' 7 into 7.0."""
        names = [
            name
            for name, dtype in (column_types(df) if len(df) > 1 else {}).items()
            if name in self._dtypes and name not in self.categories
            if dtype != self._dtypes[name] and dtype.kind in "fib"
        ]
        if not names:
            yield df
            return
        odd = pd.util.hash_pandas_object(df[names].astype(float) % 1 != 0, index=False)
        usual = odd.isin(odd.value_counts().index[:GAP_PATTERNS])
        for _, part in df.groupby(np.where(usual, pd.factorize(odd)[0], -1)):
            recast = {n: _as_numbers(part[n], self.types[n]) for n in names}
            yield with_columns(part, pd.DataFrame(recast))

    @functools.cached_property
    def _dtypes(self) -> dict[str, Any]:
        return {n: pd.api.types.pandas_dtype(t) for n, t in self.types.items() if t is not None}

    def _is_read(self, given: pd.DataFrame, name: str, dtype: Any) -> bool:
        """Whether reading would leave the column as it is."""
        if self.gaps and name in self.gaps and given[name].hasnans:
            return False
        if name in self.categories:
            known = self.categories[name]
            return (
                known is not None and dtype == known and dtype.categories.equals(known.categories)
            )
        if name not in self._dtypes or dtype != self._dtypes[name]:
            return False
        if self.blank_is_gap and dtype.kind == "O":
            return _is_tidy(given[name])
        return True

    def _read_column(self, given: pd.Series, table: str, refusal: type[ValueError]) -> Any:
        name = given.name
        try:
            return self._column(given)
        except (ValueError, TypeError, OverflowError) as error:
            why = error if isinstance(error, UnreadableColumn) else "a cell is something else"
            message = f"Column {name!r} of {table} cannot be read as {self.types.get(name)}: {why}."
            raise refusal(message) from None

    def _plain_cell(self, name: str, cell: Any) -> Any:
        dtype = (self.categories if name in self.categories else self._dtypes).get(name)
        if self.number_formats and "whole" in self.number_formats.get(name, {}):
            dtype = dtype if type(cell) is int else None
        if self.gaps and name in self.gaps and type(cell) is float:
            return None
        if type(cell) is float and cell != cell:
            cell = None
        date_format = self.date_formats.get(name, "ISO8601")
        return None if dtype is None else plain_cell(cell, dtype, date_format)

    def _column(self, given: pd.Series) -> pd.Series:
        name, column = given.name, one_type(given)
        if (wanted := self.types.get(name)) is None:
            is_blank = name in self.types and column.isna().all()
            return pd.Series(np.nan, given.index) if is_blank else column
        if isinstance(own := column.dtype, pd.CategoricalDtype):
            cells = own.categories.array.take(column.cat.codes.to_numpy(), allow_fill=True)
            column = one_type(pd.Series(cells, name=name))
        if wanted in ("str", "string"):
            column = self._text(column, given)
            column = column if wanted == "str" else column.astype(wanted)
        elif (dtype := pd.api.types.pandas_dtype(wanted)).kind == "M":
            date_format = self.date_formats.get(name, "ISO8601")
            if self.conversions and name in self.conversions:
                column = _converted(column, dtype, date_format, self.conversions[name])
            column = _as_dates(column, dtype, date_format)
        elif dtype.kind in "iufb":
            if self.number_formats and name in self.number_formats:
                column = _respelled(column, self.number_formats[name])
            column = _as_numbers(column, dtype)
        elif column.dtype.kind in "iuf" and column.notna().any():
            raise UnreadableColumn("plain numbers do not say their unit")
        else:
            column = column.astype(object).astype(dtype)
        if name not in self.categories:
            return column
        known = self.categories[name] or pd.Categorical(column.dropna()).dtype
        if self.categories[name] is None and isinstance(own, pd.CategoricalDtype):
            known = own if own.categories.dtype == column.dtype else known
        unseen = column[~column.isin(known.categories)].dropna().unique()
        levels = known.categories.append(pd.Index(unseen)) if len(unseen) else known.categories
        return pd.Series(pd.Categorical(column, levels, ordered=known.ordered))

    def _text(self, column: pd.Series, given: pd.Series) -> pd.Series:
        text = as_text(column)
        if column.dtype.kind == "f":
            _check_digits(column)
        if (
            self.codes
            and column.name in self.codes
            and not pd.api.types.is_string_dtype(given.dropna())
        ):
            was_text = given.astype(object).map(lambda cell: isinstance(cell, str))
            numbers = text.mask(was_text).dropna()
            levels = {n: _spelled(n, self.codes[column.name]) for n in numbers.unique()}
            text = text.where(was_text, numbers.map(levels)).astype(text.dtype)
        # Only NaN can be read_csv's doing, and only where it has left no such level standing.
        if (
            self.gaps
            and column.name in self.gaps
            and text.hasnans
            and not text.isin(READ_AS_GAPS).any()
        ):
            lost = given.isna() & given.astype(object).map(lambda cell: isinstance(cell, float))
            if isinstance(gap := self.gaps[column.name], str):
                text = text.mask(lost, gap)
            elif lost.sum() > gap:
                raise UnreadableColumn(f"levels such as NA became gaps; {AS_TYPED}")
        if self.trimmed:
            text = text.str.strip().str.normalize("NFC")
        if self.blank_is_gap:
            text = text.mask(text == "")
        return text


def column_types(df: pd.DataFrame) -> dict[str, Any]:
    return dict(zip(df.columns.tolist(), df.dtypes.to_numpy(), strict=True))


def _is_tidy(text: pd.Series) -> bool:
    if not isinstance(text.dtype, pd.StringDtype):
        return False
    if len(text) > FEW_ROWS and hasattr(text.str, "isascii"):  # It is new in pandas 3.
        if not text.str.strip().equals(text) or (text == "").any():
            return False
        text = text[~text.str.isascii().fillna(True)]
    return all(is_tidy_text(cell) for cell in text.unique().tolist() if isinstance(cell, str))


def _spelled(number: str, code: Any) -> str:
    if isinstance(code, str):
        return format(int(number), code) if number.isdigit() else number
    level = code.get(number)
    # A number not seen before stands for itself only where some level is written that plainly.
    if number not in code and any(key == known for key, known in code.items()):
        level = number
    if level is None:
        raise UnreadableColumn(f"its text arrived as another type, and lost its form; {AS_TYPED}")
    return level


def _levels_by_value(column: pd.Series) -> dict[str, str | None]:
    """Each level by the number or flag that read_csv makes of it; None where two share that."""
    levels = as_text(column.drop_duplicates().dropna())
    found: dict[str, str | None] = {}
    for level in levels[
        levels.str.fullmatch(r"(?i:true|false|[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)")
    ]:
        if level.isalpha():
            key = level.title()
        else:
            key = cell_text(int(level) if level.lstrip("+-").isdigit() else float(level))
        found[key] = None if key in found else level
    return found


def _filled_text(column: pd.Series) -> pd.Series:
    cells = column.str.strip()
    return cells.mask(cells.str.lower().isin(NO_VALUE)).dropna()


def _respelled(column: pd.Series, spelling: Mapping[str, str]) -> pd.Series:
    """Numbers in the table's own spelling, as Python writes them."""
    if column.dtype.kind in "iufb":
        if "whole" in spelling and (column.dropna() % 1 != 0).any():
            raise UnreadableColumn(f"its thousands marks were taken for decimal points; {AS_TYPED}")
    elif pd.api.types.is_string_dtype(column.dtype):
        cells, decimal, symbol = _filled_text(column), spelling["decimal"], spelling["symbol"]
        bare = undressed(cells, symbol)
        fits = bare.str.fullmatch(number_pattern(decimal))
        fits &= symbol != "%" or cells.str.contains("%")
        return plain_digits(bare, decimal, symbol).where(fits, cells).reindex(column.index)
    return column


def _parse_numbers(column: pd.Series) -> pd.Series:
    cells = _filled_text(column).str.replace("(?i)^true$", "1", regex=True)
    cells = cells.str.replace("(?i)^false$", "0", regex=True)
    if cells.str.fullmatch(r"[+-]?\d{1,19}").all():
        return one_type(pd.Series([*map(int, cells)], cells.index, object)).reindex(column.index)
    return cells.astype(object).astype(float).reindex(column.index)


def _as_numbers(column: pd.Series, dtype: Any) -> pd.Series:
    dtype = pd.api.types.pandas_dtype(dtype)
    if column.isna().all():
        column = pd.Series(np.nan, column.index)
    elif pd.api.types.is_string_dtype(column.dtype):
        column = _parse_numbers(column)
    elif column.dtype.kind not in "iufb":
        raise UnreadableColumn(f"it arrived as {column.dtype}")
    values = column.astype(float)
    if dtype.kind == "f":
        return values.astype(dtype)
    if dtype.kind == "b":
        return values.astype("boolean").astype("boolean" if values.hasnans else dtype)
    if column.dtype.kind == "f":
        _check_digits(values)
    limits, filled = np.iinfo(dtype.name.lower()), values.dropna()
    if (filled % 1 != 0).any():
        return values
    if values.hasnans and isinstance(dtype, np.dtype):
        return column if (filled.abs() >= EXACT_IN_FLOAT).any() else values
    return column.astype(dtype) if filled.between(limits.min, limits.max).all() else column


def _check_digits(floats: pd.Series) -> None:
    if floats.abs().between(EXACT_IN_FLOAT, np.inf, "left").any():
        raise UnreadableColumn(f"long numbers lost their last digits as floats; {AS_TYPED}")


def _converted(
    column: pd.Series, dtype: Any, date_format: str, how: Mapping[str, Any]
) -> pd.Series:
    """Times that are converted already stay as they are."""
    if "unit" in how and column.dtype.kind in "iuf":
        column = dates_from_numbers(column, how["unit"])
    if "zone" in how:
        with suppress(UnreadableColumn):
            given = np.dtype("M8[us]") if hasattr(dtype, "tz") else pd.DatetimeTZDtype("us", "UTC")
            return in_other_kind(
                _as_dates(column, given, date_format), how["zone"], how["next_day"]
            )
    return column


def _as_dates(column: pd.Series, dtype: Any, date_format: str) -> pd.Series:
    zone = getattr(dtype, "tz", None)
    if zone is None and isinstance(column.dtype, pd.StringDtype):
        with suppress(ValueError):  # Most text needs none of the care below.
            if (dates := pd.to_datetime(column, format=date_format)).dtype == dtype:
                return dates
    if pd.api.types.is_string_dtype(column.dtype):
        cells = _filled_text(column)
        zoned = set(cells.str.contains(WITH_OFFSET))
        dates = pd.to_datetime(cells, format=date_format, utc=True, errors="coerce")
        if dates.hasnans:
            others = pd.to_datetime(cells[dates.isna()], format="ISO8601", utc=True)
            dates = pd.concat([part.dt.as_unit("us") for part in (dates.dropna(), others)])
        dates = dates.reindex(column.index)
    elif column.dtype.kind == "M" or column.isna().all():
        zoned = {hasattr(column.dtype, "tz")} if column.notna().any() else set()
        dates = pd.to_datetime(column if zoned else column.astype(object), utc=True)
    else:
        raise UnreadableColumn("numbers do not say their unit; give dates, or text")
    if zoned - {zone is not None}:
        raise UnreadableColumn(f"its times must {'have a' if zone else 'have no'} time zone")
    return dates.dt.tz_convert(zone).astype(dtype)

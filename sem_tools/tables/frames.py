"""The one shape in which tables enter: unique text names, plain row numbers, one type a column."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd

EXACT_IN_FLOAT = 2**53
FEW_COPIES = 10
WITH_OFFSET = r":\d\d.*(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
Rows = TypeVar("Rows", pd.DataFrame, pd.Series)


def as_frame(data: Any) -> pd.DataFrame:
    """Return `data` (pandas, polars, Arrow, an array or one row as a dict) as a new pandas frame."""
    frame = with_text_names(data)
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype) or dtype == "object":
            frame[name] = one_type(frame[name])
    return frame


def one_type(column: pd.Series) -> pd.Series:
    """A column of Arrow's or of Python objects, in the pandas type that holds it whole."""
    if isinstance(column.dtype, pd.ArrowDtype):
        return _from_arrow(column).rename(column.name)
    return _from_objects(column).rename(column.name) if column.dtype == "object" else column


def with_text_names(data: Any) -> pd.DataFrame:
    """`data` in pandas, with every cell as it was."""
    if hasattr(data, "to_arrow"):
        data = data.to_arrow()
    if hasattr(data, "to_pandas"):
        data = data.to_pandas(types_mapper=pd.ArrowDtype)
    is_row = isinstance(data, dict) and not all(map(pd.api.types.is_list_like, data.values()))
    frame = pd.DataFrame([data] if is_row else data)
    return frame.set_axis(unique_names(frame.columns), axis=1).reset_index(drop=True)


def unique_names(columns: Iterable[object]) -> list[str]:
    names: dict[str, None] = {}
    for column in map(str, columns):
        name, copies = column, 0
        while name in names:
            copies += 1
            name = f"{column}.{copies}"
        names[name] = None
    return list(names)


def _from_arrow(column: pd.Series) -> pd.Series:
    cells = column.array.__arrow_array__()
    if column.dtype.kind in "iu" and cells.null_count:
        nullable = pd.Int64Dtype() if column.dtype.kind == "i" else pd.UInt64Dtype()
        whole = pd.Series(nullable.__from_arrow__(cells), column.index)  # astype rounds long ids.
        return whole if (whole.abs() > EXACT_IN_FLOAT).any() else whole.astype(float)
    if cells.type.num_fields:  # Lists and structs, whose integers pandas would round.
        return _from_objects(pd.Series(cells.to_pylist(), dtype=object))
    return one_type(cells.to_pandas())


def _from_objects(column: pd.Series) -> pd.Series:
    kind = pd.api.types.infer_dtype(column)
    if kind in ("decimal", "mixed-integer-float"):
        filled = column.dropna()
        is_long = filled.astype(float).abs().between(EXACT_IN_FLOAT, np.inf, "left").any()
        if is_long and all(np.isfinite(float(cell)) and cell == int(cell) for cell in filled):
            column = pd.Series(
                [None if pd.isna(c) else int(c) for c in column], column.index, object
            )
            kind = "integer"
    if kind in ("floating", "mixed-integer-float", "decimal"):
        return column.astype("Float64").astype(float)
    if kind == "boolean":
        return column.astype("boolean")
    if kind == "integer":
        low, high = column.dropna().min(), column.dropna().max()
        for dtype in ("Int64", "UInt64"):  # What neither holds is an id, and becomes text.
            if np.iinfo(dtype.lower()).min <= low and high <= np.iinfo(dtype.lower()).max:
                return column.astype(dtype)
    if kind == "date":
        return pd.to_datetime(column)
    if kind.startswith("mixed"):
        column = pd.Series([_as_json(cell) for cell in column], column.index, object)
    return column.astype("str").mask(column.isna())  # pandas 2 would spell out "None".


def _as_json(cell: Any) -> Any:
    if not isinstance(cell, list | tuple | dict | np.ndarray):
        return cell
    return json.dumps(
        cell,
        ensure_ascii=False,
        default=lambda part: part.tolist() if hasattr(part, "tolist") else str(part),
    )


def parse_dates(cells: pd.Series, date_format: str) -> pd.Series:
    zoned = cells.dropna().head(1).str.contains(WITH_OFFSET).any()
    return pd.to_datetime(cells, format=date_format, utc=bool(zoned))


def with_dates(df: pd.DataFrame, formats: Mapping[str, str]) -> pd.DataFrame:
    """`df` with these columns of text parsed as dates."""
    df = df.copy(deep=False)
    for name, date_format in formats.items():
        df[name] = parse_dates(df[name], date_format)
    return df


def thinned(rows: Rows, most: int) -> Rows:
    """At most so many rows, evenly spaced."""
    return rows.iloc[:: 1 + len(rows) // most]


def copy_groups(df: pd.DataFrame) -> np.ndarray:
    """A code for each row, shared by rows that are equal in every column and not by chance."""
    codes = pd.factorize(pd.util.hash_pandas_object(df, index=False))[0]
    sizes = np.bincount(codes)[codes]
    if (sizes == 1).all():
        return codes
    # How many such rows independent columns would give, judged by the table's other rows.
    expected = np.full(len(df), float(len(df)))
    for _, column in df.items():
        levels = pd.factorize(column, use_na_sentinel=False)[0]
        expected *= (np.bincount(levels)[levels] - sizes + 1) / len(df)
    # Columns that depend on each other make chance look smaller, so a crowd takes more proof.
    is_copy = np.where(
        sizes <= FEW_COPIES, expected < 1.01, (expected < 0.01) & (sizes <= len(df) / 20)
    )
    if codes.max() >= len(df) / 2:  # Where most rows differ, it costs nothing to be safe.
        is_copy |= sizes <= len(df) / 20
    return pd.factorize(np.where(is_copy, codes, -1 - np.arange(len(df))))[0]

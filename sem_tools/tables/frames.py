"""The one shape in which tables enter: unique text names, plain row numbers, one type a column."""

import json
from typing import Any

import numpy as np
import pandas as pd

EXACT_IN_FLOAT = 2**53


def as_frame(data: Any) -> pd.DataFrame:
    """Return `data` (pandas, polars, Arrow or an array) as a new frame with unique text names."""
    frame = with_text_names(data)
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype):
            frame[name] = _from_arrow(frame[name])
        elif pd.api.types.is_object_dtype(dtype):
            frame[name] = _with_one_type(frame[name])
    return frame


def with_text_names(data: Any) -> pd.DataFrame:
    """`data` in pandas, with every cell as it was."""
    if hasattr(data, "to_arrow"):
        data = data.to_arrow()
    if hasattr(data, "to_pandas"):
        data = data.to_pandas(types_mapper=pd.ArrowDtype)
    frame = pd.DataFrame(data)
    names: dict[str, None] = {}
    for column in map(str, frame.columns):
        name, copies = column, 0
        while name in names:
            copies += 1
            name = f"{column}.{copies}"
        names[name] = None
    return frame.set_axis(list(names), axis=1).reset_index(drop=True)


def _from_arrow(column: pd.Series) -> pd.Series:
    cells = column.array.__arrow_array__()
    if column.dtype.kind in "iu" and cells.null_count:
        whole = column.astype("Int64" if column.dtype.kind == "i" else "UInt64")
        return whole if (whole.abs() > EXACT_IN_FLOAT).any() else whole.astype(float)
    if cells.type.num_fields:  # Lists and structs, whose integers pandas would round.
        return _with_one_type(pd.Series(cells.to_pylist(), dtype=object))
    plain = cells.to_pandas()
    return _with_one_type(plain) if plain.dtype == "object" else plain


def _with_one_type(column: pd.Series) -> pd.Series:
    kind = pd.api.types.infer_dtype(column)
    if kind in ("decimal", "mixed-integer-float"):
        filled = column.dropna()
        is_long = filled.astype(float).abs().between(EXACT_IN_FLOAT, np.inf, "left").any()
        if is_long and all(np.isfinite(float(cell)) and cell == int(cell) for cell in filled):
            column = pd.Series([None if pd.isna(c) else int(c) for c in column], dtype=object)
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
        column = pd.Series([_as_json(cell) for cell in column], dtype=object)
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
    zoned = cells.dropna().head(1).str.contains(r":\d\d.*(?:Z|[+-]\d\d:?\d\d)$").any()
    return pd.to_datetime(cells, format=date_format, utc=bool(zoned))

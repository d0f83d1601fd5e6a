"""Learns from a table what later tables must be brought to, and from programs what they need."""

import ast
import functools
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from sem_tools.errors import InputError
from sem_tools.programs.program import Program
from sem_tools.programs.schema import READ_AS_GAPS, InputSchema
from sem_tools.programs.spec import InputSpec
from sem_tools.tables.cells import find_date_format
from sem_tools.tables.matching import all_match, matches
from sem_tools.tables.options import ReadOptions

LOOKS_TYPED = r"[^\pL]*\d[^\pL]*|\s*[+-]?[\d.]+[eE][+-]?\d+\s*|(?i:true|false)"
SURVIVES_TYPING = r"0|-?[1-9]\d*|-?(0|[1-9]\d*)\.\d*[1-9]|True|False"
FALSE_ALARMS = 1e-4


def infer_schema(
    df: pd.DataFrame,
    date_formats: Mapping[str, str] | None = None,
    number_formats: Mapping[str, Mapping[str, str]] | None = None,
) -> InputSchema:
    """The types of `df`, and what it takes to undo read_csv's. It holds none of the levels."""
    types, codes, gaps, spellings = {}, {}, {}, {}
    categories: dict[str, None] = {}
    blank = df.select_dtypes("float64").isna().all()
    for name, dtype in df.dtypes.drop(blank.index[blank]).items():
        if isinstance(dtype, pd.CategoricalDtype):
            categories[name], dtype = None, dtype.categories.dtype
        types[name] = _type_name(dtype)
        if types[name] in ("str", "string"):
            levels = pd.Series(df[name].dropna().unique(), dtype="str")
            codes[name], gaps[name] = _code_format(levels), _lost_level(df[name], levels)
        elif "group" in (spelling := (number_formats or {}).get(name, {})):
            spellings[name] = {key: spelling[key] for key in ("decimal", "symbol")}
            if spelling["group"] == "." and not spelling["symbol"] and not (df[name] % 1).any():
                spellings[name]["whole"] = "yes"
    return InputSchema(
        types,
        categories,
        {name: spelling for name, spelling in (date_formats or {}).items() if name in df},
        spellings,
        {name: code for name, code in codes.items() if code is not None},
        {name: gap for name, gap in gaps.items() if gap is not None},
    )


def without_values(spec: InputSpec) -> InputSpec:
    """With no piece of any cell. What it can then no longer read, it refuses."""

    def bare(schema: InputSchema) -> InputSchema:
        return replace(
            schema,
            number_formats={n: {**s, "symbol": ""} for n, s in schema.number_formats.items()},
            gaps={name: 0 if isinstance(gap, str) else gap for name, gap in schema.gaps.items()},
        )

    sides = {name: bare(schema) for name, schema in spec.side_schemas.items()}
    return replace(spec, schema=bare(spec.schema), side_schemas=sides)


def text_date_formats(df: pd.DataFrame) -> dict[str, str]:
    """The formats of text columns that clearly hold dates."""
    formats = {}
    for name in df.select_dtypes("str"):
        with suppress(InputError):
            if date_format := find_date_format(df[name], ReadOptions()):
                formats[name] = date_format
    return formats


@functools.cache
def _type_name(dtype: Any) -> str:
    if isinstance(dtype, pd.DatetimeTZDtype):  # Not every zone's own text can be parsed again.
        return f"datetime64[{dtype.unit}, {pa.timestamp('us', dtype.tz).tz}]"
    return "str" if dtype == "object" else str(dtype)


def _code_format(levels: pd.Series) -> str | dict[str, str] | None:
    typed = levels[matches(levels, LOOKS_TYPED)]
    if typed.empty or all_match(typed, SURVIVES_TYPING):
        return None
    width = int(typed.str.len().min())
    if all_match(typed, rf"\d{{{min(width, 99)}}}|[1-9]\d*"):
        return f"0{width}d"
    return "+d" if all_match(typed, r"\+[1-9]\d*") else {}


def _lost_level(column: pd.Series, levels: pd.Series) -> str | int | None:
    lost = levels[levels.isin(READ_AS_GAPS)].tolist()
    if not lost:
        return None
    if not (gaps := int(column.isna().sum())):
        return lost[0] if len(lost) == 1 else 0
    share = gaps / (gaps + column.isin(lost).sum())
    return math.ceil(math.log(FALSE_ALARMS) / math.log(share))


def tables_read(programs: Sequence[Program], names: Sequence[str]) -> set[str]:
    """The side tables that the programs name; all, if one reads tables and names none."""
    read: set[str] = set()
    for program in (program for program in programs if "tables" in program.source):
        texts, query = _texts(program.tree()), _query_words(program)
        named = {name for name in names if name in texts or name.lower() in query}
        read |= (
            named
            if named and not re.search(r"tables(\[[^'\"]|\.)|in tables", program.source)
            else set(names)
        )
    return read


def _query_words(program: Program) -> str:
    """All its texts, if one of them may be a query."""
    texts = _texts(program.tree()) if "run_sql" in program.source else ()
    return " ".join(map(str, texts)).lower()


def history_reach(programs: Sequence[Program], name: str, names: Sequence[str]) -> float | None:
    """How far the programs look back into one of the named tables; None if no source says."""
    lengths: list[Any] = [0]
    for tree in (program.tree() for program in programs if "tables" in program.source):
        if name not in _texts(tree):
            lengths += [None] if any("run_sql" in program.source for program in programs) else []
            continue
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        windows = [
            {keyword.arg: keyword.value for keyword in call.keywords}.get("length")
            for call in calls
            if ast.unparse(call.func) in ("as_of_window", "Past")
            if name in _texts(call) or not _texts(call) & set(names)
        ]
        lengths += [getattr(window, "value", None) for window in windows] or [None]
    return max(lengths) if all(isinstance(length, int | float) for length in lengths) else None


def _texts(tree: ast.AST) -> set[Any]:
    return {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}

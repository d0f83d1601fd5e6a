"""What differs between a table and its rewritten version."""

import numpy as np
import pandas as pd

from sem_tools.tables.columns import differing, kind_of
from sem_tools.tables.matching import matches
from sem_tools.tables.profile import describe_column, quoted, within
from sem_tools.tables.spelling import plain_text

NUMERAL = r"-?(0|[1-9]\d*)(\.\d+)?"


def touched(before: pd.Series, after: pd.Series) -> np.ndarray:
    """Where a value differs. The same one in another type, as "20" and 20.0 are, does not."""
    if before.array.equals(after.array):
        return np.zeros(len(before), dtype=bool)
    pair = [_uncoded(column).reset_index(drop=True) for column in (before, after)]
    if pair[0].dtype == pair[1].dtype:
        return differing(*pair)
    pair.sort(key=lambda column: column.dtype == "str")
    left, right = pair
    kinds = left.dtype.kind + right.dtype.kind
    if kinds == "MM" and (left.dt.tz is None) == (right.dt.tz is None):
        return ~((left == right) | (left.isna() & right.isna())).to_numpy(bool)
    if set(kinds) <= set("iu"):  # As floats, long ids would run together.
        return differing(plain_text(left), plain_text(right))
    if right.dtype != "str" or kind_of(left) != "number":
        return differing(left, right)
    numerals = right.where(matches(right, NUMERAL))
    if left.dtype.kind in "iu":
        return differing(
            plain_text(left), numerals.str.replace(r"\.0+$", "", regex=True).fillna(right)
        )
    is_same = ~differing(left, numerals.astype(float)) & numerals.notna().to_numpy()
    return differing(left, right) & ~is_same


def _uncoded(column: pd.Series) -> pd.Series:
    return pd.Series(np.asarray(column)) if column.dtype == "category" else column


def changed_cells(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """One row for each changed cell; `row` is `before`'s index."""
    parts = [pd.DataFrame(columns=["row", "column", "before", "after"]).astype({"row": int})]
    for name in before.columns.intersection(after.columns):
        if not (changed := touched(before[name], after[name])).any():
            continue
        old, new = (plain_text(frame[name][changed]).array for frame in (before, after))
        parts.append(
            pd.DataFrame(
                {"row": before.index[changed], "column": name, "before": old, "after": new}
            )
        )
    return pd.concat(parts, ignore_index=True).astype(
        dict.fromkeys(["column", "before", "after"], "str")
    )


def before_and_after(
    before: pd.DataFrame, after: pd.DataFrame, budget: int, values: bool = True
) -> list[str]:
    """A line for each column that changed, appeared or went; with `values`, its commonest changes."""
    changes, added = (
        changed_cells(before, after),
        after.columns.difference(before.columns, sort=False),
    )
    examples = max(1, min(6, budget // (90 * (changes["column"].nunique() or 1))))
    lines = []
    for name, cells in changes.groupby("column", sort=False):
        common = cells.value_counts(["before", "after"], dropna=False).index[:examples]
        shown = ", ".join(
            " -> ".join("missing" if pd.isna(v) else quoted(v, 30) for v in pair) for pair in common
        )
        count = f"{quoted(name)}: {len(cells):,} of {len(before):,} cells changed"
        lines.append(f"{count}, such as {shown}" if values else count)
    lines += [f"New {quoted(name)}: {describe_column(after[name], 4, values)}" for name in added]
    if dropped := [quoted(name) for name in before if name not in after]:
        kept = " ".join(within(map(quoted, after), 600))
        lines.append(f"Dropped {len(dropped)} columns. The {after.shape[1]} left start with {kept}")
    return within(lines, budget) if lines else ["No cell changed."]

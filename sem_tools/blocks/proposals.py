"""Proposed changes to a column, and the decisions that say which of them are made."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd


def proposed(rule: str, before: pd.Series, after: pd.Series, sure: bool = False) -> pd.DataFrame:
    """A rule's proposals, where `after` has another text. Sure ones are made unless rejected."""
    rows = np.flatnonzero(after.notna() & (after != before))
    return pd.DataFrame(
        {
            "row": rows,
            "rule": rule,
            "before": before.iloc[rows].to_numpy(object),
            "after": after.iloc[rows].to_numpy(object),
            "sure": sure,
        }
    )


def proposal_ids(proposals: pd.DataFrame, column: str) -> list[str]:
    """An id stands for one value becoming another in one column, whatever the rows or the rule."""
    pairs = list(zip(proposals["before"].fillna(""), proposals["after"], strict=True))
    ids = {p: hashlib.sha256(json.dumps([column, *p]).encode()).hexdigest() for p in set(pairs)}
    return [ids[pair][:10] for pair in pairs]


def with_status(proposals: pd.DataFrame, decisions: Mapping[str, Any]) -> pd.DataFrame:
    """Marks each proposal made, rejected or open. A decision on an id outranks one on a rule."""
    accept, reject = decisions["accept"], decisions["reject"]
    if not accept and not reject:
        return proposals.assign(status=np.where(proposals["sure"], "made", "open"))
    ids, rules = pd.Index(proposal_ids(proposals, decisions["column"])), proposals["rule"]
    status = np.select(
        [ids.isin(reject), ids.isin(accept), rules.isin(reject), rules.isin(accept)],
        ["rejected", "made", "rejected", "made"],
        np.where(proposals["sure"], "made", "open"),
    )
    return proposals.assign(status=status)


def decisions_on(column: str, accept: Sequence[str], reject: Sequence[str]) -> dict[str, Any]:
    return {"column": column, "accept": list(accept), "reject": list(reject)}


def with_changes(cells: pd.Series, proposals: pd.DataFrame, originals: pd.Series) -> pd.Series:
    """`cells` with the first proposal that is made for each row. `originals` gives texts a type."""
    made = proposals[proposals["status"] == "made"].drop_duplicates("row")
    if made.empty:
        return cells
    return with_cells(cells, made["row"].to_numpy(), originals.loc[made["after"]].to_numpy())


def with_cells(cells: pd.Series, rows: np.ndarray, values: np.ndarray) -> pd.Series:
    """`cells` with `values` at these places. It keeps its type where that can hold them."""
    out = cells.to_numpy(object, copy=True)
    out[rows] = values
    changed, new = pd.Series(out, cells.index, object, cells.name), pd.Series(list(values))
    # A batch of nothing but gaps says nothing of the column's type.
    typeless = cells.isna().all() or isinstance(cells.dtype, pd.CategoricalDtype)
    if typeless or (cells.dtype.kind in "iu" and new.dtype.kind == "f" and (new % 1 != 0).any()):
        return changed.where(changed.notna(), np.nan).infer_objects()
    return changed.astype(cells.dtype)

"""Repairs a cell where independent kinds of evidence agree, and proposes what only one suggests.

A rare value, a discount and a code each look like an error to any one test.
"""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.dependencies import (
    cells_by_text,
    dissent,
    key_texts,
    majorities,
    sampled_codes,
    tally_votes,
)
from sem_tools.blocks.lookups import as_text
from sem_tools.blocks.proposals import decisions_on, proposed, with_changes, with_status
from sem_tools.blocks.slips import (
    WORD_PATTERN,
    is_garbled,
    is_other_notation,
    is_typo,
    shapes_of,
    vocabulary,
)
from sem_tools.blocks.spelling import ID_NAME, fit_canonical, spelling_proposals

MOST_KEYS = 5
# The share of a key's repeats that may disagree: in all, and with a value that another key has.
MOST_DISSENT = 0.25
MOST_CONFUSION = 0.15
# How many different typos show that a column was mistyped, with a key to bear them out and without.
TYPOS_WITH_KEY = 3
TYPOS_WITHOUT_KEY = 5
TYPO_ROWS = 10


def fit_repairs(
    df: pd.DataFrame, column: str, accept: Sequence[str] = (), reject: Sequence[str] = ()
) -> dict[str, Any]:
    """In fit: what other columns imply for `column`. `accept` and `reject` take rules and ids."""
    df, repairs = df.reset_index(drop=True), decisions_on(column, accept, reject)
    named = [n for n in df if {f"{n} decides {column}", f"{n} fills {column}"} & set(accept)]
    keys = _deciding(df, column)
    tables = {key: majorities(df, [key], column) for key in [*keys, *named]}
    backed = {key: table[table["rows"] >= 3] for key, table in tables.items()}
    keys = [key for key in keys if backed[key]["rows"].sum() >= df[column].count() / 4]
    repairs["rules"] = {key: backed[key]["value"] for key in [*keys, *named]}
    repairs["originals"] = cells_by_text(df[column])
    if not _holds_text(df[column]):
        return repairs
    repairs["spelling"] = fit_canonical(df[column])
    if re.search(ID_NAME, column):
        return repairs
    worded = any(re.search(WORD_PATTERN, text) for text in repairs["originals"].index[:1000])
    repairs["spills"] = [
        spill
        for other in (df.columns.drop(column) if worded else [])
        for spill in (_spill(df, column, other), _spill(df, other, column))
        if spill
    ]
    repairs["slips"] = _fit_slips(df, column, {key: tables[key] for key in keys})
    return repairs


def repair(df: pd.DataFrame, repairs: dict[str, Any]) -> pd.Series:
    """In transform: the column with its sure repairs and its accepted ones made."""
    proposals = with_status(repair_proposals(df, repairs, bool(repairs["accept"])), repairs)
    afters = pd.Index(proposals["after"].unique())
    # Half of a spilled cell may be a text that fit never saw.
    originals = repairs["originals"].reindex(afters)
    originals = originals.where(originals.notna(), afters.to_numpy(object))
    return with_changes(df[repairs["column"]], proposals, originals)


def repair_proposals(
    df: pd.DataFrame, repairs: dict[str, Any], suspicions: bool = True
) -> pd.DataFrame:
    """What each rule would change, the surest first."""
    df, column = df.reset_index(drop=True), repairs["column"]
    values, slips = as_text(df[column]), repairs.get("slips")
    found = [proposed("", values[:0], values[:0])]
    for source, gap, levels in repairs.get("spills", []):
        half = _halves(df, source, gap, levels)[int(column == gap)].reindex(df.index)
        found.append(proposed(f"{gap} spilled into {source}", values, half, sure=True))
    if slips:
        found.append(proposed(f"slip in {column}", values, _mended(df, column, slips), sure=True))
    if not suspicions:
        return pd.concat(found, ignore_index=True)
    for key, rule in repairs["rules"].items():
        implied = as_text(as_text(df[key]).map(rule))
        found.append(proposed(f"{key} decides {column}", values, implied.where(values.notna())))
        found.append(proposed(f"{key} fills {column}", values, implied.where(values.isna())))
    if "spelling" in repairs:
        found.append(spelling_proposals(values, repairs["spelling"]).assign(sure=False))
    return pd.concat(found, ignore_index=True)


def _holds_text(cells: pd.Series) -> bool:
    levels = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
    return pd.api.types.infer_dtype(levels) == "string"


def _deciding(df: pd.DataFrame, column: str) -> list[str]:
    """The columns that all but decide `column`, the least contradicted first."""
    values = sampled_codes(df, column, [])[column]
    if not 0 < values.max(initial=0) < len(values) - 3:
        return []
    found = {}
    for name, keys in sampled_codes(df, column, list(df)).items():
        errors, _, repeats = dissent(keys, values)
        if name == column or errors >= MOST_DISSENT * repeats:
            continue
        # Typos say nothing of whether the key tells the true values apart.
        _, winners, votes, _ = tally_votes(keys, values)
        true = np.where(np.isin(values, winners[votes > 1]), values, -1)
        confusions, by_chance, _ = dissent(keys, true)
        if by_chance >= 3 and confusions < min(by_chance / 3, MOST_CONFUSION * repeats):
            found[name] = ((errors + 1) / repeats, -repeats)
    return sorted(found, key=found.__getitem__)[:MOST_KEYS]


def _fit_slips(
    df: pd.DataFrame, column: str, tables: dict[str, pd.DataFrame]
) -> dict[str, Any] | None:
    """What stands as a value in `column`, and how far the rest may be taken for slips.

    `tables` holds each key's majorities. With no key, only a value that fills most rows can stand.
    """
    shapes = shapes_of(as_text(df[column].iloc[:: len(df) // 5000 + 1])).value_counts(
        normalize=True
    )
    witnesses = [([key], table) for key, table in tables.items()]
    if not tables:
        witnesses = [([], majorities(_units(df[column]).to_frame(column), [], column))]
    standing = pd.concat([t["value"][t["rows"] >= 2] for _, t in witnesses]).unique().tolist()
    if not standing:
        return None
    slips: dict[str, Any] = {
        "keyed": bool(tables),
        "witnesses": [(keys, table["value"][table["rows"] >= 3]) for keys, table in witnesses],
        "shape": shapes.index[shapes >= 0.8].tolist(),
    }
    odd = _exceptions(df, column, slips)
    slips |= _judge_exceptions(
        odd[~odd["before"].isin(standing)], vocabulary(standing), bool(tables)
    )
    return slips if tables or slips["mistyped"] else None


def _judge_exceptions(odd: pd.DataFrame, words: dict[str, bool], keyed: bool) -> dict[str, Any]:
    """Whether a column's exceptions, taken together, look like typing errors, and which do not."""
    pairs = odd.value_counts().reset_index(name="rows")
    typos = [(a, b, rows) for a, b, rows in pairs.to_numpy() if is_typo(a, b, words)]
    forms, typo_rows = len({a for a, _, _ in typos}), sum(rows for _, _, rows in typos)
    # Where the other exceptions are real values, one that looks like a typo may be real too.
    typical = forms >= odd["before"].nunique() / 2
    mistyped = (
        typical
        and forms >= (TYPOS_WITH_KEY if keyed else TYPOS_WITHOUT_KEY)
        and (typo_rows >= TYPO_ROWS or any(is_garbled(a, b) for a, b, _ in typos))
    )
    # Typos scatter over many forms, so a word or a value that keeps coming back is meant.
    most = max(2, typo_rows / 2)
    worded = odd["before"][odd["before"].str.count(r"\d") == odd["after"].str.count(r"\d")]
    counts = Counter(word for text in worded for word in re.findall(WORD_PATTERN, text))
    recurring = [word for word, rows in counts.items() if rows > (most if len(word) > 2 else 2)]
    rivals = pairs.groupby("after")["rows"].transform("sum")
    return {
        "typical": typical,
        "mistyped": mistyped,
        "words": dict.fromkeys(recurring, False) | words,
        "meant": pairs["before"][(pairs["rows"] >= 5) & (pairs["rows"] > rivals / 2)].tolist(),
    }


def _units(cells: pd.Series) -> pd.Series:
    """Text without a leading amount, which is each row's own: the "patients" of "37 patients"."""
    return as_text(cells).str.replace(r"^[^ ]*\d[^ ]* ", "", regex=True)


def _exceptions(df: pd.DataFrame, column: str, slips: dict[str, Any]) -> pd.DataFrame:
    """The cells that differ from what most of their row's keys imply.

    A key that is new, such as a zip code of its own, thus speaks for the value being real.
    """
    values = as_text(df[column]) if slips["keyed"] else _units(df[column])
    implied = [as_text(key_texts(df, keys).map(rule)) for keys, rule in slips["witnesses"]]
    odd = values.notna() & (sum(each == values for each in implied) <= len(implied) / 2)
    implied = [each[odd] for each in implied]
    after = values[odd].mask(odd[odd])
    for each in implied:
        after = after.mask(sum(each == other for other in implied) > len(implied) / 2, each)
    return pd.DataFrame({"before": values[odd], "after": after}).dropna().astype("str")


def _mended(df: pd.DataFrame, column: str, slips: dict[str, Any]) -> pd.Series:
    """For each exception that is surely a slip, the text that was meant."""
    odd, words = _exceptions(df, column, slips), slips["words"]
    usual = {side: shapes_of(odd[side]).isin(slips["shape"]) for side in odd}
    misshapen = usual["after"] & ~usual["before"]

    @functools.cache
    def is_slip(text: str, target: str, misshapen: bool) -> bool:
        if misshapen and is_other_notation(text, target):
            return True
        if text in slips["meant"]:
            return False
        if slips["mistyped"]:
            return is_typo(text, target, words, loosely=True)
        return slips["typical"] and is_garbled(text, target) and is_typo(text, target, words)

    cells = zip(as_text(df[column])[odd.index], odd["before"], odd["after"], misshapen, strict=True)
    meant = [c.removesuffix(a) + b if is_slip(a, b, m) else None for c, a, b, m in cells]
    return pd.Series(meant, odd.index, dtype=object).reindex(df.index)


def _spill(df: pd.DataFrame, source: str, gap: str) -> tuple[str, str, list[str]] | None:
    """Whether `source` ends in a value of `gap` just where `gap` is empty, as in "Madison WI"."""
    empty = np.asarray(df[gap].array.isna())
    if not 5 <= empty.sum() < len(df) / 2 or any(re.search(ID_NAME, n) for n in (source, gap)):
        return None
    gaps = np.flatnonzero(empty)[:200]
    if np.mean([isinstance(c, str) and " " in c for c in df[source].array[gaps[:20]]]) < 0.5:
        return None
    rows = np.r_[gaps, np.flatnonzero(~empty)[:500]]
    last = as_text(df[source].iloc[rows]).str.extract(r"\S (\S+)$")[0]
    if not _holds_text(df[gap]):
        return None
    levels = [level for level in as_text(df[gap]).dropna().unique() if level.isalpha()]
    ends = last.isin(levels).to_numpy()
    spilled = ends[: len(gaps)].mean() >= 0.8 and ends[len(gaps) :].mean() < 0.02
    return (source, gap, levels) if spilled and last[ends].nunique() >= 3 else None


def _halves(df: pd.DataFrame, source: str, gap: str, levels: list[str]) -> pd.DataFrame:
    halves = as_text(df[source][df[gap].isna()]).str.extract(r"^(.*[^\s,]),? (\S+)$")
    return halves[halves[1].isin(levels)]

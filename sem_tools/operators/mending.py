"""What the operators that mend cells share: their built-in programs also have suspicions."""

import pandas as pd

from sem_tools.blocks.proposals import proposal_ids, with_status
from sem_tools.blocks.repairs import fit_repairs, repair_proposals
from sem_tools.blocks.spelling import fit_canonical, spelling_proposals
from sem_tools.operators.base import Operator
from sem_tools.programs.program import Program
from sem_tools.tables.profile import quoted

REMARKED_RULES = 3


class Mending(Operator):
    def remarks(self, program: Program, df: pd.DataFrame) -> list[str]:
        if not is_reviewable(program):
            return []
        found = proposals_of(program, df, df)
        cells = len(suspicions(found).drop_duplicates(["column", "row"]))
        rules = ", ".join(quoted(rule, 120) for rule in open_rules(found).index[:REMARKED_RULES])
        which = f", under rules such as {rules}" if rules else ""
        return [
            f"{cells:,} of these cells are only suspected and stay as they are{which}. "
            "Call review to list, accept or reject the whole table's suspicions."
        ]


def is_reviewable(program: Program) -> bool:
    return bool(_mended_columns(program))


def _mended_columns(program: Program) -> list[dict]:
    return [item for item in program.recipe or [] if item["kind"] in ("repair", "canonical")]


def proposals_of(program: Program, learn: pd.DataFrame, df: pd.DataFrame) -> pd.DataFrame:
    """All that a built-in program proposes for `df` once it is fitted on `learn`."""
    parts = []
    for item in _mended_columns(program):
        column = item["column"]
        decisions = {name: item.get(name, []) for name in ("accept", "reject")}
        if item["kind"] == "repair":
            fitted = fit_repairs(learn, column, **decisions)
            found = repair_proposals(df, fitted)
        else:
            fitted = fit_canonical(learn[column], **decisions)
            found = spelling_proposals(df[column], fitted)
        parts.append(
            with_status(found, fitted).assign(column=column, id=proposal_ids(found, column))
        )
    return pd.concat(parts, ignore_index=True)


def suspicions(proposals: pd.DataFrame) -> pd.DataFrame:
    """The open proposals, less those for a cell that is mended or a change that was rejected."""
    status = proposals["status"]
    mended = (status == "made").groupby([proposals["column"], proposals["row"]]).transform("any")
    refused = (status == "rejected").groupby([proposals["id"], proposals["row"]]).transform("any")
    return proposals[~(mended | refused).astype(bool)]


def open_rules(proposals: pd.DataFrame) -> pd.Series:
    """How many cells accepting each rule would change. One that only repeats others is left out."""
    firsts = suspicions(proposals).drop_duplicates(["id", "row"])["rule"].unique()
    made = (proposals["status"] == "made").groupby([proposals["column"], proposals["row"]])
    rules = proposals["rule"][(proposals["status"] == "open") & ~made.transform("any").astype(bool)]
    return rules.value_counts()[firsts].sort_values(ascending=False, kind="stable")

"""The tool that lists what built-in cleaning suspects, and takes decisions on it."""

from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field

from sem_tools.errors import DATA_NOTICE
from sem_tools.tools.studies import TrialChoice
from sem_tools.tools.tool import REPLY_CHARACTERS, Call, tool

if TYPE_CHECKING:
    import pandas as pd

PAGE_ITEMS = 40
Names = Annotated[list[str], Field(description="Ids or rules")]


class Reviewed(BaseModel):
    trial: int
    changed_cells: int
    suspected_cells: int
    rules: list[str] = []
    suspicions: list[str] = []
    next_start: int | None = None
    files: list[str] = []
    next: str


@tool()
def review(
    call: Call,
    study: str,
    accept: Names = [],  # noqa: B006
    reject: Names = [],  # noqa: B006
    rule: Annotated[str | None, Field(description="List only this")] = None,
    start: Annotated[int, Field(ge=0)] = 0,
    out: Annotated[str | None, Field(description="New file for the whole list")] = None,
    trial: TrialChoice = None,
) -> Reviewed:
    """List what the built-in sem_clean and sem_refine only suspect. Decisions make a new trial."""
    from sem_tools.operators.mending import open_rules, suspicions
    from sem_tools.reviewing import decided, proposals_in
    from sem_tools.tables.columns import find_column
    from sem_tools.tables.profile import quoted, within
    from sem_tools.tables.writing import check_new_table_path, write_table

    opened, path = call.workspace.study(study), call.workspace.resolve(out) if out else None
    if path:
        check_new_table_path(path)
    with opened.working(call.progress):
        opened.open_training_rows()
        chosen = opened.candidate() if trial is None else opened.trial(trial)
        if accept or reject:
            chosen = decided(opened, chosen, accept, reject)
        found = proposals_in(opened, chosen)
    made = found[found["status"] == "made"].drop_duplicates(["column", "row"])
    suspected = suspicions(found)
    if path:
        whole = found.assign(row=found["row"] + 1)
        write_table(whole[["id", "rule", "status", "row", "column", "before", "after"]], path)
    shown = suspected.drop_duplicates(["id", "row"])
    if rule:
        rule = find_column(rule, found["rule"].unique(), "rule")
        shown = found[found["rule"] == rule]
    # An id is a hash of two values, which could be guessed from it.
    shown = opened.disclosure.values(shown[shown["visible"]], shown[:0])
    lines = within(_lines(shown, start), REPLY_CHARACTERS * 0.6)
    counts = [
        f"{quoted(name, 200)}: {cells:,} {state}"
        for state, rules in (("open", open_rules(found)), ("made", made["rule"].value_counts()))
        for name, cells in rules.items()
        if rule in (None, name)
    ]
    rules = within(counts, REPLY_CHARACTERS * 0.3)
    if len(rules) < len(counts):
        rules.append(f"{len(counts) - len(rules)} more rules")
    return Reviewed(
        trial=chosen.id,
        changed_cells=len(made),
        suspected_cells=len(suspected.drop_duplicates(["column", "row"])),
        rules=rules,
        suspicions=lines,
        next_start=start + len(lines) if start + len(lines) < shown["id"].nunique() else None,
        files=[str(path)] if path else [],
        next=f"Accept only what you know to be wrong, then call apply with trial {chosen.id}. "
        f"Counts and `out` cover all rows; the list, unsealed ones. {DATA_NOTICE}",
    )


def _lines(proposals: "pd.DataFrame", start: int) -> list[str]:
    """A line for each id on the page that begins at `start`."""
    from sem_tools.tables.profile import quoted

    cells = proposals["id"].value_counts()
    page = proposals.drop_duplicates("id")[start : start + PAGE_ITEMS].fillna({"before": ""})
    return [
        f"{p['id']} {p['status']}, {quoted(p['rule'], 80)}: {quoted(p['before'], 80)} -> "
        f"{quoted(p['after'], 80)}, {cells[p['id']]:,} from row {p['row'] + 1}"
        for p in page.to_dict("records")
    ]

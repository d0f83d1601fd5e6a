"""Tools that look at unsealed rows with the agent's own SQL or Python."""

import re
import time
from typing import Annotated

from pydantic import BaseModel, Field

from sem_tools.digests import digest
from sem_tools.errors import DATA_NOTICE, InputError
from sem_tools.tokens import cut_to
from sem_tools.tools.tables import Looked
from sem_tools.tools.tool import REPLY_CHARACTERS, Call, tool

PRINTED_TOKENS = 1600


class Printed(BaseModel):
    printed: str
    images: list[str] = []
    residuals_of_trial: int | None = None
    seconds: float
    notice: str


@tool(read_only=True)
def query(
    call: Call,
    sql: str,
    study: str | None = None,
    table: str | None = None,
    offset: Annotated[int, Field(ge=0)] = 0,
) -> Looked:
    """Run one DuckDB SELECT on the unsealed rows (`data`) of a study or a table, and on a study's
    side tables. A study's `data` also has `prediction` and `residual`, if you name them.
    """
    from sem_tools.tables.query import run_query

    call.workspace.disclosure.refuse("A query")
    if study and not re.search(r"prediction|residual", sql, re.IGNORECASE):
        frames = call.workspace.study_state(study).visible_tables()
    elif study:
        from sem_tools.trials.exploring import visible_with_errors

        opened = call.workspace.study(study)
        with opened.working(call.progress):
            frames = visible_with_errors(opened, opened.best())
    elif table:
        loaded = call.workspace.table(table)
        frames = {"data": loaded.frame[call.workspace.tables.seals(loaded).open_unsealed()]}
    else:
        raise InputError("Pass `study` or `table`, to say which rows `data` stands for.")
    lines, advice = run_query(sql, frames, REPLY_CHARACTERS, offset)
    return Looked(lines=lines, notice=f"{DATA_NOTICE} {advice}".strip())


@tool(read_only=True)
def explore(call: Call, study: str, code: str, trial: int | None = None) -> Printed:
    """Run Python in the sandbox; returns 4,000 characters of prints, and matplotlib plots. It has pd, np, `y`,
    `tables`, and the unsealed rows as `df`, with the best trial's out-of-fold `prediction` and
    `residual` (truth less prediction). Nothing is kept between calls.
    """
    from sem_tools.trials import exploring

    started, opened = time.monotonic(), call.workspace.study(study)
    call.workspace.disclosure.refuse("Exploring")
    with opened.working(call.progress):
        if opened.records.recall("pooling"):
            opened.feature_pool.collect()
        chosen = opened.best() if trial is None else opened.trial(trial)
        found = exploring.explore(opened, code, chosen)
    paths = [call.workspace.home / "plots" / f"{digest(plot)}.png" for plot in found.plots]
    for path, plot in zip(paths, found.plots, strict=True):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.write_bytes(plot)
    printed = cut_to(found.printed, PRINTED_TOKENS)
    return Printed(
        printed=printed,
        images=list(map(str, paths)),
        residuals_of_trial=chosen.id if opened.problem.target else None,
        seconds=round(time.monotonic() - started, 1),
        notice=DATA_NOTICE
        if printed == found.printed
        else f"Cut at {PRINTED_TOKENS:,} tokens. {DATA_NOTICE}",
    )

"""The tool that replays a trial on a table."""

from typing import Annotated

from pydantic import BaseModel, Field

from sem_tools.errors import InputError
from sem_tools.tools.pooling import default_trial
from sem_tools.tools.studies import TrialChoice
from sem_tools.tools.tool import Call, tool


class Applied(BaseModel):
    table: str | None = None
    files: list[str] = []
    lines: list[str]


@tool()
def apply(
    call: Call,
    study: str,
    out: Annotated[str | None, Field(description="New .csv, .tsv or .parquet file")] = None,
    table: Annotated[str | None, Field(description="Id or path; default: the study's own")] = None,
    trial: TrialChoice = None,
    side_tables: Annotated[
        dict[str, str] | None, Field(description="Fresh ones: name to id or path")
    ] = None,
) -> Applied:
    """Replay a trial's programs on every row of a table, with no model call. Returns the new
    table's id and a short before and after; `out` also gets a list of every changed cell.
    """
    from sem_tools import applying

    opened, path = call.workspace.study(study), call.workspace.resolve(out) if out else None
    if path:
        applying.check_output_paths(path)
    with opened.working(call.progress):
        chosen, own = default_trial(opened, trial, call.progress), opened.problem.table
        if not chosen.programs:
            raise InputError("This study has no working program yet; call submit_programs first.")
        source = applying.table_like(call.workspace, table or own, own)
        tables = applying.side_tables_for(call.workspace, opened, side_tables or {})
        frame, accuracy = applying.applied(opened, chosen, source, tables), []
        if source.id == own:
            frame = applying.with_synthetic_rows(opened, chosen, frame)
            accuracy = applying.sealed_measures(opened, chosen)
    written = applying.write_result(call.workspace, source, frame, path)
    return Applied(table=written.table, files=written.files, lines=[*accuracy, *written.lines])

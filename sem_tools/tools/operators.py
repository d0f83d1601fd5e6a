"""One tool for each operator, made from the operator's own typed definition."""

import functools
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field, create_model

from sem_tools.errors import InputError
from sem_tools.operators import OPERATORS, Operator
from sem_tools.plugins import AUTHORS
from sem_tools.problem import SideTable
from sem_tools.tools.feedback import Feedback, report_trials
from sem_tools.tools.pooling import start_pooling
from sem_tools.tools.tool import Call, Tool, described

if TYPE_CHECKING:
    from sem_tools.study.study import Study

DEFAULT_MAX_CALLS = 50
AGENT_FEATURES = 60


class OperatorReply(BaseModel):
    study: str
    operator: str | None = None
    brief: str | None = None
    trials: list[Feedback] = []
    table: str | None = None
    files: list[str] = []
    lines: list[str] = []
    next: str | None = None


def operator_tool(kind: type[Operator]) -> Tool:
    def run(call: Call, study: str, author: str, **arguments: Any) -> OperatorReply:
        direct = {name: arguments.pop(name, None) for name in ("max_calls", "out")}
        opened = call.workspace.study(study)
        if arguments.get("table"):
            arguments["table"] = _side_table(call, opened, arguments["table"], arguments.get("on"))
        if "k" in arguments and arguments["k"] is None:
            is_agent = author == "agent" or (author == "auto" and call.workspace.author is None)
            arguments["k"] = AGENT_FEATURES if is_agent else kind.model_fields["k"].default
        operator = kind(**arguments)
        if author == "direct":
            return _answer_directly(call, opened, operator, **direct)
        return _write(call, call.workspace.refocus(opened, operator.focus), operator, author)

    authors, fields = ["auto", "agent", "builtin", *AUTHORS], dict[str, Any]()
    if kind.answer_directly is not Operator.answer_directly:
        authors.append("direct")
        fields = {
            "max_calls": (int, Field(DEFAULT_MAX_CALLS, ge=0, description="Direct only")),
            "out": (str | None, None),
        }
    if not kind.required and kind.returns == "columns" and "k" in kind.model_fields:
        fields["k"] = (int | None, Field(None, ge=1, le=200, description="Most features"))
    fields["author"] = (Literal[tuple(authors)], "auto")
    arguments = create_model(kind.tool, __base__=kind, study=(str, ...), **fields)
    return Tool(kind.tool, described(kind), arguments, OperatorReply, run)


def _side_table(call: Call, study: "Study", given: str, on: dict[str, str] | None) -> str:
    """The name of one of the study's side tables. A table's id or a file's path joins them first."""
    workspace = call.workspace
    if given in study.data.tables:
        return given
    if workspace.storage.table(given):
        table = workspace.table(given)
    elif "." in given:
        table = workspace.load(given)
    else:
        return given
    name = table.record.name.partition(".")[0]
    workspace.attach(study, name, SideTable(table=table.id, on=on or {}))
    return name


def _write(call: Call, study: "Study", operator: Operator, author: str) -> OperatorReply:
    writer = call.workspace.author if author == "auto" else author
    with study.working(call.progress):
        name = study.add(operator)
        if writer in ("agent", None):
            advice = "Write programs as the brief says, and call submit_programs with this study."
            is_pooled = start_pooling(study, operator)
            brief = study.ask(name, progress=call.progress)
            if is_pooled and call.is_served:
                study.feature_pool.start(call.progress)
            return OperatorReply(study=study.id, operator=name, brief=brief.text, next=advice)
        best = study.best()
        told = report_trials(study, [study.write(writer, name, None, call.progress)], best)
    return OperatorReply(study=study.id, operator=name, trials=told.trials, next=told.next)


def _answer_directly(
    call: Call, study: "Study", operator: Operator, max_calls: int, out: str | None
) -> OperatorReply:
    from sem_tools.applying import check_output_paths, write_result
    from sem_tools.authors.direct import answer_directly

    path = call.workspace.resolve(out) if out else None
    if path:
        check_output_paths(path)
    elif operator.returns == "rows":
        raise InputError("Direct augmentation writes a file; name it in `out`.")
    frame, notes = answer_directly(
        study, operator, call.workspace.model, max_calls, call.progress, call.workspace.resolve
    )
    written = write_result(call.workspace, study.data.table, frame, path)
    return OperatorReply(
        study=study.id, table=written.table, files=written.files, lines=notes + written.lines
    )


def operator_tools() -> list[Tool]:
    """For the operators and the authors that are known now."""
    return [_cached_tool(kind, tuple(AUTHORS)) for kind in OPERATORS.values()]


_cached_tool = functools.cache(lambda kind, _: operator_tool(kind))

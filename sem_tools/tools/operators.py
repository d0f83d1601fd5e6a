"""One tool for each operator, made from the operator's own typed definition."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field, create_model

from sem_tools.errors import InputError
from sem_tools.operators import OPERATORS, Augment, ExtractFeatures, FillNA, Operator
from sem_tools.tools.feedback import Feedback, report_trials
from sem_tools.tools.tool import Call, Tool, described

if TYPE_CHECKING:
    from sem_tools.study.study import Study

DIRECT = (ExtractFeatures, FillNA, Augment)
DEFAULT_MAX_CALLS = 50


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
        operator, opened = kind(**arguments), call.workspace.study(study)
        if author == "direct":
            return _answer_directly(call, opened, operator, **direct)
        if isinstance(operator, Augment) and opened.problem.target:
            opened = call.workspace.refocus(opened, operator.group)
        return _write(call, opened, operator, author)

    fields: dict[str, Any] = {"author": (Literal["auto", "agent", "builtin"], "auto")}
    if kind in DIRECT:
        fields = {
            "author": (Literal["auto", "agent", "builtin", "direct"], "auto"),
            "max_calls": (int, Field(DEFAULT_MAX_CALLS, ge=0, description="Direct only")),
            "out": (str | None, None),
        }
    arguments = create_model(kind.tool, __base__=kind, study=(str, ...), **fields)
    return Tool(kind.tool, described(kind), arguments, OperatorReply, run)


def _write(call: Call, study: "Study", operator: Operator, author: str) -> OperatorReply:
    from sem_tools.authors.authoring import write_program

    model = None if author == "builtin" else call.workspace.model
    with study.working(call.progress):
        name = study.add(operator)
        if author == "agent" or (author == "auto" and model is None):
            advice = "Write programs as the brief says, and call submit_programs with this study."
            brief = study.ask(name, progress=call.progress)
            return OperatorReply(study=study.id, operator=name, brief=brief.text, next=advice)
        best = study.best()
        told = report_trials(study, [write_program(study, name, model, call.progress)], best)
    return OperatorReply(study=study.id, operator=name, trials=told.trials, next=told.next)


def _answer_directly(
    call: Call, study: "Study", operator: Operator, max_calls: int, out: str | None
) -> OperatorReply:
    from sem_tools.authors.direct_operators import answer_directly
    from sem_tools.study.applying import check_output_paths, write_result

    path = call.workspace.resolve(out) if out else None
    if path:
        check_output_paths(path)
    elif isinstance(operator, Augment):
        raise InputError("Direct augmentation writes a file; name it in `out`.")
    frame, notes = answer_directly(call.workspace, study, operator, max_calls, call.progress)
    written = write_result(call.workspace, study.data.table, frame, path)
    return OperatorReply(
        study=study.id, table=written.table, files=written.files, lines=notes + written.lines
    )


OPERATOR_TOOLS = [operator_tool(kind) for kind in OPERATORS.values()]

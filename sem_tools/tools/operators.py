"""One tool for each operator, made from the operator's own typed definition."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, create_model

from sem_tools.operators import OPERATORS, Operator
from sem_tools.tools.feedback import Feedback, report_trials
from sem_tools.tools.tool import Call, Tool, described

AuthorChoice = Annotated[Literal["auto", "agent", "builtin"], Field("auto")]


class OperatorReply(BaseModel):
    operator: str
    brief: str | None = None
    trials: list[Feedback] = []
    next: str


def operator_tool(kind: type[Operator]) -> Tool:
    def run(call: Call, study: str, author: str, **arguments: Any) -> OperatorReply:
        from sem_tools.authors.authoring import write_program

        opened = call.workspace.study(study)
        model = None if author == "builtin" else call.workspace.model
        with opened.working(call.progress):
            name = opened.add(kind(**arguments))
            if author == "agent" or (author == "auto" and model is None):
                advice = "Write one or more programs as the brief says, and call submit_programs."
                brief = opened.ask(name, progress=call.progress)
                return OperatorReply(operator=name, brief=brief.text, next=advice)
            best = opened.best()
            told = report_trials(opened, [write_program(opened, name, model, call.progress)], best)
        return OperatorReply(operator=name, trials=told.trials, next=told.next)

    arguments = create_model(kind.tool, __base__=kind, study=(str, ...), author=AuthorChoice)
    return Tool(kind.tool, described(kind), arguments, OperatorReply, run)


OPERATOR_TOOLS = [operator_tool(kind) for kind in OPERATORS.values()]

"""A step of a trial: an operator with its program."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer

from sem_tools.errors import ProgramError, SemToolsError
from sem_tools.operators.base import OPERATORS, Operator
from sem_tools.programs.program import Program

if TYPE_CHECKING:
    from sem_tools.evaluation.folds import FoldData, FoldTransformer


def as_record(operator: Operator) -> dict[str, Any]:
    return {"tool": operator.tool, "arguments": operator.model_dump(mode="json")}


def from_record(record: Any) -> Operator:
    if isinstance(record, Operator):
        return record
    if record["tool"] not in OPERATORS:
        raise SemToolsError(
            f"This study uses the operator {record['tool']}; import the module that defines it, "
            "or pass its file as --plugin."
        )
    return OPERATORS[record["tool"]].model_validate(record["arguments"])


class Step(BaseModel):
    """`name` is unique within a trial. A program that is told under a name replaces that step.

    Examples
    --------
    >>> from sem_tools import Program, Step
    >>> from sem_tools.operators import Select
    >>> Step(name="few", operator=Select(), program=Program(source="KEEP = ['bmi']")).operator.tool
    'sem_select'
    """

    model_config = ConfigDict(frozen=True)

    name: str
    operator: Annotated[Operator, BeforeValidator(from_record), PlainSerializer(as_record)]
    program: Program
    pooled_from: str | None = None
    """For a step that the pool placed, the digest of the whole program that it is a part of."""

    @property
    def source_digest(self) -> str:
        return self.pooled_from or self.program.digest

    @property
    def key(self) -> Hashable:
        return repr(self.operator), self.program.source

    def run(self, folds: "FoldTransformer", data: "FoldData", fold: int) -> "FoldData":
        try:
            return self.operator.run(self.program, folds, data, fold)
        except ProgramError as error:
            error.step = self.name
            raise


def column_steps(steps: Iterable[Step]) -> list[Step]:
    """Those that make or mend columns, and not rows or settings."""
    return [step for step in steps if step.operator.returns == "columns"]

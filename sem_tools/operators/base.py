"""What every operator has: typed arguments, a task for the author and a contract."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from sem_tools.errors import ProgramError
from sem_tools.programs.program import Program
from sem_tools.tables.columns import listed


class Operator(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    tool: ClassVar[str]
    example: ClassVar[str]
    """A program's outline, shown in briefs."""

    instruction: str = Field("", description="What the user wants, in their words")

    def bound(self, df: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Self:
        """This operator with its column names checked against its input and spelled exactly."""
        return self

    def task(self) -> str:
        """What a program must do, for the brief."""
        raise NotImplementedError

    def check_source(self, program: Program) -> None:
        program.check_form()
        if "transform" not in program.functions():
            raise ProgramError("Define transform(df, state) at the top level of the source.")

    def check_output(self, df: pd.DataFrame, columns: pd.DataFrame, drop: Sequence[str]) -> None:
        """Raise `ProgramError` unless `columns` and `drop` are what this operator may do to `df`."""
        raise NotImplementedError


def check_added(df: pd.DataFrame, columns: pd.DataFrame, drop: Sequence[str], most: int) -> None:
    """The contract of operators that add columns, and may drop old ones."""
    if taken := [name for name in columns if name in df]:
        raise ProgramError(f"{listed(taken)} already exist; give new features new names.")
    if columns.shape[1] > most:
        raise ProgramError(
            f"FEATURES lists {columns.shape[1]} features; at most {most} are wanted."
        )
    if unknown := [name for name in drop if name not in df]:
        raise ProgramError(f"DROP names {listed(unknown)}, which the input does not have.")
    if columns.shape[1] == 0 and (not drop or set(df) <= set(drop)):
        raise ProgramError("FEATURES is empty; list each feature's name with its reason.")

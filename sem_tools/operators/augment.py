from typing import Self

import pandas as pd
from pydantic import Field

from sem_tools.errors import InputError, ProgramError
from sem_tools.operators.base import Inputs, Operator
from sem_tools.programs.program import Program
from sem_tools.tables.columns import find_column, kind_of, rows_where
from sem_tools.tables.profile import quoted


class Augment(Operator):
    """Add k synthetic training rows, optionally for one group. A group is scored in a study of
    its own, whose id the reply gives.
    """

    tool = "sem_augment"
    is_duty = False
    example = """\
def augment(df, y, k, rng):  # a fold's training rows, and a numpy Generator
    picked = rng.choice(len(df), k)
    rows = df.iloc[picked].copy()
    rows["age"] = (rows["age"] + rng.integers(-2, 3, k)).clip(df["age"].min(), df["age"].max())
    return rows, y.iloc[picked]  # with no target, y is None: return rows, None"""
    returns = "rows"
    defines = ("augment",)

    k: int = Field(100, ge=1, le=1_000_000, description="Rows to add")
    group: dict[str, str] = Field({}, description="Column: value that the new rows must have")

    def bound(self, inputs: Inputs) -> Self:
        group = {find_column(name, inputs.df): value for name, value in self.group.items()}
        if not rows_where(inputs.df, group).any():
            raise InputError(f"No training row has {group}; check the values' spelling.")
        return self.model_copy(update={"group": group})

    def task(self, inputs: Inputs) -> str:
        group = f" All must have {self.group}; that group alone is scored." if self.group else ""
        return (
            f"Make k = {self.k} realistic new rows with df's columns, and their labels. Use only "
            f"levels that df has, numbers within its ranges, and no new gaps.{group}"
        )

    def completions(self, program: Program, inputs: Inputs) -> list[str]:
        if {"fit", "transform", "prepare"} & set(program.functions()):
            raise ProgramError("Define augment and its helpers only: no prepare, fit or transform.")
        return [f"ROWS = {self.k}"]

    def check_rows(self, df: pd.DataFrame, rows: pd.DataFrame) -> None:
        if len(rows) != self.k or list(rows) != list(df):
            raise ProgramError(f"Return exactly k = {self.k} rows with df's columns.")
        if not rows_where(rows, self.group).all():
            raise ProgramError(f"Every new row must have {self.group}.")
        for name in df:
            if len(wrong := rows[name][invalid_cells(df[name], rows[name])]):
                raise ProgramError(
                    f"Column {name!r} of a new row holds {quoted(wrong.iloc[0])}, which is outside "
                    "the range or the levels of the df that augment was given."
                )


def invalid_cells(real: pd.Series, made: pd.Series) -> pd.Series:
    """Where synthetic cells could not have come from the real column."""
    kind = kind_of(real)
    if real.isna().all():
        return made.notna()
    if kind in ("number", "date"):
        possible = made.between(real.min(), real.max()).fillna(False)
    else:
        possible = made.isin(real.dropna()) if kind == "category" else made.notna()
    return ~(possible | (made.isna() & real.hasnans))

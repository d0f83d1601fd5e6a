from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import pandas as pd
from pydantic import Field

from sem_tools.errors import InputError, ProgramError
from sem_tools.operators.base import Inputs, check_only
from sem_tools.operators.mending import Mending
from sem_tools.programs import table_templates
from sem_tools.programs.program import Program
from sem_tools.programs.recipes import program_for
from sem_tools.tables.columns import kind_of, listed
from sem_tools.tables.profile import quoted

if TYPE_CHECKING:
    from sem_tools.features.search import FeatureSearch


class Refine(Mending):
    """Bring a column's values to canonical forms, or split it into named parts."""

    tool = "sem_refine"
    example = """\
FEATURES = {"region": "How the values are brought together, or what this part holds."}

def transform(df, state):  # an optional fit(df) returns the state
    plain = df["region"].str.strip().str.title()
    return pd.DataFrame({"region": plain.replace({"Mid West": "Midwest"})})"""
    blocks = (
        "fit_canonical(values, similarity=0.8) in fit, with canonical(values, fitted): merges case, "
        'accents and punctuation, and typos too with accept=["near spelling in COLUMN"]; '
        "fingerprint(values). rapidfuzz can be imported too"
    )

    column: str
    parts: list[str] = Field([], description="New columns to split it into")

    def bound(self, inputs: Inputs) -> Self:
        if taken := [name for name in self.parts if name in inputs.df]:
            raise InputError(f"The table already has {listed(taken)}; name the parts otherwise.")
        return self.model_copy(update={"column": inputs.columns([self.column])[0]})

    def task(self, inputs: Inputs) -> str:
        if self.parts:
            return f"Split {self.column!r} into the new columns {listed(self.parts, most=30)}."
        return (
            f"Return {self.column!r} with values that mean the same spelled the same. A value that "
            "you have never seen must still get one: itself, if nothing fits."
        )

    def check_output(self, df: pd.DataFrame, columns: pd.DataFrame, drop: Sequence[str]) -> None:
        check_only(columns, drop, self.parts or [self.column])
        if not self.parts and len(
            lost := df[self.column][columns[self.column].isna().to_numpy()].dropna()
        ):
            raise ProgramError(
                f"{quoted(lost.iloc[0])} became missing. Keep values that no rule covers, "
                "with .fillna(df[column])."
            )

    def placeholders(self, inputs: Inputs) -> list[str]:
        return self.parts

    def default_program(self, inputs: Inputs, search: "FeatureSearch") -> Program | None:
        if self.parts or kind_of(inputs.df[self.column]) not in ("category", "text"):
            return None
        return program_for([table_templates.Canonical(column=self.column)])

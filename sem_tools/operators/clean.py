from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import pandas as pd
from pydantic import Field

from sem_tools.errors import ProgramError
from sem_tools.operators.base import Inputs
from sem_tools.operators.mending import Mending
from sem_tools.programs import table_templates
from sem_tools.programs.program import Program
from sem_tools.programs.recipes import program_for
from sem_tools.tables.columns import listed

if TYPE_CHECKING:
    from sem_tools.features.search import FeatureSearch

MAX_CLEANED_COLUMNS = 150


class Clean(Mending):
    """Repair wrong cells: typos, mixed units, placeholders, contradictions. Every change is listed."""

    tool = "sem_clean"
    example = """\
FEATURES = {"size": "What was wrong with this column, and the repair."}  # the repaired columns

def fit(df):  # optional: learn majorities and vocabularies here
    return df["size"].mode()[0]

def transform(df, state):
    return pd.DataFrame({"size": df["size"].str.removesuffix(" oz.")})"""
    blocks = (
        "fit_repairs(df, column) in fit, with repair(df, repairs): mends typos that other columns "
        'bear out, and with accept=["zip decides city", "zip fills city"] follows the majority; '
        "fit_canonical(values) with canonical(values, fitted). rapidfuzz can be imported too"
    )

    columns: list[str] = Field([], description="Default: any")

    def bound(self, inputs: Inputs) -> Self:
        return self.model_copy(update={"columns": inputs.columns(self.columns)})

    def task(self, inputs: Inputs) -> str:
        return (
            f"Repair wrong cells in {listed(self.columns, most=30) or 'any column'}, and leave right "
            "ones as they are. Write general rules: the program will also meet rows that you cannot see."
        )

    def check_output(self, df: pd.DataFrame, columns: pd.DataFrame, drop: Sequence[str]) -> None:
        allowed = self.columns or list(df)
        if drop or columns.shape[1] == 0 or not set(columns) <= set(allowed):
            raise ProgramError(f"FEATURES must list some of {listed(allowed)}, with no DROP.")

    def overlaps(self, other: Self) -> bool:
        return not (self.columns and other.columns) or bool(set(self.columns) & set(other.columns))

    def default_program(self, inputs: Inputs, search: "FeatureSearch") -> Program | None:
        if not self.columns and inputs.df.shape[1] > MAX_CLEANED_COLUMNS:
            return None
        return program_for([table_templates.Repair(column=n) for n in self.columns or inputs.df])

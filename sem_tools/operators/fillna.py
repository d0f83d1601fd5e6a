from collections.abc import Sequence
from typing import Self

import pandas as pd
from pydantic import Field

from sem_tools.errors import ProgramError
from sem_tools.operators.base import Inputs, Operator, check_only
from sem_tools.tables.columns import differing, kind_of
from sem_tools.tables.profile import quoted


class FillNA(Operator):
    """Fill a column's missing cells, by rules or a learned model. Accuracy is measured on masked
    cells, and known cells never change.
    """

    tool = "sem_fillna"
    example = """\
FEATURES = {"city": "How the gaps are filled, in a sentence."}

def fit(df):  # df holds the column's known cells
    return df.dropna(subset="city").groupby("zip")["city"].first()

def transform(df, state):
    return pd.DataFrame({"city": df["city"].fillna(df["zip"].map(state))})"""
    blocks = "fit_filler(df, column, inputs, existing_only) in fit, with fill(df, filler): a learned fallback"

    column: str
    existing_only: bool = Field(False, description="Use only values that the column already has")

    def bound(self, inputs: Inputs) -> Self:
        return self.model_copy(update={"column": inputs.columns([self.column])[0]})

    def task(self, inputs: Inputs) -> str:
        source = " Use only values that fit saw in it." if self.existing_only else ""
        return (
            f"Return {self.column!r} with its missing cells filled and its known cells unchanged. "
            f"It is scored by hiding the column in held-out rows.{source}"
        )

    def check_output(self, df: pd.DataFrame, columns: pd.DataFrame, drop: Sequence[str]) -> None:
        check_only(columns, drop, [self.column])
        before, after = df[self.column], columns[self.column]
        for row in (before.notna().to_numpy() & differing(before, after)).nonzero()[0][:1]:
            raise ProgramError(
                f"Row {row}: the known cell {quoted(before.iloc[row])} ({before.dtype}) became "
                f"{quoted(after.iloc[row])} ({after.dtype}). Change missing cells only."
            )
        if before.notna().any() and kind_of(before) == "number" != kind_of(after.infer_objects()):
            raise ProgramError(f"{self.column!r} holds numbers, but came back as {after.dtype}.")

    def check_existing(self, known: pd.Series, before: pd.Series, after: pd.Series) -> None:
        filled = after[before.isna().to_numpy()].dropna()
        if self.existing_only and len(new := filled[~filled.isin(known.dropna())]):
            raise ProgramError(
                f"{quoted(new.iloc[0])} is not among the values that fit saw in {self.column!r}; "
                "choose from those, or leave the cell missing."
            )

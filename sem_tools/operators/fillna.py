import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from pydantic import Field

from sem_tools.errors import ProgramError
from sem_tools.operators.base import Inputs, Operator, check_only
from sem_tools.operators.direct import (
    EXAMPLE_CHARACTERS,
    Cells,
    DirectMode,
    Questions,
    parsed_like,
    records,
)
from sem_tools.parallel import parallel_map
from sem_tools.programs import table_templates
from sem_tools.programs.program import Program
from sem_tools.programs.recipes import program_for
from sem_tools.tables.columns import differing, kind_of
from sem_tools.tables.profile import quoted, within

if TYPE_CHECKING:
    from sem_tools.evaluation.folds import FoldStep, FoldTransformer
    from sem_tools.features.search import FeatureSearch

MAX_INPUTS = 60
MEASURED_CELLS = 40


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
    blocks = (
        "a learned fallback: fit_filler(df, column, inputs, existing_only) in fit, then "
        "fill(df, filler), which gives the filled Series"
    )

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

    def check_replay(self, known: pd.Series, before: pd.Series, after: pd.Series) -> None:
        filled = after[before.isna().to_numpy()].dropna()
        if self.existing_only and len(new := filled[~filled.isin(known.dropna())]):
            raise ProgramError(
                f"{quoted(new.iloc[0])} is not among the values that fit saw in {self.column!r}; "
                "choose from those, or leave the cell missing."
            )

    @property
    def label(self) -> str:
        return repr(self.column)

    @property
    def watched_column(self) -> str | None:
        return self.column if self.existing_only else None

    def is_same_job(self, other: Self) -> bool:
        return self.column == other.column

    def measure(self, steps: Sequence["FoldStep"], folds: "FoldTransformer") -> dict[str, float]:
        """Hide the column in each fold's validation rows, and compare what is filled in."""

        def refill(fold: int) -> pd.DataFrame:
            data = folds.after(steps[:-1], fold)
            truth = data.valid[self.column]
            hidden = data.valid.assign(**{self.column: truth.mask(truth.notna())})
            filled = steps[-1].run(folds, replace(data, valid=hidden), fold).valid[self.column]
            self.check_replay(data.train[self.column], hidden[self.column], filled)
            return pd.DataFrame({"truth": truth, "guess": filled})[truth.notna()]

        cells = pd.concat(parallel_map(refill, range(len(folds.folds))), ignore_index=True)
        return {} if cells.empty else _agreement(cells["truth"], cells["guess"].infer_objects())

    def default_program(self, inputs: Inputs, search: "FeatureSearch") -> Program | None:
        from sem_tools.blocks.filling import lookup_keys

        df, others = inputs.df, list(inputs.df.columns.drop(self.column))
        used = [name for name in others if kind_of(df[name]) != "date"][:MAX_INPUTS]
        if used != others:  # A key may be a date, or lie beyond the columns that the model takes.
            keys = [name for names in lookup_keys(df, self.column, others) for name in names]
            used = list(dict.fromkeys([*keys, *used]))
        fill = table_templates.Fill(
            column=self.column, inputs=tuple(used), existing_only=self.existing_only
        )
        return program_for([fill])

    def answer_directly(self, mode: DirectMode) -> pd.DataFrame:
        df = mode.inputs
        name, cells = self.column, df[self.column]
        known = cells.dropna()
        probes = known.sample(min(MEASURED_CELLS, len(known) // 4), random_state=0)
        levels = known.drop(probes.index).value_counts().index

        def parse(given: dict[str, str | None]) -> Cells:
            value = parsed_like(given[name], cells)
            if self.existing_only and not (known == value).any():
                raise ValueError("not an existing value")
            return {name: value}

        task = (
            f"Infer the missing {name!r}. {self.instruction} Its values "
            f"{'must be one of' if self.existing_only else 'include'}: "
            + ", ".join(within((json.dumps(str(level)) for level in levels), EXAMPLE_CHARACTERS))
        )
        rows = [*cells.index[cells.isna()], *probes.index]
        answers = mode.ask(Questions(task, records(df.drop(columns=name).loc[rows]), [name], parse))
        guesses = pd.Series([found and found[name] for found in answers], index=rows, dtype=object)
        if len(probes):
            right = (guesses[probes.index] == probes.astype(object)).mean()
            mode.note(
                f"Exactly right on {right:.0%} of {len(probes)} known cells that were masked."
            )
        return mode.frame.assign(**{name: cells.astype(object).fillna(guesses).infer_objects()})


def _agreement(truth: pd.Series, guess: pd.Series) -> dict[str, float]:
    measures = {"masked_cells": len(truth), "filled_share": float(guess.notna().mean())}
    if kind_of(truth) == "number" and truth.nunique() > 10:
        truth = truth.astype(float).replace([np.inf, -np.inf], np.nan)
        errors = guess.astype(float).fillna(truth.mean()) - truth
        return {
            **measures,
            "rmse": float(np.sqrt((errors**2).mean())),
            "rmse_of_mean": float(truth.std(ddof=0)),
        }
    return {
        **measures,
        "accuracy": float(1 - differing(truth, guess, 1e-9).mean()),
        "accuracy_of_mode": float(truth.value_counts(normalize=True).max()),
    }

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import pandas as pd
from pydantic import Field

from sem_tools.errors import InputError, ProgramError
from sem_tools.operators.base import Inputs, Operator
from sem_tools.operators.direct import (
    EXAMPLE_CHARACTERS,
    Cells,
    DirectMode,
    Questions,
    parsed_like,
    records,
)
from sem_tools.programs.program import Program
from sem_tools.tables.columns import find_column, kind_of, rows_where
from sem_tools.tables.profile import describe_columns, quoted

if TYPE_CHECKING:
    from sem_tools.evaluation.folds import FoldData, FoldTransformer

SYNTHETIC = "synthetic"


class Augment(Operator):
    """Add k synthetic training rows, optionally for one group. A group is scored in a study of
    its own, whose id the reply gives.
    """

    tool = "sem_augment"
    required = False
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

    def generated_code(self, program: Program, inputs: Inputs) -> list[str]:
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

    @property
    def focus(self) -> dict[str, str]:
        return self.group

    def run(
        self, program: Program, folds: "FoldTransformer", data: "FoldData", fold: int
    ) -> "FoldData":
        real, started = folds.folds[fold].train, time.perf_counter()
        context, df = folds.dataset.training(real), data.train[: len(real)]
        rows, labels = folds.proxy(program).new_rows(df, context)
        self.check_rows(df, rows)
        if (y := context.y) is not None:
            if (~labels.isin(y) if folds.dataset.setup.classes else invalid_cells(y, labels)).any():
                raise ProgramError(
                    "Every new label must be a class, or lie in the range, that y has."
                )
            labels = pd.concat([data.new_labels, labels])
        train = pd.concat([data.train, rows], ignore_index=True)
        seconds = data.seconds + time.perf_counter() - started
        return replace(data, train=train, new_labels=labels, seconds=seconds)

    def answer_directly(self, mode: DirectMode) -> pd.DataFrame:
        real = mode.training_rows()
        members = real[rows_where(real, self.group)]

        def parse(cells: dict[str, str | None]) -> Cells:
            row = {name: parsed_like(cells[name], real[name]) for name in real}
            made = pd.DataFrame([row]).astype(real.dtypes.to_dict(), errors="ignore")
            if (
                any(invalid_cells(real[n], made[n]).any() for n in real)
                or not rows_where(made, self.group).all()
            ):
                raise ValueError("outside the table's ranges or levels")
            return row

        task = (
            f"For each given row, invent a different, realistic row like it, with {self.group}. "
            f"{self.instruction} Keep to these levels and ranges:\n"
            + "\n".join(describe_columns(real, EXAMPLE_CHARACTERS))
        )
        seeds = records(members.sample(self.k, replace=self.k > len(members), random_state=0))
        answers = mode.ask(
            Questions(
                task, [{"variant": i, "like": s} for i, s in enumerate(seeds)], list(real), parse
            )
        )
        invented = pd.DataFrame([cells for cells in answers if cells], columns=real.columns)
        return marked(mode.frame, invented.infer_objects())


def marked(real: pd.DataFrame, made: pd.DataFrame) -> pd.DataFrame:
    """Real rows, then synthetic ones, with a column that tells them apart."""
    mark = SYNTHETIC
    while mark in real:
        mark += "_"
    return pd.concat([real.assign(**{mark: False}), made.assign(**{mark: True})], ignore_index=True)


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

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import pandas as pd
from pydantic import Field

from sem_tools.errors import InputError, ProgramError
from sem_tools.operators.base import Inputs, Operator, check_only
from sem_tools.programs import table_templates
from sem_tools.programs.program import Program
from sem_tools.programs.recipes import program_for
from sem_tools.tables.columns import listed

if TYPE_CHECKING:
    from sem_tools.features.search import FeatureSearch

GLUE = """\
from sem_tools.blocks import attach_matches

FEATURES = dict.fromkeys({names!r}, {reason!r})


def transform(df, tables):
    right = tables[{table!r}]
    pairs = candidates(df, right).reset_index(drop=True)
    scores = score(df, right, pairs) if len(pairs) else []
    return attach_matches(df, right, pairs, scores, THRESHOLD, {table!r}, {one_to_one})"""


class Join(Operator):
    """Fuzzy left join: give each row its best match in a side table, with a match score."""

    tool = "sem_join"
    example = """\
from sem_tools.blocks import similar_pairs
THRESHOLD = 0.4  # pairs that score less do not match

def candidates(left, right):  # blocking: row positions in columns "left" and "right", and any others
    return similar_pairs(left, right, {"title": "name"}, most=10)

def score(left, right, pairs):  # one number for each pair
    same = left["year"].to_numpy()[pairs["left"]] == right["year"].to_numpy()[pairs["right"]]
    return pairs["similarity"] + 0.2 * same"""
    blocks = (
        "similar_pairs(left, right, on, most), with the TF-IDF cosine in `similarity`. "
        "rapidfuzz can be imported too"
    )
    defines = ("candidates", "score")

    table: str = Field(description="A side table of the study, a table id or a file")
    on: dict[str, str] = Field(min_length=1, description="Columns to compare, with their partners")
    one_to_one: bool = Field(False, description="Use each side row at most once")

    @property
    def row_wise(self) -> bool:
        return not self.one_to_one

    def bound(self, inputs: Inputs) -> Self:
        on = inputs.keys(self.table, self.on)
        if self.one_to_one and inputs.estimator is not None:
            raise InputError(
                "A one-to-one join depends on the other rows, so it cannot feed a model."
            )
        if taken := [name for name in self.placeholders(inputs) if name in inputs.df]:
            raise InputError(
                f"The table already has {listed(taken)}; name the side table otherwise."
            )
        return self.model_copy(update={"on": on})

    def task(self, inputs: Inputs) -> str:
        alone = "" if self.one_to_one else " A pair's score must not depend on other left rows."
        return (
            f"Match each row of df (left) with the same thing in tables[{self.table!r}] (right), "
            f"chiefly on {self.on}. Propose at most 50 pairs a row; the best one at or above "
            f"THRESHOLD is joined.{alone}"
        )

    def generated_code(self, program: Program, inputs: Inputs) -> list[str]:
        if not isinstance(program.literal("THRESHOLD"), int | float):
            raise ProgramError("Set THRESHOLD to a number at the top level.")
        reason = f"From the best-matching row of {self.table}."
        return [GLUE.format(names=self.placeholders(inputs), reason=reason, **dict(self))]

    def check_output(self, df: pd.DataFrame, columns: pd.DataFrame, drop: Sequence[str]) -> None:
        check_only(columns, drop, [name for name in columns if name not in df])

    def placeholders(self, inputs: Inputs) -> list[str]:
        return [f"{self.table}_{name}" for name in [*inputs.side_table(self.table), "match_score"]]

    def is_same_job(self, other: Self) -> bool:
        return self.table == other.table

    def default_program(self, inputs: Inputs, search: "FeatureSearch") -> Program | None:
        join = {"table": self.table, "on": tuple(self.on.items()), "one_to_one": self.one_to_one}
        names = self.placeholders(inputs)
        return program_for(
            [table_templates.Matched.model_validate({**join, "name": n}) for n in names]
        )

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import pandas as pd
from pydantic import Field

from sem_tools.blocks.lookups import key_numbers
from sem_tools.errors import InputError, NothingFound
from sem_tools.operators.base import Inputs, Operator, check_added
from sem_tools.programs.program import Program
from sem_tools.programs.recipes import program_for
from sem_tools.tables.columns import kind_of

if TYPE_CHECKING:
    from sem_tools.features.search import FeatureSearch


class AggFeatures(Operator):
    """Add up to k features by aggregating a side table and left-joining it on keys."""

    tool = "sem_agg_features"
    required = False
    example = """\
from sem_tools.blocks import aggregate
FEATURES = {"total": "Why this should help, in a sentence."}

def transform(df, state, tables):  # an optional fit(df, y, tables) returns the state
    items = tables["items"]
    return pd.DataFrame({"total": aggregate(df, items, {"id": "order_id"}, "price", "sum")})"""
    blocks = (
        'aggregate(df, side, on, column or None, statistic), for any groupby statistic or "mode"; '
        "as_of_window(df, history, on, column or None, statistic, at=df's time column, time=the "
        "column that says when it became known, length=days or clock units), for count, "
        "sum, mean, min, max and last strictly before each row; target_means(df, y, by) in fit, "
        "with look_up(df, table); ratio(a, b). Filter or extend the side table first as you like"
    )

    table: str = Field(description="A side table of the study, a table id or a file")
    on: dict[str, str] = Field(description="Each key column, with its partner in the side table")
    k: int = Field(10, ge=1, le=200)

    def bound(self, inputs: Inputs) -> Self:
        on = inputs.keys(self.table, self.on)
        for own, other in on.items():
            left, right = inputs.df[own], inputs.tables[self.table][other]
            filled = left.notna().any() and right.notna().any()
            if filled and (kind_of(left) == "number") != (kind_of(right) == "number"):
                ours, theirs = key_numbers(inputs.df, inputs.tables[self.table], {own: other})
                shared = len(set(ours) & set(theirs) - {-1})
                if 2 * shared < min(left.nunique(), right.nunique()):
                    raise InputError(
                        f"The key {own!r} is {left.dtype} and {other!r} is {right.dtype}, and next "
                        "to nothing would match; check the keys, or give them one type."
                    )
        return self.model_copy(update={"on": on})

    def task(self, inputs: Inputs) -> str:
        return (
            f"Add up to {self.k} columns that aggregate tables[{self.table!r}] for each row, on the "
            f"keys {self.on}. Some rows may have no match."
        )

    def check_output(self, df: pd.DataFrame, columns: pd.DataFrame, drop: Sequence[str]) -> None:
        check_added(df, columns, drop, self.k)

    def default_program(self, inputs: Inputs, search: "FeatureSearch") -> Program | None:
        from sem_tools.features.side_features import propose_aggregates

        data = search.evaluator.data
        errors = search.errors if data.optional_goal else None
        if not (found := propose_aggregates(data, errors, self.table, self.on, self.k)):
            raise NothingFound(f"No aggregate of {self.table!r} explains any of the error.")
        return program_for(found, [*data.table.frame, *inputs.df])

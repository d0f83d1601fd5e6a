from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import pandas as pd
from pydantic import Field

from sem_tools.blocks.lookups import key_numbers
from sem_tools.errors import InputError, NothingFound
from sem_tools.operators.base import Inputs, Operator, check_added
from sem_tools.programs.program import Program
from sem_tools.programs.queries import SQL_EXAMPLE, as_python
from sem_tools.programs.recipes import program_for
from sem_tools.tables.columns import kind_of

if TYPE_CHECKING:
    from sem_tools.features.search import FeatureSearch


class AggFeatures(Operator):
    """Add up to k features from side tables: lookups, aggregates and history, in Python or SQL."""

    tool = "sem_agg_features"
    required = False
    example = """\
from sem_tools.blocks import Past
FEATURES = {"spend_28d": "Why this should help, in a sentence."}

def transform(df, state, tables):  # an optional fit(df, y, tables) returns the state
    orders = Past(df, tables, "orders", {"id": "customer"}, at="cutoff", time="placed")
    return pd.DataFrame({"spend_28d": orders.sum("price", days=28)})"""
    blocks = (
        "Past(df, tables, name, on, at, time), the rows strictly before each row's time (leave out "
        "at and time for a table with no time), whose count, sum, mean, std, min and max take a "
        'column, days=, last= and where=(column, "==" or ">" or "<", value), and which has '
        "share(where=, days=, last=), distinct and latest(column, days=), since_last(days=, where=) "
        "and since_first(days=); aggregate(df, side, on, column, statistic) for any "
        'groupby statistic or "mode" of a table with no time; quotient(a, b)'
    )

    table: str | None = Field(
        None, description="A side table, table id or file; default: all linked"
    )
    on: dict[str, str] = Field(
        {}, description="Each key column, with its partner in the side table"
    )
    k: int = Field(10, ge=1, le=200)

    def bound(self, inputs: Inputs) -> Self:
        if self.table is None:
            if self.on or not inputs.tables:
                raise InputError(
                    "Name the side table in `table`, or define the problem with a `database`."
                )
            return self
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
        source = "the side tables" if self.table is None else f"tables[{self.table!r}]"
        keys = f", on the keys {self.on}" if self.on else ""
        return (
            f"Add up to {self.k} columns that aggregate {source} for each row{keys}. Some rows may "
            f"have no match. In place of Python you may send one DuckDB query:\n{SQL_EXAMPLE}"
        )

    def variants(self, program: Program, inputs: Inputs) -> list[Program]:
        return super().variants(as_python(program), inputs)

    def check_output(self, df: pd.DataFrame, columns: pd.DataFrame, drop: Sequence[str]) -> None:
        check_added(df, columns, drop, self.k)

    def default_program(self, inputs: Inputs, search: "FeatureSearch") -> Program | None:
        from sem_tools.features.linked import propose_summaries

        found = propose_summaries(search, self.table, self.on, self.k)
        if not found:
            raise NothingFound(
                f"Nothing in {repr(self.table) if self.table else 'the side tables'} bears on the target."
            )
        return program_for(found, [*search.evaluator.data.table.frame, *inputs.df])

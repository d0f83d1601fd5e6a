from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd
from pydantic import Field

from sem_tools.errors import NothingFound
from sem_tools.operators.base import Inputs, Operator, check_added
from sem_tools.programs.program import Program

if TYPE_CHECKING:
    from sem_tools.features.search import FeatureSearch


class GenFeatures(Operator):
    """Add up to k features, each with a reason, computed from a row's own columns."""

    tool = "sem_gen_features"
    required = False
    example = """\
FEATURES = {"spend_vs_city": "Why this should help, in a sentence."}

def fit(df, y):  # optional; leave out y if you need no labels
    return {"typical": df.groupby("city")["spend"].median()}

def transform(df, state):
    return {
        "spend_vs_city": df["spend"] / df["city"].map(state["typical"]),
    }"""
    blocks = (
        "number(col), ratio(a, b), days_between(a, b), date_from_parts(month, year, day), "
        "clock_minutes(col), at_time(dates, minutes), code_part(col, place), has_tag(col, sep, tag). "
        "In fit, with `by` a list: target_means(df, y, by), frequencies(df, by) and "
        'group_statistic(df, by, column, "mean"), each read by look_up(df, table); crossed effects '
        "by fit_effects(df, y, [by, ...]) with effects(df, fitted); the target at nearby times by "
        "fit_comparables(df, y, dates, by) with comparables(df, dates, fitted), and places by "
        "fit_nearest(df, y, lat, lon, by) with nearest(df, fitted); fit_word_weights(text, y) with "
        "word_score(text, fitted); fit_tag_weights(col, sep, y) with tag_score(col, fitted)"
    )

    k: int = Field(10, ge=1, le=200, description="Most features to add")

    def task(self, inputs: Inputs) -> str:
        return f"Add up to {self.k} new columns with information that the model lacks."

    def check_output(self, df: pd.DataFrame, columns: pd.DataFrame, drop: Sequence[str]) -> None:
        check_added(df, columns, drop, self.k)

    def default_program(self, inputs: Inputs, search: "FeatureSearch") -> Program | None:
        if (found := search.features(self.k)) is None:
            raise NothingFound("The built-in author found no feature that holds up.")
        return found.program

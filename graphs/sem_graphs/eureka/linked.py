"""Features over linked tables: formulas of the built-in author's own summaries."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sem_graphs.eureka.indicators import explained_share, target_columns
from sem_graphs.eureka.profiles import PROFILED_ROWS, Column, field_of
from sem_tools.digests import digest
from sem_tools.features import Candidates
from sem_tools.programs import KINDS, Expression, Operation, Program, Summary, program_for

if TYPE_CHECKING:
    from sem_tools import Study

KIND_BY_STATISTIC = {"count": "events", "mean": "event_number", "distinct": "event_key"}


class OverHistory(Expression):
    """A formula in which `operand(n)` stands for the nth summary."""

    summaries: tuple[Summary, ...]

    @staticmethod
    def operand(place: int) -> str:
        return f"\0{place}"

    def programs(self, taken: Sequence[str]) -> list[Program]:
        """One computes the summaries, and the next puts the formula in their place."""
        first = program_for(self.summaries, taken)
        names = list(first.literal("FEATURES"))
        operation = _renamed(self.operation, {self.operand(n): to for n, to in enumerate(names)})
        formula = Expression(name=self.name, reason=self.reason, operation=operation)
        return [first, program_for([formula, KINDS["drop"](columns=names)], [*taken, *names])]


class HistoryValues:
    """The values of such features for some rows."""

    def __init__(self, study: "Study", df: pd.DataFrame) -> None:
        self._study, self._df, self._known = study, df, dict[Summary, np.ndarray]()

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates(self._study.data, self._df, names_values=False)

    def of(self, recipe: Summary | OverHistory, numbers: Mapping[str, np.ndarray]) -> np.ndarray:
        if isinstance(recipe, OverHistory):
            parts = {recipe.operand(n): self.of(s, {}) for n, s in enumerate(recipe.summaries)}
            return recipe.operation.values({**numbers, **parts})
        if recipe not in self._known:
            self._known[recipe] = np.asarray(self.candidates.values(recipe), float)
        return self._known[recipe]


def linked_columns(study: "Study") -> list[Column]:
    """The dated tables that a row links to, and their columns that can be summarised."""
    if not (study.problem.time and (sides := study.data.problem.side_tables)):
        return []
    found = study.records.fact(
        f"eureka linked columns {digest(list(sides))}",
        lambda: [column.model_dump(mode="json") for column in _linked_columns(study)],
    )
    return list(map(Column.model_validate, found))


def usual_window(study: "Study") -> float:
    """The horizon, or else the usual step between the rows' times."""
    if study.problem.horizon:
        return study.problem.horizon
    step = study.data.X[study.problem.time].drop_duplicates().sort_values().diff().median()
    return float(f"{step / pd.Timedelta(days=1) if isinstance(step, pd.Timedelta) else step:.3g}")


def _linked_columns(study: "Study") -> Iterator[Column]:
    rows = study.training_rows[:: -(-len(study.training_rows) // PROFILED_ROWS)]
    history = HistoryValues(study, study.data.X.iloc[rows].reset_index(drop=True))
    goals, notes = target_columns(study, rows), study.problem.column_notes
    paths = [path for path in history.candidates.links.paths if path.time and not path.is_lookup]
    seen = set(study.data.table.frame)
    for place, path in enumerate(paths):
        is_first = all(other.table != path.table for other in paths[:place])
        table = path.table if is_first else path.variable
        for summary in history.candidates.of(path):
            field = field_of(summary)
            name = f"{table}.{field}" if field else table
            name = f"{name}.rows" if name in study.data.table.frame else name
            if summary.statistic not in KIND_BY_STATISTIC or summary.where or name in seen:
                continue
            seen.add(name)
            values = pd.Series(history.of(summary, {}))
            yield Column(
                name=name,
                kind=KIND_BY_STATISTIC[summary.statistic],
                levels=values.nunique(),
                note=notes.get(field or path.table, ""),
                source=table,
                strength=explained_share(values, goals),
                summary=summary,
            )


def _renamed(part: Any, names: Mapping[str, str]) -> Any:
    if isinstance(part, Operation):
        return Operation(verb=part.verb, of=tuple(_renamed(each, names) for each in part.of))
    return names.get(part, part)

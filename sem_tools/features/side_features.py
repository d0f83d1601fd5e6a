"""The built-in author of aggregates and as-of windows over a side table."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from sem_tools.blocks import aggregate, as_of_window
from sem_tools.blocks.side_tables import on_one_scale
from sem_tools.evaluation.dataset import Dataset
from sem_tools.features.families import Errors
from sem_tools.features.screening import Screen
from sem_tools.features.values import Values
from sem_tools.programs.runtime import with_clock
from sem_tools.programs.table_templates import Aggregate, FromSideTable, Statistic, Window
from sem_tools.programs.templates import Template
from sem_tools.tables.columns import kind_of

MAX_SIDE_COLUMNS = 30
WINDOW_STEPS = (1, 3, 7, 28, 112)
SPANS = {
    count * days: (f"{count}{short}", f"{count} {unit}{'s' if count > 1 else ''}")
    for days, short, unit, counts in (
        (1 / 1440, "min", "minute", (1, 5, 15)),
        (1 / 24, "h", "hour", (1, 3, 6, 12)),
        (1, "d", "day", (1, 3, 7, 14, 28, 90, 180)),
        (365, "y", "year", (1, 2, 5, 10)),
    )
    for count in counts
}
NUMBER_STATISTICS: tuple[Statistic, ...] = ("sum", "mean", "max", "min", "last")
LEVEL_STATISTICS: tuple[Statistic, ...] = ("nunique", "mode")


def propose_aggregates(
    data: Dataset, found: Errors | None, table: str, on: Mapping[str, str], most: int
) -> list[Template]:
    """Those that best explain the model's errors; with no target, the plainest."""
    candidates: list[Template] = list(_candidates(data, table, on))
    if found is None:
        return candidates[:most]
    rows, errors, labels = found.rows, found.errors, found.labels
    side, clock = data.tables[table], data.time_columns.get(table)
    values = _SideValues(
        data.X.iloc[rows].reset_index(drop=True), with_clock(side, clock) if clock else side
    )
    return Screen(values, np.arange(len(rows)), errors, labels).choose(candidates, most, 0.0)


def _candidates(data: Dataset, table: str, on: Mapping[str, str]) -> Iterator[FromSideTable]:
    side, clock = data.tables[table], data.time_columns.get(table)
    time_columns = [clock["time"], *clock["known_at"].values()] if clock else []
    columns = [name for name in side if name not in (*on.values(), *time_columns)]
    kinds = {
        name: kind_of(side[name]) for name in columns[:MAX_SIDE_COLUMNS] if side[name].nunique() > 1
    }
    wanted: list[tuple[str | None, Statistic]] = [(None, "count")]
    wanted += [(c, s) for s in NUMBER_STATISTICS for c in kinds if kinds[c] == "number"]
    source = {"table": table, "on": tuple(on.items())}
    if clock is None:
        wanted += [
            (c, s) for s in LEVEL_STATISTICS for c in kinds if kinds[c] in ("category", "text")
        ]
        for column, statistic in wanted:
            if statistic != "last":  # Without a clock, rows have no order.
                yield Aggregate.model_validate({**source, "column": column, "statistic": statistic})
        return
    at = data.problem.time
    (rows, unit), (events, _) = on_one_scale(data.X[at]), on_one_scale(side[clock["time"]])
    covered = (np.median(rows) - pd.Series(events).min()) / unit
    shortest, *longer = _window_lengths(data.X[at])
    # A window that reaches past the history's start mostly measures where that start lies.
    for length in [shortest, *(length for length in longer if length <= covered)]:
        for column, statistic in wanted:
            when = {
                "at": at,
                "time": clock["known_at"].get(column, clock["time"]),
                "length": length,
                "unit": "days" if unit != 1 else f"units of {at}",
                "span": SPANS[length] if unit != 1 else None,
            }
            yield Window.model_validate(
                {**source, **when, "column": column, "statistic": statistic}
            )


def _window_lengths(times: pd.Series) -> list[float]:
    """A few round lengths from the table's own period upwards, in days if it has dates."""
    gaps = times.drop_duplicates().sort_values().diff().dropna()
    is_date = kind_of(times) == "date"
    gaps = gaps / pd.Timedelta(days=1) if is_date else gaps
    period = max(gaps.median(), gaps.sum() / 400) if len(gaps) else 1.0
    wanted = [period * steps for steps in WINDOW_STEPS]
    if is_date:
        wanted = [min(SPANS, key=lambda days: abs(np.log(days / each))) for each in wanted]
    return list(dict.fromkeys(each if is_date else float(f"{each:.2g}") for each in wanted))


class _SideValues(Values):
    def __init__(self, X: pd.DataFrame, side: pd.DataFrame) -> None:
        super().__init__(X[[]])
        self._rows, self._side = X, side

    def _bins_of(self, candidate: Template) -> np.ndarray:
        assert isinstance(candidate, FromSideTable)
        arguments = (
            self._rows,
            self._side,
            dict(candidate.on),
            candidate.column,
            candidate.statistic,
        )
        if isinstance(candidate, Window):
            found = as_of_window(
                *arguments, at=candidate.at, time=candidate.time, length=candidate.length
            )
        else:
            found = aggregate(*arguments)
        if candidate.statistic == "mode":
            return pd.factorize(found)[0] + 1
        return self._binned(found.to_numpy(float, na_value=np.nan))

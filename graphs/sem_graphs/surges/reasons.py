"""Why a series is warned of, in words that name no feature."""

import calendar
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from sem_graphs.surges.forecast import Forecast
from sem_graphs.surges.rows import Rows
from sem_tools.wording import plain

REASONS, MIN_PUSH, MIN_SHARE_OF_FIRST = 3, 0.01, 0.1
HISTORY_WORDS = {
    r" for this entity( and region)?\b": "",
    r"\brow(s?) of log\b": r"record\1",
    r" in log\b|\blog\.(?=\S)": "",
    r"\bof log\b": "of its records",
    r"\bat the (last \d+|latest) time": r"in the \1 record",
    r", (?=in the la|so far)": " ",
    r"(?<=A window is )([\d.]+)d\b": r"\1 days",
    r"(?<=A window is )([\d.]+)h\b": r"\1 hours",
    r"_units\b": " units of time",
    r"^The mean\b": "The average",
    r"^The max of\b": "The highest",
    r"^The min of\b": "The lowest",
    r"^The standard deviation\b": "The spread",
    r"_held\b": " held",
}


@dataclass(frozen=True)
class Reason:
    what: str
    value: str
    typical: str
    factor: float
    """By which it raises the odds."""

    def __str__(self) -> str:
        return f"{self.what}: {self.value}{self.contrast}"

    @property
    def contrast(self) -> str:
        return "" if self.typical == self.value else f" (typically {self.typical})"


def meanings(rows: Rows, searched: Mapping[str, str]) -> dict[str, str]:
    """A searched feature's reason names the columns that it reads, and these are spelled out."""
    found, period = {"region": "the region", **rows.meanings}, rows.log.usage.period
    for name, reason in searched.items():
        for pattern, words in HISTORY_WORDS.items():
            reason = re.sub(pattern, words, reason)
        reason = reason.rstrip(".").replace("units of time", f"{period}s")
        reason, length = [*reason.split(". A window is "), f"1 {period}s"][:2]
        if length == f"1 {period}s":
            reason = reason.replace(f"last {length}", f"last {period}").replace("window", period)
        else:
            reason += f" (a window is {length})"
        found[name] = re.sub(r"\b\w+_\w+", lambda word: _within(found, word[0]), reason)
    return {name: words[:1].upper() + words[1:] for name, words in found.items()}


def _within(known: Mapping[str, str], word: str) -> str:
    return known[word][:1].lower() + known[word][1:] if word in known else word


def reasons(
    rows: Rows, made: Forecast, words: Mapping[str, str], some: pd.Index
) -> Iterator[list[Reason]]:
    """For each of some rows, what raises its odds most."""
    frames = (made.contributions, made.inputs, made.typical)
    for row, pushes, values, usual in zip(
        some, *(f.loc[some].to_numpy() for f in frames), strict=True
    ):
        found, least = [], max(MIN_PUSH, MIN_SHARE_OF_FIRST * pushes.max())
        for place in (p for p in np.argsort(-pushes)[:REASONS] if pushes[p] > least):
            name, cell = made.inputs.columns[place], values[place]
            value, typical = _shown(cell, words[name]), _shown(usual[place], words[name])
            if name in rows.never and rows.never[name][row]:
                value = typical = "it has not happened in the log"
            elif name == "demand_surged":
                value = typical = "yes" if cell else "no"
            elif name == "phase":
                value = typical = _phase(rows, int(cell))
            elif isinstance(cell, str):
                typical = value
            found.append(Reason(words[name], value, typical, float(np.exp(pushes[place]))))
        yield found


def _phase(rows: Rows, place: int) -> str:
    clock = rows.log.clock
    names = {"day": list(calendar.day_name), "month": list(calendar.month_name)}
    return names[clock.period][place] if clock.dated and clock.period in names else str(place)


def _shown(value: object, meaning: str) -> str:
    if pd.isna(value):
        return "unknown"
    if not isinstance(value, Real):
        return str(value)[:40]
    is_share = meaning.startswith("The share") and 0 <= float(value) <= 1
    return f"{value:.0%}" if is_share else plain(float(f"{value:.3g}"))

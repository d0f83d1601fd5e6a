"""Why a series is warned of, in words that name no feature."""

import calendar
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from sem_graphs.surges.forecast import Forecast
from sem_graphs.surges.rows import Rows
from sem_tools.wording import plain

REASONS, MIN_PUSH = 3, 0.01
HISTORY_WORDS = {
    r" for this entity( and region)?\b": "",
    r"\brow(s?) of log\b": r"record\1",
    r" in log\b|\blog\.(?=\S)": "",
    r"\bof log\b": "of its records",
    r"\bat the (last \d+|latest) time": r"over the \1 record",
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
        reason = re.sub(r"\b(1 units of time|window)\b", period, reason.rstrip("."))
        reason = re.sub(r"\b(units of time|windows)\b", f"{period}s", reason)
        found[name] = re.sub(r"\b\w+_\w+", lambda word: _within(found, word[0]), reason)
    return {name: words[:1].upper() + words[1:] for name, words in found.items()}


def _within(known: Mapping[str, str], word: str) -> str:
    return known[word][:1].lower() + known[word][1:] if word in known else word


def reasons(rows: Rows, made: Forecast, words: Mapping[str, str], row: int) -> list[Reason]:
    """What raises the odds of a row most."""
    pushes, found = made.contributions.loc[row], []
    for name, push in pushes[pushes > MIN_PUSH].nlargest(REASONS).items():
        value, typical = (
            _shown(v, words[name]) for v in (made.inputs.at[row, name], made.typical.at[row, name])
        )
        if name in rows.never and rows.never[name][row]:
            value = typical = "it has not happened in the log"
        elif name == "demand_surged":
            value = typical = "yes" if made.inputs.at[row, name] else "no"
        elif name == "phase":
            value = typical = _phase(rows, int(made.inputs.at[row, name]))
        found.append(Reason(words[name], value, typical, float(np.exp(push))))
    return found


def _phase(rows: Rows, place: int) -> str:
    clock = rows.log.clock
    names = {"day": calendar.day_name, "month": calendar.month_name}
    return names[clock.period][place] if clock.dated and clock.period in names else str(place)


def _shown(value: object, meaning: str) -> str:
    if pd.isna(value):
        return "unknown"
    if not isinstance(value, Real):
        return str(value)[:40]
    is_share = meaning.startswith("The share") and 0 <= float(value) <= 1
    return f"{value:.0%}" if is_share else plain(float(f"{value:.3g}"))

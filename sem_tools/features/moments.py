"""Finds when and where rows happened: dates, their parts, times of day and coordinates."""

import re
from collections import defaultdict

import pandas as pd

from sem_tools.blocks import clock_minutes, month_number, number
from sem_tools.features.values import Values
from sem_tools.programs.key_templates import Moment
from sem_tools.tables.columns import words_of
from sem_tools.tables.frames import thinned

PART_NAMES = {
    "day": r"day ?of ?(the )?month|\bday\b|\bdom\b",
    "month": r"month|\b(mo|mon|mnth)\b",
    "year": r"year|\byr\b",
    "hour": r"\b(hour|hr)\b",
}
PART_RANGES = {"day": (1, 31), "year": (1800, 2200), "hour": (0, 24)}
COUNTER_NAME = (
    r"\b(time|timestamp|date|day|week|period|year|quarter|step|ts|t)( (index|number|no|id))?$"
)
PLACE_NAMES = (
    (r"\blat(itude)?\b", r"\b(lon|lng|long|longitude)\b"),
    (r"\b(northing|y)\b", r"\b(easting|x)\b"),
)
MIN_CLOCK_LEVELS, MIN_COUNTER_LEVELS = 30, 12
SAMPLED_CELLS = 2000


def find_clocks(values: Values) -> list[str]:
    """Columns of times of day. Among many plain numbers, some would end in 60 to 99."""

    def is_clock(name: str) -> bool:
        minutes = clock_minutes(_sample(values.X[name]))
        is_plain = values.kinds[name] == "number"
        least = MIN_CLOCK_LEVELS if is_plain and "time" not in words_of(name) else 3
        whole_hours = is_plain and not (minutes % 60).any() and "time" not in words_of(name)
        is_spread = minutes.nunique() >= least and minutes.median() > 240 and not whole_hours
        return bool(minutes.notna().mean() > 0.99 and not (minutes % 1).any() and is_spread)

    names = (name for name, kind in values.kinds.items() if kind != "date")
    large = (n for n in names if n not in values.numbers or (values.numbers[n] > 400).any())
    return [name for name in large if values.levels(name) > 2 and is_clock(name)]


def find_dates(values: Values) -> list[Moment]:
    """Columns of dates, then dates whose parts share the rest of their names."""
    dates = [Moment(column=name) for name, kind in values.kinds.items() if kind == "date"]
    parts = _parts(values)
    for found in parts.values():
        if "month" in found and {"year", "day"} & set(found):
            dates.append(Moment(**{p: found[p] for p in ("year", "month", "day") if p in found}))
    return dates


def find_moments(values: Values) -> list[Moment]:
    """The axes along which rows can be near in time, as fine as the table allows."""
    dates, clocks = find_dates(values), find_clocks(values)
    if not dates:
        counters = (name for name in values.numbers if re.search(COUNTER_NAME, words_of(name)))
        many = (name for name in counters if values.levels(name) >= MIN_COUNTER_LEVELS)
        return [Moment(column=name) for name in many if name not in clocks]
    first, hours = dates[0], [f["hour"] for f in _parts(values).values() if "hour" in f]
    if first.day or (first.column and not values.X[first.column].dt.hour.any()):
        finer = [{"clock": name} for name in clocks[:2]] or [{"hour": name} for name in hours[:1]]
        return [*(first.model_copy(update=time) for time in finer or [{}]), *dates[1:]]
    return dates


def find_places(values: Values) -> list[tuple[str, str]]:
    """Pairs of a latitude and a longitude, or of a y and an x."""
    found = []
    for patterns in PLACE_NAMES:
        north, east = (
            {re.sub(p, "", words_of(n)): n for n in values.numbers if re.search(p, words_of(n))}
            for p in patterns
        )
        found += [(name, east[stem]) for stem, name in north.items() if stem in east]
    return found


def _parts(values: Values) -> dict[str, dict[str, str]]:
    parts: dict[str, dict[str, str]] = defaultdict(dict)
    for name, kind in values.kinds.items():
        words = words_of(name)
        part = next((p for p, pattern in PART_NAMES.items() if re.search(pattern, words)), None)
        if part and kind != "date" and "week" not in words and _fits(part, values.X[name]):
            parts[re.sub(PART_NAMES[part], "", words).strip()].setdefault(part, name)
    return parts


def _fits(part: str, column: pd.Series) -> bool:
    cells = _sample(column)
    fits = (
        month_number(cells).notna()
        if part == "month"
        else number(cells).between(*PART_RANGES[part])
    )
    return bool(fits.mean() > 0.99)


def _sample(column: pd.Series) -> pd.Series:
    return thinned(column, SAMPLED_CELLS).dropna()

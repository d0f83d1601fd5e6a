"""Checks a raw log against what the user said of it, and puts it on a grid of periods."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sem_graphs.surges.clock import Clock, seconds_of, unit_of
from sem_graphs.surges.usage import MAX_OTHER_RESOURCES, Usage
from sem_tools.errors import InputError
from sem_tools.tables import ReadOptions, Table, find_column, kind_of, listed

MAX_CELLS = 1_000_000
ROLES = ("entity", "time", "quantity", "end", "duration", "region")


@dataclass(frozen=True)
class Log:
    """The arrays have an entry for each record; starts and ends are positions on the clock."""

    table: Table
    usage: Usage
    clock: Clock
    periods: int
    """How many periods are over. The next is the one to warn of."""
    keys: pd.DataFrame
    """The entity, and any region, of each series."""
    kept: np.ndarray
    """The mask of the table's rows that are records."""
    series: np.ndarray
    start: np.ndarray
    end: np.ndarray
    demand: np.ndarray
    others: dict[str, np.ndarray]
    notes: list[str]


def read_log(table: Table, usage: Usage, options: ReadOptions) -> Log:
    frame, notes = table.frame, list(table.record.notes)
    usage = _completed(frame, usage)
    start, end, dated = _times(frame, usage, options, notes)
    roles = {"entity": usage.entity, "region": usage.region}
    keys = pd.DataFrame({role: as_names(frame[name]) for role, name in roles.items() if name})
    demand = _amounts(frame[usage.quantity]) if usage.quantity else np.ones(len(frame))
    keep = keys["entity"].notna().to_numpy() & ~np.isnan(demand)
    keep &= ~np.isnan(start) | bool(usage.end)
    if np.isnan(start[keep]).all():
        raise InputError("No row has an entity, a time and a quantity; check the columns named.")
    if not keep.all():
        notes.append(f"{(~keep).sum():,} rows with no entity, time or quantity are left out.")
    start, end, keys = start[keep], end[keep], keys[keep].fillna("")
    clock, periods = _calendar(start, end, dated, usage, options, notes)
    series, distinct = pd.MultiIndex.from_frame(keys).factorize(sort=True)
    if len(distinct) * periods > MAX_CELLS:
        raise InputError(
            f"{len(distinct):,} series over {periods:,} {usage.period}s make more than "
            f"{MAX_CELLS:,} rows; use a longer `period`, a shorter log or a coarser `entity`."
        )
    if usage.kind == "readings" and keys.assign(at=start).duplicated().any():
        notes.append("Readings of one entity at one time are added up; `region` keeps them apart.")
    if not usage.also and (spare := _spare_numbers(frame, usage)):
        notes.append(f"Unused: {listed(spare)}. Name any other resources among them in `also`.")
    return Log(
        table,
        usage,
        clock,
        periods,
        distinct.to_frame(index=False, name=list(keys)),
        keep,
        series,
        clock.positions(np.nan_to_num(start, nan=-np.inf)),
        clock.positions(np.nan_to_num(end, nan=np.inf)),
        demand[keep],
        {name: _amounts(frame[name])[keep] for name in usage.also or ()},
        notes,
    )


def as_names(column: pd.Series) -> pd.Series:
    """Ids as text, so that 7, 7.0 and " 7" are one."""
    names = column.astype("str").str.strip()
    names = names.str.removesuffix(".0") if kind_of(column) == "number" else names
    return names.mask(names == "")


def _completed(frame: pd.DataFrame, usage: Usage) -> Usage:
    """`usage` with exact names, and with its kind and other resources settled."""
    exact = {role: find_column(name, frame) for role in ROLES if (name := getattr(usage, role))}
    if len(set(exact.values())) < len(exact):
        raise InputError(f"{listed(exact)} must be different columns.")
    held = bool(usage.end or usage.duration)
    if usage.end and usage.duration:
        raise InputError("Name `end` or `duration`, not both.")
    if (usage.kind == "held") != held and (usage.kind or not held):
        raise InputError("`end` or `duration` goes with the kind 'held', and with no other.")
    if not (usage.kind or held):
        raise InputError(
            "Say what a row is. Name `end` or `duration` if it holds something for a time; else "
            "set `kind` to 'events' (quantities add up) or 'readings' (each is the level then)."
        )
    if usage.kind == "readings" and not usage.quantity:
        raise InputError("Name the column that was read in `quantity`.")
    unit = unit_of(frame[exact["time"]], usage.time_unit)
    usage = usage.model_copy(update={**exact, "kind": usage.kind or "held", "time_unit": unit})
    also = [find_column(name, frame) for name in usage.also or ()]
    if taken := [name for name in also if name in exact.values()]:
        raise InputError(f"{taken[0]!r} has another role already; take it out of `also`.")
    # Beside a job or an event, a number such as its cost may be known only when it ends.
    if usage.also is None and usage.kind == "readings":
        also = [n for n in _spare_numbers(frame, usage) if not (frame[n] < 0).any()]
    return usage.model_copy(update={"also": list(dict.fromkeys(also))[:MAX_OTHER_RESOURCES]})


def _spare_numbers(frame: pd.DataFrame, usage: Usage) -> list[str]:
    named = {getattr(usage, role) for role in ROLES}
    return [name for name in frame.select_dtypes("number", "timedelta") if name not in named]


def _amounts(column: pd.Series) -> np.ndarray:
    amounts = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    bad = column.notna().to_numpy() & ~(np.isfinite(amounts) & (amounts >= 0))
    if bad.any() or kind_of(column) == "date":
        raise InputError(
            f"{column.name!r} must hold numbers of 0 or more; mend data row {bad.argmax() + 1}."
        )
    return amounts


def _times(
    frame: pd.DataFrame, usage: Usage, options: ReadOptions, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, bool]:
    unit = usage.time_unit or "seconds"
    start, dated = seconds_of(frame[usage.time], unit, options)
    end, units = np.full(len(frame), np.nan), {} if dated else {usage.time: unit}
    if usage.end:
        end, end_dated = seconds_of(frame[usage.end], unit, options)
        if end_dated != dated and not (np.isnan(end).all() or np.isnan(start).all()):
            raise InputError(
                f"{usage.time!r} and {usage.end!r} must both be dates or both be numbers; "
                "for a length of time, use `duration`."
            )
    if usage.duration:
        units[usage.duration] = unit_of(frame[usage.duration], usage.duration_unit)
        length, is_date = seconds_of(frame[usage.duration], units[usage.duration], options)
        if is_date:
            raise InputError(f"{usage.duration!r} holds dates; name it as `end`.")
        end = start + length
    if (backwards := end < start).any():
        raise InputError(
            f"Data row {backwards.argmax() + 1} ends before it starts; mend it, or leave its "
            "end empty if it is still held."
        )
    if usage.end and (np.isnan(start).any() or np.isnan(end).any()):
        notes.append("An empty start is read as before the log, and an empty end as still held.")
    notes += [f"{n!r} is read as {u}." for n, u in units.items() if kind_of(frame[n]) == "number"]
    return start, end, dated


def _calendar(
    start: np.ndarray,
    end: np.ndarray,
    dated: bool,
    usage: Usage,
    options: ReadOptions,
    notes: list[str],
) -> tuple[Clock, int]:
    """The log's clock, and how many of its periods are over."""
    start, end = start[~np.isnan(start)], end[~np.isnan(end)]
    first, last = min(start.min(), end.min(initial=np.inf)), start.max()
    if usage.until is not None:
        until = _moment(usage, dated, options)
        clock = Clock.covering(first, max(first, until), usage.period, dated)
        return clock, len(clock.edges) - 3
    clock = Clock.covering(first, last, usage.period, dated)
    # Ends that run on past the last start were planned or filled in later, and date nothing.
    observed = usage.end and end.max(initial=first) < clock.edges[-2]
    periods = clock.finished(np.r_[start, end] if observed else start)
    if last >= clock.edges[periods]:
        notes.append(
            f"The log stops within {clock.names()[periods]}, so that {usage.period} has no label "
            "and is the one warned of. If the log is complete to a later time, set `until`."
        )
    return clock, periods


def _moment(usage: Usage, dated: bool, options: ReadOptions) -> float:
    given = pd.Series([usage.until], name="until")
    number = pd.to_numeric(given, errors="coerce")
    unit = usage.time_unit or "seconds"
    (seconds,), is_date = seconds_of(given if number.hasnans else number, unit, options)
    if is_date != dated or not np.isfinite(seconds):
        raise InputError(
            f"`until` must be a {'date' if dated else 'number'}, like the log's times."
        )
    return float(seconds)

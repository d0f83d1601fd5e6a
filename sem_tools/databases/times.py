"""Decides when each table's rows became known. Where that is unclear, it takes the later time."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import on_one_scale
from sem_tools.blocks.timelines import KeyIndex
from sem_tools.errors import InputError
from sem_tools.problem import ROWS, Correction
from sem_tools.tables.columns import find_column, listed, words_of
from sem_tools.tables.frames import thinned

WELL_FILLED = 0.5
LATER_SHARE = 0.02
SAMPLED_ROWS = 200_000
TIME_WORDS = {
    "time",
    "timestamp",
    "ts",
    "date",
    "day",
    "week",
    "month",
    "year",
    "period",
    "step",
    "at",
}


@dataclass
class Timing:
    time: str | None = None
    known_at: dict[str, str] = field(default_factory=dict)
    exclude: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_timings(
    frames: Mapping[str, pd.DataFrame],
    time: str | None,
    keys: Mapping[str, str],
    links: Mapping[str, Mapping[str, str]],
    corrections: Mapping[str, Correction],
) -> dict[str, Timing]:
    """`frames` and `links` have the labelled rows too, whose cut-offs are in `time`."""
    found, things = {ROWS: Timing(time)}, {}
    for name, frame in ((name, frame) for name, frame in frames.items() if name != ROWS):
        told, is_thing = (
            corrections.get(name, Correction()).time,
            _is_thing(name, frame, keys, links),
        )
        found[name] = Timing()
        if (
            time is None
            and told is None
            and not is_thing
            and _has_dates(frame)
            and _has_dates(frames[ROWS])
        ):
            raise InputError(
                f"{name!r} holds dated events. Name the rows' `time`, so that each row gets only earlier "
                "ones, or give the table the `time` '' in `corrections` if all of it is known."
            )
        if time is not None and told != "":
            chosen = [find_column(told, frame)] if told else []
            dates = _time_columns(name, frame, frames[ROWS][time], not (is_thing or chosen))
            ids = {*links[name], keys.get(name)}
            if is_thing and dates and not chosen:
                things[name] = dates
            else:
                found[name] = timing_of_events(
                    frame, [*dict.fromkeys(dates + chosen)], ids, *chosen
                )
    for name, dates in things.items():
        frame, key = frames[name], keys[name]
        index, entity = KeyIndex(frame, [key]), links[name].get(key, name)
        seen, asked = np.full((2, len(frame) + 1), np.nan)
        for other, when in ((other, timing.time) for other, timing in found.items() if timing.time):
            for link in (
                column for column, to in links[other].items() if to == entity and other != name
            ):
                firsts = frames[other].groupby(link, as_index=False, observed=True)[when].min()
                np.fmin.at(
                    asked if other == ROWS else seen,
                    index.find(firsts, [link]),
                    on_one_scale(firsts[when])[0],
                )
        found[name] = _timing_of_things(frame, dates, key, seen[index.codes], asked[index.codes])
    del found[ROWS]
    for name, timing in found.items():
        correction = corrections.get(name, Correction())
        if correction.known_at is not None:
            timing.known_at, timing.notes = dict(correction.known_at), []
        if correction.exclude is not None:
            timing.exclude = [find_column(column, frames[name]) for column in correction.exclude]
            timing.notes = []
    return found


def _is_thing(
    name: str, frame: pd.DataFrame, keys: Mapping[str, str], links: Mapping[str, Mapping[str, str]]
) -> bool:
    """Customers are things. Orders are events, though items link to them: they belong to customers."""
    if name not in keys:
        return False
    if keys[name] in links[name] or name in links[ROWS].values():
        return True
    return any(name in each.values() for each in links.values()) and not (
        links[name] and _has_dates(frame)
    )


def _has_dates(frame: pd.DataFrame) -> bool:
    return any(dtype.kind == "M" for dtype in frame.dtypes)


def _time_columns(name: str, frame: pd.DataFrame, clock: pd.Series, is_events: bool) -> list[str]:
    """The columns that can be compared with the rows' own time."""
    dates = [
        column for column, cells in frame.items() if cells.dtype.kind == "M" and cells.notna().any()
    ]
    named = [c for c in frame.select_dtypes("number") if TIME_WORDS & set(words_of(c).split()[-1:])]
    if clock.dtype.kind != "M":
        low, high = clock.min(), clock.max()
        dates = [c for c in named if frame[c].max() >= low and frame[c].min() <= high]
    unread = [
        c
        for c in frame
        if is_events
        and not dates
        and words_of(c).split()[-1:]
        in (["time"], ["timestamp"], ["ts"], ["date"], ["at"], ["datetime"])
    ]
    if unread := [
        c
        for c in unread
        if frame[c].nunique() > 7 and (frame[c].dtype.kind not in "iuf" or frame[c].median() > 1e7)
    ]:
        raise InputError(
            f"{listed(unread)} in {name!r} seems to say when its rows happened, but cannot be compared "
            f"with {clock.name!r}. Give both one type, or give the table the `time` '' in `corrections` if "
            "all of it is known at every cut-off."
        )
    return dates


def timing_of_events(
    frame: pd.DataFrame, dates: list[str], ids: Container[str | None], time: str | None = None
) -> Timing:
    """A row appears at its first date. The rest of it may be filled in until its last."""
    frame = thinned(frame, SAMPLED_ROWS)
    times = pd.DataFrame({name: on_one_scale(frame[name])[0] for name in dates})
    filled = sorted(
        times.columns[times.notna().mean() >= WELL_FILLED], key=lambda name: times[name].mean()
    )
    if not (filled := filled or list(times.count().nlargest(1).index)):
        return Timing()
    # Such as a date of birth, which says nothing of when the row was written.
    recent = [name for name in filled if times[name].median() >= times[filled[-1]].quantile(0.01)]
    found = Timing(time := time or recent[0])
    later = [name for name in dates if name != time and (times[name] > times[time]).mean() > 0]
    last = next((name for name in reversed(filled) if name in later), None)
    for name in (column for column in frame if column != time and column not in ids):
        telling = (when for when in later if _tells_of(frame[name], frame[when]))
        if when := name if name in later else next(telling, last):
            found.known_at[name] = when
    if waiting := [name for name in found.known_at if name not in later]:
        whens = listed(dict.fromkeys(found.known_at[name] for name in waiting), "or")
        found.notes.append(f"{listed(waiting)} may be filled in later, so they count from {whens}")
    return found


def _timing_of_things(
    frame: pd.DataFrame, dates: list[str], key: str, first_seen: np.ndarray, first_asked: np.ndarray
) -> Timing:
    """For a table with a row for each thing, given when other tables and the rows first name each."""
    found, times = Timing(), {name: on_one_scale(frame[name])[0] for name in dates}
    day = on_one_scale(frame[dates[0]])[1]
    seen = np.where(np.isnan(first_seen), first_asked, first_seen)
    is_named = ~np.isnan(seen)
    late = [
        n
        for n in dates
        if is_named.any() and (times[n] > seen + day)[is_named].mean() > LATER_SHARE
    ]
    if late:
        is_rewritten = any(frame[name].notna().mean() > 0.9 for name in late)
        telling = (
            c for c in frame if c != key and any(_tells_of(frame[c], frame[n]) for n in late)
        )
        changing = (
            frame.select_dtypes("number").columns.drop(key, errors="ignore") if is_rewritten else ()
        )
        found.exclude = list(dict.fromkeys([*late, *telling, *changing]))
        found.notes.append(
            f"{listed(found.exclude)} may tell of what happened after a cut-off, so they are left out"
        )
    begins = [
        name for name in dates if name not in found.exclude and frame[name].notna().mean() > 0.9
    ]
    if begins:
        newest = max(begins, key=lambda name: np.nanmean(times[name]))
        if (times[newest] >= first_asked).any():
            found.time = newest
    return found


def _tells_of(cells: pd.Series, date: pd.Series) -> bool:
    """Whether a column gives away that `date` was ever filled, as a status does."""
    is_filled = date.notna()
    if not 0.005 < is_filled.mean() < 0.995:
        return False
    levels = cells.isna() if cells.nunique() > 30 else cells.astype("str").fillna("")
    left = is_filled - is_filled.groupby(levels).transform("mean")
    return bool(left.var() < 0.5 * is_filled.var())

"""Every summary of a path's rows that is worth a try: windows, filters, shares and trends."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks import Past
from sem_tools.blocks.arithmetic import on_one_scale
from sem_tools.blocks.timelines import Through
from sem_tools.evaluation.entities import is_named_like_id
from sem_tools.features.paths import Links
from sem_tools.programs.history_templates import Column, Path, Span, Summary

ROUND_DAYS = [minutes / 1440 for minutes in (5, 15, 60, 180, 360, 720)]
ROUND_DAYS += [1, 3, 7, 14, 28, 56, 90, 180, 365, 730, 1095, 1825]
WINDOWS = 5
LASTS = (1, 3, 10, 30)
MAX_NUMBERS, MAX_CATEGORIES, MAX_COUNTED, FILTERED_LEVELS = 12, 6, 3, 4
MAX_LOOKUP_LEVELS = 200
MAX_LINKED = 4
SCANNED_TIMES = 300
SAMPLED_EVENTS = 20_000
CROWDED_TIMES = 2000
"""With more distinct times for a key, every feature gets a window, or its SQL would join them all."""


@dataclass
class _Columns:
    numbers: dict[Any, pd.Series] = field(default_factory=dict)
    categories: dict[Any, pd.Series] = field(default_factory=dict)
    dates: list[Any] = field(default_factory=list)
    counted: list[Any] = field(default_factory=list)


def summaries(
    links: Links, path: Path, past: Past, until: float, names_values: bool
) -> list[Summary]:
    """`past` is the path's for some rows. No cell from `until` on is read, and with `names_values`
    off no feature holds one.
    """
    found, known_at = [], links.sides[path.table].known_at
    spans, ways = (
        _Spans(past, is_dated=bool(path.time)),
        sum(p.table == path.table for p in links.paths),
    )
    room = 0 if len(path.on) > 1 and ways > 1 else MAX_LINKED // max(ways, 1)
    for statistic, column, where, span, against in _wanted(
        _columns(links, path, until), path, past, spans, room
    ):
        if where and where[1] != "is" and not names_values:
            continue
        read = [column, where and where[0]]
        later = dict.fromkeys(known_at[name] for name in read if name in known_at)
        own = path.model_copy(update={"time": (*path.time, *later)}) if later else path
        fields = {"column": column, "where": where, "span": span, "against": against}
        found.append(Summary.model_construct(path=own, statistic=statistic, **fields))
    return found


class _Spans:
    def __init__(self, past: Past, is_dated: bool) -> None:
        in_days = past.unit != 1 or not is_dated
        self.all = Span(in_days=in_days)
        self.calendar, self.lasts = [self.all], list[Span]()
        if not is_dated or not (times := past.times()).any():
            return
        gaps, ages = past.since_last(), past.since_first()
        # A window that reaches past the history's start mostly measures where that start lies.
        longest = np.nanquantile(ages, 0.6)
        shortest = min(max(np.nanquantile(gaps, 0.5), longest / 2000), longest / 2)
        wanted = np.geomspace(2 * shortest, longest, WINDOWS)
        lengths = [
            min(ROUND_DAYS, key=lambda days: abs(np.log(days / each)))
            if in_days
            else float(f"{each:.1g}")
            for each in wanted
        ]
        self.calendar = [Span(days=days, in_days=in_days) for days in dict.fromkeys(lengths)]
        if np.median(times) > CROWDED_TIMES:
            self.calendar = self.calendar[:-1] or self.calendar
            self.all = self.calendar[len(self.calendar) // 2]
        else:
            self.calendar.append(self.all)
        lasts = (n for n in LASTS if n == 1 or n < np.quantile(times, 0.8))
        self.lasts = [self.all.model_copy(update={"last": n}) for n in lasts]

    @property
    def few(self) -> list[Span]:
        return list(dict.fromkeys([*self.calendar[::2], *self.lasts[2:3]]))

    @property
    def trends(self) -> list[tuple[Span, Span]]:
        return list(zip(self.calendar, self.calendar[2:], strict=False))


def _wanted(
    columns: _Columns, path: Path, past: Past, spans: _Spans, room: int
) -> Iterator[tuple[Any, ...]]:
    """Each statistic with its column, filter, span, and the span that it is compared with."""
    always, every = spans.all, [*spans.calendar, *spans.lasts]
    if path.at:
        yield from (
            ("since", name, None, Span(in_days=always.in_days), None) for name in columns.dates
        )
    if path.is_lookup or path.time:
        texts = [
            n for n, cells in columns.categories.items() if cells.nunique() <= MAX_LOOKUP_LEVELS
        ]
        texts = [name for name in texts if columns.categories[name].dtype.kind == "O"]
        latest = (
            [*columns.numbers, *texts]
            if path.is_lookup
            else [n for n in texts if not isinstance(n, Through)][:MAX_CATEGORIES]
        )
        yield from (("latest", name, None, always, None) for name in latest)
    if path.time:
        yield "since_last", None, None, always, None
    if path.is_lookup:
        return
    if path.time and not always.days:
        yield "since_first", None, None, always, None
    has_baskets = past.count().sum() > 1.2 * past.times().sum()
    for statistic in ("count", "times") if has_baskets and path.time else ("count",):
        yield from ((statistic, None, None, span, None) for span in spans.calendar)
        yield from ((statistic, None, None, *pair) for pair in spans.trends)
    for name in columns.counted[: MAX_COUNTED if room else 0]:
        yield from (("distinct", name, None, span, None) for span in spans.calendar[::2])
    numbers = dict(
        [n for n in columns.numbers.items() if not isinstance(n[0], Through)][:MAX_NUMBERS]
    )
    short = [
        span
        for span in spans.few
        if past.times(days=span.days, last=span.last).mean() < SCANNED_TIMES
    ]
    for name, cells in numbers.items():
        yield from (("mean", name, None, span, None) for span in every)
        yield from (
            ("sum", name, None, span, None) for span in (every if has_baskets else spans.calendar)
        )
        for statistic in ("min", "max", "std"):
            yield from ((statistic, name, None, span, None) for span in short)
        yield from (("mean", name, None, *pair) for pair in spans.trends[::2])
        yield from (("sum", name, None, *pair) for pair in spans.trends[1::2])
        for where in _thresholds(name, cells):
            yield from (("share", None, where, span, None) for span in every if span.last != 1)
    # A path that is one of many gets less of what lies a link further on.
    for name in [name for name in columns.numbers if isinstance(name, Through)][:room]:
        yield from (("mean", name, None, span, None) for span in spans.few[-2:])
    amount = max(numbers, key=lambda name: numbers[name].nunique(), default=None)
    linked = [name for name in columns.categories if isinstance(name, Through)]
    linked = sorted(linked, key=lambda name: abs(np.log(columns.categories[name].nunique() / 12)))
    own = [name for name in columns.categories if not isinstance(name, Through)]
    for name in [*own[:MAX_CATEGORIES], *linked[:room]]:
        shares = columns.categories[name].value_counts(normalize=True)
        for value in shares[shares > 0.02].index[: min(FILTERED_LEVELS, len(shares) - 1)].tolist():
            where = (name, "==", value)
            yield from (
                ("share", None, where, span, None) for span in [*spans.few, *spans.lasts[3:]]
            )
            yield from (("count", None, where, span, None) for span in spans.calendar[::2])
            if path.time:
                yield "since_last", None, where, always, None
            if amount is not None:
                yield "sum", amount, where, spans.calendar[len(spans.calendar) // 2], None


def _thresholds(name: Column, cells: pd.Series) -> Iterator[tuple[Any, ...]]:
    if 0.02 < cells.isna().mean() < 0.98:
        yield name, "is", None
    if (values := cells.dropna().astype(float)).nunique() > 2:
        for cut in dict.fromkeys(float(f"{q:.2g}") for q in values.quantile([0.15, 0.5, 0.8])):
            if 0.02 < (values > cut).mean() < 0.98:
                yield name, ">", cut


def _columns(links: Links, path: Path, until: float) -> _Columns:
    tables, side, found = links.data.tables, links.sides[path.table], _Columns()
    frame, ids = tables[path.table], links.ids(path.table)
    rows = np.arange(0, len(frame), 1 + len(frame) // (2 * SAMPLED_EVENTS))
    if side.time:
        rows = rows[on_one_scale(frame[side.time].iloc[rows])[0] < until]
    skipped = {side.time, side.key, *side.known_at.values(), *(other for _, other in path.on)}
    own: list[Any] = [name for name in frame if name not in skipped]
    for name in [*own, *links.parent_columns(path)]:
        if isinstance(name, Through):
            parent = tables[name.table][name.column].reset_index(drop=True)
            cells = parent.reindex(tables.parents(path.table, name)[rows])
        else:
            cells = frame[name].iloc[rows]
        if (levels := cells.nunique()) + cells.hasnans < 2 or cells.dtype.kind == "m":
            continue
        is_id = (
            name in ids
            or is_named_like_id(str(cells.name))
            or str(cells.name).lower().endswith("code")
        )
        if cells.dtype.kind == "M":
            found.dates += [name] if path.is_lookup else []
        elif cells.dtype.kind in "iuf" and not is_id:
            found.numbers[name] = cells
        elif levels < len(cells) / 3 or (path.is_lookup and levels < len(cells)):
            found.counted += [name] if levels > 2 else []
            if name not in ids:
                found.categories[name] = cells.astype("str") if cells.dtype == "category" else cells
    return found

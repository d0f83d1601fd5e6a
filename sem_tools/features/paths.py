"""The ways from a row to the rows of other tables, over one link or two."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import combinations

from sem_tools.blocks.timelines import Through
from sem_tools.evaluation.dataset import Dataset
from sem_tools.programs.history_templates import Path
from sem_tools.tables.frames import thinned

MAX_PATHS = 40
MAX_PAIRS = 4
MIN_PAIR_EVENTS = 20


class Links:
    def __init__(self, data: Dataset) -> None:
        self.data, self.sides = data, data.problem.side_tables

    def ids(self, table: str) -> dict[str, str]:
        """The columns that name something, each with what it names."""
        side = self.sides[table]
        return {**({side.key: table} if side.key else {}), **side.links}

    @cached_property
    def paths(self) -> list[Path]:
        direct = list(self._direct())
        return [*direct, *self._second(direct)][:MAX_PATHS]

    def path(self, table: str, on: Mapping[str, str], via: Path | None = None) -> Path:
        side, at, frame = self.sides[table], self.data.problem.time, self.data.tables[table]
        # A date with no time of day says only that something happened in the course of that day.
        whole_days = bool(side.time and at) and self._has_whole_days(table)
        is_lookup = bool(on) and (
            side.key in on.values()
            or (not side.time and not frame.duplicated(list(on.values())).any())
        )
        return Path(
            table=table,
            on=tuple(on.items()),
            at=at,
            time=(side.time,) if side.time else (),
            whole_days=whole_days,
            via=via,
            is_lookup=is_lookup,
        )

    def parent_columns(self, path: Path) -> Iterator[Through]:
        """The columns that describe what a path's rows link to, such as a purchase's department."""
        keys = [other for _, other in path.on]
        for link, parent in self.sides[path.table].links.items():
            side = self.sides.get(parent)
            if side and side.key and not side.time and link not in keys and not path.is_lookup:
                names = (name for name in self.data.tables[parent] if name not in self.ids(parent))
                yield from (Through(link, parent, side.key, name) for name in names)

    def _has_whole_days(self, table: str) -> bool:
        events, rows = (
            self.data.tables[table][self.sides[table].time],
            self.data.X[self.data.problem.time],
        )
        if events.dtype.kind != "M" or events.dt.tz is not None:
            return False
        some = thinned(events, 10_000).dropna()
        return bool((some.dt.normalize() == some).all() and (rows.dt.normalize() != rows).any())

    def _direct(self) -> Iterator[Path]:
        own = {name: to for name, to in self.data.problem.links.items() if name in self.data.X}
        pairs = []
        for table, side in self.sides.items():
            shared = [
                (a, b) for a, to in own.items() for b, its in self.ids(table).items() if its == to
            ]
            keyed = [pair for pair in shared if pair[1] == side.key]
            if side.on:
                yield self.path(table, side.on)
            yield from (
                self.path(table, dict([pair])) for pair in shared if dict([pair]) != side.on
            )
            if not keyed:
                pairs += [
                    (table, dict(two))
                    for two in combinations(shared, 2)
                    if len(dict(two)) == 2 == len(set(dict(two).values()))
                ]
            if side.time and not (side.on or self.ids(table)) and own:
                yield self.path(table, {})
        sizes = [len(self.data.X[list(on)].drop_duplicates()) for _, on in pairs]
        for size, (table, on) in sorted(zip(sizes, pairs, strict=True), key=lambda p: p[0])[
            :MAX_PAIRS
        ]:
            if len(self.data.tables[table]) > MIN_PAIR_EVENTS * size or len(pairs) == 1:
                yield self.path(table, on)

    def _second(self, direct: list[Path]) -> Iterator[Path]:
        """From what a row's own rows link to, such as a driver's current team."""
        reached = {self.data.problem.links.get(own) for path in direct for own, _ in path.on}
        singles = (path for path in direct if len(path.on) == 1)
        for first in sorted(
            singles, key=lambda p: (not p.is_lookup, -len(self.data.tables[p.table]))
        ):
            for link, to in self.sides[first.table].links.items():
                is_event = to in self.sides and self.sides[to].time and not first.is_lookup
                if to in reached or is_event or not self._is_steady(first, link):
                    continue
                reached.add(to)
                for table in self.sides:
                    found = (name for name, its in self.ids(table).items() if its == to)
                    yield from (self.path(table, {link: name}, first) for name in found)

    def _is_steady(self, path: Path, link: str) -> bool:
        """Whether a key's latest link says much about its next."""
        if path.is_lookup:
            return True
        frame, key = self.data.tables[path.table][-20_000:], path.on[0][1]
        frame = frame.sort_values(list(path.time)) if path.time else frame
        earlier = frame.groupby(key)[link].shift()
        return bool(path.time) and (earlier == frame[link])[earlier.notna()].mean() > 0.5

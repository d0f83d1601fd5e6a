"""A database as side tables: read, linked and timed, with the user's corrections."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from sem_tools.blocks.timelines import inherited
from sem_tools.databases import sources
from sem_tools.databases.dates import checked_zone, counts_from_next_day, units_of_times
from sem_tools.databases.links import find_key, find_links
from sem_tools.databases.times import find_timings
from sem_tools.errors import InputError, parse_arguments
from sem_tools.problem import ROWS, Correction, SideTable
from sem_tools.programs.conversions import dates_from_numbers, in_other_kind, is_zoned
from sem_tools.programs.inferring import text_date_formats
from sem_tools.tables.columns import find_column, listed, words_of
from sem_tools.tables.frames import with_dates
from sem_tools.tables.limits import check_database
from sem_tools.tables.reading import KNOWN
from sem_tools.tables.table import Table, table_id
from sem_tools.urls import POSTGRES_URL, without_password


@dataclass
class Database:
    """`take_in` reads a file or a frame, and `resolve` says where a path leads."""

    tables: dict[str, Table]
    declared: sources.Contents
    corrections: dict[str, Correction]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def open(
        cls,
        source: Any,
        told: Any,
        take_in: Callable[[Any], Table],
        resolve: Callable[[Any], Path],
    ) -> "Database":
        declared, given = _contents(source, resolve)
        check_database(len(given))
        if not isinstance(told := told or {}, Mapping):
            raise InputError("`corrections` must have a dict for each table's name.")
        if unknown := [name for name in told if name not in given and name != ROWS]:
            raise InputError(
                f"The database has no table {listed(unknown)}; it has {listed(given, most=30)}."
            )
        corrections = {name: parse_arguments(Correction, each) for name, each in told.items()}
        if ROWS in given:
            raise InputError(f"The labelled rows go by the name {ROWS!r}; give that table another.")
        wanted = {n: each for n, each in given.items() if corrections.get(n, Correction()).use}
        read = {str(name): _table(str(name), each, take_in) for name, each in wanted.items()}
        if not (tables := {name: table for name, table in read.items() if table}):
            raise InputError("The database has no table with rows.")
        empty = [name for name in read if name not in tables]
        return cls(
            tables, declared, corrections, [f"Left out as empty: {listed(empty)}."] if empty else []
        )

    def align_times(self, clock: pd.Series | None, horizon: float | None) -> None:
        """Make every time comparable with the rows' dates in `clock`, or else with each other."""
        for name, table in self.tables.items():
            for column, unit in (units := units_of_times(table.frame)).items():
                self._convert(name, dates_from_numbers(table.frame[column], unit), unit=unit)
            if units:
                self.notes.append(f"In {name!r}, the numbers in {listed(units)} are read as dates.")
        kinds = {
            (name, column): is_zoned(cells)
            for name, table in self.tables.items()
            for column, cells in table.frame.items()
            if cells.dtype.kind == "M"
        }
        wanted = all(kinds.values()) if clock is None else is_zoned(clock)
        if not (odd := [place for place, kind in kinds.items() if kind != wanted]):
            return
        names = listed([".".join(place) for place in odd])
        zone = checked_zone(self.corrections.get(ROWS, Correction()).zone, horizon, names)
        for name, column in odd:
            cells = self.tables[name].frame[column]
            next_day = counts_from_next_day(cells, zone, clock)
            self._convert(name, in_other_kind(cells, zone, next_day), zone=zone, next_day=next_day)
        self.notes.append(
            f"Times with no zone are taken to be in {zone}, and {names} "
            f"{'get that zone' if wanted else 'are converted to such times'}."
        )

    def _convert(self, name: str, cells: pd.Series, **how: object) -> None:
        """Put in a column, and record `how`, so that an export can do the same to fresh tables."""
        table = _changed(self.tables[name], self.tables[name].frame.assign(**{cells.name: cells}))
        known = table.record.conversions
        table.record.conversions = known | {cells.name: known.get(cells.name, {}) | how}
        self.tables[name] = table

    def linked(
        self, rows: pd.DataFrame | None = None
    ) -> tuple[dict[str, str], dict[tuple[str, str], str]]:
        """Each table's key; and by table and column, what is linked to."""
        frames = {name: table.frame for name, table in self.tables.items()}
        every = frames if rows is None else {**frames, ROWS: rows}
        found = {n: self.declared.keys.get(n) or find_key(n, f, every) for n, f in frames.items()}
        for name, correction in self.corrections.items():
            if correction.key is not None and name in frames:
                found[name] = correction.key and find_column(correction.key, frames[name])
                if correction.key and not frames[name][found[name]].is_unique:
                    raise InputError(
                        f"{found[name]!r} repeats in {name!r}, so it cannot be its key."
                    )
        keys = {name: key for name, key in found.items() if key}
        known = {
            place: to
            for place, to in self.declared.links.items()
            if place[0] in frames and to in keys
        }
        for name, correction in self.corrections.items():
            if name in every:
                known |= {
                    (name, find_column(c, every[name])): to for c, to in correction.links.items()
                }
        links = {
            place: to
            for place, to in find_links(every, keys, known).items()
            if to and to != place[0]
        }
        return keys, links

    def sides(
        self, rows: pd.DataFrame, target: str, time: str | None, keep: Callable[[Table], Table]
    ) -> tuple[dict[str, SideTable], dict[str, str]]:
        """The tables that links lead to from `rows`, and the rows' own links."""
        self._leave_out_labels(rows, target, time)
        keys, links = self.linked(rows.drop(columns=target))
        of = {n: {c: to for (t, c), to in links.items() if t == n} for n in (*self.tables, ROWS)}
        reached = _reached(of)
        if not reached:
            raise InputError(
                f"No column of the rows links to {listed(self.tables)}. Say which does, as in "
                f'corrections={{"{ROWS}": {{"links": {{"buyer": "customers"}}}}}}.'
            )
        frames = {name: table.frame for name, table in self.tables.items()}
        timings = find_timings({**frames, ROWS: rows}, time, keys, of, self.corrections)
        dated = {n: t.time for n, t in timings.items() if t.time and n in keys and of[n]}
        reached += [n for n in self.tables if not of[n] and n not in keys and timings[n].time]
        if apart := [name for name in self.tables if name not in reached]:
            self.notes.append(f"No link leads to {listed(apart)}.")
        sides = {}
        for name in sorted(reached):
            table, timing, inherits = self.tables[name], timings[name], None
            parents = [(link, to) for link, to in of[name].items() if to in dated]
            if (
                parents
                and not timing.time
                and self.corrections.get(name, Correction()).time is None
            ):
                link, parent = max(
                    parents, key=lambda pair: frames[pair[1]][dated[pair[1]]].median()
                )
                taken = [c for c in (dated[parent], *of[parent]) if c not in table.frame]
                frame = inherited(table.frame, link, frames[parent], keys[parent], taken)
                table, inherits = _changed(table, frame), (link, parent, keys[parent], tuple(taken))
                of[name] |= {c: to for c, to in of[parent].items() if c in taken}
                timing.time = dated[parent]
            if timing.time is None and target in table.frame and target not in timing.exclude:
                timing.exclude.append(target)
                timing.notes.append(f"{target!r} may be the label itself, so it is left out")
            self.notes += [f"In {name!r}, {note}." for note in timing.notes]
            sides[name] = SideTable(
                table=keep(table).id,
                key=keys.get(name),
                links={c: to for c, to in of[name].items() if c not in timing.exclude},
                time=timing.time or "",
                known_at={
                    c: when for c, when in timing.known_at.items() if c not in timing.exclude
                },
                exclude=timing.exclude,
                inherits=inherits,
            )
        return sides, of[ROWS]

    def _leave_out_labels(self, rows: pd.DataFrame, target: str, time: str | None) -> None:
        """A folder often holds the rows themselves, and those of other tasks."""
        for name, table in list(self.tables.items()):
            frame = table.frame
            is_alike = time in frame and len(set(frame) - set(rows)) <= 1
            is_asked = is_alike and words_of(str(time)).replace(" ", "").startswith("cutoff")
            is_labelled = set(frame) == set(rows) or is_asked or (is_alike and target in frame)
            if is_labelled and name not in self.corrections:
                del self.tables[name]
                self.notes.append(f"{name!r} seems to hold labelled rows, so it is left out.")


def _reached(of: Mapping[str, Mapping[str, str]]) -> list[str]:
    names, found = set(of[ROWS].values()), list[str]()
    while more := [n for n in of if n not in (ROWS, *found) and names & {n, *of[n].values()}]:
        found += more
        names |= {to for name in more for to in (name, *of[name].values())}
    return found


def _contents(
    source: Any, resolve: Callable[[Any], Path]
) -> tuple[sources.Contents, Mapping[str, Any]]:
    if isinstance(source, Mapping):
        return sources.Contents(), source
    if not isinstance(source, str | Path):
        raise InputError(
            "`database` must be a dict of frames, a folder, a SQLite or DuckDB file, or a PostgreSQL URL."
        )
    if found := POSTGRES_URL.match(str(source)):
        declared = sources.read_postgres(f"postgresql://{str(source)[found.end() :]}")
    elif "://" in str(source) or "password=" in str(source):
        raise InputError(
            f"{without_password(str(source))} is not a PostgreSQL URL, which starts with postgresql://."
        )
    elif (path := resolve(source)).is_dir():
        files = [
            f
            for f in sorted(path.iterdir())
            if f.name.lower().removesuffix(".gz").endswith(KNOWN)
            and not f.name.startswith((".", "~$"))
        ]
        files = [
            file
            for file in files
            if file.is_file() and file.suffix.lower() not in (".json", ".txt")
        ]
        names = [Path(file.name.removesuffix(".gz")).stem for file in files]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"{path} has two files for the table {twice[0]!r}; keep one.")
        return sources.Contents(), dict(zip(names, files, strict=True))
    elif path.is_file():
        declared = sources.read_file(path)
    else:
        raise InputError(f"There is no database at {path}.")
    return declared, declared.frames


def _table(name: str, source: Any, take_in: Callable[[Any], Table]) -> Table | None:
    """None if it has no rows."""
    try:
        return _with_dates(take_in(source), name) if getattr(source, "shape", [1])[0] else None
    except InputError as error:
        if re.search(r"has no rows( under its header)?\.$| is empty\.$", str(error)):
            return None
        raise InputError(f"In the table {name!r}: {error}") from error


def _with_dates(table: Table, name: str) -> Table:
    """Text that holds dates becomes dates, as in a file."""
    frame, record = table.frame, table.record.model_copy(update={"name": name})
    formats = text_date_formats(frame)
    table = replace(
        table, record=record.model_copy(update={"date_formats": record.date_formats | formats})
    )
    return _changed(table, with_dates(frame, formats)) if formats else table


def _changed(table: Table, frame: pd.DataFrame) -> Table:
    id = table_id(frame)
    return Table(table.record.model_copy(update={"id": id, "root": id, "source": None}), frame)

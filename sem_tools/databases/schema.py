"""A database as side tables: read, linked and timed, with the user's corrections."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import on_one_scale
from sem_tools.blocks.timelines import KeyIndex, inherited
from sem_tools.databases import sources
from sem_tools.databases.links import find_key, find_links
from sem_tools.databases.times import Timing, time_columns_of, timing_of_events, timing_of_things
from sem_tools.errors import InputError, parse_arguments
from sem_tools.problem import ROWS, Correction, SideTable
from sem_tools.programs.inferring import text_date_formats
from sem_tools.tables.columns import find_column, listed
from sem_tools.tables.frames import as_frame, parse_dates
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
        corrections = {name: parse_arguments(Correction, dict(each)) for name, each in told.items()}
        if ROWS in given:
            raise InputError(f"The labelled rows go by the name {ROWS!r}; give that table another.")
        wanted = (name for name in given if corrections.get(name, Correction()).use)
        filled = (
            name
            for name in wanted
            if isinstance(given[name], str | Path)
            or len(
                as_frame(given[name][:1])
                if hasattr(given[name], "shape")
                else as_frame(given[name])
            )
        )
        tables = {str(name): _with_dates(take_in(given[name]), str(name)) for name in filled}
        if not tables:
            raise InputError("The database has no table with rows.")
        return cls(tables, declared, corrections)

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
        timings = self._timings(rows, time, keys, of)
        reached += [n for n in self.tables if not of[n] and n not in keys and timings[n].time]
        if apart := [name for name in self.tables if name not in reached]:
            self.notes.append(f"No link leads to {listed(apart)}.")
        sides = {}
        for name in sorted(reached):
            table, timing, inherits = self.tables[name], timings[name], None
            parents = [
                (c, to) for c, to in of[name].items() if to in keys and timings[to].time and of[to]
            ]
            if (
                parents
                and timing.time is None
                and self.corrections.get(name, Correction()).time is None
            ):
                link, parent = max(parents, key=lambda pair: len(self.tables[pair[1]].frame))
                taken = [
                    c for c in (timings[parent].time, *of[parent]) if c and c not in table.frame
                ]
                frame = inherited(table.frame, link, self.tables[parent].frame, keys[parent], taken)
                table, inherits = _changed(table, frame), (link, parent, keys[parent], tuple(taken))
                of[name] |= {c: to for c, to in of[parent].items() if c in taken}
                timing.time = timings[parent].time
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
            has_cutoff = time in table.frame and len(set(table.frame) - set(rows)) <= 1
            is_copy = set(table.frame) == set(rows) or table.id == table_id(rows)
            is_task = (
                has_cutoff
                and table.frame[time].isin(rows[time][:: 1 + len(rows) // 5000]).mean() > 0.5
                and "cutoff" in str(time).lower().replace("_", "")
            )
            if (
                is_copy or is_task or (has_cutoff and target in table.frame)
            ) and name not in self.corrections:
                del self.tables[name]
                self.notes.append(f"{name!r} seems to hold labelled rows, so it is left out.")

    def _timings(
        self,
        rows: pd.DataFrame,
        time: str | None,
        keys: Mapping[str, str],
        of: Mapping[str, Mapping[str, str]],
    ) -> dict[str, Timing]:
        clock, found, things = rows[time] if time else None, {}, {}
        for name, table in self.tables.items():
            frame, given = table.frame, self.corrections.get(name, Correction())
            if clock is None or given.time == "":
                found[name] = Timing()
                if (
                    given.time is None
                    and name not in keys
                    and frame.select_dtypes(["datetime", "datetimetz"]).shape[1]
                    and rows.select_dtypes(["datetime", "datetimetz"]).shape[1]
                ):
                    raise InputError(
                        f"{name!r} holds dated events. Name the rows' `time`, so that each row gets only "
                        "earlier ones, or give the table the `time` '' in `corrections` if all of it is known."
                    )
                continue
            is_linked_to = any(name in links.values() for links in of.values())
            is_thing = name in keys and (
                keys[name] in of[name] or (is_linked_to and not _are_events(name, frame, of))
            )
            chosen = given.time and find_column(given.time, frame)
            dates = time_columns_of(name, frame, clock, not is_thing and not chosen)
            if is_thing and dates and not chosen:
                things[name] = dates
            else:
                ids = {**of[name], **({keys[name]: name} if name in keys else {})}
                found[name] = timing_of_events(
                    frame, list(dict.fromkeys([*dates, *filter(None, [chosen])])), ids, chosen
                )
        for name, dates in things.items():
            frame, entity = self.tables[name].frame, of[name].get(keys[name], name)
            index, seen = KeyIndex(frame, [keys[name]]), {}
            for other, links in of.items():
                events, when = (
                    (rows, time)
                    if other == ROWS
                    else (self.tables[other].frame, found.get(other, Timing()).time)
                )
                for link in (c for c, to in links.items() if to == entity and when):
                    firsts = events.groupby(link, as_index=False, observed=True)[when].min()
                    column = np.full(len(frame) + 1, np.nan)
                    column[index.find(firsts, [link])] = on_one_scale(firsts[when])[0]
                    seen[other, link] = column[index.codes]
            nothing = np.full(len(frame), np.nan)
            first_seen, first_asked = (
                np.fmin.reduce(
                    [nothing, *(v for (t, _), v in seen.items() if (t == ROWS) == is_rows)]
                )
                for is_rows in (False, True)
            )
            found[name] = timing_of_things(frame, dates, keys[name], first_seen, first_asked)
        for name, given in self.corrections.items():
            if name in found:
                frame, timing = self.tables[name].frame, found[name]
                if given.known_at is not None:
                    timing.known_at, timing.notes = dict(given.known_at), []
                if given.exclude is not None:
                    timing.exclude, timing.notes = (
                        [find_column(c, frame) for c in given.exclude],
                        [],
                    )
        return found


def _are_events(name: str, frame: pd.DataFrame, of: Mapping[str, Mapping[str, str]]) -> bool:
    """Such as orders, which belong to customers, though items link to them in turn."""
    if not of[name] or not frame.select_dtypes(["datetime", "datetimetz"]).shape[1]:
        return False
    return name not in of[ROWS].values()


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


def _with_dates(table: Table, name: str) -> Table:
    """Text that holds dates becomes dates, as in a file."""
    frame, record = table.frame, table.record.model_copy(update={"name": name})
    formats = text_date_formats(frame)
    table = replace(
        table, record=record.model_copy(update={"date_formats": record.date_formats | formats})
    )
    return (
        _changed(table, frame.assign(**{c: parse_dates(frame[c], f) for c, f in formats.items()}))
        if formats
        else table
    )


def _changed(table: Table, frame: pd.DataFrame) -> Table:
    id = table_id(frame)
    return Table(table.record.model_copy(update={"id": id, "root": id, "source": None}), frame)

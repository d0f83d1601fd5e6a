"""Builds labelled rows from a question: for whom, how often, and what happens next."""

import duckdb
import pandas as pd
import sqlglot
from sqlglot import exp

from sem_tools.databases.schema import Database
from sem_tools.databases.sources import quoted_name
from sem_tools.databases.times import timing_of_events
from sem_tools.errors import InputError
from sem_tools.problem import Correction, Question, in_days
from sem_tools.tables.columns import find_column, listed, words_of
from sem_tools.tables.query import locked_down

MAX_CUTOFFS = 60
MAX_ROWS = 2_000_000
MAX_SECONDS = 300


def labelled_rows(
    question: Question, database: Database, target: str, time: str, horizon: float
) -> pd.DataFrame:
    """A row for each cut-off, and each entity that has had an event by then."""
    frames = {name: table.frame for name, table in database.tables.items()}
    keys, links = database.linked()
    names = {key: name for name, key in keys.items()} | {c: to for (_, c), to in links.items()}
    names |= {to: to for to in links.values()}
    known = [*names, *(column for frame in frames.values() for column in frame)]
    alike = (name for name in known if words_of(name) == words_of(question.entity))
    asked = question.entity if question.entity in known else next(alike, question.entity)
    entity = names.get(asked)
    columns = {table: column for (table, column), to in links.items() if to == entity}
    if entity is None or not columns:
        holders = [name for name, frame in frames.items() if asked in frame]
        columns = dict.fromkeys(holders, asked)
    clocks = {
        name: clock
        for name, frame in frames.items()
        if name != entity and (clock := _clock(database, name))
    }
    if not (events := {name: column for name, column in columns.items() if name in clocks}):
        raise InputError(
            f"No table of dated events names {question.entity!r}; the entity is a table or a column "
            f"of ids, such as {listed(sorted(set(links.values())), 'or') or 'customer_id'}."
        )
    columns |= {entity: keys[entity]} if entity in keys else {}
    label = _parsed(question.label, frames)
    read = [table.name for table in label.find_all(exp.Table) if table.name in clocks]
    if not read:
        raise InputError(f"The label must read a table of dated events: {listed(clocks, 'or')}.")
    seen = pd.concat(
        frames[name][[column, clocks[name]]].set_axis(["entity", "time"], axis=1)
        for name, column in events.items()
    )
    every, ahead = (
        pd.Timedelta(days=days) for days in (in_days(question.period, "period"), horizon)
    )
    first = max(frames[name][clocks[name]].min() for name in read) + every
    last = (min(frames[name][clocks[name]].max() for name in read) - ahead).floor(
        "D" if every.days else "h"
    )
    cutoffs = pd.DataFrame(
        {"cutoff": [c for n in range(MAX_CUTOFFS) if (c := last - n * every) >= first]}
    )
    if cutoffs.empty:
        raise InputError(
            "The events span less than one period and one horizon, so no label is known."
        )
    if len(cutoffs) * seen["entity"].nunique() > MAX_ROWS:
        raise InputError(
            f"The question would make over {MAX_ROWS:,} rows; give a longer period, or a sample of the entities."
        )

    def narrowed(node: exp.Expression) -> exp.Expression:
        """A table stands for the entity's own rows, from the cut-off until the horizon."""
        if not isinstance(node, exp.Table) or node.name not in frames:
            return node
        tests = (
            [f"{quoted_name(columns[node.name])} = asked.entity"] if node.name in columns else []
        )
        if clock := node.name in clocks and quoted_name(clocks[node.name]):
            tests.append(f"{clock} >= asked.cutoff AND {clock} < asked.cutoff + {_interval(ahead)}")
        rows = f"SELECT * FROM {quoted_name(node.name)} WHERE {' AND '.join(tests) or 'true'}"
        alias = exp.TableAlias(this=exp.to_identifier(node.alias_or_name, quoted=True))
        return exp.Subquery(this=sqlglot.parse_one(rows, "duckdb"), alias=alias)

    recent = (
        f"AND s.time >= c.cutoff - {_interval(pd.Timedelta(days=in_days(question.active, 'active')))}"
        if question.active
        else ""
    )
    seen = (
        seen.drop_duplicates()
        if recent
        else seen.groupby("entity", as_index=False, observed=True).min()
    )
    sql = f"""
        SELECT entity, cutoff, ({label.transform(narrowed).sql("duckdb")}) AS label FROM (
            SELECT DISTINCT s.entity, c.cutoff FROM "seen events" s JOIN "cut-offs" c ON s.time < c.cutoff {recent}
            WHERE s.entity IS NOT NULL
        ) asked ORDER BY cutoff, entity"""
    try:
        with locked_down({**frames, "seen events": seen, "cut-offs": cutoffs}, MAX_SECONDS) as db:
            rows = db.sql(sql).df()
    except duckdb.Error as error:
        raise InputError(
            f"The label cannot be computed: {str(error).partition('LINE ')[0][:400].strip()}"
        ) from error
    rows["cutoff"] = rows["cutoff"].astype(cutoffs["cutoff"].dtype)
    return rows.set_axis([next(iter(events.values())), time, target], axis=1)


def _clock(database: Database, name: str) -> str | None:
    frame, given = database.tables[name].frame, database.corrections.get(name, Correction()).time
    if given is not None:
        return given and find_column(given, frame)
    return timing_of_events(frame, list(frame.select_dtypes(["datetime", "datetimetz"])), {}).time


def _parsed(label: str, frames: dict[str, pd.DataFrame]) -> exp.Query:
    try:
        statements = sqlglot.parse(label.strip().rstrip(";"), "duckdb")
    except sqlglot.errors.SqlglotError as error:
        raise InputError(
            f"The label is not valid SQL: {str(error).splitlines()[0][:300]}"
        ) from error
    if (
        len(statements) != 1
        or not isinstance(query := statements[0], exp.Query)
        or len(query.selects) != 1
    ):
        raise InputError(
            'The label is one SELECT of one value, such as "SELECT count(*) = 0 FROM orders".'
        )
    spelled = {name.lower(): name for name in frames}
    for table in query.find_all(exp.Table):
        table.set(
            "this", exp.to_identifier(spelled.get(table.name.lower(), table.name), quoted=True)
        )
    return query


def _interval(span: pd.Timedelta) -> str:
    return f"INTERVAL '{round(span.total_seconds())}' SECOND"

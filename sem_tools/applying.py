"""Replays a trial on a whole table, and writes the new table with a list of its changes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import methodcaller
from pathlib import Path

import numpy as np
import pandas as pd

from sem_tools.errors import DATA_NOTICE, InputError, ProgramError
from sem_tools.evaluation.folds import FoldTransformer
from sem_tools.operators.augment import marked
from sem_tools.programs.runtime import with_columns
from sem_tools.study.study import Study
from sem_tools.tables.changes import changed_cells, touched
from sem_tools.tables.columns import listed
from sem_tools.tables.profile import quoted, within
from sem_tools.tables.spelling import spelled_dates
from sem_tools.tables.splits import Fold
from sem_tools.tables.table import Table
from sem_tools.tables.writing import as_delimited, check_new_table_path, write_whole
from sem_tools.trials.trial import Trial, on_unseen_rows
from sem_tools.workspace import Workspace

PREVIEW_CHARACTERS = 3000
TABLE_ID = re.compile(r"\w+")  # A file that can be read has an ending.


@dataclass
class Written:
    table: str | None = None
    """The new table's id. One with synthetic rows has none: they must never reach validation."""
    files: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


def side_tables_for(
    workspace: Workspace, study: Study, given: Mapping[str, str]
) -> dict[str, pd.DataFrame]:
    """Fresh side tables, each read as the one that it replaces."""
    known = study.data.problem.side_tables
    if unknown := [name for name in given if name not in known]:
        raise InputError(
            f"The study has no side table {listed(unknown)}; it has {listed(known) or 'none'}."
        )
    return {
        name: with_true_gaps(table_like(workspace, table, known[name].table).frame)
        for name, table in given.items()
    }


def table_like(workspace: Workspace, given: str, like: str) -> Table:
    """The table with this id, or the file at this path, read as the table `like` was."""
    table = workspace.table(given) if TABLE_ID.fullmatch(given) else workspace.resolve(given)
    return workspace.tables.read_like(table, workspace.table(like))


def applied(
    study: Study, trial: Trial, source: Table, tables: Mapping[str, pd.DataFrame] | None = None
) -> pd.DataFrame:
    """`source` after the trial's programs, which learn from the study's rows and no sealed label."""
    own, transformer = study.data.table.frame, study.transformer(trial)
    frame, target = source.frame, study.problem.target
    if missing := [name for name in study.data.setup.inputs if name not in frame]:
        raise InputError(f"{source.record.name} lacks the study's columns {listed(missing)}.")
    rows = study.training_rows if target else np.arange(len(own))
    X, y = own.iloc[rows], own[target].iloc[rows] if target else None
    with on_unseen_rows(trial):
        if source.id != study.data.table.id:
            out = transformer.fit(X, y).transform(with_true_gaps(frame), tables)
        else:
            parts = [transformer.fit_transform(X, y, tables)]
            if len(rows) < len(own):
                parts.append(transformer.transform(with_true_gaps(frame.drop(index=rows))))
            out = pd.concat(parts).sort_index()
    out = out[list(trial.features)]
    for name, date_format in study.data.setup.date_formats.items():
        if name in out and frame[name].dtype == "str" and out[name].dtype.kind == "M":
            out[name] = _as_text_again(out[name], frame[name], date_format)
    return with_columns(frame, out, trial.dropped)


def with_true_gaps(frame: pd.DataFrame) -> pd.DataFrame:
    """A transformer takes NaN among text for what read_csv leaves of a level such as "NA"."""
    texts = frame.select_dtypes("str")
    return frame.astype({name: "string" for name, cells in texts.items() if cells.hasnans})


def _as_text_again(dates: pd.Series, typed: pd.Series, date_format: str) -> pd.Series:
    """Programs get text that holds dates as dates, which is no change to a cell."""
    was = pd.to_datetime(typed, format=date_format, utc=dates.dt.tz is not None, errors="coerce")
    new = dates[touched(was, dates)].dropna()
    texts = spelled_dates(new, typed.dropna().head(1).tolist(), date_format)
    return typed.mask(touched(was, dates), pd.Series(texts, new.index, dtype="str"))


def with_synthetic_rows(study: Study, trial: Trial, frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with the trial's new rows appended and marked, if it makes any."""
    if not any(step.operator.returns == "rows" for step in trial.steps):
        return frame
    own, target = study.data.table.frame, study.problem.target
    real = own.iloc[study.training_rows] if target else own
    transformer = study.transformer(trial)
    with on_unseen_rows(trial):
        rows, labels = transformer.fit_resample(real, real[target] if target else None)
    rows = rows.assign(**{target: labels} if target else {})[transformer.synthetic_]
    return marked(frame, rows)


def sealed_measures(study: Study, trial: Trial) -> list[str]:
    """Each step's own measures, on rows that its author never saw."""
    rows = np.flatnonzero(study.sealed & study.data.usable & ~study.seals.opened())
    folds, lines = FoldTransformer(study.data, [Fold(study.training_rows, rows)], study.runner), []
    for length, step in enumerate(trial.steps if len(rows) else (), start=1):
        try:
            measures = step.operator.measure(trial.steps[:length], folds)
        except ProgramError as error:
            lines.append(f"Measuring {step.operator.label} on sealed rows, {error.without_data}.")
            continue
        if shown := ", ".join(f"{name} {value:.4g}" for name, value in measures.items()):
            lines.append(f"{step.operator.label} on sealed rows: {shown}")
    return lines


def write_result(
    workspace: Workspace, source: Table, frame: pd.DataFrame, path: Path | None
) -> Written:
    """Keep `frame`, whose first rows match `source`'s, and write it to `path` if one is given."""
    before, after, written = source.frame, frame[: len(source.frame)], Written()
    if len(frame) == len(before):
        name = path.name if path else source.record.name
        written.table = workspace.tables.derive(source, frame, name).id
    else:
        written.lines.append(f"{len(frame) - len(before):,} synthetic rows were added and marked.")
    if path is None:
        changes = changed_cells(before, after)
    else:
        check_output_paths(path)
        original = workspace.tables.original(source)
        changes, (data, notes) = original.changes(before, frame), original.written(frame, path)
        files = {path: data}
        if len(changes):
            files[_changes_path(path)] = as_delimited(changes, _changes_path(path))
        write_whole({name: methodcaller("write", data) for name, data in files.items()})
        written.files += map(str, files)
        written.lines += notes
    if len(changes):
        cells = "1 cell" if len(changes) == 1 else f"{len(changes):,} cells"
        written.lines.append(f"{cells} changed in {len(before):,} rows.")
    written.lines += _gaps(after[[name for name in after if name not in before]])
    visible = workspace.tables.seals(source).open_unsealed()
    written.lines.append(f"{DATA_NOTICE} In the unsealed rows:")
    written.lines += workspace.disclosure.changes(
        before[visible], after[visible], PREVIEW_CHARACTERS
    )
    return written


def _gaps(added: pd.DataFrame) -> list[str]:
    """How much of each new column is missing, the emptiest first."""
    missing = added.isna().sum().sort_values(ascending=False, kind="stable")
    lines = [
        f"New {quoted(name)} is missing in {count:,} of {len(added):,} rows ({count / len(added):.0%})."
        for name, count in missing[missing > 0].items()
    ]
    whole = f"{(missing == 0).sum():,} of {len(missing):,} new columns have a value in every row."
    return [whole, *within(lines, PREVIEW_CHARACTERS // 2)] if len(missing) else []


def check_output_paths(path: Path) -> None:
    check_new_table_path(path)
    check_new_table_path(_changes_path(path))


def _changes_path(path: Path) -> Path:
    return path.with_suffix(".changes.csv")

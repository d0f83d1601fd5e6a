"""Replays a trial on a whole table, and writes the new table with a list of its changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from sem_tools.errors import DATA_NOTICE, InputError, ProgramError
from sem_tools.operators import FillNA
from sem_tools.programs.runtime import with_columns
from sem_tools.scoring.masking import masked_measures
from sem_tools.scoring.stages import Stages
from sem_tools.study.study import Study
from sem_tools.study.trial import Trial
from sem_tools.tables.changes import before_and_after, changed_cells
from sem_tools.tables.columns import listed
from sem_tools.tables.seals import Seals
from sem_tools.tables.splits import Fold
from sem_tools.tables.table import Table, table_id
from sem_tools.tables.writing import check_new_table_path, write_table
from sem_tools.workspace import Workspace

SYNTHETIC = "synthetic"
PREVIEW_CHARACTERS = 3000


@dataclass
class Written:
    table: str | None = None
    """The new table's id. One with synthetic rows has none: they must never reach validation."""
    files: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


def applied(study: Study, trial: Trial, source: Table) -> pd.DataFrame:
    """`source` after the trial's programs. No program learns from a sealed label."""
    own, transformer = study.data.table.frame, study.transformer(trial)
    frame, target = source.frame, study.problem.target
    if missing := [name for name in study.data.setup.inputs if name not in frame]:
        raise InputError(f"{source.record.name} lacks the study's columns {listed(missing)}.")
    is_own = source.id == study.data.table.id
    rows = study.training_rows
    with _on_unseen_rows(trial):
        if target is None and is_own:
            out = transformer.fit_transform(frame)
        elif target is None:  # New rows bring majorities and spellings of their own.
            both = pd.concat([own[list(study.data.setup.inputs)], frame], ignore_index=True)
            out = transformer.fit(both).transform(frame)
        else:
            learned = transformer.fit_transform(own.iloc[rows], own[target].iloc[rows])
            others = frame.drop(index=rows) if is_own else frame
            out = transformer.transform(others)
            out = pd.concat([learned, out]).sort_index() if is_own else out
    return with_columns(frame, out[list(trial.features)], trial.dropped)


def with_synthetic_rows(study: Study, trial: Trial, frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with the trial's new rows appended and marked, if it makes any."""
    if not any(stage.operator.returns == "rows" for stage in study.stages(trial.programs)):
        return frame
    own, target = study.data.table.frame, study.problem.target
    real = own.iloc[study.training_rows] if target else own
    transformer = study.transformer(trial)
    with _on_unseen_rows(trial):
        rows, labels = transformer.fit_resample(real, real[target] if target else None)
    rows = rows.assign(**{target: labels} if target else {})[transformer.synthetic_]
    return marked(frame, rows)


@contextmanager
def _on_unseen_rows(trial: Trial) -> Iterator[None]:
    """A program's own error could quote a sealed row."""
    try:
        yield
    except ProgramError as error:
        raise ProgramError(
            f"Trial {trial.id} failed on rows that its author has not seen: {error.without_data}. "
            "Make it cope with unseen values and gaps, then submit it again."
        ) from None


def marked(real: pd.DataFrame, made: pd.DataFrame) -> pd.DataFrame:
    """Real rows, then synthetic ones, with a column that tells them apart."""
    mark = SYNTHETIC
    while mark in real:
        mark += "_"
    return pd.concat([real.assign(**{mark: False}), made.assign(**{mark: True})], ignore_index=True)


def sealed_accuracy(study: Study, trial: Trial) -> list[str]:
    """How well each imputation does on cells that its author never saw."""
    rows = np.flatnonzero(study.sealed & study.data.usable & ~study.seals.opened())
    chain, lines = study.stages(trial.programs), []
    for place, stage in enumerate(chain):
        if isinstance(stage.operator, FillNA) and len(rows):
            stages = Stages(study.data, [Fold(study.training_rows, rows)], study.runner)
            try:
                measures = masked_measures(stages, chain[: place + 1])
            except ProgramError as error:
                lines.append(
                    f"With sealed cells of {stage.operator.column!r} masked, {error.without_data}."
                )
                continue
            shown = ", ".join(f"{name} {value:.4g}" for name, value in measures.items())
            lines += [f"{stage.operator.column!r} on sealed rows: {shown}"] * bool(measures)
    return lines


def write_result(
    workspace: Workspace, source: Table, frame: pd.DataFrame, path: Path | None
) -> Written:
    """Keep `frame`, whose first rows match `source`'s, and write it to `path` if one is given."""
    before, after, written = source.frame, frame[: len(source.frame)], Written()
    changes = changed_cells(before, after)
    if len(frame) == len(before):
        update = {
            "id": table_id(frame),
            "name": path.name if path else source.record.name,
            "notes": [],
        }
        written.table = workspace.tables.keep(
            Table(source.record.model_copy(update=update), frame)
        ).id
    else:
        written.lines.append(f"{len(frame) - len(before):,} synthetic rows were added and marked.")
    if path:
        check_output_paths(path)
        defused = write_table(frame, path)
        written.files.append(str(path))
        if len(changes):
            write_table(changes.assign(row=changes["row"] + 1), _changes_path(path))
            written.files.append(str(_changes_path(path)))
        if defused:
            written.lines.append(
                f"{defused:,} cells got a leading ' so that no spreadsheet runs them."
            )
    if len(changes):
        written.lines.append(f"{len(changes):,} cells changed in {len(before):,} rows.")
    if added := [name for name in after if name not in before]:
        filled = after[added].notna().any(axis=1).sum()
        written.lines.append(f"{filled:,} of {len(before):,} rows have a value in the new columns.")
    visible = Seals(workspace.store, source).open_unsealed()
    written.lines.append(f"{DATA_NOTICE} In the unsealed rows:")
    written.lines += before_and_after(
        before[visible], after[visible], PREVIEW_CHARACTERS, not workspace.schema_only
    )
    return written


def check_output_paths(path: Path) -> None:
    check_new_table_path(path)
    check_new_table_path(_changes_path(path))


def _changes_path(path: Path) -> Path:
    return path.with_suffix(".changes.csv")

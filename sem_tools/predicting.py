"""Scores a new file with an export's fitted pipeline."""

import pickle
from collections.abc import Mapping
from dataclasses import replace
from operator import methodcaller
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from sem_tools.applying import with_true_gaps
from sem_tools.errors import InputError
from sem_tools.export.result import FILES, PIPELINE_FILE, PIPELINE_FORMAT
from sem_tools.tables.catalog import from_file
from sem_tools.tables.columns import listed
from sem_tools.tables.options import ReadOptions
from sem_tools.tables.originals import original_of
from sem_tools.tables.reading import open_source, options_like
from sem_tools.tables.table import Table, TableRecord
from sem_tools.tables.writing import check_new_table_path, write_whole


class Predicted(BaseModel):
    file: str
    rows: int
    columns: list[str]
    notes: list[str]


def predict_file(
    export: Path, path: Path, out: Path | None, side_tables: Mapping[str, str], options: ReadOptions
) -> Predicted:
    """Write the file's rows as they are, with the predictions beside them."""
    suffix = path.suffix if path.suffix.lower() in (".tsv", ".parquet") else ".csv"
    out = out or path.with_name(f"{path.stem}-predictions{suffix}")
    check_new_table_path(out)
    pipeline = _load(export)
    if not isinstance(side_tables, Mapping) or not all(
        isinstance(f, str) for f in side_tables.values()
    ):
        raise InputError(
            'Give the side tables as names with files, such as {"items": "items.csv"}.'
        )
    if unknown := [name for name in side_tables if not name or name not in pipeline.read_as_]:
        known = listed(filter(None, pipeline.read_as_)) or "none"
        raise InputError(f"The export reads no side table {listed(unknown)}; it reads {known}.")
    table = _read(path, options, *pipeline.read_as_[""])
    sides = {
        n: _read(Path(f), ReadOptions(), *pipeline.read_as_[n]) for n, f in side_tables.items()
    }
    pipeline.with_tables({name: with_true_gaps(side.frame) for name, side in sides.items()})
    if missing := [name for name in pipeline[0].inputs_ if name not in table.frame]:
        raise InputError(f"{path.name} lacks the columns {listed(missing)}.")
    found = _predictions(pipeline, with_true_gaps(table.frame))
    while found.columns.isin(table.frame.columns).any():
        found = found.add_suffix("_")
    assert table.file is not None
    original = original_of(replace(table, file=None), table.file)
    data, notes = original.written(table.frame.join(found), out)
    write_whole({out: methodcaller("write", data)})
    return Predicted(file=str(out), rows=len(found), columns=list(found), notes=notes)


def _load(export: Path) -> Any:
    file = export if export.suffix == ".pkl" else export / PIPELINE_FILE
    if not file.is_file():
        if (export / FILES[0]).is_file():
            raise InputError(
                f"{export} has no {PIPELINE_FILE}, as with an export of 0.2.0, of schema-only mode or "
                "of a study with no target. Run improve or export again."
            )
        raise InputError(f"There is no export at {export}; name the folder that improve wrote.")
    try:
        pipeline = pickle.loads(file.read_bytes())
        is_learner = hasattr(pipeline, "data_op")
        version = 0 if is_learner else pipeline.format_version_
    except Exception as error:  # A damaged pickle can raise anything.
        raise InputError(f"{file} cannot be loaded ({error}); export it again.") from error
    if is_learner:
        raise InputError(f"{file} is a DataOps learner: unpickle it, and give it its variables.")
    if version > PIPELINE_FORMAT:
        raise InputError(f"{file} was written by a newer sem-tools; upgrade to use it.")
    return pipeline


def _read(path: Path, options: ReadOptions, record: str, columns: pd.DataFrame) -> Table:
    like, file = Table(TableRecord.model_validate_json(record), columns), open_source(path)
    return from_file(file, path.name, path.parent, options_like(file, options, like), like)


def _predictions(pipeline: Any, rows: pd.DataFrame) -> pd.DataFrame:
    inputs, model = pipeline[:-1].transform(rows), pipeline[-1]
    found = pd.DataFrame({f"predicted_{pipeline.target_}": model.predict(inputs)})
    if hasattr(model, "predict_proba"):
        found[[f"probability_{label}" for label in model.classes_]] = model.predict_proba(inputs)
    return found

"""What an operator has to work with in direct mode, where a chat model answers row by row."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.errors import InputError
from sem_tools.tables.columns import kind_of
from sem_tools.tables.media import IMAGES, media_columns
from sem_tools.tables.profile import within

EXAMPLE_CHARACTERS = 3000
MAX_CELL_CHARACTERS = 4000
FEW_SHOT_ROWS = 10
FEW_SHOT_CHARACTERS = 30_000
FEW_SHOT_CANDIDATES = 5000

Cells = dict[str, Any]


@dataclass(frozen=True)
class Questions:
    task: str
    rows: list[Cells]
    columns: list[str]
    """What to answer for each row."""
    parse: Callable[[dict[str, str | None]], Cells]
    """Types an answer, or raises `ValueError` if it is not valid."""
    images: Sequence[str] = ()
    """The keys of `rows` that hold paths of images."""
    examples: Sequence[tuple[Cells, Cells]] = ()
    """Other rows, each with its right answer."""


@dataclass(frozen=True)
class DirectMode:
    frame: pd.DataFrame
    inputs: pd.DataFrame
    """The columns of `frame` that a model may see in every row: no label is among them."""
    training_rows: Callable[[], pd.DataFrame]
    """The unsealed rows, with their labels."""
    ask: Callable[[Questions], list[Cells | None]]
    """An answer for each row, or None where it failed."""
    note: Callable[[str], None]
    resolve: Callable[[str], Path]


def as_imputation(
    questions: Questions, training: pd.DataFrame, resolve: Callable[[str], Path] | None
) -> Questions:
    """Questions on a column that `training` has get few-shot rows, and images given `resolve`."""
    if not questions.rows or not {*questions.rows[0], *questions.columns} <= set(training):
        return questions
    known = training.dropna(subset=questions.columns)
    known = known.sample(min(len(known), FEW_SHOT_CANDIDATES), random_state=0)
    shown = list(questions.rows[0])
    # A row that is also asked about would give its answer away, and flatter the measure.
    asked = {json.dumps(row) for row in questions.rows}
    rows = records(known[shown])
    known = known.loc[[json.dumps(row) not in asked for row in rows]]
    # One row for each value, the commonest first, before any value gets a second.
    values = known.groupby(questions.columns)[questions.columns[0]]
    order = np.lexsort((-values.transform("size"), values.cumcount()))
    chosen = known.iloc[order[:FEW_SHOT_ROWS]]
    images = []
    if resolve:
        cells = pd.DataFrame([*questions.rows, *records(chosen[shown])], dtype="str")
        images = [name for name in media_columns(cells) if _are_images(cells[name], resolve)]
    chosen = chosen.head(FEW_SHOT_ROWS // max(len(images), 1))
    examples = list(zip(records(chosen[shown]), records(chosen[questions.columns]), strict=True))
    fitting = len(within(map(json.dumps, examples), FEW_SHOT_CHARACTERS))
    return replace(questions, images=images, examples=examples[:fitting])


def _are_images(paths: pd.Series, resolve: Callable[[str], Path]) -> bool:
    try:
        return all(
            Path(path).suffix[1:].lower() in IMAGES and resolve(path).is_file()
            for path in paths.dropna().unique()
        )
    except InputError:  # A file outside the allowed folders is only a name.
        return False


def records(frame: pd.DataFrame) -> list[Cells]:
    texts = frame.astype("str").apply(lambda cells: cells.str.slice(0, MAX_CELL_CHARACTERS))
    return texts.astype(object).where(frame.notna(), None).to_dict("records")


def parsed_like(text: str | None, column: pd.Series) -> Any:
    if text is not None and kind_of(column) == "date":
        return pd.Timestamp(text)
    types = pd.api.types
    kinds = {
        "boolean": types.is_bool_dtype,
        "integer": types.is_integer_dtype,
        "number": types.is_numeric_dtype,
    }
    return parsed_as(text, next((kind for kind, test in kinds.items() if test(column)), "text"))


def parsed_as(text: str | None, kind: str) -> Any:
    if text is None:
        return None
    value: Any = text
    if kind in ("number", "integer"):
        value = float(text)
    elif kind == "boolean":
        value = {"true": True, "false": False}.get(text.lower())
    if not is_of_type(value, kind) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(f"not {kind}")
    return int(value) if kind == "integer" else value


def is_of_type(value: object, kind: str) -> bool:
    if "|" in kind:
        return value in [choice.strip() for choice in kind.split("|")]
    if kind in ("text", "boolean"):
        return isinstance(value, str) if kind == "text" else pd.api.types.is_bool(value)
    is_number = pd.api.types.is_integer(value) or pd.api.types.is_float(value)
    return is_number and (kind == "number" or value % 1 == 0)  # type: ignore[operator]

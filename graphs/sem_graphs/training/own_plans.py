"""Reads a user's own plans, each with the table or the study that it was written for."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sem_graphs.eureka.plans import PlanItem
from sem_tools.errors import InputError, parse_arguments
from sem_tools.problem import Problem
from sem_tools.workspace import Workspace

if TYPE_CHECKING:
    from sem_tools import Study

MAX_FILE_BYTES = 50_000_000
SHAPE = '{"table": FILE, "target": COLUMN, "items": [...]} or {"study": ID, "items": [...]}'

OwnPlans = str | Path | Sequence[Mapping[str, Any]]


def own_plans(plans: OwnPlans, workspace: Workspace) -> list[tuple["Study", list[PlanItem]]]:
    folder = Path()
    if isinstance(plans, str | Path):
        path = workspace.resolve(plans)
        folder, plans = path.parent, _entries(path)
    if not plans:
        raise InputError(f"There are no plans; each is {SHAPE}.")
    found = []
    for number, entry in enumerate(plans, start=1):
        try:
            found.append(_read_entry(entry, folder, workspace))
        except InputError as error:
            raise InputError(f"Plan {number}: {error}") from error
    return found


def _entries(path: Path) -> list[Any]:
    """A JSON list, or objects one after another, as in JSON Lines."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes; train on fewer plans.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    entries: list[Any] = []
    try:
        text, end = content.decode(json.detect_encoding(content)), 0
        while (end := json.decoder.WHITESPACE.match(text, end).end()) < len(text):  # type: ignore[attr-defined]
            value, end = json.JSONDecoder().raw_decode(text, end)
            entries += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON in UTF-8: {error}.") from error
    return entries


def _read_entry(entry: Any, folder: Path, workspace: Workspace) -> tuple["Study", list[PlanItem]]:
    fields = dict(entry) if isinstance(entry, Mapping) else {}
    items = fields.pop("items", None)
    names_study = list(fields) == ["study"]
    if not (
        isinstance(items, list) and items and (names_study or {"table", "target"} <= {*fields})
    ):
        raise InputError(f"write it as {SHAPE}.")
    items = [parse_arguments(PlanItem, item) for item in items]
    if names_study:
        return workspace.study(str(fields["study"])), items
    table = fields.pop("table")
    if isinstance(table, str | Path):
        table = folder / Path(table).expanduser()
    elif not hasattr(table, "columns"):
        raise InputError("`table` is the path of a file, or in Python a data frame.")
    problem = parse_arguments(Problem, {**fields, "table": workspace.load(table).id})
    return workspace.define(problem), items

"""What a study is about. Everything but the table is optional."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from sem_tools.errors import InputError

Task = Literal["binary", "multiclass", "regression"]

ROWS = "data"
"""What the labelled rows are called among a database's tables."""

ATTACHED = "attached side tables"
"""The record of a study that holds the side tables which came after its problem."""

NEVER_NEW = "Id or date columns in which prediction will meet no new entity, or no later date"


def _summary_only(schema: dict[str, Any]) -> None:
    """The rest of a docstring would cost every agent tokens in the list of tools."""
    schema["description"] = schema["description"].partition("\n\n")[0]


def _later_field(default: Any, **options: Any) -> Any:
    """Left out of a dump while it is empty, so that stored studies and verdicts keep their keys."""
    return Field(default, exclude_if=lambda value: not value, **options)


class SideTable(BaseModel):
    """Another table that programs may read. With `time` it is history, served as of each row.

    Parameters
    ----------
    table : str
        The id of a loaded table.
    on : dict
        Key columns with their partners here, which `improve` aggregates by.
    time : str, optional
        The column with the time at which a row appears; "" if all rows are always known.
    known_at : dict
        Columns that are known only later, each with the column that says when.
    key : str, optional
        The column that other tables link to.
    links : dict
        Columns of ids, each with the table that it links to, or else any name for what it names.
    exclude : list of str
        Columns that no program gets.

    Examples
    --------
    >>> jobs = SideTable(table="t0123456789", time="start", known_at={"cost": "end"})
    >>> problem = Problem(table="t9876543210", time="day", side_tables={"jobs": jobs})
    """

    model_config = ConfigDict(extra="forbid", frozen=True, json_schema_extra=_summary_only)

    table: str
    on: dict[str, str] = Field({}, description="Key columns with their partners here, for improve")
    time: str | None = Field(
        None, description="Column with the time at which a row appears; '' for none"
    )
    known_at: dict[str, str] = Field(
        {}, description="Columns known only later, each with the column that says when"
    )
    key: SkipJsonSchema[str | None] = _later_field(None)
    links: SkipJsonSchema[dict[str, str]] = _later_field({})
    exclude: SkipJsonSchema[list[str]] = _later_field([])
    inherits: SkipJsonSchema[tuple[str, str, str, tuple[str, ...]] | None] = _later_field(None)
    """Its link, the parent with its key, and the columns that it has taken from there."""


class Correction(BaseModel):
    """What is so of a database's table. The rest is inferred, and "" says that there is none."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    key: str | None = None
    links: dict[str, str] = Field({}, description="Each column, with the table that it links to")
    time: str | None = None
    known_at: dict[str, str] | None = None
    exclude: list[str] | None = None
    use: bool = True
    zone: str | None = None


class Question(BaseModel):
    """Labelled rows, to be built from a database: one for each entity at each cut-off.

    Parameters
    ----------
    entity : str
        A table, or a column of ids.
    period : str
        The time between cut-offs, such as "28d".
    label : str
        A DuckDB query of one value. In it, a table of events has only the entity's own rows, from
        the cut-off until the horizon.
    active : str, optional
        Only entities with an event this recent are asked about; by default, all with any so far.

    Examples
    --------
    >>> lapses = Question(entity="customers", period="28d", label="SELECT count(*) = 0 FROM orders")
    """

    model_config = ConfigDict(extra="forbid", frozen=True, json_schema_extra=_summary_only)

    entity: str = Field(description="A table or id column")
    period: Annotated[str, BeforeValidator(str)] = Field(
        description="Between cut-offs, such as 28d"
    )
    label: str = Field(
        description="SQL on the entity's events within the horizon: SELECT count(*) = 0 FROM orders"
    )
    active: Annotated[str, BeforeValidator(str)] | None = Field(
        None, description="Only entities seen this recently"
    )


def in_days(span: Any, name: str) -> float:
    """From a Timedelta, or text such as "30d", "12 hours" or "2w"."""
    import pandas as pd

    try:
        if not isinstance(span, timedelta | str) and not hasattr(span, "astype"):
            raise ValueError
        if isinstance(span, str):
            if not re.search(r"[a-zA-Z:]", span) or re.search(
                r"\d\s*[mM]$", span
            ):  # Months, or minutes?
                raise ValueError
            span = re.sub(
                r"(?<![a-z])(d|w|weeks?)$", lambda unit: unit[0][0].upper(), span.strip().lower()
            )
        if not (days := pd.Timedelta(span) / pd.Timedelta(days=1)) > 0:
            raise ValueError
    except (ValueError, TypeError, OverflowError):
        raise InputError(
            f'`{name}` must be a length of time, such as "30d", "12h" or "2w", not {span!r}.'
        ) from None
    return float(days)


class Problem(BaseModel):
    """What a study is about, for `Workspace.define`. Everything but the table is optional.

    Parameters
    ----------
    table : str
        The id of a loaded table.
    target, task, positive, metric, group, time, weight, exclude, never_new, seed
        As for `improve`. With no target, programs are checked and measured, but not scored.
    estimator : str
        "auto" for `default_model`; or "lightgbm", "linear", "random_forest",
        "hist_gradient_boosting" or a scikit-learn class.
    estimator_params : dict
    cv : str, optional
        The name of a registered splitter.
    folds : int
    focus : dict
        Only rows with these values are scored.
    side_tables : dict of SideTable
    links : dict
        As in a `SideTable`.
    horizon : float, optional
        How long after its time a row's label is known: days, or the clock's own unit.
    description : str
    column_notes : dict
        What the table and its columns mean, for briefs.

    Examples
    --------
    >>> Problem(table="t0123456789", target="churned", group="customer").folds
    5
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    table: str
    target: str | None = None
    task: Task | None = None
    positive: str | None = None
    metric: str | None = None
    estimator: str = "auto"
    estimator_params: dict[str, Any] = {}
    group: str | None = None
    time: str | None = None
    cv: str | None = Field(None, description="The name of a registered splitter")
    weight: str | None = None
    exclude: list[str] = []
    never_new: list[str] = Field([], description=NEVER_NEW)
    focus: dict[str, str] = {}
    side_tables: dict[str, SideTable] = {}
    description: str = ""
    column_notes: dict[str, str] = {}
    links: dict[str, str] = _later_field({})
    notes: list[str] = _later_field([])
    """What was decided in reading a database."""
    horizon: float | None = _later_field(None, gt=0, allow_inf_nan=False)
    max_rows: int | None = _later_field(None, ge=100)
    """The most rows that any fit learns from or is scored on."""
    seed: int = Field(0, ge=0, lt=2**31)
    folds: int = Field(5, ge=2, le=20)
    judged_by: Literal["sealed_rows", "outer_folds"] = "sealed_rows"
    """Outer folds let the search use every row, so only the built-in author may work there."""
    objects: dict[str, str] = {}
    """Digests of the user's own estimator, scorer and splitter, which live in Python and are not stored."""
    together: list[str] = []
    """Found when a study is defined: columns that name an entity whose rows share their label."""
    has_copies: bool = False
    """Found when a study is defined: whether the table holds some rows more than once."""


def describe_links(problem: Problem) -> list[str]:
    """A line for the rows and one for each side table, with its key, links and time."""

    def links(found: dict[str, str]) -> list[str]:
        return [f"{column} -> {to}" for column, to in found.items()]

    lines = [f"{ROWS}: {'; '.join(links(problem.links))}"] if problem.links else []
    for name, side in problem.side_tables.items() if lines else ():
        facts = [*([f"key {side.key}"] if side.key else []), *links(side.links)]
        facts.append(f"known from {side.time}" if side.time else "taken as always known")
        facts += [
            f"{column} known from {when}"
            for column, when in side.known_at.items()
            if column != when
        ]
        facts += [f"without {', '.join(side.exclude)}"] if side.exclude else []
        lines.append(f"{name}: {'; '.join(facts)}")
    return lines

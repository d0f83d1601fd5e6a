"""What a study is about. Everything but the table is optional."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Task = Literal["binary", "multiclass", "regression"]


NEVER_NEW = "Id or date columns in which prediction will meet no new entity, or no later date"


def _summary_only(schema: dict[str, Any]) -> None:
    """The rest of a docstring would cost every agent tokens in the list of tools."""
    schema["description"] = schema["description"].partition("\n\n")[0]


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
    max_rows: int | None = Field(None, ge=100)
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

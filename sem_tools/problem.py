"""What a study is about. Everything but the table is optional."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Task = Literal["binary", "multiclass", "regression"]


NEVER_NEW = "Id or date columns in which prediction will meet no new entity, or no later date"


class SideTable(BaseModel):
    """Another table that programs may read. With `time` it is history, served as of each row."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    table: str
    on: dict[str, str] = Field({}, description="Key columns with their partners here, for improve")
    time: str | None = Field(
        None, description="Column with the time at which a row appears; '' for none"
    )
    known_at: dict[str, str] = Field(
        {}, description="Columns known only later, each with the column that says when"
    )


class Problem(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    table: str
    target: str | None = None
    task: Task | None = None
    positive: str | None = None
    metric: str | None = None
    estimator: str = "lightgbm"
    estimator_params: dict[str, Any] = {}
    group: str | None = None
    time: str | None = None
    cv: str | None = Field(None, description="The name of a registered splitter")
    weight: str | None = None
    exclude: list[str] = []
    never_new: list[str] = Field([], description=NEVER_NEW)
    focus: dict[str, str] = {}
    """Only rows with these values are scored."""
    side_tables: dict[str, SideTable] = {}
    description: str = ""
    column_notes: dict[str, str] = {}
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

"""The planner's typed output: which features to build, and why."""

import json
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_ITEMS = 20


class PlanItem(BaseModel):
    """One feature: its rationale, then a template with its columns, or a rule in words."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    why: str = Field("", max_length=1000, description="The rationale, in a sentence")
    template: str | None = Field(None, description="A template of the pack")
    columns: list[str] = Field([], description="In the order of the template's slots")
    window: float | None = Field(
        None,
        gt=0,
        le=1e15,
        description="For a template over history, in days; default: the horizon",
    )
    rule: str | None = Field(None, max_length=1000, description="Without a template: what to code")
    code: str | None = Field(None, description="Optional, with a rule: its program")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.template) == bool(self.rule) or (self.template and self.code):
            raise ValueError("give either a template with its columns, or a rule")
        return self

    @property
    def key(self) -> str:
        """The same for two items that build the same feature, whatever their rationales."""
        window = [f"window={self.window:g}"] if self.window else []
        return self.rule or f"{self.template}({', '.join([*self.columns, *window])})"

    def terse(self) -> str:
        """JSON with no spaces or empty fields. It is the whole reply to a compact prompt."""
        fields = self.model_dump(exclude_defaults=True)
        return json.dumps(fields, separators=(",", ":"), ensure_ascii=False)


class Plan(BaseModel):
    """The features to build in one round."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    items: list[PlanItem] = Field(max_length=MAX_ITEMS)

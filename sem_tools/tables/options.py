"""What a user can say about a file when the file alone is ambiguous."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    decimal: Literal[".", ","] | None = None
    dates: Literal["day_first", "month_first"] | None = None
    encoding: str | None = None
    sheet: str | None = None
    as_text: bool = False

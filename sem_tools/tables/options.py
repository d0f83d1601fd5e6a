"""What a user can say about a file when the file alone is ambiguous."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class ReadOptions(BaseModel):
    """How to read a file, where the file alone is ambiguous.

    Parameters
    ----------
    decimal : {".", ","}, optional
    dates : {"day_first", "month_first"}, optional
    encoding : str, optional
    sheet : str, optional
        The name of a workbook's sheet.
    as_text : bool
        Whether every cell stays the text that was typed.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sem_tools import Workspace
    >>> _ = Path("prices.csv").write_text("item;price\\ntea;1,250\\nrice;2,500\\n")
    >>> Workspace().load("prices.csv", ReadOptions(decimal=",")).frame["price"].tolist()
    [1.25, 2.5]
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    decimal: Literal[".", ","] | None = None
    dates: Literal["day_first", "month_first"] | None = None
    encoding: str | None = None
    sheet: str | None = None
    as_text: bool = False

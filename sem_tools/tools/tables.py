"""Tools that load tables and look at their unsealed rows."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from sem_tools.errors import DATA_NOTICE
from sem_tools.tables.options import ReadOptions
from sem_tools.tools.tool import REPLY_CHARACTERS, Call, tool


class Loaded(BaseModel):
    table: str
    rows: int
    column_count: int
    columns: list[str]
    notes: list[str] = []
    next: str


class Looked(BaseModel):
    lines: list[str]
    notice: str


@tool()
def load_table(
    call: Call,
    path: Annotated[str, Field(description="CSV, TSV, Excel, Parquet or JSON Lines file")],
    decimal: Literal[".", ","] | None = None,
    dates: Literal["day_first", "month_first"] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    as_text: Annotated[bool, Field(description="Keep every cell exactly as typed")] = False,
) -> Loaded:
    """Start here: load a file and get its table id. Do not open the file yourself: a quarter of
    its rows are sealed for the verdict. Set the other options only when an error asks for one.
    """
    from sem_tools.tables.profile import quoted, within

    options = ReadOptions(
        decimal=decimal, dates=dates, encoding=encoding, sheet=sheet, as_text=as_text
    )
    table = call.workspace.load(path, options)
    columns = (f"{quoted(name, 200)} {dtype}" for name, dtype in table.frame.dtypes.items())
    return Loaded(
        table=table.id,
        rows=len(table.frame),
        column_count=table.frame.shape[1],
        columns=within(columns, REPLY_CHARACTERS * 2 // 3),
        notes=within(table.record.notes, REPLY_CHARACTERS // 4),
        next="Call define_problem, with any group or time column, before looking at rows.",
    )


@tool(read_only=True)
def profile_table(call: Call, table: str, columns: list[str] | None = None) -> Looked:
    """Types, missing values, ranges and common levels of a table's columns, from unsealed rows."""
    from sem_tools.tables.columns import find_column

    loaded = call.workspace.table(table)
    names = dict.fromkeys(find_column(name, loaded.frame) for name in columns or loaded.frame)
    rows = loaded.frame.loc[call.workspace.tables.seals(loaded).open_unsealed(), list(names)]
    lines = call.workspace.disclosure.columns(rows, REPLY_CHARACTERS)
    return Looked(lines=lines, notice=DATA_NOTICE)

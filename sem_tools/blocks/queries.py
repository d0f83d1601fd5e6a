"""Features from a query."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

ROWS_TABLE = "data"
ROW_ID = "row_id"


def run_sql(df: pd.DataFrame, tables: Mapping[str, pd.DataFrame], sql: str) -> pd.DataFrame:
    """In transform: a DuckDB query of `tables`, and of df as `data`, that gives a row for each `row_id`."""
    import duckdb

    # On one thread, sums are added in one order.
    with duckdb.connect(config={"enable_external_access": False, "threads": 1}) as db:
        db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        for name, table in {
            **tables,
            ROWS_TABLE: df.assign(**{ROW_ID: np.arange(len(df))}),
        }.items():
            db.register(name, table)
        found = db.sql(sql).df()
    if ROW_ID not in found or found[ROW_ID].duplicated().any():
        raise ValueError(
            f"The query must select {ROWS_TABLE}.{ROW_ID}, and give at most one row for each."
        )
    found = found.set_index(ROW_ID).reindex(range(len(df))).set_axis(df.index)
    return found.astype(dict.fromkeys(found.select_dtypes(["number", "bool", "boolean"]), float))

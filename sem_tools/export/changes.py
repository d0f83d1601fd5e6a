"""Renders report.html for a study with no target: what each step changes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.pages import render_html
from sem_tools.programs.runtime import with_columns
from sem_tools.tables.changes import changed_cells
from sem_tools.tables.spelling import plain_text
from sem_tools.trials.state import StudyState
from sem_tools.trials.trial import Trial, on_unseen_rows

EXAMPLES = 8


def render_changes(study: StudyState, trial: Trial) -> str:
    """Counts are of the whole table. Examples come from unsealed rows, and not in schema-only mode."""
    data, setup, steps = study.data, study.input_spec(trial), []
    shown = ~study.sealed & study.disclosure.shows_values
    df, training = data.X, setup.training(data.X, None)
    tables = {name: data.tables[name] for name in setup.side_tables}
    for step, proxy in zip(trial.steps, study.transformer(trial).steps(), strict=True):
        with on_unseen_rows(trial):
            fitted = proxy.fit(proxy.prepared(df), training, tables, keep_state=False)
            rows = proxy.new_rows(df, training)[0] if step.operator.returns == "rows" else ()
        dropped = [name for name in fitted.drop if name in df and name not in setup.kept]
        columns = [
            {"name": name, "reason": reason, **_column(df.get(name), fitted.train[name], shown)}
            for name, reason in fitted.features.items()
        ]
        steps.append({"step": step, "columns": columns, "dropped": dropped, "rows": len(rows)})
        df = with_columns(df, fitted.train, dropped)
    return render_html(
        Path(__file__).with_name("changes.html.jinja"),
        table=data.table.record.name,
        rows=len(df),
        steps=steps,
        trial=trial,
        shows_values=study.disclosure.shows_values,
    )


def _column(before: pd.Series | None, after: pd.Series, shown: np.ndarray) -> dict[str, Any]:
    if before is None:
        cells = plain_text(after.dropna()).rename("after").rename_axis("row").reset_index()
        cells["before"] = None
    else:
        cells = changed_cells(before.to_frame(), after.to_frame())
    kinds = cells[shown[cells["row"].to_numpy(int)]].groupby(["before", "after"], dropna=False)[
        "row"
    ]
    common = kinds.agg(["size", "min"]).sort_values(["size", "min"], ascending=[False, True])
    return {
        "is_new": before is None,
        "changed": len(cells),
        "filled": int(cells["before"].isna().sum()),
        "emptied": int(cells["after"].isna().sum()),
        "examples": [
            {
                "cells": [None if pd.isna(cell) else cell for cell in pair],
                "count": count,
                "row": row + 1,
            }
            for pair, count, row in common[:EXAMPLES].itertuples()
        ],
    }

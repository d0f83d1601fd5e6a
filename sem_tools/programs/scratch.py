"""Runs an agent's scratch code inside the sandbox, as a notebook would run a cell."""

import ast
import io
import os
import sys
import tempfile
import warnings
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.programs.jobs import enter_sandbox

MOST_PLOTS = 3
PLOT_PIXELS = 900


def run_scratch(job: str, given: dict[str, Any]) -> list[bytes]:
    """Prints the last expression too. Returns the open figures as PNG files."""
    enter_sandbox(given["seconds"])
    os.environ.update(MPLBACKEND="agg", MPLCONFIGDIR=tempfile.gettempdir())
    pd.set_option("display.width", 160, "display.max_columns", 30, "display.precision", 4)
    warnings.filterwarnings("ignore", ".*non-interactive")
    names = {"__name__": "__main__", "np": np, "pd": pd, **given["names"]}
    cell = ast.parse(given["code"])
    last = cell.body.pop() if cell.body and isinstance(cell.body[-1], ast.Expr) else None
    exec(compile(cell, "<module program>", "exec"), names)
    if isinstance(last, ast.Expr):
        value = eval(compile(ast.Expression(last.value), "<module program>", "eval"), names)
        if value is not None and not type(value).__module__.startswith("matplotlib"):
            print(value)
    plots, pyplot = [], sys.modules.get("matplotlib.pyplot")
    for number in pyplot.get_fignums()[:MOST_PLOTS] if pyplot else ():
        figure, file = pyplot.figure(number), io.BytesIO()  # type: ignore[union-attr]
        dpi = min(100, PLOT_PIXELS / max(figure.get_size_inches()))
        figure.savefig(file, format="png", dpi=dpi, bbox_inches="tight")
        plots.append(file.getvalue())
    return plots

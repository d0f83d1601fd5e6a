"""The result of a run: ranked warnings, the evidence for them, and the files that hold both."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sem_graphs.surges.backtest import Backtest
from sem_graphs.surges.forecast import Forecast
from sem_graphs.surges.memory import MEMORY_FILE, Memory
from sem_graphs.surges.page import render_page
from sem_graphs.surges.reasons import Reason, meanings, reasons
from sem_graphs.surges.review import Review
from sem_graphs.surges.rows import Rows
from sem_graphs.surges.sentences import (
    backtest_sentences,
    chance_sentence,
    review_sentences,
    rule_sentence,
)
from sem_tools import Study
from sem_tools.errors import InputError
from sem_tools.export import output_folder, write_files
from sem_tools.tables import write_table
from sem_tools.trials import Trial

BACKTEST_FORMAT = 1
FILES = ("warnings.csv", "warnings.html", "backtest.json", MEMORY_FILE)
SHOWN_WARNINGS = 10


@dataclass(frozen=True, repr=False)
class Outlook:
    """Warnings for the coming period, with their backtest. `top` lists them, and `save` writes them."""

    rows: Rows
    study: Study
    trial: Trial
    """The trial whose features the warnings use: the baseline, if none."""
    forecast: Forecast
    backtest: Backtest | None
    review: Review | None
    memory: Memory
    notes: list[str]

    @property
    def period(self) -> str:
        return self.rows.log.clock.names()[self.rows.log.periods]

    @cached_property
    def meanings(self) -> dict[str, str]:
        return meanings(self.rows, self.trial.features)

    def ranked(self) -> pd.Index:
        """The rows of the coming period, likeliest first."""
        return self.forecast.probabilities.sort_values(ascending=False, kind="stable").index

    def reasons(self, rows: pd.Index) -> list[list[Reason]]:
        return list(reasons(self.rows, self.forecast, self.meanings, rows))

    def top(self, count: int | None = None) -> pd.DataFrame:
        order, frame = self.ranked()[:count], self.rows.frame
        columns = {
            "rank": np.arange(len(order)) + 1,
            **{key: frame[key].to_numpy()[order] for key in self.rows.log.keys},
            "period": self.period,
            "probability": self.forecast.probabilities[order].to_numpy().round(4),
            "last_period": frame["demand_peak"].to_numpy()[order],
            "surge_above": frame["demand_threshold"].to_numpy()[order].round(6),
            "why": ["; ".join(map(str, some)) for some in self.reasons(order)],
        }
        return pd.DataFrame(columns)

    @property
    def warnings(self) -> pd.DataFrame:
        """Every series, ranked by its probability of a surge in the coming period."""
        return self.top()

    def sentences(self) -> list[str]:
        return [
            rule_sentence(self.rows.log.usage),
            *backtest_sentences(self.backtest, self.rows.log.usage.period),
            *(review_sentences(self.review) if self.review else ()),
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": BACKTEST_FORMAT,
            "period": self.period,
            "features": self.trial.features,
            "backtest": self.backtest and self.backtest.model_dump(mode="json"),
            "review": self.review and self.review.model_dump(mode="json"),
            "notes": self.notes,
            "study": self.study.id,
            "trial": self.trial.id,
        }

    def save(self, folder: str | Path | None = None) -> Path:
        """Write the warnings, their page, the backtest and the memory. Nothing is overwritten."""
        path, table = free_folder(folder), self.warnings.assign(happened="", acted="")
        summary = json.dumps(self.to_dict(), indent=2, ensure_ascii=False, allow_nan=False)
        texts = (render_page(self), summary + "\n", self.memory.model_dump_json(indent=2) + "\n")
        write_table(table, path / FILES[0])
        return write_files(path, dict(zip(FILES[1:], texts, strict=True)))

    def __repr__(self) -> str:
        top, usage = self.top(SHOWN_WARNINGS), self.rows.log.usage
        lines = [f"Likeliest surges in {self.period}:"]
        for row, why in zip(
            top.to_dict("records"), self.reasons(self.ranked()[: len(top)]), strict=True
        ):
            who = " in ".join(row[key] for key in self.rows.log.keys)
            lines.append(f"{row['rank']:2}. {who} {chance_sentence(row, usage)}.")
            lines += [f"    {reason}." for reason in why[:1]]
        found = [f"  {self.meanings[name]}." for name in self.trial.features]
        found = ["The searched features in use:", *found] if found else []
        return "\n".join([*lines, "", *self.sentences(), *found, *self.notes])

    def _repr_html_(self) -> str:
        return render_page(self, page=False)


def free_folder(folder: str | Path | None) -> Path:
    path = output_folder(None) if folder is None else Path(folder).expanduser()
    if path.is_file():
        raise InputError(f"{path} is a file; name a folder to write to.")
    if taken := [name for name in FILES if (path / name).exists()]:
        raise InputError(f"{path / taken[0]} already exists; name another folder to write to.")
    return path

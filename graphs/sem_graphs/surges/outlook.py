"""The result of a run: ranked warnings, the evidence for them, and the files that hold both."""

import json
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sem_graphs.surges.backtest import Backtest
from sem_graphs.surges.memory import MEMORY_FILE, Memory
from sem_graphs.surges.page import render_page
from sem_graphs.surges.review import Review
from sem_graphs.surges.rolling import Forecast
from sem_graphs.surges.rows import Rows
from sem_graphs.surges.sentences import backtest_sentences, review_sentences, rule_sentence
from sem_tools import Study
from sem_tools.errors import InputError
from sem_tools.export import output_folder, write_files
from sem_tools.tables import write_table
from sem_tools.trials import Trial
from sem_tools.wording import plain

BACKTEST_FORMAT = 1
FILES = ("warnings.csv", "warnings.html", "backtest.json", MEMORY_FILE)
REASONS, MIN_PUSH = 3, 0.01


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

    @property
    def meanings(self) -> dict[str, str]:
        return {**self.rows.meanings, **self.trial.features}

    def ranked(self) -> np.ndarray:
        """The rows of the coming period, likeliest first."""
        upcoming = np.flatnonzero(self.rows.upcoming)
        return upcoming[np.argsort(-self.forecast.probabilities[upcoming], kind="stable")]

    def reasons(self, rows: np.ndarray) -> list[list[tuple[str, str, float]]]:
        """For each row, the features that raise its odds most, with their values and factors."""
        inputs = self.forecast.inputs.loc[rows].astype(object)
        for name, never in self.rows.never.items():
            if name in inputs:
                inputs.loc[never[rows], name] = "never in the log"
        names, values = inputs.columns, inputs.to_numpy()
        return [
            [
                (names[place], _shown(cells[place]), float(np.exp(pushes[place])))
                for place in np.argsort(-pushes)[:REASONS]
                if pushes[place] > MIN_PUSH
            ]
            for cells, pushes in zip(
                values, self.forecast.contributions.loc[rows].to_numpy(), strict=True
            )
        ]

    def top(self, count: int | None = None) -> pd.DataFrame:
        order, frame = self.ranked()[:count], self.rows.frame
        why = [[f"{n} = {v} (odds x{f:.2f})" for n, v, f in some] for some in self.reasons(order)]
        columns = {
            "rank": np.arange(len(order)) + 1,
            **{key: frame[key].to_numpy()[order] for key in self.rows.log.keys},
            "period": self.period,
            "probability": self.forecast.probabilities[order].round(4),
            "last_period": frame["demand_peak"].to_numpy()[order],
            "surge_above": frame["demand_threshold"].to_numpy()[order].round(6),
            "why": list(map("; ".join, why)),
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
        table = self.top(10).drop(columns="period")
        reasons = table.pop("why").str.partition("; ")[0]
        shown = table.to_string(
            index=False, float_format=plain, formatters={"probability": "{:.0%}".format}
        )
        lines = shown.splitlines()
        ranked = [
            f"{line}  {why}" for line, why in zip(lines, ["main reason", *reasons], strict=True)
        ]
        features = f"Searched features in use: {', '.join(self.trial.features) or 'none'}."
        heading = f"Likeliest surges in {self.period}:"
        return "\n".join([heading, *ranked, "", *self.sentences(), features, *self.notes])

    def _repr_html_(self) -> str:
        return render_page(self, page=False)


def free_folder(folder: str | Path | None) -> Path:
    path = output_folder(None) if folder is None else Path(folder).expanduser()
    if path.is_file():
        raise InputError(f"{path} is a file; name a folder to write to.")
    if taken := [name for name in FILES if (path / name).exists()]:
        raise InputError(f"{path / taken[0]} already exists; name another folder to write to.")
    return path


def _shown(value: object) -> str:
    if pd.isna(value):
        return "unknown"
    return plain(float(f"{value:.3g}")) if isinstance(value, Real) else str(value)[:40]

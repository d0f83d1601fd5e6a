"""The built-in author of features from linked tables: thousands are computed, and chosen together."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks import Past, known_labels, quotient
from sem_tools.blocks.arithmetic import on_one_scale
from sem_tools.evaluation.dataset import Dataset
from sem_tools.evaluation.evaluator import Evaluator
from sem_tools.features.choosing import choose_together
from sem_tools.features.families import SCORED_CLASSES, class_labels
from sem_tools.features.paths import Links
from sem_tools.features.search import FeatureSearch
from sem_tools.features.summaries import summaries
from sem_tools.features.values import Values
from sem_tools.programs.history_templates import LabelHistory, Path, Summary
from sem_tools.programs.templates import Template
from sem_tools.tables.parts import parts_in_time

MAX_CELLS = 60_000_000
MAX_ROWS = 30_000
LABEL_HISTORY_EVENTS = 5_000_000


class Candidates:
    """Summaries and their values for the rows `df`."""

    def __init__(self, data: Dataset, df: pd.DataFrame, names_values: bool) -> None:
        self.data, self.df, self.names_values = data, df, names_values
        self.links, self._pasts = Links(data), dict[Path, Past]()

    def of(self, path: Path) -> list[Summary]:
        until = np.nanmax(on_one_scale(self.df[path.at])[0]) if path.at else np.inf
        return summaries(self.links, path, self.past(path), until, self.names_values)

    def past(self, path: Path) -> Past:
        if (past := self._pasts.get(path)) is None:
            df = self.df
            if path.via:
                df = df.assign(**{own: self.past(path.via).latest(own) for own, _ in path.on})
            when = (path.at, path.time, path.whole_days)
            past = self._pasts[path] = Past(df, self.data.tables, path.table, dict(path.on), *when)
        return past

    def values(self, item: Summary) -> Any:
        method = getattr(self.past(item.path), item.statistic)
        spans = (item.arguments(span) for span in (item.span, item.against) if span)
        found, *other = (method(*given, **named) for given, named in spans)
        if other:
            return quotient(found, other[0]) if item.is_ratio else found - other[0]
        return found


def propose_summaries(
    search: FeatureSearch, table: str | None, on: Mapping[str, str], most: int
) -> list[Template]:
    """For one table, or for all that are linked. With no target, the plainest."""
    evaluator, progress = search.evaluator, search.progress
    data, rows = evaluator.data, np.union1d(*evaluator.folds[-1])
    if data.splitter.times is not None:
        rows = rows[np.argsort(data.splitter.times[rows], kind="stable")]
    else:
        rows = rows[np.argsort(data.splitter.parts(rows, 4, seed=0), kind="stable")]
    rows = rows[:: -(-len(rows) // MAX_ROWS)]
    df = data.X.iloc[rows].reset_index(drop=True)
    if made := [name for name in on if name not in df]:  # Keys that earlier steps derive.
        part = evaluator.transformer.after(search.before, len(evaluator.folds) - 1)
        places = pd.Index(np.concatenate(evaluator.folds[-1])).get_indexer(rows)
        df[made] = part.rows()[made].iloc[places].reset_index(drop=True)
    candidates = Candidates(data, df, evaluator.transformer.runner.disclosure.shows_values)
    links = candidates.links
    paths = (
        [links.path(table, on)]
        if table and on
        else [p for p in links.paths if table in (None, p.table)]
    )
    items: list[Template] = []
    for path in paths:
        if not (items and progress.is_late):
            items += candidates.of(path)
    if data.optional_goal is None or not items:
        return items[:most]
    if len(items) > (room := MAX_CELLS // len(df)):
        items = [
            items[place]
            for place in np.sort(np.random.default_rng(0).choice(len(items), room, replace=False))
        ]
    progress.say(f"Computing {len(items):,} features along {len(paths)} link(s)")
    # A program that learns is run again in every fold.
    is_large = sum(map(len, data.tables.values())) > LABEL_HISTORY_EVENTS
    labelled = {} if table or is_large else _label_histories(evaluator, df, rows)
    inputs = Values(df.drop(columns=data.setup.hidden)).table
    X, targets = (
        np.empty((len(items) + len(labelled) + inputs.shape[1], len(df)), np.float32),
        _targets(data, rows),
    )
    for place, item in enumerate(items):
        progress.check()
        if place > most and progress.is_late:
            X[place : len(items)] = 0
            break
        X[place] = _as_floats(candidates.values(item), targets[:, 0])  # type: ignore[arg-type]
    X[len(items) :] = [*labelled.values(), *inputs.T]
    items += labelled
    progress.say("Choosing among them")
    is_binary = data.goal.target.labels is not None
    return [
        items[place] for place in sorted(choose_together(X, len(items), targets, is_binary, most))
    ]


def _targets(data: Dataset, rows: np.ndarray) -> np.ndarray:
    target = data.goal.target
    y = target.values[rows, None]
    if target.task == "multiclass":
        return (
            y == np.argsort(-np.bincount(y[:, 0]), kind="stable")[: SCORED_CLASSES // 2]
        ).astype(float)
    return y.astype(float)


def _as_floats(values: Any, target: np.ndarray) -> np.ndarray:
    """Text is put in the order of its mean target in the first half of the rows."""
    if values.dtype.kind in "iufb":
        return (
            pd.Series(values).to_numpy(float, na_value=np.nan)
            if not isinstance(values, np.ndarray)
            else values
        )
    codes, half = pd.factorize(values)[0] + 1, len(target) // 2
    sums, counts = (
        np.bincount(codes[:half], v, codes.max() + 1) for v in (target[:half] - target.mean(), None)
    )
    return (sums / (counts + 20))[codes]


def _label_histories(
    evaluator: Evaluator, df: pd.DataFrame, rows: np.ndarray
) -> dict[Template, np.ndarray]:
    """They are as stale here as they will be in use, where only the training labels are known."""
    data, found = evaluator.data, dict[Template, np.ndarray]()
    at, horizon = data.problem.time, data.problem.horizon
    if not (at and horizon) or class_labels(evaluator) != [None]:
        return found
    y, times = pd.Series(data.goal.target.values[rows]), on_one_scale(df[at])[0]
    firsts = df[at].groupby(parts_in_time(times, 4)).transform("min")
    for name in [name for name in data.problem.links if name in df][:4]:
        labels = known_labels(df, y, [name], at, horizon)
        past = Past(df.assign(**{at: firsts}), labels, "labels", {name: "key0"}, at, "known_at")
        for last in (3, None):
            found[LabelHistory(by=(name,), at=at, horizon=horizon, last=last)] = past.mean(
                "label", last=last
            )
    return found

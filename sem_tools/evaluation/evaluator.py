"""Fits the downstream model on folds, and scores what it predicts."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sem_tools.caching import Memo
from sem_tools.errors import InputError, ProgramError
from sem_tools.evaluation.dataset import Dataset
from sem_tools.evaluation.folds import FoldData, FoldStep, FoldTransformer
from sem_tools.evaluation.intervals import Score
from sem_tools.evaluation.target import Prediction
from sem_tools.parallel import cores, parallel_map
from sem_tools.programs.runner import Runner
from sem_tools.tables.splits import Fold, Splitter

if TYPE_CHECKING:  # It loads scikit-learn, which a study with no target does not need.
    from sem_tools.evaluation.models import DownstreamModel

BUCKETS = 30
TIME_BUCKETS = 12

Encoded = dict[str, tuple[dict[str, Any], dict[str, Any]]]
"""For each input column, the model's columns for the training and the validation rows."""


@dataclass(frozen=True)
class FoldResult:
    score: Score
    prediction: Prediction
    part: FoldData
    model: Any
    encoded: Encoded


class Evaluator:
    """`blocks` says which validation rows depend on each other; by default, as the split does."""

    def __init__(
        self,
        data: Dataset,
        folds: Sequence[Fold],
        runner: Runner,
        blocks: Splitter | None = None,
        model: "DownstreamModel | None" = None,
    ) -> None:
        self.data, self.folds, self._blocks = data, folds, blocks or data.splitter
        self.transformer, self._model = FoldTransformer(data, folds, runner), model
        self._baseline: Memo[FoldResult] = Memo(len(folds))
        self._encoded_inputs: Memo[Encoded] = Memo(len(folds))

    @property
    def model(self) -> "DownstreamModel":
        return self._model or self.data.goal.model

    def on(
        self,
        folds: Sequence[Fold],
        blocks: Splitter | None = None,
        model: "DownstreamModel | None" = None,
    ) -> "Evaluator":
        """An evaluator of the same kind on other folds, by default with the same model."""
        runner = self.transformer.runner
        return Evaluator(self.data, self.data.focused(folds), runner, blocks, model or self._model)

    def with_model(self, model: "DownstreamModel") -> "Evaluator":
        """On the same folds, and sharing what programs have computed on them."""
        if model is self.model:
            return self
        twin = self.on(self.folds, self._blocks, model)
        twin.transformer = self.transformer
        return twin

    def baseline(self, fold: int) -> FoldResult:
        try:
            return self._baseline.get(
                fold, lambda: self.fit(self.transformer.after([], fold), fold)
            )
        except ProgramError as error:
            raise InputError(f"With no features added: {error}") from error

    def run(self, steps: Sequence[FoldStep], fold: int) -> FoldResult:
        return self.fit(self.transformer.after(steps, fold), fold) if steps else self.baseline(fold)

    def run_all(self, steps: Sequence[FoldStep]) -> list[FoldResult]:
        return parallel_map(lambda fold: self.run(steps, fold), range(len(self.folds)))

    def fit(self, part: FoldData, fold: int) -> FoldResult:
        try:
            encoded = self._encode(part, fold)
            train, valid = (model_input(encoded, side) for side in (0, 1))
            model = self.model.fit(train, *self._labels(part, fold), part.params, cores())
            prediction = self.model.predict(model, valid)
        except Exception as error:  # The user's model can raise anything.
            message = f"The model could not use the columns: {type(error).__name__}: {error}"
            raise ProgramError(message[:600], "the model could not use its columns") from error
        return FoldResult(self.score(prediction, fold), prediction, part, model, encoded)

    def score(self, prediction: Prediction, fold: int) -> Score:
        rows = self.folds[fold].valid
        buckets, count = self._buckets
        masks = [buckets[rows] != bucket for bucket in range(-1, count)]
        whole, *partial = self.measure(prediction, rows, masks)
        if not np.isfinite(whole):
            raise ProgramError(
                f"{self.data.goal.metric.name} is undefined on a fold of {len(rows)} rows; "
                "a class may be missing there. Use more rows, fewer folds or another metric."
            )
        return Score(folds=[whole], replicates=[[v if np.isfinite(v) else whole for v in partial]])

    def measure(
        self, prediction: Prediction, rows: np.ndarray, masks: Sequence[np.ndarray] = ()
    ) -> list[float]:
        """The metric on `rows`, under each mask if any are given."""
        goal, weights = self.data.goal, self._weights(rows)
        X = self.data.X.iloc[rows] if goal.metric.is_custom else None
        try:
            with warnings.catch_warnings(action="ignore"):
                on = goal.metric.on_rows(goal.target.values[rows], prediction, weights, X)
                return [on(m) if m.any() else np.nan for m in masks or [np.ones(len(rows), bool)]]
        except Exception as error:  # The user's scorer can raise anything.
            message = f"{goal.metric.name} could not be computed: {error}"
            raise ProgramError(message[:600], "the metric could not be computed") from error

    def constant(self, fold: int) -> Score:
        """The score of the best prediction that ignores every column."""
        target, (train, valid) = self.data.goal.target, self.folds[fold]
        y, weights = target.values[train], self._weights(train)
        if target.labels is None:
            levels = (np.average(y, weights=weights), np.median(y))
            guesses = [Prediction(np.full(len(valid), level)) for level in levels]
        else:
            shares = np.bincount(y, weights, minlength=len(target.labels))
            prior = np.tile(shares / shares.sum(), (len(valid), 1))
            guesses = [Prediction(prior, np.full(len(valid), c)) for c in np.argsort(-shares)[:2]]
        best = max(guesses, key=lambda guess: self.measure(guess, valid)[0])
        return self.score(best, fold)

    @cached_property
    def _buckets(self) -> tuple[np.ndarray, int]:
        splitter = self._blocks
        rows = pd.unique(np.concatenate([fold.valid for fold in self.folds]))
        parts = splitter.parts(rows, BUCKETS if splitter.times is None else TIME_BUCKETS, seed=1)
        distinct, parts = np.unique(parts, return_inverse=True)
        if len(distinct) < 2:
            raise InputError("The held-out rows are all of one group or time; more are needed.")
        buckets = np.zeros(len(self.data.X), dtype=np.int8)
        buckets[rows] = parts
        return buckets, len(distinct)

    def _labels(self, part: FoldData, fold: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Labels and weights of the training rows. A synthetic row has the mean weight."""
        target, rows = self.data.goal.target, self.folds[fold].train
        y, weights, new = target.values[rows], self._weights(rows), part.new_labels
        if new is None:
            return y, weights
        codes = pd.Index(target.labels).get_indexer(new) if target.task == "multiclass" else new
        y = np.append(y, np.asarray(codes, dtype=y.dtype))
        return y, None if weights is None else np.append(weights, np.full(len(new), weights.mean()))

    def _weights(self, rows: np.ndarray) -> np.ndarray | None:
        weights = self.data.goal.weights
        return None if weights is None else weights[rows]

    def _encode(self, part: FoldData, fold: int) -> Encoded:
        """Encode what the steps changed, and reuse the fold's encoding of the other columns."""
        hidden = {*self.data.setup.hidden, *part.hidden}
        names = [name for name in part.train if name not in hidden]
        inputs = self.transformer.after([], fold)
        if part.new_labels is not None:
            return self._encode_columns(part, names)
        known = self._encoded_inputs.get(
            fold, lambda: self._encode_columns(inputs, list(inputs.train))
        )
        fresh = self._encode_columns(part, [name for name in names if name in part.reasons])
        return {name: fresh[name] if name in fresh else known[name] for name in names}

    def _encode_columns(self, part: FoldData, names: list[str]) -> Encoded:
        from sklearn.base import clone

        template = self.model.encoder
        names = [name for name in names if name not in self.data.setup.hidden]
        train, valid, outputs = part.train[names], part.valid[names], {n: [n] for n in names}
        if template is not None and names:
            encoder = clone(template)
            train, valid = encoder.fit_transform(train), encoder.transform(valid)
            # skrub still lists a column that it dropped for being empty.
            outputs = {
                n: [c for c in cs if c in train] for n, cs in encoder.input_to_outputs_.items()
            }
        learned, scored = ({c: cells.array for c, cells in side.items()} for side in (train, valid))
        return {
            n: tuple({c: side[c] for c in outputs.get(n, [])} for side in (learned, scored))  # type: ignore[misc]
            for n in names
        }


def model_input(encoded: Encoded, side: int) -> pd.DataFrame:
    columns = [column for parts in encoded.values() for column in parts[side].items()]
    if len(dict(columns)) < len(columns):  # Columns encoded apart can end up with one name.
        columns = [(f"c{place}", cells) for place, (_, cells) in enumerate(columns)]
    return pd.DataFrame(dict(columns))


def total(results: Sequence[FoldResult]) -> Score:
    return Score.joined([result.score for result in results])

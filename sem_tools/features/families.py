"""Proposes each family of features from one fold's training rows, or from all the rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from sem_tools.caching import Memo
from sem_tools.evaluation.diagnostics import residuals
from sem_tools.evaluation.evaluator import Evaluator
from sem_tools.features.groups import propose_groups
from sem_tools.features.screening import Screen
from sem_tools.features.values import Values
from sem_tools.programs.recipes import program_for
from sem_tools.programs.runner import Fitted, StepProxy
from sem_tools.programs.templates import Drop, Label, Scorecard, WordScore

SMALL_TABLE_ROWS = 5000
SCORED_COLUMNS, RIDGE_COLUMNS = 120, 40
SCORED_CLASSES = 10
FINE_BANDS = 25
RANKING_ROWS = 10_000


def class_labels(evaluator: Evaluator) -> list[Label]:
    """What label-derived features can be about: each class if there are many, else the target."""
    target = evaluator.data.goal.target
    many = target.labels is not None and target.task == "multiclass"
    if not many:
        return [None]
    names = [str(label) for label in evaluator.data.setup.classes]
    # A class's name is a cell value, and it would end up in the source and the feature's name.
    disclosure = evaluator.transformer.runner.disclosure
    ranks: list[Label] = [sorted(names).index(name) + 1 for name in names]
    return disclosure.values([*names], ranks)


def screened_errors(evaluator: Evaluator) -> tuple[np.ndarray, np.ndarray, list[Label]]:
    """The validated rows, the baseline's errors on them, and the class that each column is for."""
    rows, errors = residuals(evaluator, evaluator.run_all([]))
    worst = np.argsort(-(errors**2).sum(axis=0), kind="stable")[:SCORED_CLASSES]
    return rows, errors[:, worst], [class_labels(evaluator)[place] for place in worst]


class Families:
    """A `fold` of None stands for all the rows. No feature is built on the columns in `avoid`."""

    def __init__(self, evaluator: Evaluator, most: int, avoid: Sequence[str]) -> None:
        self.evaluator, self.most, data = evaluator, most, evaluator.data
        self.rows, self.errors, self.labels = screened_errors(evaluator)
        self.is_small = len(self.rows) < SMALL_TABLE_ROWS
        self.inputs = [name for name in data.X if name not in data.setup.hidden]
        usable = [name for name in self.inputs if name not in avoid]
        self.values = Values(data.X[usable].iloc[self.rows].reset_index(drop=True))
        self._rankings: Memo[list[str]] = Memo(100)
        self._families: Memo[list[Any]] = Memo(1000)
        self._columns: Memo[Fitted] = Memo(100)

    def items(self, family: str, fold: int | None) -> list[Any]:
        """The family's templates, as proposed without the rows that `fold` validates on."""
        return self._families.get((family, fold), lambda: self._propose(family, fold))

    def fitted(self, item: Any, fold: int | None) -> Fitted:
        return self._columns.get((item, fold), partial(self._fit, item, fold))

    def _fit(self, item: Any, fold: int | None) -> Fitted:
        if isinstance(item, Scorecard) and isinstance(item.bands, tuple):
            return self._merged(item, item.bands, fold)
        data, folds = self.evaluator.data, self.evaluator.transformer
        step = StepProxy(program_for([item], list(data.table.frame)), folds.runner)
        rows = self._training_rows(fold)
        if fold is None:
            return step.fit(data.X.iloc[rows].reset_index(drop=True), data.training(rows), {})
        part = folds.after([], fold)
        return step.fit(part.train, data.training(rows), {}, [part.valid])

    def _fine(self, card: Scorecard, fold: int | None) -> Fitted:
        return self.fitted(card.model_copy(update={"bands": FINE_BANDS}), fold)

    def _merged(self, card: Scorecard, cuts: tuple[float, ...], fold: int | None) -> Fitted:
        """What fitting `card` would give, read off its fine bands."""
        fine, firsts = self._fine(card, fold), [round(cut * FINE_BANDS) for cut in cuts]
        merged = pd.Series(np.searchsorted(firsts, range(FINE_BANDS), side="right"))
        train, *batches = (
            part.apply(pd.Series.map, args=[merged]) for part in (fine.train, *fine.batches)
        )
        return replace(fine, train=train, batches=batches)

    def _training_rows(self, fold: int | None) -> np.ndarray:
        folds = self.evaluator.folds
        return np.union1d(folds[-1].train, folds[-1].valid) if fold is None else folds[fold].train

    def _propose(self, family: str, fold: int | None) -> list[Any]:
        if family == "drop_all":
            return [Drop(columns=tuple(self.inputs))]
        if family == "bands":
            return [self._banded(card, fold) for card in self.items("score", fold)]
        rows, kinds = self._seen(fold), self.values.kinds
        ranked = self._rankings.get(fold, lambda: self._by_importance(rows))
        if family == "screened":
            screen = Screen(self.values, rows, self.errors[rows], self.labels)
            return screen.propose(ranked, self.most)
        if family == "groups":
            screened = self.items("screened", fold)
            found = propose_groups(self.values, ranked, screened, self.labels[0])
            return [item for item in found if item not in screened]
        if family == "words":
            columns = [name for name in ranked if kinds[name] == "text"][:2]
            return [WordScore(column=c, label=label) for c in columns for label in self.labels]
        # On many rows, least squares ranks as well and is far quicker.
        odds = self.is_small and self.evaluator.data.goal.target.labels is not None
        addable = [name for name in ranked if kinds[name] in ("number", "category")]
        scored = addable[: SCORED_COLUMNS if odds else RIDGE_COLUMNS]
        added = tuple(name for name in self.inputs if name in scored)
        bands = FINE_BANDS if odds else None  # The same fits then serve the plan of bands too.
        return [
            Scorecard(columns=added, label=label, bands=bands, log_odds=odds)
            for label in self.labels
            if added
        ]

    def _banded(self, card: Scorecard, fold: int | None) -> Scorecard:
        """Fine bands, merged until the target rises from each to the next."""
        fine = self._fine(card, fold).train.iloc[:, 0]
        y = self.evaluator.data.training(self._training_rows(fold)).y
        assert y is not None
        if card.label is not None:
            names = y.astype("str")
            y = (names.rank(method="dense") if isinstance(card.label, int) else names) == card.label
        bands = y.astype(float).groupby(fine).agg(["mean", "size"])
        starts = isotonic_regression(bands["mean"], weights=bands["size"]).blocks[1:-1]
        cuts = tuple(int(band) / FINE_BANDS for band in bands.index[starts])
        return card.model_copy(update={"bands": cuts or 2})

    def _seen(self, fold: int | None) -> np.ndarray:
        """Positions in `self.rows` that a proposal for `fold` may learn from."""
        hidden = self.rows[:0] if fold is None else self.evaluator.folds[fold].valid
        return np.flatnonzero(~np.isin(self.rows, hidden))

    def _by_importance(self, rows: np.ndarray) -> list[str]:
        """Columns by their use to a small booster, which also sees pure interactions."""
        from lightgbm import LGBMRegressor

        rows = rows[:: -(-len(rows) // RANKING_ROWS)]
        X = np.column_stack([codes[rows] for codes in self.values.codes.values()])
        target = self.evaluator.data.goal.target
        y = target.values[self.rows[rows]]
        gains = np.zeros(X.shape[1])
        for goal in (
            [y == c for c in np.unique(y)[:SCORED_CLASSES]] if len(self.labels) > 1 else [y]
        ):
            trees = 40 // len(self.labels)
            booster = LGBMRegressor(
                n_estimators=trees, num_leaves=15, learning_rate=0.2, max_bin=63, verbose=-1,
                n_jobs=1, deterministic=True, force_col_wise=True, importance_type="gain",
            )  # fmt: skip
            gains += booster.fit(X, goal.astype(float)).feature_importances_
        ranking = pd.Series(gains, index=list(self.values.codes))
        return list(ranking.sort_values(ascending=False, kind="stable").index)

"""The built-in author of features: it proposes inside each fold, and confirms on the other rows.

It chooses among a few broad plans, never among thousands of single features on the rows that
score them. The winning plan is then proposed once more, from all the rows that it may see.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sem_tools.authors.builtin.recipes import program_for
from sem_tools.authors.builtin.screening import Screen
from sem_tools.authors.builtin.templates import Drop, Scorecard, WordScore
from sem_tools.authors.builtin.values import Values
from sem_tools.caching import Memo
from sem_tools.programs.program import Program
from sem_tools.programs.runner import Fitted, RunningStep
from sem_tools.progress import Progress
from sem_tools.scoring.diagnostics import residuals
from sem_tools.scoring.evaluator import Evaluator, FoldResult, total
from sem_tools.scoring.intervals import Gain
from sem_tools.scoring.racing import race

Plan = tuple[str, ...]

SMALL_TABLE_ROWS = 5000
ADDING_PLANS: list[Plan] = [("screened",), ("screened", "score")]
SMALL_TABLE_PLANS: list[Plan] = [("score",), ("bands", "drop_all")]
CONFIRM_ALPHA = 0.2
# On few rows, more columns mean more to overfit, so they need firm evidence. Fewer need less.
SMALL_ADDING_ALPHA, SMALL_REPLACING_ALPHA = 0.05, 0.35
SMALL_FOLDS_BEFORE_STOPPING = 3
SCORED_COLUMNS = 120
SCORED_CLASSES = 10
RANKING_ROWS = 10_000


class Proposal(BaseModel):
    program: Program
    gain: Gain
    """The plan's gain on rows that had no part in proposing its features."""


def propose_features(
    evaluator: Evaluator, most: int, avoid: Sequence[str], progress: Progress
) -> Proposal | None:
    """The best confirmed program, or None. No feature is built on the columns in `avoid`."""
    search = _Search(evaluator, most, avoid)
    if search.values.X.empty:
        return None
    plans = search.plans()
    progress.say(f"Trying {len(plans)} kinds of features, proposed afresh in each fold")
    runs = [partial(search.run, plan) for plan in plans]
    patience = SMALL_FOLDS_BEFORE_STOPPING if search.is_small else 1
    entrants = race(runs, len(evaluator.folds), search.baseline, progress, patience)
    finished = {p: e.score for p, e in zip(plans, entrants, strict=True) if e.running}
    for plan in sorted(finished, key=lambda plan: -finished[plan].value):
        confirmed = finished[plan].gain_over(search.baseline, search.alpha(plan)).low > 0
        if confirmed and (items := search.items(plan, None)):
            program = program_for(items, list(evaluator.data.table.frame))
            return Proposal(program=program, gain=finished[plan].gain_over(search.baseline))
    return None


def class_labels(evaluator: Evaluator) -> list[str | None]:
    """What label-derived features can be about: each class if there are many, else the target."""
    target = evaluator.data.goal.target
    many = target.labels is not None and target.task == "multiclass"
    return [str(label) for label in evaluator.data.setup.classes] if many else [None]


def screened_errors(evaluator: Evaluator) -> tuple[np.ndarray, np.ndarray, list[str | None]]:
    """The validated rows, the baseline's errors on them, and the class that each column is for."""
    rows, errors = residuals(evaluator, evaluator.run_all([]))
    worst = np.argsort(-(errors**2).sum(axis=0), kind="stable")[:SCORED_CLASSES]
    return rows, errors[:, worst], [class_labels(evaluator)[place] for place in worst]


class _Search:
    def __init__(self, evaluator: Evaluator, most: int, avoid: Sequence[str]) -> None:
        self.evaluator, self.most, data = evaluator, most, evaluator.data
        self.rows, self.errors, self.labels = screened_errors(evaluator)
        self.is_small = len(self.rows) < SMALL_TABLE_ROWS
        self.baseline = total(evaluator.run_all([]))
        self.inputs = [name for name in data.X if name not in data.setup.hidden]
        usable = [name for name in self.inputs if name not in avoid]
        self.values = Values(data.X[usable].iloc[self.rows].reset_index(drop=True))
        self._rankings: Memo[pd.Series] = Memo(100)
        self._families: Memo[list[Any]] = Memo(1000)
        self._columns: Memo[Fitted] = Memo(100)
        self._results: Memo[FoldResult] = Memo(100)

    def plans(self) -> list[Plan]:
        plans = ADDING_PLANS + (SMALL_TABLE_PLANS if self.is_small else [])
        if "text" in self.values.kinds.values():
            plans += [("words",), ("words", "screened"), ("words", "score")]
        return plans

    def alpha(self, plan: Plan) -> float:
        """How often a useless plan of this kind may pass for confirmed."""
        if not self.is_small:
            return CONFIRM_ALPHA
        return SMALL_REPLACING_ALPHA if "drop_all" in plan else SMALL_ADDING_ALPHA

    def items(self, plan: Plan, fold: int | None) -> list[Any]:
        """The plan's templates, as proposed without the rows that `fold` validates on."""
        families = [self._family(name, fold) for name in plan]
        items = [item for family in sorted(families, key=len) for item in family]
        features = [item for item in items if not isinstance(item, Drop)][: self.most]
        return features and [*features, *(item for item in items if isinstance(item, Drop))]

    def run(self, plan: Plan, fold: int) -> FoldResult:
        items = tuple(self.items(plan, fold))
        if not items:
            return self.evaluator.baseline(fold)
        return self._results.get((items, fold), lambda: self._fit(items, fold))

    def _fit(self, items: tuple[Any, ...], fold: int) -> FoldResult:
        part = self.evaluator.stages.part([], fold)
        for item in items:
            part = part.after(self._columns.get((item, fold), partial(self._fitted, item, fold)))
        return self.evaluator.fit(part, fold)

    def _fitted(self, item: Any, fold: int) -> Fitted:
        data, stages = self.evaluator.data, self.evaluator.stages
        step = RunningStep(program_for([item], list(data.table.frame)), stages.runner)
        part, training = stages.part([], fold), data.training(self.evaluator.folds[fold].train)
        return step.fit(part.train, training, {}, [part.valid])

    def _family(self, name: str, fold: int | None) -> list[Any]:
        return self._families.get((name, fold), lambda: self._propose(name, fold))

    def _propose(self, family: str, fold: int | None) -> list[Any]:
        rows, kinds = self._seen(fold), self.values.kinds
        shares = self._rankings.get(fold, lambda: self._importance(rows))
        ranked = list(shares.index)
        if family == "screened":
            return Screen(self.values, rows, self.errors[rows], self.labels).propose(
                ranked, self.most
            )
        if family == "words":
            columns = [name for name in ranked if kinds[name] == "text"][:2]
            return [WordScore(column=c, label=label) for c in columns for label in self.labels]
        if family == "drop_all":
            return [Drop(columns=tuple(self.inputs))]
        scored = [name for name in ranked if kinds[name] in ("number", "category")]
        columns = [name for name in self.inputs if name in scored[:SCORED_COLUMNS]]
        bands = round(len(rows) ** (1 / 3)) + 2 if family == "bands" else None
        return [
            Scorecard(columns=tuple(columns), label=c, bands=bands) for c in self.labels if columns
        ]

    def _seen(self, fold: int | None) -> np.ndarray:
        """Positions in `self.rows` that a proposal for `fold` may learn from."""
        hidden = self.rows[:0] if fold is None else self.evaluator.folds[fold].valid
        return np.flatnonzero(~np.isin(self.rows, hidden))

    def _importance(self, rows: np.ndarray) -> pd.Series:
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
        return pd.Series(gains, index=list(self.values.codes)).sort_values(
            ascending=False, kind="stable"
        )

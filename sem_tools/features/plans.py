"""The built-in author of features: it proposes inside each fold, and confirms on the other rows.

It chooses among a few broad plans, never among thousands of single features on the rows that
score them. The winning plan is then proposed once more, from all the rows that it may see.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pydantic import BaseModel

from sem_tools.caching import Memo
from sem_tools.evaluation.evaluator import Evaluator, FoldResult, total
from sem_tools.evaluation.intervals import Gain
from sem_tools.evaluation.pruning import Pruner, race
from sem_tools.features.families import Families
from sem_tools.programs.program import Program
from sem_tools.programs.recipes import program_for
from sem_tools.programs.templates import Drop
from sem_tools.progress import Progress

Plan = tuple[str, ...]

SMALL_TABLE_PLANS: list[Plan] = [("screened",), ("score",), ("bands", "drop_all")]
LARGE_TABLE_PLANS: list[Plan] = [("screened",), ("score", "screened"), ("screened", "groups")]
TEXT_PLANS: list[Plan] = [("words",), ("words", "screened"), ("words", "score")]
CONFIRM_ALPHA = 0.2
# On a small table, added columns are mostly more to overfit, so they need firm evidence. While the
# rows are very few, replacing the columns helps more often than not, and need only be ahead.
SMALL_TABLE_ALPHA, AHEAD_ALPHA = 0.05, 0.5
VERY_FEW_ROWS = 2000
SMALL_FOLDS_BEFORE_PRUNING = 3


class Proposal(BaseModel):
    program: Program
    gain: Gain
    """The plan's gain on rows that had no part in proposing its features."""


def propose_features(
    evaluator: Evaluator, most: int, avoid: Sequence[str], progress: Progress
) -> Proposal | None:
    """The best confirmed program, or None. No feature is built on the columns in `avoid`."""
    search = _Search(Families(evaluator, most, avoid))
    if search.families.values.X.empty:
        return None
    plans, baseline = search.plans(), total(evaluator.run_all([]))
    progress.say(f"Trying {len(plans)} kinds of features, proposed afresh in each fold")
    runs = [partial(search.run, plan) for plan in plans]
    pruner = Pruner(patience=SMALL_FOLDS_BEFORE_PRUNING if search.is_small else 1)
    candidates = race(runs, len(evaluator.folds), baseline, progress, pruner)
    finished = {p: e.score for p, e in zip(plans, candidates, strict=True) if e.running}
    for plan in sorted(finished, key=lambda plan: -finished[plan].value):
        confirmed = finished[plan].gain_over(baseline, search.alpha(plan)).low > 0
        if confirmed and (items := search.items(plan, None)):
            program = program_for(items, list(evaluator.data.table.frame))
            return Proposal(program=program, gain=finished[plan].gain_over(baseline))
    return None


class _Search:
    def __init__(self, families: Families) -> None:
        self.families, self.evaluator = families, families.evaluator
        self.is_small = families.is_small
        self._results: Memo[FoldResult] = Memo(100)

    def plans(self) -> list[Plan]:
        plans = SMALL_TABLE_PLANS if self.is_small else LARGE_TABLE_PLANS
        return plans + (TEXT_PLANS if "text" in self.families.values.kinds.values() else [])

    def alpha(self, plan: Plan) -> float:
        """How often a useless plan of this kind may pass for confirmed."""
        if not self.is_small:
            return CONFIRM_ALPHA
        favoured = "drop_all" in plan and len(self.families.rows) < VERY_FEW_ROWS
        return AHEAD_ALPHA if favoured else SMALL_TABLE_ALPHA

    def items(self, plan: Plan, fold: int | None) -> list[Any]:
        """The plan's templates. Where there are too many, its later families give way."""
        items = [item for family in plan for item in self.families.items(family, fold)]
        features = [item for item in items if not isinstance(item, Drop)][: self.families.most]
        return features and [*features, *(item for item in items if isinstance(item, Drop))]

    def run(self, plan: Plan, fold: int) -> FoldResult:
        items = tuple(self.items(plan, fold))
        if not items:
            return self.evaluator.baseline(fold)
        return self._results.get((items, fold), lambda: self._fit(items, fold))

    def _fit(self, items: tuple[Any, ...], fold: int) -> FoldResult:
        part = self.evaluator.transformer.after([], fold)
        for item in items:
            part = part.after(self.families.fitted(item, fold))
        return self.evaluator.fit(part, fold)

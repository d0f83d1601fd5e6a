"""Keeps the features that earn their place: those without which the model does worse."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from sem_tools.evaluation.evaluator import Evaluator
from sem_tools.evaluation.folds import FoldData
from sem_tools.evaluation.intervals import Score
from sem_tools.parallel import parallel_map
from sem_tools.progress import Progress

SIZES = (1, 2, 4, 7, 10, 15, 25, 40)
REFIT_CELLS = 3_000_000
"""Leaving out one feature at a time stops after models were fitted on this many cells."""
LEAST_FIT_CELLS = 120_000
ALIKE = 0.98


def distinct(df: pd.DataFrame) -> list[str]:
    """The columns that are not another form of an earlier one."""
    alike = df.select_dtypes("number").rank().corr().abs() > ALIKE
    kept: list[str] = []
    for name in df:
        if name not in alike or not alike[name].reindex(kept).eq(True).any():
            kept.append(name)
    return kept


class Selector:
    """Scores subsets of the `features` in `parts`, which holds some folds' data by their numbers."""

    def __init__(
        self,
        evaluator: Evaluator,
        parts: Mapping[int, FoldData],
        features: Sequence[str],
        progress: Progress,
    ) -> None:
        self.evaluator, self.parts, self.features = evaluator, parts, features
        self.progress = progress
        self._scores: dict[tuple[int, frozenset[str]], Score] = {}

    def score(self, names: Sequence[str], allowed: Mapping[int, Sequence[str]] = {}) -> Score:
        """`allowed` limits the features that a fold may use."""

        def on(fold: int) -> Score:
            self.progress.check()
            used = frozenset(names).intersection(allowed.get(fold, names))
            if (fold, used) not in self._scores:
                part = self.parts[fold]
                hidden = (*part.hidden, *(name for name in self.features if name not in used))
                result = self.evaluator.fit(replace(part, hidden=hidden), fold)
                self._scores[fold, used] = result.score
            return self._scores[fold, used]

        return Score.joined(parallel_map(on, self.parts))

    def leading(self, ranked: Sequence[str]) -> list[str]:
        """The fewest of the first features that do as well as any more."""
        sizes = [*(size for size in SIZES if size < len(ranked) - 1), len(ranked)]
        kept = list(ranked)
        for size in reversed(sizes[:-1]):
            if self.progress.is_late or self.score(ranked[:size]).value < self.score(kept).value:
                break
            kept = list(ranked[:size])
        return kept

    def earning(self, ranked: Sequence[str]) -> list[str]:
        """Without each feature, from the last, that the others make up for."""
        outputs = max(1, len(self.evaluator.data.setup.classes) - 1)
        cells = sum(max(part.train.size * outputs, LEAST_FIT_CELLS) for part in self.parts.values())
        kept = list(ranked)
        for name in ranked[::-1][: max(2, REFIT_CELLS // cells)]:
            if self.progress.is_late or len(kept) == 1:
                break
            rest = [other for other in kept if other != name]
            kept = rest if self.score(rest).value >= self.score(kept).value else kept
        return kept

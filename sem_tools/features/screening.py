"""Finds the candidate features that best explain what the current model gets wrong."""

from collections.abc import Sequence

import numpy as np

from sem_tools.features.values import Values
from sem_tools.programs import templates
from sem_tools.programs.expressions import Expression
from sem_tools.programs.templates import Template

FINALISTS = 40
SHRINKAGE_ROWS = 10


class Screen:
    """One proposal: it sees the errors of `rows` and of no other row."""

    def __init__(
        self,
        values: Values,
        rows: np.ndarray,
        errors: np.ndarray,
        labels: Sequence[str | int | None],
    ) -> None:
        self.values, self.rows, self.labels = values, rows, labels
        self._set_errors(errors.T)

    def choose(self, candidates: Sequence[Template], most: int, least: float) -> list[Template]:
        """Pick greedily, each time on what the earlier picks leave unexplained."""
        pool = self.best(candidates, FINALISTS)
        chosen: list[Template] = []
        while pool and len(chosen) < most:
            best = max(pool, key=self.priority)
            if self.priority(best) <= least:
                break
            pool.remove(best)
            chosen.append(self._for_strongest_class(best))
            self._explain_away(best)
        return chosen

    def best(self, candidates: Sequence[Template], count: int) -> list:
        return sorted(candidates, key=self.priority, reverse=True)[:count]

    def priority(self, candidate: Template) -> float:
        if (priority := self._priorities.get(candidate)) is None:
            strength = self._strengths(candidate).sum() / np.sqrt(len(self.errors))
            priority = self._priorities[candidate] = float(strength) * self._weight(candidate)
        return priority

    def _weight(self, candidate: Template) -> float:
        """A toll on long formulas: there are many, so some look good by luck."""
        size = len(candidate.operation.columns()) if isinstance(candidate, Expression) else 2
        return 1.0 if size <= 2 else 0.8

    def _strengths(self, candidate: Template) -> np.ndarray:
        """For each class, how far errors within the candidate's bins agree, as a z-score."""
        bins = self.values.bins(candidate)[self.rows].astype(np.intp)
        sizes = np.bincount(bins)
        found = np.zeros(len(self.errors))
        for place, (errors, squares) in enumerate(zip(self.errors, self._squares, strict=True)):
            sums, energy = np.bincount(bins, errors), np.bincount(bins, squares)
            weights = 1 / (energy + SHRINKAGE_ROWS * squares.mean() + 1e-300)
            spread = np.sqrt(2 * ((energy * weights) ** 2 * (1 - 1 / sizes.clip(1))).sum())
            found[place] = ((sums**2 - energy) * weights).sum() / max(spread, 1.0)
        return found

    def _for_strongest_class(self, candidate: Template) -> Template:
        if not isinstance(candidate, templates.Labelled):
            return candidate
        label = self.labels[int(self._strengths(candidate).argmax())]
        return candidate.model_copy(update={"label": label})

    def _explain_away(self, chosen: Template) -> None:
        """Take out what `chosen` explains, so that its near copies stop looking useful."""
        bins = self.values.bins(chosen)[self.rows]
        sizes = np.bincount(bins) + SHRINKAGE_ROWS
        self._set_errors(np.array([e - (np.bincount(bins, e) / sizes)[bins] for e in self.errors]))

    def _set_errors(self, errors: np.ndarray) -> None:
        self.errors = np.ascontiguousarray(errors - errors.mean(axis=1, keepdims=True))
        self._squares = self.errors**2
        self._priorities: dict[Template, float] = {}

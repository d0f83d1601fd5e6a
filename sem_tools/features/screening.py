"""Finds the candidate features that best explain what the current model gets wrong."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from sem_tools.features.values import Values
from sem_tools.programs import templates
from sem_tools.programs.expressions import SIGN_WORDS, Expression, formula
from sem_tools.programs.templates import Template

NUMBERS, KEYS, EXTENDED, FINALISTS = 12, 10, 6, 40
MIN_STRENGTH = 3.0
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

    def propose(self, ranked: Sequence[str], most: int) -> list[Template]:
        """Up to `most` features on the leading columns of `ranked`, strongest first."""
        numbers = [name for name in ranked if name in self.values.numbers][:NUMBERS]
        pairs = self._best(_pairs(numbers), FINALISTS)
        longer = [*_extensions(pairs[:EXTENDED], numbers[:8]), *_two_pairs(numbers[:5])]
        pool = [*pairs, *self._best(longer, FINALISTS // 2), *self._others(ranked, numbers)]
        return self.choose(pool, most, MIN_STRENGTH)

    def choose(self, candidates: Sequence[Template], most: int, least: float) -> list[Template]:
        """Pick greedily, each time on what the earlier picks leave unexplained."""
        pool = self._best(candidates, FINALISTS)
        chosen: list[Template] = []
        while pool and len(chosen) < most:
            best = max(pool, key=self._priority)
            if self._priority(best) <= least:
                break
            pool.remove(best)
            chosen.append(self._for_strongest_class(best))
            self._explain_away(best)
        return chosen

    def _others(self, ranked: Sequence[str], numbers: list[str]) -> list[Template]:
        kinds, levels = self.values.kinds, self.values.levels
        repeated = [name for name in ranked if 1 < levels(name) < len(self.values.X) / 3]
        keys = [name for name in repeated if kinds[name] != "date"][:KEYS]
        dates = [name for name in ranked if kinds[name] == "date"][:6]
        texts = [name for name in ranked if kinds[name] == "text"][:6]
        return [
            *(templates.TargetMean(by=(key,)) for key in keys if levels(key) > 12),
            *(templates.TargetMean(by=pair) for pair in combinations(keys, 2)),
            *(templates.Frequency(by=(key,)) for key in ranked[:20] if levels(key) > 30),
            *(templates.Frequency(by=pair) for pair in combinations(keys[:7], 2)),
            *(
                templates.GroupGap(column=column, by=key)
                for column in numbers[:6]
                for key in keys
                if key != column and levels(column) > 12 and levels(key) > 2
            ),
            *(
                templates.DatePart(column=d, part=part)
                for d in dates
                for part in templates.DATE_PARTS
            ),
            *(templates.DateGap(start=start, end=end) for start, end in combinations(dates, 2)),
            *(
                templates.TextCount(column=t, what=what)
                for t in texts
                for what in templates.TEXT_COUNTS
            ),
        ]

    def _best(self, candidates: Sequence[Template], count: int) -> list:
        return sorted(candidates, key=self._priority, reverse=True)[:count]

    def _priority(self, candidate: Template) -> float:
        if (priority := self._priorities.get(candidate)) is None:
            strength = self._strengths(candidate).sum() / np.sqrt(len(self.errors))
            priority = self._priorities[candidate] = float(strength) * self._weight(candidate)
        return priority

    def _weight(self, candidate: Template) -> float:
        """A toll on long formulas: there are many, so some look good by luck."""
        size = len(candidate.operation.columns()) if isinstance(candidate, Expression) else 2
        return 1 - 0.1 * (size - 2)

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


def _pairs(numbers: Sequence[str]) -> list[Expression]:
    return [
        formula(left, sign, right)
        for left, right in combinations(numbers, 2)
        for sign in SIGN_WORDS
    ]


def _extensions(pairs: Sequence[Expression], numbers: Sequence[str]) -> list[Expression]:
    return [
        formula(pair, sign, name)
        for pair in pairs
        for name in numbers
        if name not in pair.operation.columns()
        for sign in SIGN_WORDS
    ]


def _two_pairs(numbers: Sequence[str]) -> list[Expression]:
    """One pair of columns weighed against another, as in a balance or a difference of rates."""
    return [
        formula(left, sign, right)
        for left, right in combinations(_pairs(numbers), 2)
        if left.operation.verb == right.operation.verb
        if set(left.operation.of).isdisjoint(right.operation.of)
        for sign in ("-", "/")
    ]

"""Scores members of the pool alone, and finds those that do best together."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from sem_tools.errors import ProgramError
from sem_tools.evaluation.diagnostics import importances
from sem_tools.evaluation.folds import FoldData
from sem_tools.evaluation.selection import Selector, distinct
from sem_tools.features.families import SMALL_TABLE_ROWS
from sem_tools.operators import Step
from sem_tools.parallel import parallel_map
from sem_tools.pool.members import Member, Members
from sem_tools.programs.runner import Fitted
from sem_tools.progress import Progress
from sem_tools.trials.state import StudyState

MOST_TOGETHER = 80
EXTRA_SIZES = (2, 5, 10, 20)
TIE_ALPHA = 0.2


class Chooser:
    """`before` are the steps whose columns the model gets in any case."""

    def __init__(
        self,
        study: StudyState,
        pool: Members,
        before: Sequence[Step],
        members: Sequence[Member],
        progress: Progress,
    ) -> None:
        self._evaluator, folds = study.quick_evaluator, study.screening_folds
        self._is_small = len(study.training_rows) < SMALL_TABLE_ROWS
        made: dict[Member, list[tuple[pd.Series, ...]]] = {}
        for source in dict.fromkeys(member.source for member in members):
            progress.check()
            with suppress(ProgramError):  # A pruned trial has not run on every fold.
                sides = parallel_map(lambda fold: pool.columns(source, fold), folds)  # noqa: B023
                for member in (m for m in members if m.source is source and m.name in sides[0][0]):
                    made[member] = [tuple(side[member.name] for side in pair) for pair in sides]
        self.members = [member for member in members if member in made]

        def part(place: int) -> FoldData:
            base = self._evaluator.transformer.after(before, folds[place])
            train, valid = (
                pd.DataFrame({m.key: made[m][place][side] for m in self.members}, rows.index)
                for side, rows in enumerate((base.train, base.valid))
            )
            return base.after(Fitted(None, train, [valid], dict.fromkeys(train, ""), []))

        self._parts = {fold: part(place) for place, fold in enumerate(folds)}
        self._selector = Selector(self._evaluator, self._parts, _keys(self.members), progress)

    def gains(self) -> dict[Member, float]:
        """What each adds alone."""
        plain = self._value([])
        gains = parallel_map(lambda member: self._value([member]) - plain, self.members)
        return dict(zip(self.members, gains, strict=True))

    def is_key(self, member: Member) -> bool:
        """Whether it may name or date something, and so be worth building on."""
        column = next(iter(self._parts.values())).train[member.key]
        if column.dtype.kind in "iuf" and (member.source.reads_tables or (column % 1 > 0).any()):
            return False
        return column.nunique() > 2

    def best(self, incumbents: Sequence[Member], most: int) -> list[Member]:
        """The best subset that is found, most important first.

        The built-in author's features were picked from thousands on these very rows, which flatters
        them. So the other authors' come first, unless they are clearly behind.
        """
        incumbents = [member for member in incumbents if member in self.members]
        searched = [member for member in self.members if member.source.is_built_in]
        meant = [member for member in self.members if member not in searched]
        own = self._chosen([member for member in incumbents if member in meant], meant, most)
        if not searched:
            return own
        if not own or self._is_ahead(searched[:most], own):
            return self._chosen(incumbents, [*searched, *own], most)
        extras = [member for member in self._ranked([*own, *searched]) if member in searched]
        sizes = {min(size, len(extras), most - len(own)) for size in EXTRA_SIZES}
        mixed = max(([*own, *extras[:size]] for size in sorted(sizes)), key=self._value)
        is_needed = self._value(own) < min(self._value(searched[:most]), self._value(mixed))
        return mixed if is_needed or self._is_ahead(mixed, own) else own

    def _is_ahead(self, members: Sequence[Member], others: Sequence[Member]) -> bool:
        first, second = (self._selector.score(_keys(each)) for each in (members, others))
        return first.gain_over(second, TIE_ALPHA).low > 0

    def _chosen(
        self, incumbents: list[Member], offers: Sequence[Member], most: int
    ) -> list[Member]:
        """The latest offers are tried first."""
        others = [member for member in reversed(offers) if member not in incumbents]
        kept = list(incumbents)
        while others:
            room = max(MOST_TOGETHER - len(kept), MOST_TOGETHER // 4)
            kept, others = self._ranked([*kept, *others[:room]])[: 2 * most], others[room:]
        kept = self._ranked(kept)[:most]
        by_key = {member.key: member for member in kept}
        if kept:
            keys = self._selector.leading(list(by_key))
            # On many rows, features can add up though no one of them shows above a refit's noise.
            keys = self._selector.earning(keys) if self._is_small else keys
            kept = [by_key[key] for key in keys]
        return max((incumbents[:most], kept), key=self._value)

    def _value(self, members: Sequence[Member]) -> float:
        try:
            return self._selector.score(_keys(members)).value
        except ProgramError:  # The model could not use a column.
            return float("-inf")

    def _ranked(self, members: Sequence[Member]) -> list[Member]:
        """Those that a model of them all leans on, most first, each in one form and under one name."""
        if not members:
            return []
        unused = set(_keys(self.members)) - set(_keys(members))

        def on(fold: int) -> dict[str, float]:
            result = self._evaluator.fit(replace(self._parts[fold], hidden=tuple(unused)), fold)
            return importances(self._evaluator, result, fold, _keys(members))

        lost = pd.DataFrame(parallel_map(on, self._parts)).mean()
        ranked = lost[lost > 0].sort_values(ascending=False, kind="stable").index
        by_key, named = {member.key: member for member in members}, dict[str, Member]()
        for key in distinct(self._parts[max(self._parts)].valid[ranked]):
            named.setdefault(by_key[key].name, by_key[key])
        return list(named.values())


def _keys(members: Sequence[Member]) -> list[str]:
    return [member.key for member in members]

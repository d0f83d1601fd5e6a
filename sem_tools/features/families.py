"""Proposes a pool of features of every family, without the rows that a fold validates on."""

from collections.abc import Sequence, Set
from functools import cached_property

import numpy as np
import pandas as pd

from sem_tools.blocks.arithmetic import on_one_scale
from sem_tools.evaluation.diagnostics import residuals
from sem_tools.evaluation.evaluator import Evaluator
from sem_tools.evaluation.folds import FoldStep
from sem_tools.features import candidates, neighbours
from sem_tools.features.boosting import split_gains
from sem_tools.features.groups import propose_groups
from sem_tools.features.moments import find_moments, find_places
from sem_tools.features.screening import Screen
from sem_tools.features.texts import TextCandidates, text_candidates
from sem_tools.features.values import Values
from sem_tools.programs.key_templates import Comparables, Moment
from sem_tools.programs.templates import GroupGap, Label, Template, text

SMALL_TABLE_ROWS = 5000
SCORED_CLASSES = 10
TEXT_COLUMNS = 6
# Of a thousand useless candidates, the best has a strength of about 4.
MIN_STRENGTH = 4.0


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


class Errors:
    """What the model gets wrong after some steps, on the rows that its folds validate on."""

    def __init__(
        self, evaluator: Evaluator, before: Sequence[FoldStep], entities: Sequence[str]
    ) -> None:
        self.entities = entities
        self.evaluator, self.results = evaluator, evaluator.run_all(before)
        self.rows, errors = residuals(evaluator, self.results)
        self.X = pd.concat([result.part.valid for result in self.results], ignore_index=True)
        worst = np.argsort(-(errors**2).sum(axis=0), kind="stable")[:SCORED_CLASSES]
        self.errors, self.labels = errors[:, worst], [class_labels(evaluator)[i] for i in worst]
        y = evaluator.data.goal.target.values[self.rows, None]
        self.targets = (y if self.labels == [None] else y == worst).astype(float)

    @cached_property
    def values(self) -> Values:
        return Values(
            self.X.drop(columns=self.evaluator.data.setup.hidden, errors="ignore"), self.entities
        )

    def seen_without(self, fold: int) -> np.ndarray:
        """The places among `rows` that a proposal for `fold` may learn from."""
        return np.flatnonzero(~np.isin(self.rows, self.evaluator.folds[fold].valid))


class Families:
    """No feature is built on the columns in `avoid`. Those in `unsteady` may take new values, so
    features on them must be 0 for such a value, and not stand in for what other columns say.
    """

    def __init__(self, errors: Errors, most: int, avoid: Set[str], unsteady: Set[str]) -> None:
        self.errors, self.most, self.unsteady = errors, most, unsteady
        self.values = (
            Values(errors.values.X.drop(columns=list(avoid), errors="ignore"), errors.entities)
            if avoid
            else errors.values
        )

    def pool(self, fold: int) -> list[Template]:
        values, rows, labels = self.values, self.errors.seen_without(fold), self.errors.labels
        if values.X.empty:
            return []

        def screen(of: np.ndarray = self.errors.errors) -> Screen:
            return Screen(values, rows, of[rows], labels)

        ranked, errors = self._by_importance(rows), screen()
        numbers = [name for name in ranked if name in values.numbers]
        keys = candidates.repeated_keys(values, ranked)
        many = [*candidates.formulas(errors, numbers), *candidates.by_keys(values, ranked, numbers)]
        many, steady = (
            list(filter(self._is_safe, many)),
            [k for k in keys if k not in self.unsteady],
        )
        found = [
            *neighbours.crossed_effects(screen(self.errors.targets), errors, steady),
            *neighbours.comparable_rows(errors, self._moments, keys),
            *neighbours.nearest_rows(errors, find_places(values)[:2], steady),
        ]
        scores = sorted(self._texts.scores, key=lambda item: ranked.index(item.column))[:2]  # type: ignore[attr-defined]
        found += [item.model_copy(update={"label": label}) for item in scores for label in labels]
        # Such features are few, and their worth is often in what they do together with others.
        few = [*self._times, *self._texts.plain]
        found += screen().choose(few, self.most // 2 + 1, MIN_STRENGTH - 1.5)
        found += (screened := errors.choose(many, self.most, MIN_STRENGTH))
        if len(self.errors.rows) >= SMALL_TABLE_ROWS:
            found += propose_groups(
                values, [n for n in ranked if n not in self.unsteady], screened, labels[0]
            )
        return list(filter(self._is_safe, dict.fromkeys(found)))

    def _is_safe(self, item: Template) -> bool:
        is_neutral = isinstance(item, GroupGap) or (
            isinstance(item, Comparables) and not item.with_level
        )
        if is_neutral or not self.unsteady:
            return True
        feature = item.feature()
        return not any(text(name) in f"{feature.learned} {feature.value}" for name in self.unsteady)

    @cached_property
    def _times(self) -> list[Template]:
        return candidates.by_time(self.values)

    @cached_property
    def _moments(self) -> dict[Moment, np.ndarray]:
        """Each axis of time, scaled from 0 to 1."""
        found = {}
        for moment in find_moments(self.values)[:3]:
            times = pd.Series(on_one_scale(self.values.computed(moment.code))[0])
            if times.nunique() > 5:
                found[moment] = ((times - times.min()) / (times.max() - times.min())).to_numpy()
        return found

    @cached_property
    def _texts(self) -> TextCandidates:
        values = self.values
        names = [name for name, kind in values.kinds.items() if kind in ("category", "text")]
        names = sorted(names, key=values.levels, reverse=True)[:TEXT_COLUMNS]
        disclosure = self.errors.evaluator.transformer.runner.disclosure
        return text_candidates(values, names, names_tags=disclosure.shows_values)

    def _by_importance(self, rows: np.ndarray) -> list[str]:
        gains = split_gains(self.values.table[rows], self.errors.targets[rows])
        ranking = pd.Series(gains, index=list(self.values.codes))
        return list(ranking.sort_values(ascending=False, kind="stable").index)

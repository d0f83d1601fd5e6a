"""The built-in author of features: it proposes without a fold's rows, and confirms on them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sem_tools.digests import digest
from sem_tools.evaluation.folds import FoldData
from sem_tools.evaluation.intervals import Gain, Score
from sem_tools.evaluation.selection import Selector, distinct
from sem_tools.features.boosting import added_information
from sem_tools.features.families import SMALL_TABLE_ROWS, Errors
from sem_tools.features.texts import meaning_score
from sem_tools.parallel import parallel_map
from sem_tools.programs.program import Program
from sem_tools.programs.recipes import program_for
from sem_tools.programs.runner import Fitted, StepProxy
from sem_tools.programs.templates import Template, WordScore
from sem_tools.progress import Progress

CONFIRM_ALPHA, SMALL_TABLE_ALPHA = 0.2, 0.05
FIRST_ALPHA = 0.35
LARGE_TABLE_FOLDS = 2
LEAST_SHARE = 0.005


class Proposal(BaseModel):
    program: Program
    gain: Gain
    """The gain on rows that had no part in proposing the features."""


class Confirmer:
    """Picks among candidates, each of which is fitted once on a fold however often it is offered."""

    def __init__(self, errors: Errors, progress: Progress, prunes: bool = True) -> None:
        self.prunes = prunes
        self.errors, self.evaluator, self.progress = errors, errors.evaluator, progress
        is_small, folds = len(errors.rows) < SMALL_TABLE_ROWS, range(len(errors.results))
        self.folds = folds if is_small else folds[-LARGE_TABLE_FOLDS:]
        self._is_small = is_small
        self._alpha = SMALL_TABLE_ALPHA if is_small else CONFIRM_ALPHA
        self._fitted: dict[tuple[Template, int], Fitted] = {}

    def confirmed(self, propose: Callable[[int], list[Template]], most: int) -> Proposal | None:
        """`propose` gives a pool of candidates without the rows that a fold validates on."""
        if self.progress.is_late:
            return None
        self.progress.say("Screening features")
        pools = dict(zip(self.folds, parallel_map(propose, self.folds), strict=True))
        if not any(pools.values()) or self.progress.is_late:
            return None
        self.progress.say(f"Confirming {len(set().union(*pools.values()))} features on other rows")
        ranked = self._ranked(pools)
        if (meanings := self._meanings(ranked)) or len(ranked) > most:
            best = ranked[: most + most // 2]
            pools = {f: [*(i for i in pool if i in best), *meanings] for f, pool in pools.items()}
            ranked = self._ranked(pools)
        return self._best(ranked[: most + most // 3], pools, most) if ranked else None

    def _best(
        self, ranked: list[Template], pools: dict[int, list[Template]], most: int
    ) -> Proposal | None:
        names = list(map(_name, ranked))
        parts = dict(zip(pools, parallel_map(lambda f: self._part(ranked, f), pools), strict=True))
        selector = Selector(self.evaluator, parts, names, self.progress)
        baseline = Score.joined([self.errors.results[fold].score for fold in pools])
        unseen = {fold: list(map(_name, pool)) for fold, pool in pools.items()}
        if (score := selector.score(names, unseen)).gain_over(baseline, FIRST_ALPHA).low <= 0:
            return None
        kept = _distinct(ranked, parts[self.folds[-1]].valid)[:most]
        if self.prunes:
            kept = selector.leading(kept)
            # On many rows, features can add up though no one of them shows above a refit's noise.
            kept = selector.earning(kept) if self._is_small else kept
            # Folds can propose different forms of one feature, of which only one is kept.
            score = max(score, selector.score(kept, unseen), key=lambda each: each.value)
        if score.gain_over(baseline, self._alpha).low <= 0:
            return None
        taken = [*self.evaluator.data.table.frame, *self.errors.X]
        program = program_for([ranked[names.index(name)] for name in kept], taken)
        return Proposal(program=program, gain=score.gain_over(baseline))

    def _part(self, items: Sequence[Template], fold: int) -> FoldData:
        part = self.errors.results[fold].part
        fitted = {_name(item): self._fit(item, part, fold) for item in items}
        train = pd.DataFrame({name: each.train.iloc[:, 0] for name, each in fitted.items()})
        valid = pd.DataFrame({name: each.batches[0].iloc[:, 0] for name, each in fitted.items()})
        return part.after(Fitted(None, train, [valid], dict.fromkeys(fitted, ""), []))

    def _ranked(self, pools: dict[int, list[Template]]) -> list[Template]:
        """The features that add information, most first, on rows that did not propose them."""
        added = pd.DataFrame(parallel_map(lambda fold: self._added(pools[fold], fold), pools))
        means = added.fillna(0).mean().sort_values(ascending=False, kind="stable")
        items = {_name(item): item for pool in pools.values() for item in pool}
        return [items[name] for name in means.index[means > means.max() * LEAST_SHARE]]

    def _added(self, pool: Sequence[Template], fold: int) -> dict[str, float]:
        errors, (train, valid) = self.errors, self.evaluator.folds[fold]
        pool = [item for item in pool if not self.progress.is_late and self._varies(item, fold)]
        places = pd.Index(errors.rows)
        known = (rows := places.get_indexer(train)) >= 0
        if not pool or not known.any():  # Split by time, the first rows are never validated on.
            return dict.fromkeys(map(_name, pool), np.finfo(float).tiny)
        part, rows, new = self._part(pool, fold), rows[known], places.get_indexer(valid)
        names = list(map(_name, pool))
        learned, checked = _as_numbers(
            part.train.loc[known, names], part.valid[names], errors.errors[rows]
        )
        X, new_X = (
            np.hstack([a, errors.values.table[b]]) for a, b in ((learned, rows), (checked, new))
        )
        added = added_information(X, errors.errors[rows], new_X, errors.errors[new], len(pool))
        return dict(zip(names, added, strict=True))

    def _meanings(self, ranked: Sequence[Template]) -> list[Template]:
        """Where the words of a text are the best feature, its meaning may be better still."""
        if not (ranked and isinstance(best := ranked[0], WordScore)) or self.progress.is_late:
            return []
        try:
            found = meaning_score(self.errors.X[best.column])
        except OSError:
            self.progress.say("The embedding model could not be loaded, so only words are scored")
            return []
        return [found.model_copy(update={"label": c}) for c in self.errors.labels] if found else []

    def _varies(self, item: Template, fold: int) -> bool:
        valid = self._fit(item, self.errors.results[fold].part, fold).batches[0]
        return valid.iloc[:, 0].nunique(dropna=False) > 1

    def _fit(self, item: Template, part: FoldData, fold: int) -> Fitted:
        if (item, fold) not in self._fitted:
            self.progress.check()
            data, runner = self.evaluator.data, self.evaluator.transformer.runner
            step = StepProxy(program_for([item], list(part.train)), runner, data.time_columns)
            training = data.training(self.evaluator.folds[fold].train)
            fitted = step.fit(part.train, training, data.tables, [part.valid])
            self._fitted[item, fold] = replace(fitted, state=None)
        return self._fitted[item, fold]


def _name(item: Template) -> str:
    """One that no other candidate or column has."""
    return f"candidate_{digest(item.model_dump_json())}"


def _as_numbers(
    train: pd.DataFrame, valid: pd.DataFrame, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Text becomes its mean error, out of fold."""
    from sklearn.model_selection import KFold
    from sklearn.preprocessing import TargetEncoder

    if texts := list(train.select_dtypes("str")):
        encoder = TargetEncoder(target_type="continuous", cv=KFold(3, shuffle=True, random_state=0))
        train[texts] = encoder.fit_transform(train[texts].astype(object), errors[:, 0])
        valid[texts] = encoder.transform(valid[texts].astype(object))
    return train.to_numpy(np.float32, na_value=np.nan), valid.to_numpy(np.float32, na_value=np.nan)


def _distinct(ranked: Sequence[Template], df: pd.DataFrame) -> list[str]:
    """Without those that are another form of an earlier one."""
    items, kept = {_name(item): item for item in ranked}, dict[str, str]()
    for name in distinct(df[list(items)]):
        kept.setdefault(items[name].feature().name, name)
    return list(kept.values())

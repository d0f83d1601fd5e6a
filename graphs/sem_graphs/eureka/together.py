"""Features that are each too small to prove, judged in one model of them all.

Shuffling columns of a fitted model involves no refit, so it shows far smaller effects than a gain does.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sem_graphs.eureka.control import with_added, with_noise
from sem_graphs.eureka.history import Attempt
from sem_graphs.eureka.own_gain import are_copies
from sem_tools.evaluation import FoldData, diagnose, total
from sem_tools.parallel import parallel_map
from sem_tools.trials import Trial

if TYPE_CHECKING:
    from sem_tools import Study

PROBES = 3


def relied_on(
    study: "Study", attempts: Sequence[Attempt], parent: Trial, alpha: float
) -> list[Attempt]:
    """Those that matter more than any column of noise, most first, if together they clearly matter."""
    evaluator, folds = study.evaluator, range(len(study.evaluator.folds))
    bases = parallel_map(lambda fold: evaluator.transformer.after(parent.steps, fold), folds)
    parts, members = bases, list[Attempt]()
    for attempt in attempts:
        if not set(attempt.features) & set(parts[0].train):
            wider = _with_features(study, parts, attempt)
            if not are_copies(study, wider[-1].valid, attempt.features):
                parts, members = wider, [*members, attempt]
    if not members:
        return []
    names, probed = [n for a in members for n in a.features], [with_noise(p, PROBES) for p in parts]
    intact = parallel_map(lambda fold: evaluator.fit(probed[fold], fold), folds)
    shuffled = parallel_map(lambda fold: evaluator.fit(_shuffled(probed[fold], names), fold), folds)
    if total(intact).gain_over(total(shuffled), alpha).low <= 0:
        return []
    probes = [name for name in probed[0].reasons if name not in parts[0].reasons]
    only = dict.fromkeys([*probes, *names], "")
    results = [replace(each, part=replace(each.part, reasons=only)) for each in intact]
    lost = diagnose(evaluator, results).permutation_importance
    by_chance = max(abs(lost.get(name, 0.0)) for name in probes)
    worth = [(sum(lost.get(name, 0.0) for name in a.features), a) for a in members]
    return [a for value, a in sorted(worth, key=lambda pair: -pair[0]) if value > by_chance]


def _with_features(study: "Study", parts: Sequence[FoldData], attempt: Attempt) -> list[FoldData]:
    steps = study.trial(attempt.trial or 0).steps

    def on(fold: int) -> FoldData:
        own = study.evaluator.transformer.after(steps, fold)
        return with_added(parts[fold], {n: [own.train[n], own.valid[n]] for n in attempt.features})

    return parallel_map(on, range(len(parts)))


def _shuffled(part: FoldData, names: list[str]) -> FoldData:
    """The training rows stay as they are, and so does the model."""
    order = np.random.default_rng(0).permutation(len(part.valid))
    moved = {name: part.valid[name].array.take(order) for name in names}
    return replace(part, valid=part.valid.assign(**moved))

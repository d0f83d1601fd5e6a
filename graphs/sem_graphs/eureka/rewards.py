"""The joint reward of a group of candidates: 0.6 x metric reward + 0.4 x semantic reward."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel

from sem_graphs.eureka.compiling import compile_item
from sem_graphs.eureka.enforcing import check_reads
from sem_graphs.eureka.indicators import Indicators, indicators_of
from sem_graphs.eureka.lineage import ORIGIN, operator_for
from sem_graphs.eureka.packs import Pack
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.eureka.profiles import Profile
from sem_tools.evaluation import diagnose, total
from sem_tools.operators import Step
from sem_tools.trials import BASELINE, Trial

if TYPE_CHECKING:
    from sem_tools import Study

METRIC_SHARE, SEMANTIC_SHARE = 0.6, 0.4
WEIGHTS = {
    "gain": 0.5,
    "ks": 0.1,
    "information": 0.1,
    "stability": 0.1,
    "importance": 0.2,
    "redundancy": -0.1,
}
NEUTRAL = 0.5
FAILED = -0.2
"""The reward of a candidate that does not run: less than that of any that does."""


class Reward(BaseModel):
    total: float
    metric: float | None = None
    semantic: float | None = None


def min_max(values: Sequence[float]) -> list[float]:
    """Scaled to 0..1 within the group. Where all are equal, none is better: 0.5."""
    low, high = min(values), max(values)
    return [(value - low) / (high - low) if high > low else NEUTRAL for value in values]


def metric_rewards(group: Sequence[Indicators]) -> list[float]:
    scaled = [min_max([getattr(one, name) for one in group]) for name in WEIGHTS]
    return (np.array(list(WEIGHTS.values())) @ np.array(scaled)).tolist()


def semantic_rewards(ranks: Sequence[float]) -> list[float]:
    """(K - rank) / (K - 1), where a lower rank is better. Ties share their places; K = 1 gives 0.5."""
    if len(ranks) == 1:
        return [NEUTRAL]
    beaten = (sum((other > own) + (other == own) / 2 for other in ranks) - 0.5 for own in ranks)
    return [count / (len(ranks) - 1) for count in beaten]


def joint_rewards(
    group: Sequence[Indicators | None], ranks: Sequence[float] | None = None
) -> list[Reward]:
    """A reward for each candidate. None stands for one that did not run; its rank is ignored.

    With no ranks, the metric reward is the whole reward.
    """
    ran = {place: one for place, one in enumerate(group) if one is not None}
    found = [Reward(total=FAILED)] * len(group)
    if not ran:
        return found
    semantic = semantic_rewards([ranks[place] for place in ran]) if ranks else [None] * len(ran)
    metric = metric_rewards(list(ran.values()))
    for place, scored, ranked in zip(ran, metric, semantic, strict=True):
        joint = scored if ranked is None else METRIC_SHARE * scored + SEMANTIC_SHARE * ranked
        found[place] = Reward(total=joint, metric=scored, semantic=ranked)
    return found


def measure(study: "Study", item: PlanItem, pack: Pack, profile: Profile) -> Indicators:
    """Compile one item and score it against the baseline on every fold, storing no trial.

    `profile` is `profile_of(study)`. Raises `ProgramError` if the item does not run.
    """
    programs, baseline = compile_item(item, pack, profile), study.trial(BASELINE)
    steps = [Step(name=ORIGIN, operator=operator_for(study, p), program=p) for p in programs]
    check_reads(study, programs[-1], baseline, pack, item.columns)
    results = study.evaluator.run_all(steps)
    explained = diagnose(study.evaluator, results)
    trial = Trial(steps=steps, score=total(results), diagnostics=explained)
    return indicators_of(study, trial, baseline)

"""The pool of features, as a calling agent meets it."""

from typing import TYPE_CHECKING

from pydantic import BaseModel

from sem_tools.operators import Operator
from sem_tools.progress import Progress
from sem_tools.tools.tool import REPLY_CHARACTERS

if TYPE_CHECKING:
    from sem_tools.study.study import Study
    from sem_tools.trials.trial import Trial


class Pooled(BaseModel):
    trial: int
    gain: float
    interval: list[float]
    features: dict[str, float]
    built_in_gain: float | None = None
    notes: list[str] = []


def start_pooling(study: "Study", operator: Operator) -> bool:
    """From an agent's first job of features on, the tools' default trial is the pool's."""
    if is_pooled := operator.offers_features and study.problem.target is not None:
        study.records.remember("pooling", True)
        study.feature_pool.collect()
    return is_pooled


def default_trial(study: "Study", trial: int | None, progress: Progress) -> "Trial":
    if trial is not None:
        return study.trial(trial)
    return study.pool(progress) if study.records.recall("pooling") else study.candidate()


def report_pool(study: "Study", progress: Progress) -> Pooled | None:
    from sem_tools.tables.profile import within

    pool = study.feature_pool
    leader, baseline = pool.update(progress), study.trial(0)
    if not (leader.score and baseline.score):
        return None
    gain, importance = leader.score.gain_over(baseline.score), leader.permutation_importance
    notes = [] if pool.collect() else ["The built-in author's features have yet to join."]
    notes += study.passed_over()
    if (best := study.best()).id != leader.id and (shifts := pool.harmed(best, progress)):
        notes.append(
            f"Trial {best.id} scores higher, but harms {' and '.join(s.whom for s in shifts)}, so "
            "the verdict would be `worse`. Give a new value the same output as an average one, or "
            "ask the user whether `never_new` applies."
        )
    names = sorted(leader.features, key=lambda name: -importance.get(name, 0))
    return Pooled(
        trial=leader.id,
        gain=gain.value,
        interval=[gain.low, gain.high],
        features={
            n: float(f"{importance.get(n, 0):.2g}") for n in within(names, REPLY_CHARACTERS // 4)
        },
        built_in_gain=pool.built_in_gain(),
        notes=notes,
    )

"""How features accumulate in a study: each kept one is a step of its own."""

from collections.abc import Collection
from itertools import count
from typing import TYPE_CHECKING

from sem_tools.errors import InputError
from sem_tools.operators import AggFeatures, GenFeatures, Operator
from sem_tools.programs import Program
from sem_tools.progress import Progress
from sem_tools.trials import Trial

if TYPE_CHECKING:
    from sem_tools import Study

ORIGIN = "eureka"
"""Of every trial that the graph makes."""
SUMMARIES = "{}_summaries"
"""The name of the step that computes what another step's formula reads."""
MOST_SUMMARIES = 200


def next_step(parent: Trial, stem: str = ORIGIN) -> str:
    names = (f"{stem}_{number}" for number in count(1))
    return next(n for n in names if not {n, SUMMARIES.format(n)} & set(parent.programs))


def operator_for(study: "Study", program: Program | None = None) -> Operator:
    """Where there are side tables, code may read them."""
    if program and program.recipe:
        is_summary = program.recipe[0]["kind"] == "summary"
        return AggFeatures(k=MOST_SUMMARIES) if is_summary else GenFeatures()
    return AggFeatures() if study.data.tables else GenFeatures()


def chosen_parent(study: "Study", id: int | None = None) -> Trial:
    if id is None:
        return next(t for t in study.ranked() if t.origin != ORIGIN and t.status != "pruned")
    return study.rescore(id)


def without(study: "Study", trial: Trial, retired: Collection[str], progress: Progress) -> Trial:
    """The trial, less its steps that make nothing but retired features."""
    if not (unwanted := set(retired) & set(trial.features)):
        return trial
    made, gone = set[str](), []
    for length, step in enumerate(trial.steps, start=1):
        new = set(study.evaluator.transformer.after(trial.steps[:length], 0).reasons) - made
        made |= new
        if new & unwanted and new - unwanted:
            raise InputError(
                f"{step.name} makes {min(new & unwanted)!r} along with other features; retire them "
                "all, or submit its program without it."
            )
        if new & unwanted:
            gone += [n for n in (SUMMARIES.format(step.name), step.name) if n in trial.programs]
    return study.remove(gone, trial.id, progress)

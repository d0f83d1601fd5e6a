"""Turns drafts into finished trials: completed, checked, raced and explained."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from sem_tools.errors import ProgramError
from sem_tools.operators import FillNA
from sem_tools.operators.mending import Mending
from sem_tools.parallel import side_by_side
from sem_tools.programs.runner import needs_sandbox
from sem_tools.progress import Progress
from sem_tools.scoring.diagnostics import diagnose
from sem_tools.scoring.masking import masked_measures
from sem_tools.scoring.racing import EAGER_STOP_ALPHA, STOP_ALPHA, Entrant, race
from sem_tools.scoring.stages import Part
from sem_tools.study.trial import Trial
from sem_tools.tables.changes import before_and_after

if TYPE_CHECKING:
    from sem_tools.study.study import Study

PREVIEW_CHARACTERS = 2500


def try_drafts(
    study: "Study",
    groups: Sequence[Sequence[Trial]],
    progress: Progress,
    thorough: bool,
    rival: Trial | None = None,
) -> list[Trial]:
    """The best draft of each group, with its outcome. A group is one program's variants."""
    if study.problem.target is None:
        return side_by_side(lambda group: _checked(study, group[0]), groups)
    drafts = [draft for group in groups for draft in group]
    # A trial that leaves out work which the user asked for is no rival of one that does it.
    best, duties = rival or study.best(), study.duties()
    to_beat = (
        best.score if all(duties & set(d.programs) <= set(best.programs) for d in drafts) else None
    )
    runs = [partial(study.evaluator.run, study.stages(draft.programs)) for draft in drafts]
    alpha = STOP_ALPHA if thorough else EAGER_STOP_ALPHA
    entrants = iter(race(runs, len(study.evaluator.folds), to_beat, progress, alpha=alpha))
    trials = []
    for group in groups:
        draft, entrant = max(zip(group, entrants, strict=False), key=lambda pair: pair[1].standing)
        explain = thorough or (entrant.running and entrant.score.value > best.value)
        trials.append(_scored(study, draft, entrant, explain))
    return trials


def failed(study: "Study", draft: Trial, error: ProgramError) -> Trial:
    text = error.without_values if study.schema_only else str(error)
    return draft.model_copy(update={"status": "failed", "error": text})


def _scored(study: "Study", draft: Trial, entrant: Entrant, explain: bool) -> Trial:
    if entrant.error:
        return failed(study, draft, entrant.error)
    try:
        outcome = {
            **_what_it_does(study, draft, entrant.results[0].part),
            "status": "stopped" if entrant.stopped else "scored",
            "score": entrant.score,
            "diagnostics": diagnose(study.evaluator, entrant.results)
            if explain and entrant.results[0].model is not None
            else None,
            "seconds": min(result.part.seconds for result in entrant.results),
        }
    except ProgramError as error:
        return failed(study, draft, error)
    if study.schema_only and outcome["diagnostics"]:
        outcome["diagnostics"].worst_slices = []
    return draft.model_copy(update=outcome)


def _checked(study: "Study", draft: Trial) -> Trial:
    try:
        part = study.evaluator.stages.part(study.stages(draft.programs), 0)
        outcome = _what_it_does(study, draft, part)
    except ProgramError as error:
        return failed(study, draft, error)
    if scorer := study.data.table_scorer:
        outcome["measures"]["score"] = float(
            scorer(pd.concat([part.train, part.valid], ignore_index=True))
        )
    return draft.model_copy(update={**outcome, "status": "checked", "seconds": part.seconds})


def _what_it_does(study: "Study", draft: Trial, part: Part) -> dict[str, Any]:
    assert draft.operator is not None
    operator, stages = study.records.operators()[draft.operator], study.evaluator.stages
    measures, preview = dict(draft.measures), []
    chain = study.stages(draft.programs)
    chain = chain[: len(study.stages(draft.programs, before=draft.operator)) + 1]
    if isinstance(operator, FillNA) and study.plain_table:
        measures = masked_measures(stages, chain)
    if operator.returns == "columns" and draft.operator in study.duties() and study.plain_table:
        before, after = (stages.part(some, 0).rows() for some in (chain[:-1], chain))
        if not operator.row_wise:  # A fold's two parts would each get a result of their own.
            after = stages.run(chain[-1], Part(before, before[:1]), 0).train
        preview = before_and_after(before, after, PREVIEW_CHARACTERS, not study.schema_only)
        if isinstance(operator, Mending):
            preview = operator.remarks(chain[-1].program, before, not study.schema_only) + preview
    confined = any(map(needs_sandbox, draft.programs.values()))
    return {
        "features": part.reasons,
        "dropped": [name for name in study.data.X if name not in part.train],
        "params": part.params,
        "measures": measures,
        "preview": preview,
        "ran_in": study.runner.open_sandbox().backend if confined else "process",
    }

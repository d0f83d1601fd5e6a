"""Turns drafts into finished trials: checked, raced and explained."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sem_tools.errors import ProgramError
from sem_tools.evaluation.diagnostics import diagnose
from sem_tools.evaluation.folds import FoldData
from sem_tools.evaluation.pruning import Candidate, Pruner, race
from sem_tools.evaluation.restating import models_among
from sem_tools.evaluation.shifts import entity_columns
from sem_tools.operators.step import column_steps
from sem_tools.parallel import parallel_map
from sem_tools.programs.inferring import tables_read
from sem_tools.programs.runner import needs_sandbox
from sem_tools.programs.slicing import features_at, keeping
from sem_tools.progress import Progress
from sem_tools.trials.state import StudyState
from sem_tools.trials.trial import Trial
from sem_tools.trials.tuning import tuned


def try_drafts(
    study: StudyState,
    groups: Sequence[Sequence[Trial]],
    progress: Progress,
    pruner: Pruner | None,
    incumbent: Trial,
) -> list[Trial]:
    """The best draft of each group, with its outcome. A group is one program's variants."""
    if study.problem.target is None:
        return parallel_map(lambda group: _checked(study, group[0]), groups)
    groups = [[tuned(study, draft, progress) for draft in group] for group in groups]
    drafts = [draft for group in groups for draft in group]
    # A trial that leaves out work which the user asked for is no match for one that does it.
    jobs = study.records.operators()
    done, *others = (study.required_steps(trial, jobs) for trial in (incumbent, *drafts))
    to_beat = incumbent.score if all(steps <= done for steps in others) else None
    runs = [partial(study.evaluator.run, draft.steps) for draft in drafts]
    candidates = iter(race(runs, len(study.evaluator.folds), to_beat, progress, pruner))
    trials, smaller = list[Trial](), dict[int, Trial]()
    for place, group in enumerate(groups):
        draft, best = max(zip(group, candidates, strict=False), key=lambda pair: pair[1].standing)
        is_best = best.running and best.score.value > incumbent.value
        explain = is_best or pruner is None or pruner.diagnose_all
        trials.append(_scored(study, draft, best, explain))
        if best.error and (rest := _without_failing(study, draft, best.error)):
            smaller[place] = rest
    if smaller:
        again = try_drafts(study, [[d] for d in smaller.values()], progress, pruner, incumbent)
        for place, trial in zip(smaller, again, strict=True):
            trials[place] = trials[place] if trial.error else trial
    return trials


def _without_failing(study: StudyState, draft: Trial, error: ProgramError) -> Trial | None:
    """The draft without the features that this error is due to, if that leaves any."""
    step = draft.own_step
    if not (step and step.name == error.step and step.operator.offers_features):
        return None
    if not (error.features or error.lines):
        return None
    try:
        names = study.evaluator.transformer.proxy(step.program).declared()
    except ProgramError:
        return None
    failing = error.features or features_at(step.program, names, error.lines)
    if not 0 < len(rest := [name for name in names if name not in failing]) < len(names):
        return None
    errors = draft.failed_features | dict.fromkeys(failing, study.disclosure.failure(error))
    return draft.with_program(keeping(step.program, names, rest), failed_features=errors)


def failed(study: StudyState, draft: Trial, error: ProgramError) -> Trial:
    return draft.model_copy(update={"status": "failed", "error": study.disclosure.failure(error)})


def _scored(study: StudyState, draft: Trial, candidate: Candidate, explain: bool) -> Trial:
    if candidate.error:
        return failed(study, draft, candidate.error)
    results = candidate.results
    try:
        outcome = _what_it_does(study, draft, results[0].part)
        if explain and results[0].model is not None:
            found = outcome["diagnostics"] = diagnose(study.evaluator, results)
            found.worst_slices = study.disclosure.values(found.worst_slices, [])
            steps = column_steps(draft.steps)
            # A feature from other tables reads the row's columns as keys, and is no model of them.
            if not tables_read([step.program for step in steps], list(study.data.tables)):
                entities = entity_columns(study.shifts())
                found.models = models_among(study.evaluator, steps, results[0], entities)
    except ProgramError as error:
        return failed(study, draft, error)
    status, seconds = (
        "pruned" if candidate.pruned else "scored",
        min(r.part.seconds for r in results),
    )
    return draft.model_copy(
        update={**outcome, "status": status, "score": candidate.score, "seconds": seconds}
    )


def _checked(study: StudyState, draft: Trial) -> Trial:
    try:
        data = study.evaluator.transformer.after(draft.steps, 0)
        outcome = _what_it_does(study, draft, data)
    except ProgramError as error:
        return failed(study, draft, error)
    if scorer := study.data.table_scorer:
        outcome["measures"]["score"] = float(scorer(data.rows()))
    return draft.model_copy(update={**outcome, "status": "checked", "seconds": data.seconds})


def _what_it_does(study: StudyState, draft: Trial, data: FoldData) -> dict[str, Any]:
    measures, preview = dict(draft.measures), list[str]()
    for length, step in enumerate(draft.steps, start=1):
        if draft.step in (None, step.name):
            own, preview = study.effects(draft.steps[:length])
            measures = own or measures
    confined = any(map(needs_sandbox, draft.programs.values()))
    return {
        "features": data.reasons,
        "dropped": [name for name in study.data.X if name not in data.train],
        "asked_drops": list(data.asked_drops),
        "params": data.params,
        "measures": measures,
        "preview": preview,
        "ran_in": study.runner.open_sandbox().backend if confined else "process",
    }

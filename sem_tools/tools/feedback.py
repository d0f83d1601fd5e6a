"""What an author is told about its trials."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from sem_tools.errors import DATA_NOTICE
from sem_tools.tools.tool import REPLY_CHARACTERS

if TYPE_CHECKING:
    from sem_tools.evaluation.intervals import Gain
    from sem_tools.study.study import Study
    from sem_tools.trials.trial import Trial


class Feedback(BaseModel):
    trial: int
    status: str
    steps: list[str] = []
    error: str | None = None
    score: float | None = None
    gain: float | None = None
    interval: list[float] | None = None
    gain_over_best: float | None = None
    interval_over_best: list[float] | None = None
    train_gap: float | None = None
    permutation_importance: dict[str, float] = {}
    worst_slices: list[str] = []
    remarks: list[str] = []
    measures: dict[str, float] = {}
    params: dict[str, Any] = {}
    preview: list[str] = []
    ran_in: str | None = None


class Trials(BaseModel):
    trials: list[Feedback]
    best_trial: int
    next: str


def report_trials(study: "Study", trials: Sequence["Trial"], earlier_best: "Trial") -> Trials:
    room = REPLY_CHARACTERS // len(trials)
    told = [feedback(study, trial, earlier_best, room) for trial in trials]
    leader = max(told, key=lambda entry: float("-inf") if entry.gain is None else entry.gain)
    for entry in told:
        entry.worst_slices = entry.worst_slices if entry is leader else []
    if all(trial.error for trial in trials):
        advice = "Mend the error and call submit_programs again."
    elif study.problem.target is None:
        advice = (
            "This previews unsealed rows; apply fits on all. Submit better programs, or apply with "
            "no `out` and query the new table. Name `out` last: a file is never overwritten."
        )
    else:
        advice = (
            "Gains are cross-validated on training rows. permutation_importance is what the model "
            "leans on, not what it gains; train_gap is how much better it scores on rows it has seen. "
            "Submit improved whole programs, or finish with get_verdict and export."
        )
    if any(trial.status == "pruned" for trial in trials):
        advice += (
            " A pruned trial fell behind on its first folds, and its gain is for those alone; "
            "edit_trial scores it in full."
        )
    if any(entry.preview or entry.worst_slices or entry.error for entry in told):
        advice += f" {DATA_NOTICE}"
    return Trials(trials=told, best_trial=study.best().id, next=advice)


def feedback(study: "Study", trial: "Trial", best: "Trial", room: int) -> Feedback:
    from sem_tools.tables.profile import within

    entry = Feedback(
        trial=trial.id, status=trial.status, steps=list(trial.programs), ran_in=trial.ran_in
    )
    entry.measures, entry.params = trial.measures, trial.params
    entry.preview = within(trial.preview, room * 2 // 3)
    entry.remarks = within(trial.remarks(), room // 6)
    if trial.asked_drops:
        entry.remarks.append(
            "Its gain is with all input columns in place; the verdict tests DROP apart."
        )
    entry.error = trial.error and trial.error[:room]
    if trial.score and best.score and (baseline := study.trials()[0].score):
        gain = trial.score.gain_over(baseline)
        entry.gain, entry.interval = gain.value, _ends(gain)
        if trial.status == "scored":
            entry.score = study.data.goal.metric.shown(trial.value)
        if best.programs:
            gain = trial.score.gain_over(best.score)
            entry.gain_over_best, entry.interval_over_best = gain.value, _ends(gain)
    if trial.diagnostics:
        importance = trial.diagnostics.permutation_importance
        names = within(sorted(importance, key=lambda name: -abs(importance[name])), room // 3)
        entry.permutation_importance = {name: float(f"{importance[name]:.2g}") for name in names}
        entry.train_gap = trial.diagnostics.train_gap
        entry.worst_slices = trial.diagnostics.worst_slices
    return entry


def _ends(gain: "Gain") -> list[float]:
    return [gain.low, gain.high]

"""What an author is told about its trials."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from sem_tools.errors import DATA_NOTICE
from sem_tools.tools.pooling import Pooled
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
    failed_features: dict[str, str] = {}
    folds: int | None = None
    score: float | None = None
    gain: float | None = None
    interval: list[float] | None = None
    gain_over_best: float | None = None
    interval_over_best: list[float] | None = None
    feature_gains: dict[str, float] = {}
    constants: dict[str, Any] = {}
    train_gap: float | None = None
    permutation_importance: dict[str, float] = {}
    worst_slices: list[str] = []
    remarks: list[str] = []
    measures: dict[str, float] = {}
    params: dict[str, Any] = {}
    preview: list[str] = []
    fold_seconds: float | None = None
    ran_in: str | None = None


class Trials(BaseModel):
    trials: list[Feedback]
    pool: Pooled | None = None
    best_trial: int
    seconds: float | None = None
    next: str


def report_trials(
    study: "Study",
    trials: Sequence["Trial"],
    earlier_best: "Trial",
    gains: Mapping[int, dict[str, float]] = {},
    pool: Pooled | None = None,
) -> Trials:
    room = REPLY_CHARACTERS // len(trials)
    told = [feedback(study, trial, earlier_best, room) for trial in trials]
    leader = max(trials, key=lambda trial: trial.value)
    for entry in told:
        entry.worst_slices = entry.worst_slices if entry.trial == leader.id else []
        if own := gains.get(entry.trial):
            entry.feature_gains = {name: float(f"{gain:.2g}") for name, gain in own.items()}
            entry.permutation_importance = dict(islice(entry.permutation_importance.items(), 5))
    if all(trial.error for trial in trials):
        advice = "Mend the error and call submit_programs again."
    elif study.problem.target is None:
        advice = (
            "This previews unsealed rows; apply fits on all. Submit better programs, or apply with "
            "no `out` and query the new table. Name `out` last: a file is never overwritten."
        )
    elif pool:
        advice = (
            "Gains are cross-validated on training rows. feature_gains is each feature added alone; "
            "one that gains and is not among the pool's features (given with their permutation "
            "importance) repeats others. The pool remembers all your features, so submit only new "
            "or mended ones, look at its residuals with explore, or finish with get_verdict and export."
        )
    else:
        advice = (
            "Gains are cross-validated on training rows. permutation_importance is what the model "
            "leans on, not what it gains; train_gap is how much better it scores on rows it has seen. "
            "Submit improved whole programs, or finish with get_verdict and export."
        )
    if any(trial.status == "pruned" for trial in trials):
        advice += (
            " A pruned trial fell behind on its first folds, and is compared on those alone; "
            + ("its features are in the pool." if pool else "edit_trial scores it in full.")
        )
    if any(
        entry.preview or entry.worst_slices or entry.error or entry.failed_features
        for entry in told
    ):
        advice += f" {DATA_NOTICE}"
    best = pool.trial if pool else study.best().id
    return Trials(trials=told, pool=pool, best_trial=best, next=advice)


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
    entry.error, entry.constants = trial.error and trial.error[:room], trial.constants
    entry.fold_seconds = float(f"{trial.seconds:.2g}") or None
    errors = list(dict.fromkeys(trial.failed_features.values()))
    for error in errors:
        failing = (name for name, its in trial.failed_features.items() if its == error)
        entry.failed_features[", ".join(failing)] = error.removesuffix(DATA_NOTICE)[
            : room // 2 // len(errors) + 80
        ].strip()
    if trial.score and best.score and (baseline := study.trials()[0].score):
        gain = trial.score.gain_over(baseline)
        entry.gain, entry.interval = gain.value, _ends(gain)
        if trial.status == "scored":
            entry.score = study.data.goal.metric.shown(trial.value)
        else:
            entry.folds = len(trial.score.folds)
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

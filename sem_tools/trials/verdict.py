"""Judges a trial on rows that had no part in the search, within one error budget per table."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

import numpy as np
from pydantic import BaseModel

from sem_sandbox import LimitExceeded, OutOfMemory, SandboxCrash, SandboxTimeout
from sem_tools.digests import digest
from sem_tools.errors import InputError, ProgramError
from sem_tools.evaluation.evaluator import Evaluator
from sem_tools.evaluation.folds import FoldStep, Without
from sem_tools.evaluation.intervals import Gain, Score
from sem_tools.evaluation.selection import Selector
from sem_tools.evaluation.shifted import blocks_for, shifted_scores
from sem_tools.evaluation.shifts import Shift
from sem_tools.features.families import SMALL_TABLE_ROWS
from sem_tools.notebook import card
from sem_tools.parallel import parallel_map
from sem_tools.progress import Progress
from sem_tools.tables.columns import listed
from sem_tools.tables.splits import Fold
from sem_tools.trials.state import StudyState
from sem_tools.trials.trial import BUILT_IN, POOL, Trial
from sem_tools.wording import plain, signed

ERROR_BUDGET = 0.025
MIN_JUDGED_ROWS = 10
# Each row also trains the other folds' models, which can double the variance of their mean.
OUTER_WIDENING = 2**0.5

Search = Callable[[np.ndarray], list[FoldStep]]


class DropResult(BaseModel):
    """Dropping the input columns that an author asked to, beside keeping them."""

    columns: list[str]
    gain: Gain

    @property
    def helps(self) -> bool:
        return self.gain.low > 0

    def sentence(self) -> str:
        outcome = (
            "which is proven, so they go" if self.helps else "which proves no gain, so they stay"
        )
        return f"Also dropping {listed(self.columns)} gains {self.gain}, {outcome}."


class ShiftResult(Shift):
    """The figures on rows that the split does not stand for. With too few such rows, none."""

    rows: int = 0
    baseline: float | None = None
    result: float | None = None
    gain: Gain | None = None
    never_met: bool = False

    @property
    def harms(self) -> bool:
        return self.gain is not None and self.gain.high < 0 and not self.never_met

    def sentence(self, metric: str) -> str:
        if self.gain is None or self.baseline is None or self.result is None:
            return f"There are too few held-out {self.whom} to say how they fare."
        gain, outcome = self.gain, "no clear change"
        if gain.low > 0 or gain.high < 0:
            outcome = "a gain" if gain.low > 0 else "a loss"
        return (
            f"For {self.whom} it is {outcome}: {metric} {plain(self.baseline)} -> "
            f"{plain(self.result)} on {self.rows:,} rows, gain {gain}."
            + (" You have said that you will never meet them." if self.never_met else "")
        )


class Verdict(BaseModel):
    """Scores carry the metric's usual sign; in `gain`, positive is always better.

    Examples
    --------
    >>> import sem_tools
    >>> from sklearn.datasets import load_diabetes
    >>> workspace = sem_tools.Workspace()
    >>> table = workspace.load(load_diabetes(as_frame=True).frame)
    >>> study = workspace.define(sem_tools.Problem(table=table.id, target="target"))
    >>> (trial,) = study.tell(["KEEP = ['sex']"], sem_tools.operators.Select())
    >>> evidence = study.judge(trial).evidence
    >>> evidence.metric, evidence.result > evidence.baseline, evidence.gain.value < 0
    ('rmse', True, True)
    """

    verdict: Literal["better", "no_clear_gain", "worse"]
    metric: str
    baseline: float
    result: float
    gain: Gain
    confidence: float
    error_removed: float | None
    constant: float
    beats_constant: bool
    judged_by: Literal["sealed_rows", "outer_folds"]
    judged_rows: int
    look: int | None
    """Which look at this table it was. Judging no program at all is not one."""
    holds_for: str | None = None
    """The rows that the main figures stand for. Verdicts stored by 0.2.0 do not say."""
    shifts: list[ShiftResult] = []
    left_out: list[str] = []
    """Features that earned nothing on the training rows. The figures are without them."""
    drop: DropResult | None = None
    additive_control: dict[str, float | bool] | None = None
    """Only verdicts stored by 0.2.0 have it."""

    def given(self, never_new: Sequence[str]) -> "Verdict":
        """The verdict, for a user who will never meet new values in these columns."""
        shifts = [s.model_copy(update={"never_met": s.column in never_new}) for s in self.shifts]
        verdict = "better" if self.gain.low > 0 and self.beats_constant else "no_clear_gain"
        if self.gain.high < 0 or any(shift.harms for shift in shifts):
            verdict = "worse"
        return self.model_copy(update={"verdict": verdict, "shifts": shifts})

    def sentences(self) -> list[str]:
        where = "sealed rows" if self.judged_by == "sealed_rows" else "rows, in outer folds"
        if self.look is None:
            lines = [
                "No clear gain: no candidate held up, so the columns stay as they are.",
                f"{self.metric} is {plain(self.baseline)} on {self.judged_rows:,} {where}.",
            ]
        else:
            gain, share = self.gain, self.error_removed
            lines = [
                self._headline(),
                f"{self.metric} {plain(self.baseline)} -> {plain(self.result)} on {self.judged_rows:,} "
                f"{where}: gain {signed(gain.value)} ({100 * self.confidence:.4g}% interval "
                f"{signed(gain.low)} to {signed(gain.high)})"
                + ("." if share is None else f", {share:+.1%} of the error removed."),
            ]
            if self.holds_for:
                lines.append(f"That figure is for {self.holds_for}.")
            lines += [shift.sentence(self.metric) for shift in self.shifts]
            if self.left_out:
                lines.append(f"Left out, for adding nothing: {listed(self.left_out, most=2)}.")
            lines += [self.drop.sentence()] if self.drop else []
            if gain.low > 0 and not self.beats_constant:
                lines.append(f"It is not clearly better than a constant ({plain(self.constant)}).")
            if self.look > 1:
                lines.append(f"This is look {self.look} at this table, so the interval is wider.")
        return lines

    def _headline(self) -> str:
        harmed = [shift for shift in self.shifts if shift.harms]
        if self.verdict == "better":
            return "Better: the gain holds on rows that the search never saw."
        if harmed and self.gain.high >= 0:
            return (
                f"Worse for {' and '.join(shift.whom for shift in harmed)}, so the export leaves "
                "the input as it is. If you will never meet such rows, define the problem again "
                f"with never_new={[shift.column for shift in harmed]}."
            )
        if self.verdict == "worse":
            return "Worse: the candidate does harm, so the export leaves the input as it is."
        if self.gain.value <= 0:
            return (
                "No clear gain: the best candidate scored no better, so its features are left out."
            )
        return "No clear gain: the best candidate is unproven."

    def _repr_html_(self) -> str:
        headline, *rest = self.sentences()
        return card(headline, rest)


def judge(
    study: StudyState, trial: Trial, progress: Progress | None = None, search: Search | None = None
) -> Verdict:
    """The verdict on `trial`. With outer folds, `search` repeats what found it, on given rows."""
    study.data.goal  # noqa: B018 (raises if there is no target)
    if trial.error:
        raise InputError(f"Trial {trial.id} failed when it was submitted; choose one that ran.")
    with study.working(progress) as progress:
        if stored := stored_verdict(study, trial):
            return stored
        steps, is_outer = trial.steps, study.problem.judged_by == "outer_folds"
        if search is None and not any(ran.programs for ran in study.ranked()):
            raise InputError("No program has run in this study, so there is nothing to judge.")
        if steps and is_outer and search is None:
            raise InputError("A study that searched every row can be judged by `improve` alone.")
        repeat = search if steps and is_outer else None
        progress.say(
            "Repeating the search in outer folds" if repeat else "Judging on held-out rows"
        )
        asked_drops = trial.asked_drops
        if trial.dropped and not asked_drops:  # A stored trial may not tell the two kinds apart.
            asked_drops = list(study.evaluator.transformer.after(steps, 0).asked_drops)
        left_out = _idle_features(study, trial, progress)
        judged: list[FoldStep] = [*steps, Without(tuple(left_out))] if left_out else [*steps]
        evaluator = _held_out(study)
        folds = range(len(evaluator.folds))
        with _on_sealed_rows(trial):
            chains = parallel_map(lambda f: repeat(f.train) if repeat else judged, evaluator.folds)
            rivals: list[list[list[FoldStep]]] = [chains, [[]] * len(folds)]
            if asked_drops:
                rivals.append([[*chain, Without(tuple(asked_drops))] for chain in chains])
            tasks = [task for rival in rivals for task in zip(rival, folds, strict=True)]
            scores = iter(parallel_map(lambda task: evaluator.run(*task).score, tasks))
            shifts = [
                _under(study, shift, evaluator, chains, progress)
                for shift in (study.shifts() if steps else ())
            ]
        result, baseline, *dropped = (Score.joined([next(scores) for _ in folds]) for _ in rivals)
        constant = Score.joined([evaluator.constant(fold) for fold in folds])
        facts = {"holds_for": _holds_for(study), "shifts": shifts, "left_out": left_out}

        def decide(look: int | None) -> Verdict:
            verdict = _decide(evaluator, look, result, baseline, constant).model_copy(update=facts)
            for score in dropped:
                gain = score.gain_over(result, alpha_of_look(look or 1))
                verdict.drop = DropResult(columns=asked_drops, gain=gain)
            return verdict.given(study.problem.never_new)

        return _record(study, trial, decide)


def _idle_features(study: StudyState, trial: Trial, progress: Progress) -> list[str]:
    """Among the features that have to earn their place, those that do not, on the training rows."""
    if not trial.features or not study.search(progress):
        return []
    evaluator, steps, optional = study.screener, trial.steps, list[str]()
    for length, step in enumerate(steps, start=1):
        was, now = (study.evaluator.transformer.after(steps[:n], 0) for n in (length - 1, length))
        if not step.operator.required:
            optional += [name for name in now.reasons if name not in was.train]
    importance = trial.permutation_importance
    optional = sorted(set(optional) & set(trial.features), key=lambda n: (-importance.get(n, 0), n))
    if len(optional) < 2 or not (
        used := [name for name in optional if importance.get(name, 1) > 0]
    ):
        return []
    # Those two have chosen already. On many rows, refitting without one feature is mostly noise.
    if trial.author not in (BUILT_IN, POOL) and len(study.training_rows) < SMALL_TABLE_ROWS:
        folds = range(len(evaluator.folds))
        parts = parallel_map(lambda fold: evaluator.transformer.after(steps, fold), folds)
        used = Selector(evaluator, dict(enumerate(parts)), optional, progress).earning(used)
    return [name for name in optional if name not in used]


@contextmanager
def _on_sealed_rows(trial: Trial) -> Iterator[None]:
    """A program's own error could quote a sealed row."""
    try:
        yield
    except ProgramError as error:
        advice = "Make it cope with unseen categories, missing values and extremes, then submit it."
        if isinstance(error.__cause__, SandboxTimeout | OutOfMemory | LimitExceeded):
            advice = (
                "The verdict fits on more rows than a fold has; make it leaner, then submit it."
            )
        elif isinstance(error.__cause__, SandboxCrash):
            advice = "Its process was ended, perhaps from outside. No look was spent, so ask again."
        raise ProgramError(
            f"Trial {trial.id} failed on the sealed rows: {error.without_data}. {advice}"
        ) from None


def _under(
    study: StudyState,
    shift: Shift,
    evaluator: Evaluator,
    chains: Sequence[Sequence[FoldStep]],
    progress: Progress,
) -> ShiftResult:
    progress.say(f"Measuring on {shift.whom}")
    if not (measured := shifted_scores(evaluator, shift, study.shifts(), chains)):
        return ShiftResult(**dict(shift))
    (result, baseline, rows), shown = measured, study.data.goal.metric.shown
    return ShiftResult(
        **dict(shift),
        rows=rows,
        baseline=shown(baseline.value),
        result=shown(result.value),
        gain=result.gain_over(baseline),
    )


def _holds_for(study: StudyState) -> str:
    problem = study.problem
    if study.data.splitter.given:
        return "the rows that the last split of your `cv` holds out"
    if problem.time:
        return f"rows with a later {problem.time!r}"
    if keys := [problem.group] if problem.group else problem.together:
        return f"rows with a new {listed(keys)}"
    if same := [shift.column for shift in study.shifts()]:
        return f"other rows from the same {listed(same)} as the table's"
    return "other rows like the table's, drawn at random"


def stored_verdict(study: StudyState, trial: Trial) -> Verdict | None:
    stored = study.storage.look(study.data.table.record.root, _look_key(study, trial))
    return Verdict.model_validate_json(stored).given(study.problem.never_new) if stored else None


def _look_key(study: StudyState, trial: Trial) -> str:
    # A field that came after 0.2.0 counts only when set, so that earlier verdicts are found.
    unset = {name for name in ("together", "has_copies", "cv") if not getattr(study.problem, name)}
    idle = {"description", "notes", "column_notes", "seed", "folds", "never_new", *unset}
    programs = [step.program.digest for step in trial.steps]
    attached = {
        n: t.id for n, t in study.data.side_tables.items() if n not in study.problem.side_tables
    }
    is_read = attached and any("tables" in step.program.source for step in trial.steps)
    return digest(
        study.problem.model_dump(exclude=idle), programs, *([attached] if is_read else [])
    )


def _held_out(study: StudyState) -> Evaluator:
    data = study.data
    if study.problem.judged_by == "outer_folds":
        own, model = study.evaluator, data.goal.model
        return own if own.model is model else own.on(own.folds, model=model)
    known = study.seals.opened()
    known[study.training_rows] = True
    rows = np.flatnonzero(study.sealed & data.usable & ~np.isin(data.copies, data.copies[known]))
    if len(rows) < MIN_JUDGED_ROWS:
        raise InputError(
            f"Only {len(rows)} sealed rows of this table were never shown to an author, "
            "which is too few for a verdict; fresh rows are needed."
        )
    folds = [Fold(study.capped(study.training_rows), study.capped(rows))]
    blocks = blocks_for(data, study.shifts(), folds, data.splitter)
    evaluator = study.evaluator.on(folds, blocks, data.goal.model)
    evaluator.transformer.is_final = True
    return evaluator


def _record(study: StudyState, trial: Trial, decide: Callable[[int | None], Verdict]) -> Verdict:
    """Looks at the same rows count together, however they were sorted or saved."""
    root, content = study.data.table.record.root, study.seals.content(str(study.problem.target))
    with study.storage.transaction():
        if stored := stored_verdict(study, trial):
            return stored
        earlier = study.storage.count_looks(root, content)
        verdict = decide(earlier + 1 if trial.programs else None)
        record = json.dumps({**verdict.model_dump(), "content": content})
        study.storage.add_look(root, _look_key(study, trial), record)
    return verdict


def alpha_of_look(look: int) -> float:
    """Shares of 1/2, 1/6, 1/12, ... which never add up to more than the budget."""
    return ERROR_BUDGET / (look * (look + 1))


def _decide(
    evaluator: Evaluator,
    look: int | None,
    result: Score,
    baseline: Score,
    constant: Score,
) -> Verdict:
    metric, judged_by = evaluator.data.goal.metric, evaluator.data.problem.judged_by
    alpha = alpha_of_look(look or 1)
    widen = OUTER_WIDENING if judged_by == "outer_folds" else 1.0
    gain = result.gain_over(baseline, alpha, widen)
    beats_constant = result.gain_over(constant, alpha, widen).low > 0
    return Verdict(
        verdict="no_clear_gain",  # Until `given` has weighed the figures.
        metric=metric.name,
        baseline=metric.shown(baseline.value),
        result=metric.shown(result.value),
        gain=gain,
        confidence=1 - 2 * alpha,
        error_removed=metric.error_removed(gain.value, baseline.value),
        constant=metric.shown(constant.value),
        beats_constant=beats_constant,
        judged_by=judged_by,
        judged_rows=sum(len(fold.valid) for fold in evaluator.folds),
        look=look,
    )

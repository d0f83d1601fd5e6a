"""A trial: an ordered list of steps, and how they fared together."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from pydantic import BaseModel

from sem_tools.errors import ProgramError
from sem_tools.evaluation.diagnostics import Diagnostics
from sem_tools.evaluation.intervals import Score
from sem_tools.evaluation.restating import model_warning
from sem_tools.notebook import card
from sem_tools.operators import Step
from sem_tools.programs.program import Program
from sem_tools.wording import plain, signed

BASELINE = 0
BUILT_IN, POOL = "builtin", "pool"


class Trial(BaseModel, extra="forbid"):
    """What was tried, and its cross-validated outcome. A stored trial never changes.

    Attributes
    ----------
    steps : list of Step
        In the order in which they apply. The baseline has none.
    status : {"scored", "pruned", "failed", "checked"}
        A pruned trial fell behind on its first folds, and `Study.rescore` runs the rest. A checked
        one is sound, in a study with no target.
    error : str or None
        For a failed trial, what to mend.
    features : dict
        The reason for each column that the steps add or replace.

    Examples
    --------
    >>> import sem_tools
    >>> from sem_tools.operators import Select
    >>> program = sem_tools.Program(source="KEEP = ['bmi']")
    >>> trial = sem_tools.Trial(steps=[sem_tools.Step(name="few", operator=Select(), program=program)])
    >>> trial.programs["few"].source
    "KEEP = ['bmi']"
    """

    id: int = BASELINE
    parent: int | None = None
    steps: list[Step] = []
    step: str | None = None
    """The name of the step that differs from the parent's."""
    author: str = "none"
    origin: str | None = None
    """Which search wrote it, so that a resumed search knows its own work."""
    status: Literal["scored", "pruned", "failed", "checked"] = "scored"
    score: Score | None = None
    error: str | None = None
    features: dict[str, str] = {}
    failed_features: dict[str, str] = {}
    """The error of each feature that was cut from the author's program, so that the rest could run."""
    constants: dict[str, Any] = {}
    """The values that tuning wrote into the program."""
    dropped: list[str] = []
    asked_drops: list[str] = []
    """Input columns that an author would drop. They stay, unless a verdict proves that dropping helps."""
    params: dict[str, Any] = {}
    measures: dict[str, float] = {}
    """What can be measured with no model, such as accuracy on masked cells."""
    preview: list[str] = []
    diagnostics: Diagnostics | None = None
    seconds: float = 0.0
    """The programs' own run time on one fold."""
    ran_in: str | None = None

    @property
    def programs(self) -> dict[str, Program]:
        """Each step's program, by the step's name."""
        return {step.name: step.program for step in self.steps}

    @property
    def own_step(self) -> Step | None:
        """The step that differs from the parent's."""
        return next((step for step in self.steps if step.name == self.step), None)

    @property
    def is_pooled(self) -> bool:
        """Whether the pool placed any of its steps."""
        return any(step.pooled_from for step in self.steps)

    def with_program(self, program: Program, **changes: Any) -> "Trial":
        """A draft with another program in its own step."""
        steps = [
            step.model_copy(update={"program": program}) if step.name == self.step else step
            for step in self.steps
        ]
        return self.model_copy(update={"steps": steps, **changes})

    @property
    def key(self) -> Hashable:
        """Equal for trials with the same steps, comments and layout aside."""
        return tuple((step.name, repr(step.operator), step.program.digest) for step in self.steps)

    @property
    def value(self) -> float:
        """The score over all folds, where higher is better."""
        return self.score.value if self.score and self.status == "scored" else float("-inf")

    @property
    def permutation_importance(self) -> dict[str, float]:
        """For each feature, the score lost on validation rows when it is shuffled."""
        return self.diagnostics.permutation_importance if self.diagnostics else {}

    def remarks(self) -> list[str]:
        """What its author and its user should know of its features."""
        found = self.diagnostics.models if self.diagnostics else []
        models = [name for name in found if name in self.features]
        return [model_warning(models)] if models else []

    def gain(self, baseline: "Trial") -> float:
        """The gain on the folds that this trial ran; with no target, its own best measure."""
        if self.score and baseline.score:
            folds = self.score.folds
            return self.score.value - sum(baseline.score.folds[: len(folds)]) / len(folds)
        measures = self.measures
        return measures.get("score", measures.get("accuracy", -measures.get("rmse", 0.0)))

    def merit(self, baseline: "Trial") -> float:
        """The name that `gain` has in the examples of 0.2.0."""
        return self.gain(baseline)

    def _repr_html_(self) -> str:
        lines = [self.error] if self.error else []
        if score := self.score:
            lines.append(
                f"It scores {plain(score.value)} over {len(score.folds)} folds; higher is better."
            )
        lines += [f"{name}: {plain(value)}" for name, value in self.measures.items()]
        lines += [f"{name} = {value!r}" for name, value in self.params.items()]
        lines += [f"Dropped: {', '.join(self.dropped)}"] if self.dropped else []
        importance = {name: signed(value) for name, value in self.permutation_importance.items()}
        features = [
            {"Feature": name, "Reason": reason, "Permutation importance": importance.get(name, "")}
            for name, reason in self.features.items()
        ]
        sources = {step.name: step.program.source for step in self.steps}
        return card(f"Trial {self.id}: {self.status}", lines, features, sources)


def comparable_gains(trials: Sequence[Trial]) -> dict[int, float]:
    """Each trial's gain. A pruned one's is the leader's, less how far it trailed on its own folds."""
    baseline, leader = trials[BASELINE], max(trials, key=lambda trial: trial.value)
    return {
        trial.id: leader.gain(baseline) + min(trial.gain(leader), 0)
        if trial.status == "pruned"
        else trial.gain(baseline)
        for trial in trials
    }


@contextmanager
def on_unseen_rows(trial: Trial) -> Iterator[None]:
    """A program's own error could quote a sealed row."""
    try:
        yield
    except ProgramError as error:
        raise ProgramError(
            f"Trial {trial.id} failed on rows that its author has not seen: {error.without_data}. "
            "Make it cope with unseen values and gaps, then submit it again."
        ) from None

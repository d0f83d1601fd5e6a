"""Scores candidates side by side, a few folds at a time, and prunes the clear losers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sem_tools.errors import ProgramError
from sem_tools.evaluation.evaluator import FoldResult, total
from sem_tools.evaluation.intervals import Score
from sem_tools.parallel import parallel_map
from sem_tools.progress import Progress


@dataclass(frozen=True)
class Pruner:
    """Stops a candidate whose gain over a leader is below 0 at level `alpha`, from `patience` folds on."""

    alpha: float = 0.1
    patience: int = 1
    diagnose_all: bool = True
    """If off, only a new best is worth the time that diagnostics take."""


CAREFUL = Pruner()
EAGER = Pruner(alpha=0.5, diagnose_all=False)
"""Prunes whatever is behind: in a long search most candidates lose, and a narrow win is mostly luck."""


@dataclass
class Candidate:
    run: Callable[[int], FoldResult]
    results: list[FoldResult] = field(default_factory=list)
    error: ProgramError | None = None
    pruned: bool = False

    @property
    def running(self) -> bool:
        return self.error is None and not self.pruned

    @property
    def score(self) -> Score:
        return total(self.results)

    @property
    def standing(self) -> tuple[int, float]:
        """Orders candidates: by how far they got, then by score."""
        return (0, 0.0) if self.error else (len(self.results), self.score.value)


def race(
    runs: Sequence[Callable[[int], FoldResult]],
    folds: int,
    incumbent: Score | None,
    progress: Progress,
    pruner: Pruner | None = CAREFUL,
) -> list[Candidate]:
    """Run each candidate on each fold, unless it falls behind the incumbent or another candidate."""
    candidates = [Candidate(run) for run in runs]

    def attempt(task: tuple[Candidate, int]) -> FoldResult | ProgramError:
        progress.check()
        try:
            return task[0].run(task[1])
        except ProgramError as error:
            return error

    done = 0
    while done < folds and (
        running := [candidate for candidate in candidates if candidate.running]
    ):
        # A lone candidate takes two folds at a time, to keep a second core busy.
        first, done = done, min(done + (1 if len(running) > 1 else 2), folds)
        tasks = [(candidate, fold) for fold in range(first, done) for candidate in running]
        for (candidate, _), outcome in zip(tasks, parallel_map(attempt, tasks), strict=True):
            if isinstance(outcome, ProgramError):
                candidate.error = candidate.error or outcome
            else:
                candidate.results.append(outcome)
        running = [candidate for candidate in candidates if candidate.running]
        if running and pruner and pruner.patience <= done < folds:
            leader = max((candidate.score for candidate in running), key=lambda score: score.value)
            for candidate in running:
                candidate.pruned = any(
                    candidate.score.gain_over(other, pruner.alpha).high < 0
                    for other in (incumbent or leader, leader)
                )
    return candidates

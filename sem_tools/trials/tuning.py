"""Tunes the constants that a program declares, one at a time, on the training rows' folds."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sem_tools.evaluation.evaluator import FoldResult
from sem_tools.evaluation.intervals import Score
from sem_tools.evaluation.pruning import CAREFUL, race
from sem_tools.programs.constants import Range, assignments, declared_space, with_constants
from sem_tools.progress import Progress
from sem_tools.trials.state import StudyState
from sem_tools.trials.trial import Trial

GRID = 5
REFINEMENTS = 12
"""Halvings of the step, shared among the ranges."""
MOST_REFINEMENTS = 4


def tuned(study: StudyState, draft: Trial, progress: Progress) -> Trial:
    """The draft with the best values written in. One that does not run is returned as it is."""
    if (step := draft.own_step) is None or not (space := declared_space(step.program)):
        return draft
    space = {name: each for name, each in space.items() if name in assignments(step.program)}
    folds, best = study.screening_folds[::-1], {name: step.program.literal(name) for name in space}
    leader: Score | None = None

    def draft_with(values: dict[str, Any]) -> Trial:
        return draft.with_program(with_constants(step.program, values), constants=values)

    def run(values: dict[str, Any], place: int) -> FoldResult:
        return study.quick_evaluator.run(draft_with(values).steps, folds[place])

    def winner(changes: Sequence[dict[str, Any]]) -> int | None:
        """The place of the change that beats all so far, if one does."""
        nonlocal best, leader
        runs, found = [partial(run, best | change) for change in changes], None
        for place, candidate in enumerate(race(runs, len(folds), leader, progress, CAREFUL)):
            if candidate.running and (leader is None or candidate.score.value > leader.value):
                found, leader = place, candidate.score
        best = best if found is None else best | changes[found]
        return found

    if winner([{}]) is None:
        return draft
    for name, values in space.items():
        progress.say(f"Tuning {name}")
        if not isinstance(values, Range):
            winner([{name: value} for value in values])
            continue
        shares, gap = [place / (GRID - 1) for place in range(GRID)], 1 / (GRID - 1)
        centre, tried = values.share_of(best[name]), {best[name]}
        for _ in range(1 + min(REFINEMENTS // len(space), MOST_REFINEMENTS)):
            fresh = {values.at(share): share for share in shares if values.at(share) not in tried}
            tried |= set(fresh)
            if (place := winner([{name: value} for value in fresh])) is not None:
                centre = list(fresh.values())[place]
            gap /= 2
            shares = [centre - gap, centre + gap]
    return draft_with(best)

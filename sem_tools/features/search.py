"""The built-in author's search for features, and the scores that it gives other authors to beat."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sem_tools.evaluation.entities import is_named_like_id
from sem_tools.evaluation.evaluator import Evaluator, total
from sem_tools.evaluation.folds import FoldStep, NewColumns
from sem_tools.evaluation.intervals import Gain
from sem_tools.evaluation.shifted import shifted_scores
from sem_tools.evaluation.shifts import Shift
from sem_tools.features.control import control_score
from sem_tools.features.plans import Proposal, propose_features
from sem_tools.progress import Progress
from sem_tools.tables.splits import Fold

HARM_ALPHA = 0.2


@dataclass(frozen=True)
class FeatureSearch:
    evaluator: Evaluator
    leaky_columns: Sequence[str]
    shifts: Sequence[Shift]
    progress: Progress
    once: Callable[[str, Callable[[], Any]], Any] = lambda _, compute: compute()
    """Keeps a JSON value under a name, where these are a study's own folds."""

    def features(self, most: int) -> Proposal | None:
        def compute() -> dict[str, Any] | None:
            found = self._harmless_features(most)
            return found.model_dump() if found else None

        guarded = [shift.column for shift in self._guarded()]
        stored = self.once(" ".join([f"builtin features {most}", *guarded]), compute)
        return stored and Proposal(**stored)

    def control_gain(self) -> Gain | None:
        def compute() -> dict[str, float] | None:
            control = control_score(self.evaluator)
            return (
                control.gain_over(total(self.evaluator.run_all([]))).model_dump()
                if control
                else None
            )

        stored = self.once("control", compute)
        return stored and Gain(**stored)

    def harmed(self, steps: Sequence[FoldStep]) -> list[Shift]:
        """The shifts under which these steps do harm."""
        fold, splitter = self.evaluator.folds[-1], self.evaluator.data.splitter
        if splitter.is_random and splitter.groups is None:
            fold = Fold(np.union1d(*fold), np.union1d(*fold))
        evaluator, found = self.evaluator.on([fold]), []
        for shift in self._guarded():
            scores = shifted_scores(evaluator, shift, self.shifts, [steps])
            if scores and scores[0].gain_over(scores[1], HARM_ALPHA).high < 0:
                found.append(shift)
        return found

    def _guarded(self) -> list[Shift]:
        return [s for s in self.shifts if s.column not in self.evaluator.data.problem.never_new]

    def _harmless_features(self, most: int) -> Proposal | None:
        """If the best features harm new entities or later rows, the best without that column."""
        ids = filter(is_named_like_id, self.evaluator.data.problem.together)
        avoid = [*self.leaky_columns, *ids]
        while found := propose_features(self.evaluator, most, avoid, self.progress):
            if not (shifts := self.harmed([NewColumns(found.program)])):
                break
            if all(shift.column in avoid for shift in shifts):
                return None
            for shift in shifts:
                self.progress.say(
                    f"Those features harm {shift.whom}, so the search goes on without that column. "
                    "If you will never meet such rows, name it in `never_new`."
                )
                avoid.append(shift.column)
        return found

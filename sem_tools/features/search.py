"""The built-in author's search for features."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sem_tools.digests import digest
from sem_tools.evaluation.entities import is_named_like_id
from sem_tools.evaluation.evaluator import Evaluator
from sem_tools.evaluation.folds import FoldStep, NewColumns
from sem_tools.evaluation.shifted import shifted_scores
from sem_tools.evaluation.shifts import PASSED_OVER, Shift, entity_columns
from sem_tools.features.confirming import Confirmer, Proposal
from sem_tools.features.families import Errors, Families
from sem_tools.progress import Progress
from sem_tools.tables.splits import Fold

HARM_ALPHA = 0.2


@dataclass(frozen=True)
class FeatureSearch:
    evaluator: Evaluator
    avoided: Sequence[str]
    """Columns that no feature is built on."""
    shifts: Sequence[Shift]
    progress: Progress
    before: Sequence[FoldStep] = ()
    """The steps that its features come after."""
    once: Callable[[str, Callable[[], Any]], Any] = lambda _, compute: compute()
    """Keeps a JSON value under a name, where these are a study's own folds."""
    is_repeat: bool = False
    """Repeated in an outer fold, it keeps features that it would prune, and so understates its gain."""

    @cached_property
    def errors(self) -> Errors:
        return Errors(self.evaluator, self.before, entity_columns(self.shifts))

    def features(self, most: int) -> Proposal | None:
        def compute() -> dict[str, Any] | None:
            found = self._harmless_features(most)
            return found.model_dump() if found else None

        guarded = [shift.column for shift in self._guarded()]
        if self.progress.deadline < math.inf:  # What a hurried search finds is not the last word.
            return self._harmless_features(most)
        asked = digest(most, guarded, [repr(step.key) for step in self.before])
        stored = self.once(f"built-in features {asked}", compute)
        return stored and Proposal(**stored)

    def harmed(self, steps: Sequence[FoldStep], alpha: float = HARM_ALPHA) -> list[Shift]:
        """The shifts under which these steps do harm."""
        fold, splitter = self.evaluator.folds[-1], self.evaluator.data.splitter
        if splitter.is_random and splitter.groups is None:
            fold = Fold(np.union1d(*fold), np.union1d(*fold))
        evaluator, found = self.evaluator.on([fold]), []
        for shift in self._guarded():
            scores = shifted_scores(evaluator, shift, self.shifts, [steps])
            if scores and scores[0].gain_over(scores[1], alpha).high < 0:
                found.append(shift)
        return found

    def _guarded(self) -> list[Shift]:
        return [s for s in self.shifts if s.column not in self.evaluator.data.problem.never_new]

    def _harmless_features(self, most: int) -> Proposal | None:
        """If the best features harm new entities or later rows, the best of those that are
        neutral for such rows, and failing that the best without that column.
        """
        ids = filter(is_named_like_id, self.evaluator.data.problem.together)
        avoid, unsteady = {*self.avoided, *ids}, set[str]()
        confirmer = Confirmer(self.errors, self.progress, prunes=not self.is_repeat)
        while found := confirmer.confirmed(Families(self.errors, most, avoid, unsteady).pool, most):
            if not (shifts := self.harmed([*self.before, NewColumns(found.program)])):
                break
            for shift in shifts:
                self.once(f"{PASSED_OVER}{shift.column}", shift.model_dump)
            if self.progress.is_late or all(shift.column in avoid for shift in shifts):
                return None
            for shift in shifts:
                self.progress.say(
                    f"Those features harm {shift.whom}, so the search goes on with safer ones. "
                    "If you will never meet such rows, name the column in `never_new`."
                )
                (avoid if shift.column in unsteady else unsteady).add(shift.column)
        return found

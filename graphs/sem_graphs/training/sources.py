"""Which studies a run learns from, and under which pack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sem_graphs.eureka.filling import random_item
from sem_graphs.eureka.history import past_runs
from sem_graphs.eureka.packs import Pack, load_pack
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.training.exercises import Exercise
from sem_graphs.training.lessons import Lesson, best_lessons, own_lessons
from sem_graphs.training.own_plans import OwnPlans, own_plans
from sem_tools.errors import InputError
from sem_tools.progress import Progress
from sem_tools.workspace import Workspace

if TYPE_CHECKING:
    from sem_tools.study.study import Study

Studies = Sequence["str | Study"]


@dataclass(frozen=True)
class Sources:
    workspace: Workspace
    pack: Pack | None
    inherited: Mapping[str, Pack]
    """The studies and packs of the planner that training starts from."""
    progress: Progress

    def lessons(self, plans: OwnPlans | None, studies: Studies | None, best: int) -> list[Lesson]:
        lessons = []
        if plans is not None:
            exercises: dict[str, Exercise] = {}
            for study, items in own_plans(plans, self.workspace):
                exercise = exercises.setdefault(study.id, self._exercise(study))
                lessons += own_lessons(exercise, items)
        for exercise in self._exercises(studies or ([] if lessons else None)):
            found = best_lessons(exercise, _gainful(exercise.study), best)
            self.progress.say(f"Study {exercise.study.id} gives {len(found)} plan(s)")
            lessons += found
        if not lessons:
            raise InputError(
                "No past study has a plan that raised its score; run `sem-tools eureka` on some "
                "tables first, or give plans of your own."
            )
        return lessons

    def exercises(self, studies: Studies | None) -> list[Exercise]:
        """Studies to score plans on. Whatever would stop that shows now, before a model loads."""
        exercises = self._exercises(studies or list(self.inherited) or None)
        if not exercises:
            raise InputError(
                "There is no study to practise on; name one, or run `sem-tools eureka`."
            )
        for exercise in exercises:
            if random_item(exercise.pack, exercise.profile, 0) is None:
                raise InputError(
                    f"No template of the pack {exercise.pack.name!r} fits study "
                    f"{exercise.study.id}, so no plan could be scored; leave it out or name a pack."
                )
            exercise.study.trials()
        return exercises

    def _exercises(self, named: Studies | None) -> list[Exercise]:
        """Of the named studies; for None, of all that Eureka has searched and that still open."""
        if named is not None:
            studies = [self.workspace.study(s) if isinstance(s, str) else s for s in named]
            return list({study.id: self._exercise(study) for study in studies}.values())
        found = []
        for id in self.workspace.storage.study_ids():
            try:
                if past_runs(study := self.workspace.study(id)):
                    found.append(self._exercise(study))
            except InputError as error:
                self.progress.say(f"Study {id} is left out: {error}")
        return found

    def _exercise(self, study: "Study") -> Exercise:
        pack = self.pack or self.inherited.get(study.id)
        if pack is None:
            runs = past_runs(study)
            pack = runs[-1].pack if runs else load_pack()
        return Exercise(study, pack)


def _gainful(study: "Study") -> list[PlanItem]:
    """The plans that raised the score, best first. Rewards only compare within their group."""
    tried = [attempt for run in past_runs(study) for attempt in run.history]
    gains = [(a.gain.value, a.item) for a in tried if a.gain and a.gain.value > 0]
    return [item for _, item in sorted(gains, key=lambda pair: -pair[0])]

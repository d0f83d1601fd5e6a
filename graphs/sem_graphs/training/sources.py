"""Which studies a run learns from, and under which pack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sem_graphs.eureka.compact import PROMPT_FORMAT
from sem_graphs.eureka.filling import random_item
from sem_graphs.eureka.history import past_runs
from sem_graphs.eureka.packs import Pack, load_pack
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.training.environments import RewardEnvironment
from sem_graphs.training.examples import SFTExample, best_examples, own_examples
from sem_graphs.training.own_plans import OwnPlans, own_plans
from sem_tools.errors import InputError
from sem_tools.progress import Progress
from sem_tools.workspace import Workspace

if TYPE_CHECKING:
    from sem_tools import Study

Studies = Sequence["str | Study"]


@dataclass(frozen=True)
class Sources:
    workspace: Workspace
    pack: Pack | None
    inherited: Mapping[str, Pack]
    """The studies and packs of the planner that training starts from."""
    progress: Progress
    format: int = PROMPT_FORMAT

    def examples(
        self, plans: OwnPlans | None, studies: Studies | None, best: int
    ) -> list[SFTExample]:
        examples = []
        if plans is not None:
            environments: dict[str, RewardEnvironment] = {}
            for study, items in own_plans(plans, self.workspace):
                environment = environments.setdefault(study.id, self._environment(study))
                examples += own_examples(environment, items)
        for environment in self._environments(studies or ([] if examples else None)):
            found = best_examples(environment, _gainful(environment.study), best)
            self.progress.say(f"Study {environment.study.id} gives {len(found)} plan(s)")
            examples += found
        if not examples:
            raise InputError(
                "No past study has a plan that raised its score; run `sem-tools eureka` on some "
                "tables first, or give plans of your own."
            )
        return examples

    def environments(self, studies: Studies | None) -> list[RewardEnvironment]:
        """Studies to score plans on. Whatever would stop that shows now, before a model loads."""
        environments = self._environments(studies or list(self.inherited) or None)
        if not environments:
            raise InputError(
                "There is no study to practise on; name one, or run `sem-tools eureka`."
            )
        for environment in environments:
            if random_item(environment.pack, environment.profile, 0) is None:
                raise InputError(
                    f"No template of the pack {environment.pack.name!r} fits study "
                    f"{environment.study.id}, so no plan could be scored; leave it out or name a pack."
                )
            environment.study.trials()
        return environments

    def _environments(self, named: Studies | None) -> list[RewardEnvironment]:
        """Of the named studies; for None, of all that Eureka has searched and that still open."""
        if named is not None:
            studies = [self.workspace.study(s) if isinstance(s, str) else s for s in named]
            return list({study.id: self._environment(study) for study in studies}.values())
        found = []
        for id in self.workspace.storage.study_ids():
            try:
                if past_runs(study := self.workspace.study(id)):
                    found.append(self._environment(study))
            except InputError as error:
                self.progress.say(f"Study {id} is left out: {error}")
        return found

    def _environment(self, study: "Study") -> RewardEnvironment:
        pack = self.pack or self.inherited.get(study.id)
        if pack is None:
            runs = past_runs(study)
            pack = runs[-1].pack if runs else load_pack()
        return RewardEnvironment(study, pack, self.format)


def _gainful(study: "Study") -> list[PlanItem]:
    """The plans that raised the score, best first. Rewards only compare within their group."""
    tried = [attempt for run in past_runs(study) for attempt in run.history]
    # A useless feature can gain over the control, as noise does harm; it must beat its parent too.
    gains = [
        (a.gain.value, a.item)
        for a in tried
        if a.gain and min(a.gain.value, study.trial(a.trial or 0).gain(study.trial(a.parent))) > 0
    ]
    return [item for _, item in sorted(gains, key=lambda pair: -pair[0])]

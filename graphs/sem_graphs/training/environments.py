"""A study as something to practise on: it sets prompts, and scores the plans that answer them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from sem_graphs.eureka.compact import PROMPT_FORMAT, compact_prompt, read_item, window
from sem_graphs.eureka.compiling import checked
from sem_graphs.eureka.indicators import Indicators
from sem_graphs.eureka.packs import Pack
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.eureka.profiles import Profile, profile_of
from sem_graphs.eureka.ranking import Ranker, ranking_context, shuffled_ranks
from sem_graphs.eureka.rewards import Reward, joint_rewards, measure
from sem_tools.digests import digest
from sem_tools.errors import ProgramError

if TYPE_CHECKING:
    from sem_tools import Study

Chat = list[dict[str, str]]
STORED_AS = "plan indicators, format 1"


@dataclass(frozen=True)
class Answer:
    """One reply of a planner. It has indicators only if its plan ran."""

    item: PlanItem | None = None
    indicators: Indicators | None = None
    error: str | None = None


class RewardEnvironment:
    def __init__(self, study: "Study", pack: Pack, format: int = PROMPT_FORMAT) -> None:
        study.data.goal  # noqa: B018 (refuses a study with no target, or no stored table)
        study.open_training_rows()  # A trained model remembers, so these rows can judge no more.
        self.study, self.pack, self.format = study, pack, format

    @cached_property
    def profile(self) -> Profile:
        return profile_of(self.study)

    def window(self, seed: int, weights: Mapping[str, float] | None = None) -> Profile:
        return window(self.profile, self.pack, seed, weights, self.format)

    def prompt(self, shown: Profile) -> Chat:
        system, user = compact_prompt(shown, self.pack, self.format)
        return [{"role": "system", "content": system}, {"role": "user", "content": user}]

    def mark(self, reply: str | None) -> Answer:
        """Compile and score the plan in a reply. None stands for a reply that was cut off."""
        if reply is None:
            return Answer(error="The reply was cut off.")
        try:
            item = checked(read_item(reply), self.pack, self.profile)
            return Answer(item, self._indicators(item))
        except ProgramError as error:
            return Answer(error=str(error))

    def rewards(self, group: Sequence[Answer], ranker: Ranker | None, seed: int) -> list[Reward]:
        """The joint rewards of one group. The ranker sees only the plans that ran."""
        indicators = [answer.indicators for answer in group]
        if ranker is None:
            return joint_rewards(indicators)
        context = ranking_context(self.profile, self.pack)
        ranks = iter(shuffled_ranks(ranker, context, [a.item for a in group if a.item], seed))
        return joint_rewards(indicators, [next(ranks) if a.item else 0.0 for a in group])

    def _indicators(self, item: PlanItem) -> Indicators:
        """Kept with the study, since a policy repeats its favourite plans."""
        window = [item.window] if item.window else []
        name = (
            f"{STORED_AS}: {digest(self.pack.model_dump(), item.template, item.columns, *window)}"
        )
        stored = self.study.records.fact(
            name, lambda: measure(self.study, item, self.pack, self.profile).model_dump()
        )
        return Indicators.model_validate(stored)

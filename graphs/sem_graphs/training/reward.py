"""The joint reward, in the form that trl's trainer calls."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

from sem_graphs.eureka.ranking import Ranker
from sem_graphs.training.environments import Answer, Chat, RewardEnvironment
from sem_tools import BrokenReply
from sem_tools.authors import usable_reply
from sem_tools.errors import AuthorError

if TYPE_CHECKING:
    from sem_tools import Study

RANKING_ATTEMPTS = 3
MAX_UNRANKED_IN_A_ROW = 5


@dataclass
class JointReward:
    environments: Sequence[RewardEnvironment]
    ranker_for: Callable[["Study"], Ranker | None]
    group_size: int
    ends: Collection[int]
    """The tokens that end a reply. One that has none was cut off, and the graph would refuse it."""
    _unranked: int = 0

    def __call__(
        self,
        completions: Sequence[Chat],
        completion_ids: Sequence[Sequence[int]],
        environment_id: Sequence[int],
        seed: Sequence[int],
        log_metric: Callable[[str, float], None],
        **_: Any,
    ) -> list[float | None]:
        """The trainer passes the replies to one prompt side by side."""
        answers = [
            self.environments[place].mark(reply[-1]["content"] if ids[-1] in self.ends else None)
            for reply, ids, place in zip(completions, completion_ids, environment_id, strict=True)
        ]
        rewards = []
        for start in range(0, len(answers), self.group_size):
            group = answers[start : start + self.group_size]
            rewards += self._of_group(self.environments[environment_id[start]], group, seed[start])
        gains = [answer.indicators.gain for answer in answers if answer.indicators]
        log_metric("ran", len(gains) / len(answers))
        log_metric("unranked", rewards.count(None) / len(rewards))
        if gains:
            log_metric("gained", fmean(gain > 0 for gain in gains))
        return rewards

    def _of_group(
        self, environment: RewardEnvironment, group: list[Answer], seed: int
    ) -> list[float | None]:
        """A group that the ranker cannot rank has no rewards, and so teaches nothing."""
        ranker = self.ranker_for(environment.study)
        try:
            found = usable_reply(
                lambda n: environment.rewards(group, ranker, seed + n), RANKING_ATTEMPTS, "ranker"
            )
        except BrokenReply as error:
            self._unranked += 1
            if self._unranked < MAX_UNRANKED_IN_A_ROW:
                return [None] * len(group)
            raise AuthorError(
                f"The ranker failed on {self._unranked} groups in a row; use another. {error}"
            ) from error
        self._unranked = 0
        return [reward.total for reward in found]

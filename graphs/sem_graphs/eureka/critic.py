"""The critic node: a reward for each of the round's candidates. It admits none of them."""

from typing import TYPE_CHECKING, Any

from sem_graphs.eureka.asking import name_of
from sem_graphs.eureka.history import Attempt
from sem_graphs.eureka.indicators import Indicators, indicators_of
from sem_graphs.eureka.node import Node
from sem_graphs.eureka.profiles import profile_of
from sem_graphs.eureka.ranking import ChatRanker, Ranker, ranking_context, shuffled_ranks
from sem_graphs.eureka.rewards import joint_rewards
from sem_graphs.eureka.state import EurekaRun, as_json
from sem_tools import BrokenReply
from sem_tools.progress import Progress

if TYPE_CHECKING:
    from sem_tools import Study

NO_RANKER_NOTE = "No model ranked the rationales: rewards are the metric reward alone."
OWN_WORK_NOTE = "{} ranked its own work, so the semantic reward is no second opinion."


class Critic(Node):
    """Adds indicators and rewards to the last round of `history`. Its model may be a `Ranker`."""

    def step(self, run: EurekaRun, study: "Study", progress: Progress) -> dict[str, Any]:
        if not run.pack.use_rewards:
            return {}
        group = [attempt for attempt in run.history if attempt.round == run.rounds_done]
        ran = [attempt for attempt in group if attempt.gain]
        progress.say(f"Round {run.rounds_done}: rewarding {len(ran)} candidate(s)")
        with study.working(progress):
            for attempt in ran:
                attempt.indicators = _indicators(study, attempt)
        ranks, note = self._ranks(ran, run, study)
        ranked = iter(ranks)
        places = [next(ranked) if attempt.gain else 0.0 for attempt in group] if ranks else None
        rewards = joint_rewards([attempt.indicators for attempt in group], places)
        for attempt, reward in zip(group, rewards, strict=True):
            attempt.reward = reward
        return {"history": as_json(run.history), "notes": run.noting(note)}

    def _ranks(self, ran: list[Attempt], run: EurekaRun, study: "Study") -> tuple[list[float], str]:
        """The ranks, if there are any, and what the user should know about them."""
        if self.model is None:
            return [], NO_RANKER_NOTE
        ranker, note = self.model, ""
        if not isinstance(ranker, Ranker):
            if len(ran) > 1 and (name := name_of(ranker)) in (run.planned_by, run.coded_by):
                note = OWN_WORK_NOTE.format(f"The critic ({name})")
            ranker = ChatRanker(ranker, study.records)
        context = ranking_context(profile_of(study), run.pack)
        items, seed = [attempt.item for attempt in ran], study.problem.seed + run.rounds_done
        try:
            return shuffled_ranks(ranker, context, items, seed), note
        except BrokenReply as error:
            return [], f"Round {run.rounds_done} has the metric reward alone. {error}"


def _indicators(study: "Study", attempt: Attempt) -> Indicators:
    """They are stored, so that no program runs again when an agent's ranks reach a new process."""
    assert attempt.gain
    trial, parent = study.trial(attempt.trial or 0), study.trial(attempt.parent)
    found = study.records.fact(
        f"eureka indicators {trial.id} {parent.id}",
        lambda: indicators_of(study, trial, parent).model_dump(),
    )
    return Indicators(**found | {"gain": attempt.gain.value})

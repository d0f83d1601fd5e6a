"""One decision of the search, the same for a chat model and for a calling agent."""

import numpy as np

from sem_tools.search.policies import POLICIES, next_operator
from sem_tools.search.tree import Tree
from sem_tools.trials.ask_tell import AskTell
from sem_tools.trials.brief import Brief
from sem_tools.trials.trial import BASELINE, Trial


def next_brief(
    study: AskTell, tree: Tree, policy: str, random: np.random.Generator, with_text: bool = True
) -> Brief:
    choice = POLICIES[policy](tree, random)
    parent = choice.parent.trial
    assert parent is not None
    study.job(None)  # Raises if there is no operator yet.
    operators, done = study.records.operators(), study.required_steps(parent)
    owed = [name for name, job in operators.items() if study.is_required(job) and name not in done]
    operator = owed[0] if owed and choice.remember else next_operator(tree, list(operators))
    inspirations = [node.trial.id for node in choice.inspirations if node.trial]
    return study.ask(
        operator,
        parent.id,
        inspirations=inspirations,
        remember=choice.remember,
        with_text=with_text,
    )


def winner(study: AskTell, seconds_cost: float) -> Trial:
    """The best trial once its run time is charged for."""
    ranked, rejected, baseline = study.ranked(), study.records.rejected(), study.trial(BASELINE)
    jobs = study.records.operators()
    done = study.required_steps(ranked[0], jobs)
    eligible = [t for t in ranked if t.status == ranked[0].status and t.id not in rejected]
    eligible = [trial for trial in eligible if done <= study.required_steps(trial, jobs)]
    return max(eligible, key=lambda trial: trial.gain(baseline) - seconds_cost * trial.seconds)


def trade_off(study: AskTell) -> list[Trial]:
    """The trials that no faster trial matches, fastest first."""
    baseline = study.trial(BASELINE)
    front: list[Trial] = []
    for trial in sorted(
        (t for t in study.ranked() if t.status != "pruned"), key=lambda t: t.seconds
    ):
        if not front or trial.gain(baseline) > front[-1].gain(baseline):
            front.append(trial)
    return front

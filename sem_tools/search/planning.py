"""One decision of the search, the same for a chat model and for a calling agent."""

import numpy as np

from sem_tools.authors.base import Author, wants
from sem_tools.search.policies import POLICIES, next_operator
from sem_tools.search.settings import SearchSettings
from sem_tools.search.tree import Tree
from sem_tools.trials.ask_tell import AskTell
from sem_tools.trials.brief import Brief
from sem_tools.trials.trial import BASELINE, Trial


def next_brief(
    study: AskTell,
    tree: Tree,
    settings: SearchSettings,
    random: np.random.Generator,
    author: Author | None = None,
    after: tuple[int, str] | None = None,
) -> Brief:
    """`after` is a trial, with the operator that comes next within its step."""
    choice = POLICIES[settings.policy](tree, random)
    parent = choice.parent.trial
    assert parent is not None
    study.job(None)  # Raises if there is no operator yet.
    operators, done = study.records.operators(), study.required_steps(parent)
    owed = [name for name, job in operators.items() if study.is_required(job) and name not in done]
    operator = owed[0] if owed and choice.remember else next_operator(tree, list(operators))
    if settings.evolve == "all":
        operator = next(iter(operators))
    parent_id, operator = after or (parent.id, operator)
    inspirations = [node.trial.id for node in choice.inspirations if node.trial]
    return study.ask(
        operator, parent_id, inspirations=inspirations, remember=choice.remember, **wants(author)
    )


def later_operators(study: AskTell, settings: SearchSettings, operator: str | None) -> list[str]:
    """Those that a step has yet to evolve after this one."""
    names = list(study.records.operators())
    return (
        names[names.index(operator) + 1 :] if settings.evolve == "all" and operator in names else []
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

"""One decision of the search, the same for a chat model and for a calling agent."""

import numpy as np

from sem_tools.search.policies import POLICIES, next_operator
from sem_tools.search.tree import Tree
from sem_tools.study.brief import Brief
from sem_tools.study.study import Study
from sem_tools.study.trial import BASELINE, Trial


def next_brief(study: Study, tree: Tree, policy: str, random: np.random.Generator) -> Brief:
    choice = POLICIES[policy](tree, random)
    parent = choice.parent.trial
    assert parent is not None
    study.operator_name(None)  # Raises if there is no operator yet.
    operators = list(study.records.operators())
    owed = [name for name in operators if name in study.duties() and name not in parent.programs]
    operator = owed[0] if owed and choice.remember else next_operator(tree, operators)
    inspirations = [node.trial.id for node in choice.inspirations if node.trial]
    return study.ask(operator, parent.id, inspirations=inspirations, remember=choice.remember)


def winner(study: Study, seconds_cost: float) -> Trial:
    """The best trial once its run time is charged for."""
    ranked, duties, baseline = study.ranked(), study.duties(), study.trial(BASELINE)
    done = duties & set(ranked[0].programs)
    rivals = [t for t in ranked if t.status == ranked[0].status and done <= set(t.programs)]
    return max(rivals, key=lambda trial: trial.merit(baseline) - seconds_cost * trial.seconds)


def trade_off(study: Study) -> list[Trial]:
    """The trials that no faster trial matches, fastest first."""
    baseline = study.trial(BASELINE)
    front: list[Trial] = []
    for trial in sorted(
        (t for t in study.ranked() if t.status != "stopped"), key=lambda t: t.seconds
    ):
        if not front or trial.merit(baseline) > front[-1].merit(baseline):
            front.append(trial)
    return front

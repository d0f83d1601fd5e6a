"""The optimizer as a tool: a chat model runs it through, and a calling agent step by step."""

from typing import Any

from pydantic import BaseModel, create_model

from sem_tools.search.settings import SearchSettings
from sem_tools.tools.tool import Call, Tool
from sem_tools.wording import signed

DESCRIPTION = (
    "Tree search over the programs of a study's operators. With a chat model it runs to its budget. "
    "Otherwise each call returns the next step's brief, operator and parent for submit_programs."
)


class Searched(BaseModel):
    brief: str | None = None
    operator: str | None = None
    parent: int | None = None
    best_trial: int | None = None
    stopped_by: str | None = None
    trade_off: list[str] = []
    dollars: float | None = None
    next: str


def _optimize(call: Call, study: str, **arguments: Any) -> Searched:
    import numpy as np

    from sem_tools.search.planning import later_operators, next_brief, trade_off, winner
    from sem_tools.search.tree import Tree

    workspace, settings, stopped_by = call.workspace, SearchSettings(**arguments), "steps"
    opened = workspace.study(study)
    with opened.working(call.progress):
        trials = opened.trials()
        ran = [trial for trial in trials[1:] if not (trial.error or trial.is_pooled)]
        steps = sum(not later_operators(opened, settings, trial.step) for trial in ran)
        if workspace.author is not None:
            options = {"cluster": workspace.cluster, "progress": call.progress, **arguments}
            stopped_by = opened.optimize(workspace.author, **options).stopped_by
        elif steps < settings.steps:
            random = np.random.default_rng([opened.problem.seed, len(trials)])
            later = later_operators(opened, settings, ran[-1].step) if ran else []
            tree, after = (
                Tree(trials, settings.seconds_cost),
                (ran[-1].id, later[0]) if later else None,
            )
            brief = next_brief(opened, tree, settings, random, after=after)
            advice = (
                f"This is step {steps + 1} of {settings.steps}. Call submit_programs with this "
                "operator and parent, then optimize again."
            )
            return Searched(
                brief=brief.text, operator=brief.operator, parent=brief.parent, next=advice
            )
    return Searched(
        best_trial=winner(opened, settings.seconds_cost).id,
        stopped_by=stopped_by,
        trade_off=[
            f"Trial {t.id}: {signed(t.gain(trials[0]))} in {t.seconds:.2g} s"
            for t in trade_off(opened)[-20:]
        ],
        dollars=opened.records.usage().dollars(settings.prices),
        next="Call get_verdict with the best trial, then export.",
    )


optimize = Tool(
    "optimize",
    DESCRIPTION,
    create_model("optimize", __base__=SearchSettings, study=(str, ...)),
    Searched,
    _optimize,
)

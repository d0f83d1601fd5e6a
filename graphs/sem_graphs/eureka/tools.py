"""The graph as one tool. The calling agent stands in for a node's model by answering its briefs."""

import json
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, Field

from sem_tools.errors import InputError
from sem_tools.tokens import count_tokens, cut_to
from sem_tools.tools import REPLY_CHARACTERS, Call, Tool, tool

if TYPE_CHECKING:
    from sem_graphs.eureka.running import Outcome

NodeName = Literal["planner", "factory", "critic"]
LAST_CALL = "eureka call 1"
BRIEF_TOKENS = 3830


class Searched(BaseModel):
    study: str
    brief: str | None = None
    error: str | None = None
    trial: int | None = None
    features: list[str] = []
    notes: list[str] = []
    next: str


@tool()
def eureka(
    call: Call,
    study: str,
    pack: Annotated[
        str, Field(description="Or gpu_demand, customer_behaviour, a file")
    ] = "general",
    rounds: Annotated[int, Field(ge=1, le=50)] = 3,
    you: Annotated[
        list[NodeName] | None,
        Field(description="Your roles; default: first two"),
    ] = None,
    approve: bool = False,
    answer: Annotated[dict[str, Any] | None, Field(description="To the last brief")] = None,
) -> Searched:
    """Plan, build and reward features from a domain pack. Answer its briefs until a trial returns."""
    from sem_graphs.eureka.lineage import chosen_parent
    from sem_graphs.eureka.packs import Pack, load_pack, shipped_packs
    from sem_graphs.eureka.running import run_eureka

    workspace, opened = call.workspace, call.workspace.study(study)
    if answer is None:
        opened.data.goal  # noqa: B018 (raises if there is no target)
        loaded = load_pack(pack if pack in shipped_packs() else workspace.resolve(pack))
        default = [] if workspace.model else ["planner", "factory"]
        parent = chosen_parent(opened).id
        asked: dict[str, Any] = {
            "pack": loaded.model_dump(mode="json"),
            "you": default if you is None else you,
            "settings": {"rounds": rounds, "approve": approve, "parent": parent, "builtin": True},
            "briefed": False,
        }
        opened.records.remember(LAST_CALL, asked)
    elif not (asked := opened.records.recall(LAST_CALL)):
        raise InputError("No brief waits for an answer; call eureka without one first.")
    outcome = run_eureka(
        opened,
        Pack.model_validate(asked["pack"]),
        model=workspace.model,
        answer=answer,
        progress=call.progress,
        **dict.fromkeys(asked["you"], "agent"),
        **asked["settings"],
    )
    if not (waiting := outcome.waiting):
        return _finished(outcome)
    advice = "Call eureka with study and your answer."
    if answer is not None and "error" in waiting:
        return Searched(study=study, error=waiting["error"], next=advice)
    # The planner and the factory share one long context, which the agent needs only once.
    long = waiting["node"] in ("planner", "factory")
    context = "" if long and asked["briefed"] else waiting["context"]
    opened.records.remember(LAST_CALL, {**asked, "briefed": asked["briefed"] or long})
    excess = count_tokens(json.dumps(context + waiting["question"])) - BRIEF_TOKENS
    if excess > 0:
        context = cut_to(context, count_tokens(context) - excess).rpartition("\n")[0]
    return Searched(study=study, brief=f"{context}\n\n{waiting['question']}".strip(), next=advice)


def _finished(outcome: "Outcome") -> Searched:
    from sem_tools.tables import within

    ranked = sorted(outcome.history, key=lambda attempt: (not attempt.kept, -attempt.round))
    return Searched(
        study=outcome.study.id,
        trial=outcome.trial.id,
        features=within((attempt.line() for attempt in ranked), REPLY_CHARACTERS // 2),
        notes=[
            *outcome.notes,
            "Each gain is that of the feature alone, over those kept before its round.",
        ],
        next=f"Call get_verdict and then export, each with trial={outcome.trial.id}."
        if outcome.trial.steps
        else "No feature passed the threshold; tell the user, or call again with more rounds.",
    )


EUREKA_TOOLS: list[Tool] = [eureka]

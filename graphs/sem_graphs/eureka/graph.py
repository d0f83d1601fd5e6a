"""The three nodes as a compiled graph: plan, approve if asked to, build, reward, and again."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import Runnable
from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel, Field

from sem_graphs.eureka.asking import ask_caller
from sem_graphs.eureka.critic import Critic
from sem_graphs.eureka.factory import Factory
from sem_graphs.eureka.planner import Planner
from sem_graphs.eureka.plans import MAX_ITEMS, Plan, PlanItem
from sem_graphs.eureka.state import MAX_FEEDBACK, EurekaRun, EurekaState, Refusal, as_json
from sem_tools.errors import InputError, parse_arguments
from sem_tools.tables import quoted
from sem_tools.workspace import Workspace

if TYPE_CHECKING:
    from langgraph.graph.state import CompiledStateGraph

    from sem_tools import Study

ROLES = ("planner", "approval", "factory", "critic")


class Approval(BaseModel, extra="forbid"):
    approved: bool
    items: list[PlanItem] | None = None
    feedback: str = Field("", max_length=MAX_FEEDBACK)


def build_graph(
    studies: "Study | Workspace | None" = None,
    *,
    planner: Any = None,
    factory: Any = None,
    critic: Any = None,
    checkpointer: Any = None,
    state_schema: type[Any] = EurekaState,
    names: Mapping[str, str] | None = None,
) -> "CompiledStateGraph[Any, Any, Any, Any]":
    """Eureka as a compiled LangGraph graph.

    Parameters
    ----------
    studies : Study or Workspace, optional
        Where the state's `study` is found.
    planner, factory, critic : optional
        Each the standard node's model, or a node of your own: a function or any other `Runnable`.
    checkpointer : optional
        Needed for interrupts, which the calling agent and `approve` use.
    state_schema : type
        A `TypedDict` that extends `EurekaState` with keys of your own.
    names : dict, optional
        Other names for "planner", "approval", "factory" and "critic".

    Examples
    --------
    >>> {"planner", "factory", "critic"} <= set(build_graph().nodes)
    True
    """
    studies = studies or Workspace()
    named = {role: role for role in ROLES} | dict(names or {})
    if len(named) > len(ROLES) or len(set(named.values())) < len(ROLES):
        raise InputError(f"`names` gives a name of its own to any of {', '.join(ROLES)}.")
    factory = factory if _is_node(factory) else Factory(factory, studies)
    critic = critic if _is_node(critic) else Critic(critic, studies)
    if not _is_node(planner):
        planner = Planner(planner, studies, has_coder=getattr(factory, "model", None) is not None)
    elif isinstance(planner, Runnable):
        planner |= _as_update
    graph = StateGraph(state_schema)
    nodes = {"planner": planner, "approval": approval, "factory": factory, "critic": critic}
    for role, node in nodes.items():
        graph.add_node(named[role], node)
    again: dict[Any, str] = {"planner": named["planner"], END: END}
    for name in (START, named["critic"]):
        graph.add_conditional_edges(name, next_round, again)
    graph.add_edge(named["planner"], named["approval"])
    graph.add_conditional_edges(named["approval"], _onward, again | {"factory": named["factory"]})
    graph.add_edge(named["factory"], named["critic"])
    return graph.compile(checkpointer=checkpointer, name="eureka")


def server_graph() -> "CompiledStateGraph[Any, Any, Any, Any]":
    """For langgraph.json: the default workspace and no model. The server brings the checkpointer."""
    return build_graph()


def next_round(state: Mapping[str, Any]) -> str:
    """The edge after the critic: back to the planner, or to the end.

    Where your planner has another name, give the edge the path map `{"planner": name, END: END}`.

    Parameters
    ----------
    state : EurekaState

    Examples
    --------
    >>> next_round({"study": "s0123456789", "rounds": 2})
    'planner'
    """
    run = parse_arguments(EurekaRun, state)
    return "planner" if run.rounds_done < run.rounds and run.room > 0 else END


def approval(state: Mapping[str, Any]) -> dict[str, Any]:
    """With `approve` on, wait for the plan to be approved, edited, sent back or refused."""
    run = parse_arguments(EurekaRun, state)
    if not (run.approve and run.plan):
        return {"feedback": ""}
    lines = [
        f"# The plan for round {run.rounds_done + 1}",
        *(f"- {quoted(item.key, 300)}: {quoted(item.why, 300)}" for item in run.plan),
        'Answer {"approved": true}, with "items" to replace these. False ends the search, unless '
        '"feedback" says what a new plan should do.',
    ]
    answer = ask_caller("approval", "", "\n".join(lines), Approval, plan=as_json(run.plan))
    if not answer.approved and (feedback := answer.feedback.strip()):
        refused = [*run.refused, Refusal(plan=run.plan, feedback=feedback)]
        return {"plan": [], "feedback": feedback, "refused": as_json(refused)}
    changes: dict[str, Any] = {"feedback": ""}
    if not answer.approved:
        changes |= {"plan": [], "notes": run.noting("A plan was refused, which ended the search.")}
    elif answer.items is not None:
        changes |= {"plan": as_json(answer.items[:MAX_ITEMS]), "planned_by": "approver"}
    return changes


def _onward(state: Mapping[str, Any]) -> str:
    run = parse_arguments(EurekaRun, state)
    return "factory" if run.plan else "planner" if run.feedback else END


def _as_update(output: Any) -> Any:
    """A chain may end in `with_structured_output(Plan)`."""
    return {"plan": as_json(output.items)} if isinstance(output, Plan) else output


def _is_node(part: Any) -> bool:
    """A chat model is a `Runnable` too."""
    is_model = hasattr(part, "with_structured_output") or hasattr(part, "rank")
    return (callable(part) or isinstance(part, Runnable)) and not is_model

"""The three nodes as a compiled graph: plan, approve if asked to, build, reward, and again."""

from typing import TYPE_CHECKING, Any

from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel

from sem_graphs.eureka.asking import ask_caller
from sem_graphs.eureka.critic import Critic
from sem_graphs.eureka.factory import Factory
from sem_graphs.eureka.planner import Planner
from sem_graphs.eureka.plans import MAX_ITEMS, PlanItem
from sem_graphs.eureka.state import EurekaRun, EurekaState, as_json
from sem_tools.errors import parse_arguments
from sem_tools.tables import quoted
from sem_tools.workspace import Workspace

if TYPE_CHECKING:
    from langgraph.graph.state import CompiledStateGraph

    from sem_tools import Study


class Approval(BaseModel, extra="forbid"):
    approved: bool
    items: list[PlanItem] | None = None


def build_graph(
    studies: "Study | Workspace | None" = None,
    *,
    planner: Any = None,
    factory: Any = None,
    critic: Any = None,
    checkpointer: Any = None,
) -> "CompiledStateGraph[Any, Any, Any, Any]":
    """Eureka as a compiled LangGraph graph.

    Parameters
    ----------
    studies : Study or Workspace, optional
        Where the state's `study` is found.
    planner, factory, critic : optional
        Each a node of your own, or the standard one's model.
    checkpointer : optional
        Needed for interrupts, which the calling agent and `approve` use.

    Examples
    --------
    >>> {"planner", "factory", "critic"} <= set(build_graph().nodes)
    True
    """
    studies = studies or Workspace()
    factory = factory if _is_node(factory) else Factory(factory, studies)
    critic = critic if _is_node(critic) else Critic(critic, studies)
    if not _is_node(planner):
        planner = Planner(planner, studies, has_coder=getattr(factory, "model", None) is not None)
    graph = StateGraph(EurekaState)
    nodes = {"planner": planner, "approval": approval, "factory": factory, "critic": critic}
    for name, node in nodes.items():
        graph.add_node(name, node)
    for name in (START, "critic"):
        graph.add_conditional_edges(name, next_round, ["planner", END])
    graph.add_edge("planner", "approval")
    graph.add_conditional_edges("approval", _to_factory, ["factory", END])
    graph.add_edge("factory", "critic")
    return graph.compile(checkpointer=checkpointer, name="eureka")


def server_graph() -> "CompiledStateGraph[Any, Any, Any, Any]":
    """For langgraph.json: the default workspace and no model. The server brings the checkpointer."""
    return build_graph()


def next_round(state: EurekaState) -> str:
    """The edge after the critic: back to the planner, or to the end.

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


def approval(state: EurekaState) -> dict[str, Any]:
    """With `approve` on, wait for the plan to be approved, edited or refused."""
    run = parse_arguments(EurekaRun, state)
    if not (run.approve and run.plan):
        return {}
    lines = [
        f"# The plan for round {run.rounds_done + 1}",
        *(f"- {quoted(item.key, 300)}: {quoted(item.why, 300)}" for item in run.plan),
        'Answer {"approved": true}, with "items" to replace these, or false to end the search.',
    ]
    answer = ask_caller("approval", "", "\n".join(lines), Approval, plan=as_json(run.plan))
    if not answer.approved:
        return {"plan": [], "notes": run.noting("A plan was refused, which ended the search.")}
    if answer.items is None:
        return {}
    return {"plan": as_json(answer.items[:MAX_ITEMS]), "planned_by": "approver"}


def _to_factory(state: EurekaState) -> str:
    return "factory" if state.get("plan") else END


def _is_node(part: Any) -> bool:
    return callable(part) and not hasattr(part, "invoke") and not hasattr(part, "rank")

"""Runs the graph on a study, with checkpoints in the workspace, so that the same call resumes."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START
from langgraph.types import Command

from sem_graphs.eureka.graph import build_graph
from sem_graphs.eureka.history import RUN_FACT, Attempt, PastRun, mean_rewards
from sem_graphs.eureka.lineage import chosen_parent
from sem_graphs.eureka.packs import Pack, load_pack
from sem_graphs.eureka.state import EurekaRun, EurekaSettings
from sem_tools import Study
from sem_tools.authors import chat_model, model_name
from sem_tools.digests import digest
from sem_tools.errors import InputError, parse_arguments
from sem_tools.export import Result
from sem_tools.notebook import card
from sem_tools.progress import Progress
from sem_tools.storage import explaining_faults
from sem_tools.trials import Trial
from sem_tools.wording import signed

CHECKPOINTS = "eureka-1.sqlite"
"""The number is the state's format: a new one starts a new file."""


@dataclass(frozen=True, repr=False)
class Outcome:
    """What a search of `run_eureka` tried and kept. `judge` gives the verdict on it."""

    study: Study
    trial: Trial
    """It holds every kept feature. If none was kept, it is the trial that the search built on."""
    history: list[Attempt]
    notes: list[str]
    waiting: dict[str, Any] | None = None
    """The `node`, `context` and `question` of an interrupt: call again with `answer`."""

    @property
    def kept(self) -> list[Attempt]:
        return [attempt for attempt in self.history if attempt.kept]

    @property
    def rewards(self) -> dict[str, float]:
        """By template and by feature, as a later search takes them."""
        return mean_rewards(self.history)

    def judge(self, progress: Progress | None = None) -> Result:
        """The verdict on the kept features. It spends one look at the sealed rows."""
        return self.study.judge(self.trial, progress)

    def __repr__(self) -> str:
        return "\n".join([self._title(), *(attempt.line() for attempt in self.kept), *self.notes])

    def _repr_html_(self) -> str:
        rows = [
            {
                "Round": attempt.round,
                "Feature": attempt.label,
                "Gain": signed(attempt.gain.value) if attempt.gain else "failed",
                "Reward": f"{attempt.reward.total:.2f}" if attempt.reward else "",
                "Kept": "yes" if attempt.kept else "",
            }
            for attempt in self.history
        ]
        return card(self._title(), self.notes, rows)

    def _title(self) -> str:
        waiting = f"; the {self.waiting['node']} waits for an answer" if self.waiting else ""
        return f"Kept {len(self.kept)} of {len(self.history)} candidates, in trial {self.trial.id}{waiting}."


def run_eureka(
    study: Study,
    pack: str | Path | Pack = "general",
    *,
    model: Any = None,
    planner: Any = None,
    factory: Any = None,
    critic: Any = None,
    answer: dict[str, Any] | None = None,
    progress: Callable[[str], None] | Progress | None = None,
    **settings: Any,
) -> Outcome:
    """Search a study for features. It never looks at the sealed rows; `judge` does.

    The same call resumes a search that was cut short, or goes on to more `rounds`.

    Parameters
    ----------
    study : Study
    pack : str, path or Pack
    planner, factory, critic : optional
        Each a chat model, its name, "agent" or a node of your own.
    model : optional
        Stands for those of the three that are left out. With none, the pack's templates are screened.
    answer : dict, optional
        The reply to an interrupt, which an earlier outcome has in `waiting`.
    progress : callable, optional
    **settings
        The fields of `EurekaSettings`, such as `rounds` and `candidates`.

    Examples
    --------
    >>> import sem_tools
    >>> from sklearn.datasets import load_diabetes
    >>> workspace = sem_tools.Workspace()
    >>> table = workspace.load(load_diabetes(as_frame=True).frame)
    >>> study = workspace.define(sem_tools.Problem(table=table.id, target="target", folds=3))
    >>> len(run_eureka(study, rounds=1, candidates=1).history)
    1
    """
    chosen, pack = parse_arguments(EurekaSettings, settings), load_pack(pack)
    study.data.goal  # noqa: B018 (raises if there is no target)
    chosen.builtin = chosen.parent is None if chosen.builtin is None else chosen.builtin
    chosen.parent = chosen_parent(study, chosen.parent).id
    given = {"planner": planner, "factory": factory, "critic": critic}
    parts = {node: model if part is None else part for node, part in given.items()}
    named = {p: chat_model(p) for p in parts.values() if isinstance(p, str) and p != "agent"}
    inputs = {"study": study.id, "pack": pack.model_dump(mode="json"), **chosen.model_dump()}
    reporter = progress if isinstance(progress, Progress) else Progress(progress)
    path = study.storage.path.with_name(CHECKPOINTS)
    with explaining_faults(path), SqliteSaver.from_conn_string(str(path)) as saver:
        thread = _thread(saver, inputs, list(map(_identity, parts.values())))
        config: Any = {"configurable": {"thread_id": thread, "progress": reporter}}
        models: Any = {
            node: named.get(p, p) if isinstance(p, str) else p for node, p in parts.items()
        }
        graph = build_graph(study, checkpointer=saver, **models)
        before = graph.get_state(config)
        if answer is not None:
            if not before.interrupts:
                raise InputError("This search waits for no answer; call it without one.")
            graph.invoke(Command(resume={before.interrupts[0].id: answer}), config)
        elif before.tasks:
            graph.invoke(None, config)
        state = graph.get_state(config)
        if not state.tasks and (not before.tasks or state.values["rounds"] < chosen.rounds):
            graph.invoke(inputs, config)
            state = graph.get_state(config)
    run = parse_arguments(EurekaRun, state.values)
    if not state.tasks:
        past = PastRun(pack=pack, history=run.history)
        study.records.remember(RUN_FACT + thread, past.model_dump(mode="json"))
    trial = study.trial(chosen.parent if run.trial is None else run.trial)
    waiting = state.interrupts[0].value if state.interrupts else None
    return Outcome(study, trial, run.history, run.notes, waiting)


async def arun_eureka(
    study: Study,
    pack: str | Path | Pack = "general",
    *,
    progress: Callable[[str], None] | None = None,
    **arguments: Any,
) -> Outcome:
    """`run_eureka` off the event loop. Cancelling it stops the search, which can be resumed.

    Parameters
    ----------
    study, pack, progress, **arguments
        As for `run_eureka`.

    Examples
    --------
    >>> import asyncio
    >>> import sem_tools
    >>> from sklearn.datasets import load_diabetes
    >>> workspace = sem_tools.Workspace()
    >>> table = workspace.load(load_diabetes(as_frame=True).frame)
    >>> study = workspace.define(sem_tools.Problem(table=table.id, target="target", folds=3))
    >>> len(asyncio.run(arun_eureka(study, rounds=1, candidates=1)).history)
    1
    """
    reporter = Progress(progress)
    try:
        return await asyncio.to_thread(run_eureka, study, pack, progress=reporter, **arguments)
    finally:
        reporter.cancel.set()


def _thread(saver: SqliteSaver, inputs: dict[str, Any], parts: list[str | None]) -> str:
    """The same for the same call, whatever its `rounds`.

    A search of an earlier release is found without `builtin`, and by the pack as it was shipped then.
    """
    for begun in saver.list(None, filter={"source": "input"}):
        stored = begun.checkpoint["channel_values"].get(START, {})
        if stored.get("study") == inputs["study"] and "builtin" not in stored:
            then, old, new = {name: inputs[name] for name in stored}, stored["pack"], inputs["pack"]
            if old["name"] == new["name"] and old["format_version"] < new["format_version"]:
                then["pack"] = old
            thread = begun.config["configurable"]["thread_id"]
            if digest({**then, "rounds": None}, parts) == thread:
                return thread
    return digest({**inputs, "rounds": None}, parts)


def _identity(part: Any) -> str | None:
    if part is None or isinstance(part, str):
        return part
    own = getattr(part, "__qualname__", None)
    if isinstance(part, Runnable) and not hasattr(part, "with_structured_output"):
        own = " | ".join(step.get_name() for step in getattr(part, "steps", [part]))
    return own or model_name(part)

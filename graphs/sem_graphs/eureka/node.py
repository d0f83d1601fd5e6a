"""What the three nodes share: their study, their model and a way to report progress."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from langgraph.config import get_config, get_stream_writer

from sem_graphs.eureka.asking import AGENT
from sem_graphs.eureka.state import EurekaRun
from sem_tools.authors import chat_model
from sem_tools.errors import parse_arguments
from sem_tools.progress import Progress
from sem_tools.workspace import Workspace

if TYPE_CHECKING:
    from sem_tools import Study


class Node:
    """`model` is a chat model, its name, "agent" for whoever runs the graph, or None.

    `studies` is the `Study` to work on, or the workspace that holds the one which the state names.
    """

    def __init__(self, model: Any = None, studies: "Study | Workspace | None" = None) -> None:
        self.model = chat_model(model) if isinstance(model, str) and model != AGENT else model
        self.studies = studies or Workspace()

    def __call__(self, state: Mapping[str, Any]) -> dict[str, Any]:
        run, studies = parse_arguments(EurekaRun, state), self.studies
        study = studies.study(run.study) if isinstance(studies, Workspace) else studies
        study.data.goal  # noqa: B018 (raises if there is no target)
        return self.step(run, study, _progress())

    def step(self, run: EurekaRun, study: "Study", progress: Progress) -> dict[str, Any]:
        """The state's changes. It runs again after an interrupt, so it must be safe to repeat."""
        raise NotImplementedError


def _progress() -> Progress:
    """Messages go to the `custom` stream, and to the `progress` in the graph's config, if any."""
    outer, write = get_config()["configurable"].get("progress") or Progress(), get_stream_writer()

    def say(message: str) -> None:
        write({"eureka": message})
        outer.say(message)

    return Progress(say, outer.cancel)

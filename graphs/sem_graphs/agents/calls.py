"""One call from an agent's loop: JSON text with any plots, or the one kind of error that the loop hands back."""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sem_tools.progress import Progress
from sem_tools.tools import EXPECTED_ERRORS, Call, Tool, as_text, images_of
from sem_tools.workspace import Workspace

Failure = Callable[[str], Exception]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answer:
    text: str
    images: list[str]

    def content(self, image_block: Callable[[str], Any]) -> Any:
        """Plain text, unless there are images."""
        blocks = [{"type": "text", "text": self.text}, *map(image_block, self.images)]
        return blocks if self.images else self.text


def answer(
    tool: Tool,
    workspace: Workspace,
    arguments: Any,
    failure: Failure,
    progress: Progress | None = None,
) -> Answer:
    call = Call(workspace, progress or Progress(), is_served=True)
    try:
        # In the caller's context, a tool's own graph would become a subgraph of the agent's,
        # and share its checkpoints and interrupts.
        reply = contextvars.Context().run(tool.run, call, arguments)
    except EXPECTED_ERRORS as error:
        raise failure(str(error)) from error
    except Exception as error:
        log.exception("%s failed", tool.name)
        # The error's own text could quote a sealed row.
        raise failure(
            f"{tool.name} failed with an unforeseen {type(error).__name__}, which is in the user's "
            "log. Finished trials are kept. Try other arguments, or tell the user."
        ) from error
    return Answer(as_text(reply), images_of(reply))


async def answer_async(
    tool: Tool, workspace: Workspace, arguments: Any, failure: Failure
) -> Answer:
    """Cancelling the task stops the work, which would otherwise go on in its thread."""
    progress = Progress()
    try:
        return await asyncio.to_thread(answer, tool, workspace, arguments, failure, progress)
    except asyncio.CancelledError:
        progress.cancel.set()
        raise

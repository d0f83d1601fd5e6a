"""Every call runs as a job, so that one which outlasts a client's patience can be picked up later.

A job that is handed back to the client is written down. After a restart it is run again, which is
cheap: its study has kept every finished trial and every model reply.
"""

import json
import logging
import threading
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from sem_tools.errors import InputError
from sem_tools.progress import Progress
from sem_tools.tools import EXPECTED_ERRORS, Call, Tool
from sem_tools.urls import without_password
from sem_tools.workspace import Workspace

logger = logging.getLogger(__name__)


@dataclass
class Job:
    id: str
    tool: str
    arguments: Mapping[str, Any]
    outcome: Future[dict[str, Any]] = field(default_factory=Future)
    """Ends as {"reply": ...} or {"error": ...}."""
    messages: list[str] = field(default_factory=list)
    cancel: threading.Event = field(default_factory=threading.Event)
    written_down: bool = False


class Jobs:
    """`link` gives the URIs of the resources that concern a call's arguments and reply."""

    def __init__(
        self, workspace: Workspace, tools: Mapping[str, Tool], link: Callable[..., list[str]]
    ) -> None:
        self._workspace, self._tools, self._link = workspace, tools, link
        self._running: dict[str, Job] = {}
        self._lock = threading.Lock()

    def start(self, tool: str, arguments: Mapping[str, Any], id: str | None = None) -> Job:
        job = Job(id or self._workspace.disclosure.id("j", uuid.uuid4().hex[:10]), tool, arguments)
        threading.Thread(target=self._work, args=[job], daemon=True).start()
        return job

    def hold(self, job: Job) -> None:
        """Make a job findable by its id in this process, without waiting for the database."""
        self._running[job.id] = job

    def write_down(self, job: Job) -> None:
        """Make it findable after this process too."""
        if not job.written_down:
            kept = {
                n: without_password(v) if n == "database" and isinstance(v, str) else v
                for n, v in job.arguments.items()
            }
            self._workspace.storage.add_job(job.id, job.tool, json.dumps(kept))
            job.written_down = True
            job.outcome.add_done_callback(lambda done: self._finish(job.id, done.result()))

    def find(self, id: str) -> Job:
        """The job with this id, restarted if it was cut short."""
        if job := self._running.get(id):
            return job
        with self._lock:
            if job := self._running.get(id):
                return job
            if (stored := self._workspace.storage.job(id)) is None:
                raise InputError(f"There is no job {id[:80]!r}; pass the `job` of a running call.")
            self._workspace.disclosure.check_id(id)
            tool, arguments, outcome = stored
            if outcome is None:
                self.hold(job := self.start(tool, json.loads(arguments), id))
                self.write_down(job)
            else:
                (job := Job(id, tool, {})).outcome.set_result(json.loads(outcome))
            return job

    def _finish(self, id: str, outcome: dict[str, Any]) -> None:
        self._workspace.storage.put_outcome(id, json.dumps(outcome))
        self._running.pop(id, None)

    def _work(self, job: Job) -> None:
        call = Call(self._workspace, Progress(job.messages.append, job.cancel), is_served=True)
        try:
            reply = self._tools[job.tool].run(call, job.arguments)
            uris = self._link(job.arguments, reply)
            job.outcome.set_result({"reply": {**reply, "resources": uris} if uris else reply})
        except EXPECTED_ERRORS as error:
            job.outcome.set_result({"error": str(error)})
        except Exception as error:
            job.outcome.set_result({"error": failure_text(error)})


def failure_text(error: Exception) -> str:
    """The text of an unforeseen error could quote sealed rows, so it goes to stderr alone."""
    logger.error("A request failed", exc_info=error)
    return (
        f"sem-tools hit a fault of its own ({type(error).__name__}). Finished trials are kept; "
        "tell the user, who can find the cause in the server's stderr."
    )

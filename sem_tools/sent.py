"""The log of all that was sent to a model: prompts to chat models, and replies to calling agents."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from sem_tools.storage import Storage

LOG_FORMAT = 1
PAGE_ENTRIES = 200


@dataclass(frozen=True)
class Sent:
    number: int
    at: str | None
    to: Literal["agent", "chat model"]
    via: str
    """A tool's name, a resource's URI, or "prompt"."""
    study: str | None
    text: str


def stamped(**details: object) -> str:
    """The JSON that is stored beside an entry's text."""
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return json.dumps({"format": LOG_FORMAT, "at": now, **details})


def log_told(storage: Storage, via: str, text: str, study: object = None) -> None:
    """Log what a calling agent is told. It is filed under no study, whose usage it must not join."""
    details = stamped(via=via, study=study if isinstance(study, str) else None)
    storable = text.encode(errors="replace").decode()
    storage.add_exchange(None, None, storable, None, details)


def read_log(storage: Storage, after: int = 0) -> Iterator[Sent]:
    """Oldest first, a page at a time, so that a slow reader holds no lock."""
    while page := storage.log(after, PAGE_ENTRIES):
        for after, study, text, record in page:
            details = json.loads(record)
            to: Literal["agent", "chat model"] = "agent" if "via" in details else "chat model"
            via = details.get("via", "prompt")
            yield Sent(after, details.get("at"), to, via, details.get("study", study), text)

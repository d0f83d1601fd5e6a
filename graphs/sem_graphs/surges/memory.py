"""What one run leaves for the next. Periods are stored by their start, in seconds."""

import json
from pathlib import Path

from pydantic import BaseModel

from sem_graphs.surges.usage import Usage
from sem_tools.errors import InputError, parse_arguments
from sem_tools.programs import Program
from sem_tools.tables import ReadOptions

MEMORY_FORMAT = 1
MEMORY_FILE = "memory.json"


class Answer(BaseModel):
    """A user's word on one warning."""

    entity: str
    region: str | None = None
    period: float
    happened: bool | None = None
    acted: bool | None = None

    @property
    def key(self) -> tuple[str, str | None, float]:
        return self.entity, self.region, self.period


class Lessons(BaseModel):
    """What use has taught so far."""

    answers: list[Answer] = []
    rewards: dict[str, float] = {}
    retired: list[str] = []
    seen: list[float] = []
    """Periods that have informed a reward or a retirement, and so can judge nothing."""


class Memory(BaseModel):
    format_version: int = MEMORY_FORMAT
    usage: Usage
    read: ReadOptions
    log: str | None
    pack: str
    warned: float
    searched_until: float
    """No search has seen a period from this one on."""
    unchecked_from: float
    """The features have not been checked for decay from this period on."""
    programs: list[Program]
    features: dict[str, str]
    lessons: Lessons

    @classmethod
    def load(cls, path: Path) -> "Memory":
        try:
            stored = json.loads(path.read_text(encoding="utf-8-sig"))
            is_newer = stored["format_version"] > MEMORY_FORMAT
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{path} cannot be read; name the folder that an earlier run wrote."
            ) from error
        if is_newer:
            raise InputError(f"{path} is in a newer format; upgrade sem-tools to open it.")
        return parse_arguments(cls, stored)

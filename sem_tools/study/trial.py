"""A trial: one program for each operator used so far, and how they fared together."""

from typing import Literal

from pydantic import BaseModel

from sem_tools.programs.program import Program
from sem_tools.scoring.diagnostics import Diagnostics
from sem_tools.scoring.intervals import Score

BASELINE = 0
BUILT_IN = "builtin"


class Trial(BaseModel):
    id: int = BASELINE
    parent: int | None = None
    operator: str | None = None
    """The operator whose program differs from the parent's."""
    author: str = "none"
    programs: dict[str, Program] = {}
    status: Literal["scored", "stopped", "failed", "checked"] = "scored"
    """Stopped: clearly behind after a few folds. Checked: sound, with no target to score on."""
    score: Score | None = None
    error: str | None = None
    features: dict[str, str] = {}
    dropped: list[str] = []
    diagnostics: Diagnostics | None = None
    seconds: float = 0.0
    """The programs' own run time on one fold."""
    ran_in: str | None = None

    @property
    def digests(self) -> dict[str, str]:
        return {name: program.digest for name, program in self.programs.items()}

    @property
    def value(self) -> float:
        return self.score.value if self.score and self.status == "scored" else float("-inf")

"""The graph's state. It is plain JSON, so any checkpointer can store it; `EurekaRun` is its typed view."""

from typing import Annotated, Any, TypedDict

from pydantic import BaseModel, Field, field_validator

from sem_graphs.eureka.history import Attempt, Rewarded
from sem_graphs.eureka.packs import Pack, load_pack, shipped_packs
from sem_graphs.eureka.plans import MAX_ITEMS, PlanItem

MAX_ROUNDS, MAX_FEEDBACK = 50, 1000
NO_MODEL = "the pack"


class EurekaState(TypedDict, total=False):
    """Only `study`, an id, is needed as input. `EurekaSettings` and `EurekaRun` say what the others mean."""

    study: str
    pack: str | dict[str, Any]
    rounds: int
    candidates: int
    min_gain: float
    alpha: float | None
    approve: bool
    rewards: dict[str, float]
    retire: list[str]
    parent: int | None
    builtin: bool | None
    recalled: list[dict[str, Any]]
    feedback: str
    refused: list[dict[str, Any]]
    trial: int | None
    plan: list[dict[str, Any]]
    screened: dict[str, list[int]]
    planned_by: str
    coded_by: str
    history: list[dict[str, Any]]
    notes: list[str]


class EurekaSettings(BaseModel, extra="forbid"):
    rounds: int = Field(4, ge=1, le=MAX_ROUNDS)
    candidates: int = Field(5, ge=1, le=MAX_ITEMS)
    """K: how many features a plan holds."""
    min_gain: float = Field(0.0, ge=0, allow_inf_nan=False)
    """The threshold that the low end of a feature's paired interval must pass."""
    alpha: float | None = Field(None, gt=0, le=0.5)
    """How often that low end may be wrong; by default it depends on the table's size."""
    approve: bool = False
    """Interrupt before each plan is built."""
    rewards: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    """Earlier rewards by template or feature name; 0.5 is neutral."""
    retire: list[str] = []
    """Features to take out of the parent trial, and never to keep again."""
    parent: int | None = None
    """The trial to build on; by default the best that Eureka did not make. It may be pruned."""
    builtin: bool | None = None
    """Add the built-in author's features first; by default, unless `parent` is given."""


class Refusal(BaseModel):
    plan: list[PlanItem]
    feedback: str


class EurekaRun(EurekaSettings, extra="ignore"):
    study: str
    pack: Pack = Field("general", validate_default=True)
    trial: int | None = None
    """The trial that holds every feature kept so far."""
    plan: list[PlanItem] = []
    screened: dict[str, list[int]] = {}
    """By an item's key, the folds whose labels helped to choose it, and so cannot confirm it."""
    planned_by: str = "planner"
    coded_by: str = ""
    history: list[Attempt] = []
    recalled: list[Rewarded] = []
    """The rewards of earlier searches."""
    feedback: str = ""
    """Why the approver has just sent a plan back."""
    refused: list[Refusal] = []
    notes: list[str] = []

    @field_validator("pack", mode="before")
    @classmethod
    def _loaded(cls, pack: Any) -> Any:
        """A graph's input can come from a server's client, so it names no file."""
        if isinstance(pack, str) and pack not in shipped_packs():
            raise ValueError('name a shipped pack, or pass load_pack(path).model_dump(mode="json")')
        return load_pack(pack) if isinstance(pack, str) else pack

    @property
    def rounds_done(self) -> int:
        return max((attempt.round for attempt in self.history), default=0)

    @property
    def kept(self) -> list[Attempt]:
        return [attempt for attempt in self.history if attempt.kept]

    @property
    def spent(self) -> list[PlanItem]:
        """The items that were tried, or sent back."""
        return [*(a.item for a in self.history), *(i for r in self.refused for i in r.plan)]

    @property
    def room(self) -> int:
        """How many more features the pack allows."""
        return self.pack.constraints.max_features - sum(len(a.features) for a in self.kept)

    def noting(self, *notes: str) -> list[str]:
        return list(dict.fromkeys([*self.notes, *filter(None, notes)]))


def as_json(models: Any) -> list[dict[str, Any]]:
    return [model.model_dump(mode="json", exclude_defaults=True) for model in models]

"""What a search has tried, and what it leaves for later ones."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

from sem_graphs.eureka.indicators import Indicators
from sem_graphs.eureka.packs import Pack
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.eureka.rewards import Reward
from sem_tools.evaluation import Gain
from sem_tools.tables import quoted

if TYPE_CHECKING:
    from sem_tools import Study

RUN_FACT = "eureka run "


class Attempt(BaseModel):
    """One candidate. Its gain is over the control of `parent`, which all of its round share."""

    round: int
    item: PlanItem
    parent: int
    trial: int | None = None
    error: str | None = None
    features: list[str] = []
    gain: Gain | None = None
    kept: bool = False
    together: bool = False
    """Whether it was kept in a group, as the search ended."""
    indicators: Indicators | None = None
    reward: Reward | None = None

    def line(self) -> str:
        label = quoted(self.item.key if self.item.template else self.label, 100)
        if self.gain is None:
            return f"{label} failed: {quoted(self.error, 160)}"
        gain = self.gain
        text = f"{label}: gain {gain}"
        text += f", reward {self.reward.total:.2f}" if self.reward else ""
        if self.kept:
            how = "kept with others" if self.together else "kept"
            return f"{text}, {how} as {quoted(', '.join(self.features), 100)}"
        return f"{text}, not confirmed" if gain.low > 0 else text

    @property
    def label(self) -> str:
        return ", ".join(self.features) or self.item.key


class Rewarded(BaseModel):
    """What a reward was for. One from another table has no columns, unless this one has them too."""

    template: str | None = None
    columns: list[str] = []
    window: float | None = None
    reward: float

    @property
    def item(self) -> PlanItem | None:
        return PlanItem(**self.model_dump(exclude={"reward"})) if self.columns else None


class PastRun(BaseModel):
    format_version: Literal[1] = 1
    pack: Pack
    history: list[Attempt]


def past_runs(study: "Study") -> list[PastRun]:
    """The study's finished searches, oldest first."""
    return list(map(PastRun.model_validate, study.records.recall_all(RUN_FACT)))


def mean_rewards(history: Sequence[Attempt]) -> dict[str, float]:
    """By template and by feature, within 0..1: the form in which a later search takes them."""
    seen: dict[str, list[float]] = defaultdict(list)
    for attempt in history:
        for name in filter(None, [attempt.item.template, *attempt.features]):
            seen[name] += [min(max(attempt.reward.total, 0), 1)] if attempt.reward else []
    return {name: fmean(rewards) for name, rewards in seen.items() if rewards}

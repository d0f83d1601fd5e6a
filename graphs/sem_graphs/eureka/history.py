"""What a search has tried, and how its rewards steer the next plan."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

from sem_graphs.eureka.compiling import name_part
from sem_graphs.eureka.indicators import Indicators
from sem_graphs.eureka.packs import Pack
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.eureka.profiles import Profile
from sem_graphs.eureka.rewards import NEUTRAL, Reward
from sem_tools.evaluation import Gain
from sem_tools.tables import quoted

if TYPE_CHECKING:
    from sem_tools import Study

RUN_FACT = "eureka run "
SHARPNESS = 2.0


class Attempt(BaseModel):
    """One candidate. Its gain is over `parent`, which all of its round share."""

    round: int
    item: PlanItem
    parent: int
    trial: int | None = None
    error: str | None = None
    features: list[str] = []
    gain: Gain | None = None
    kept: bool = False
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
            return f"{text}, kept as {quoted(', '.join(self.features), 100)}"
        return f"{text}, not confirmed" if gain.low > 0 else text

    @property
    def label(self) -> str:
        return ", ".join(self.features) or self.item.key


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


class Steering:
    """Weights around 1 for templates, columns and features: above it where rewards were high."""

    def __init__(
        self, history: Sequence[Attempt], priors: Mapping[str, float], pack: Pack, profile: Profile
    ) -> None:
        rewarded = [(a.item.template, a.item.columns, a.reward.total) for a in history if a.reward]
        for name, reward in priors.items():
            # A feature is named after its template and its columns.
            templates = [t for t in pack.templates if f"{name}_".startswith(f"{t}_")]
            columns = [c.name for c in profile.columns if f"_{name_part(c.name)}_" in f"_{name}_"]
            rewarded.append((max(templates, key=len, default=None), columns, reward))
        self.templates = {
            name: _weight([reward for template, _, reward in rewarded if template == name])
            for name in pack.templates
        }
        self.columns = {
            column.name: _weight([reward for _, names, reward in rewarded if column.name in names])
            for column in profile.columns
        }
        self._priors = priors

    def weight(self, item: PlanItem, feature: str) -> float:
        own = _weight([self._priors[feature]]) if feature in self._priors else 1.0
        columns = fmean(self.columns[name] for name in item.columns)
        return own * math.sqrt(self.templates[str(item.template)] * columns)


def _weight(rewards: list[float]) -> float:
    """One neutral observation keeps a single reward from deciding too much."""
    return math.exp(SHARPNESS * (fmean([*rewards, NEUTRAL]) - NEUTRAL))

"""How rewards, from earlier rounds and from earlier searches, steer the next plan."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import TYPE_CHECKING

from sem_graphs.eureka.compiling import name_part
from sem_graphs.eureka.history import RUN_FACT, Attempt, PastRun, Rewarded
from sem_graphs.eureka.packs import Pack
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.eureka.profiles import Profile
from sem_graphs.eureka.rewards import NEUTRAL
from sem_graphs.eureka.state import EurekaRun
from sem_tools.trials import Records

if TYPE_CHECKING:
    from sem_tools import Study

SHARPNESS = 2.0
MOST_RECALLED = 300


def recalled(study: "Study", pack: Pack, profile: Profile) -> list[Rewarded]:
    """The rewards of the workspace's finished searches with this pack, as far as they apply here.

    Another study of the same rows is left out: it may have searched this one's sealed rows.
    """
    found: list[Rewarded] = []
    storage, known = study.storage, {column.name for column in profile.columns}
    for id in sorted(storage.study_ids(), key=lambda id: id != study.id):
        table = storage.table(json.loads(storage.problem(id) or "")["table"])
        if id != study.id and json.loads(table or "")["root"] == study.data.table.record.root:
            continue
        for stored in reversed(Records(storage, id).recall_all(RUN_FACT)):
            if stored["pack"]["name"] == pack.name and len(found) < MOST_RECALLED:
                found += _rewarded(PastRun.model_validate(stored).history)
    return [
        past if known >= set(past.columns) else past.model_copy(update={"columns": []})
        for past in found
        if past.template in pack.allowed
    ]


class Steering:
    """Weights around 1 for templates, columns and features: above it where rewards were high."""

    def __init__(self, run: EurekaRun, profile: Profile) -> None:
        self._given = run.rewards if run.pack.use_rewards else {}
        rewarded = [*run.recalled, *_rewarded(run.history)] if run.pack.use_rewards else []
        for name, reward in self._given.items():
            # A feature is named after its template and its columns.
            templates = [t for t in run.pack.templates if f"{name}_".startswith(f"{t}_")]
            columns = [c.name for c in profile.columns if f"_{name_part(c.name)}_" in f"_{name}_"]
            template = max(templates, key=len, default=None)
            rewarded.append(Rewarded(template=template, columns=columns, reward=reward))
        self.by_template = _grouped((past.template, past.reward) for past in rewarded)
        self.by_column = _grouped((name, past.reward) for past in rewarded for name in past.columns)
        self.by_key = _grouped((past.item.key, past.reward) for past in run.recalled if past.item)
        self.favourites = [p.item for p in run.recalled if p.item and p.reward > NEUTRAL]
        """Fillings that did well in earlier searches."""
        self.templates = {n: _weight(self.by_template.get(n, [])) for n in run.pack.templates}
        self.columns = {c.name: _weight(self.by_column.get(c.name, [])) for c in profile.columns}

    def weight(self, item: PlanItem, feature: str) -> float:
        own = [self._given[feature]] if feature in self._given else self.by_key.get(item.key, [])
        columns = fmean(self.columns[name] for name in item.columns)
        return _weight(own) * math.sqrt(self.templates[str(item.template)] * columns)


def _rewarded(history: Iterable[Attempt]) -> Iterator[Rewarded]:
    for attempt in history:
        if attempt.reward:
            fields = attempt.item.model_dump(include={"template", "columns", "window"})
            yield Rewarded(**fields, reward=attempt.reward.total)


def _grouped(pairs: Iterable[tuple[str | None, float]]) -> dict[str, list[float]]:
    found = defaultdict(list)
    for name, reward in pairs:
        if name:
            found[name].append(reward)
    return dict(found)


def _weight(rewards: list[float]) -> float:
    """One neutral observation keeps a single reward from deciding too much."""
    return math.exp(SHARPNESS * (fmean([*rewards, NEUTRAL]) - NEUTRAL))

"""Planning with no model: many fillings, screened against the errors of the model so far."""

import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sem_graphs.eureka.compiling import Code, checked, program_of, rationale, recipes_for
from sem_graphs.eureka.filling import fillings
from sem_graphs.eureka.indicators import bins_of
from sem_graphs.eureka.linked import HistoryValues, OverHistory
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.eureka.profiles import Profile
from sem_graphs.eureka.state import EurekaRun
from sem_graphs.eureka.steering import Steering
from sem_tools.blocks import number
from sem_tools.errors import ProgramError
from sem_tools.evaluation import residuals
from sem_tools.features import SCORED_CLASSES, Screen, Values
from sem_tools.parallel import parallel_map
from sem_tools.programs import FitContext, Labelled, StepProxy, Summary, TargetMean, Template

if TYPE_CHECKING:
    from sem_tools import Study
    from sem_tools.trials import Trial

FILLINGS, CODE_FILLINGS = 200, 20
SEATS_PER_TEMPLATE = 2
MAX_ROWS = 12_000
STRENGTH_FLOOR = 0.002


def screened_plan(
    study: "Study", parent: "Trial", run: EurekaRun, profile: Profile, most: int
) -> tuple[list[PlanItem], dict[str, list[int]]]:
    """The fillings that best explain the errors, weighed by the rewards so far.

    With them come the folds that each was screened on: under half, and others in each round.
    """
    width = max(1, ((count := len(study.evaluator.folds)) - 1) // 2)
    folds = [(run.rounds_done * width + place) % count for place in range(width)]
    # A learned feature's training values are out of fold, which arithmetic would only blur.
    formulas = [name for name, template in run.pack.templates.items() if template.formula]
    profile = profile.without(
        n for a in run.kept if a.item.template not in formulas for n in a.features
    )
    steering = Steering(run, profile)
    chance = random.Random(f"{study.problem.seed} {run.rounds_done}")
    pools = [_pool(name, run, profile, steering, chance) for name in run.pack.allowed]
    items = {recipe: item for pool in pools for recipe, item in pool.items()}
    weights = {r: steering.weight(item, r.feature().name) for r, item in items.items()}
    # What is fitted to the labels would explain any errors, so it gets a seat unscreened.
    fitted = [max(pool, key=weights.__getitem__) for pool in pools if any(map(_is_fitted, pool))]
    chosen = sorted(fitted, key=lambda recipe: -weights[recipe])[: (most + 1) // 2]
    df, errors = _errors(study, parent, folds)
    own = df[[column.name for column in profile.columns if not column.summary]]
    values, finalists = _Values(own, HistoryValues(study, df)), []
    for pool in (list(pool) for pool in pools if pool and not any(map(_is_fitted, pool))):
        if isinstance(pool[0], Code) and not values.run_code(pool, study, profile):
            chosen.append(pool[0])  # The factory will say why it fails.
        else:
            finalists += _Screen(values, errors, weights).choose(pool, SEATS_PER_TEMPLATE, 0.0)
    screened = _Screen(values, errors, weights).choose(finalists, most - len(chosen), 0.0)
    plan = [items[recipe] for recipe in [*screened, *chosen][:most]]
    return plan, {items[recipe].key: folds for recipe in screened}


def _pool(
    name: str, run: EurekaRun, profile: Profile, steering: Steering, chance: random.Random
) -> dict[Template, PlanItem]:
    """A template's untried fillings. In a wide table, strong and rewarded columns come oftener."""
    template, past = run.pack.templates[name], run.spent
    takes_all = any(slot.many for slot in template.slots.values())
    if takes_all and any(item.template == name for item in past):
        return {}
    odds = {
        c.name: steering.columns[c.name] * (c.strength + STRENGTH_FLOOR) ** 0.5
        for c in profile.columns
    }
    most = CODE_FILLINGS if template.code else FILLINGS
    tried = {item.key for item in past}
    taken, pool = {*profile.taken, *run.retire}, dict[Template, PlanItem]()
    classless = profile.model_copy(update={"classes": []})
    items = fillings(name, run.pack, profile, most, chance, odds)
    for item in (item for item in steering.favourites if item.template == name):
        with suppress(ProgramError):
            item = checked(item, run.pack, profile)
            items.append(item.model_copy(update={"why": rationale(template, item.columns)}))
    for item in items:
        recipe = recipes_for(item, template, classless)[0]
        if item.key not in tried and recipe.feature().name not in taken:
            pool.setdefault(recipe, item)
    return pool


def _is_fitted(recipe: Template) -> bool:
    return isinstance(recipe, Labelled) and not isinstance(recipe, TargetMean)


def _errors(
    study: "Study", parent: "Trial", folds: Sequence[int]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Those folds' validation rows, and for each the truth less the prediction."""
    evaluator = study.evaluator
    results = parallel_map(lambda fold: evaluator.run(parent.steps, fold), folds)
    _, errors = residuals(evaluator.on([evaluator.folds[fold] for fold in folds]), results)
    df = pd.concat([result.part.valid for result in results], ignore_index=True)
    every = slice(None, None, -(-len(df) // MAX_ROWS))
    return df[every].reset_index(drop=True), errors[every, :SCORED_CLASSES]


class _Values(Values):
    def __init__(self, X: pd.DataFrame, history: HistoryValues) -> None:
        super().__init__(X)
        self._history = history
        self.numbers = {n: number(X[n]).to_numpy() for n, k in self.kinds.items() if k == "number"}
        self._coded: dict[Template, np.ndarray] = {}

    def run_code(self, recipes: list[Template], study: "Study", profile: Profile) -> bool:
        """One call to the sandbox computes all of a template's fillings."""
        with suppress(ProgramError):
            step = StepProxy(program_of(recipes, profile), study.runner)
            columns = step.fit(self.X, FitContext(), {}, keep_state=False).train
            self._coded |= {r: bins_of(columns[n]) for r, n in zip(recipes, columns, strict=True)}
        return recipes[0] in self._coded

    def _bins_of(self, candidate: Template) -> np.ndarray:
        return self._coded[candidate] if candidate in self._coded else super()._bins_of(candidate)

    def _values(self, candidate: Template) -> np.ndarray:
        if isinstance(candidate, Summary | OverHistory):
            return self._history.of(candidate, self.numbers)
        return super()._values(candidate)


class _Screen(Screen):
    def __init__(
        self, values: Values, errors: np.ndarray, weights: Mapping[Template, float]
    ) -> None:
        super().__init__(values, np.arange(len(errors)), errors, [None] * errors.shape[1])
        self._weights = weights

    def _weight(self, candidate: Template) -> float:
        return self._weights[candidate]

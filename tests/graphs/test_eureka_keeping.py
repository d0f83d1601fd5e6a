"""What a gain is measured against, and what is kept as a group."""

import numpy as np
import pandas as pd
import pytest
from scripted import ScriptedModel
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from sem_graphs.eureka import Pack, load_pack, run_eureka
from sem_tools import Problem
from sem_tools.operators import GenFeatures
from sem_tools.programs import KINDS, program_for

PRODUCTS = [{"template": "product", "columns": [f"x{n}", f"x{n + 1}"]} for n in range(7)]
TRUE = {f"product_x{n}_x{n + 1}" for n in range(6)}


class LuckyRidge(Ridge):
    """Its luck depends on the number of columns, as that of a model that samples them does."""

    def predict(self, X):
        return super().predict(X) + (0 if X.shape[1] == 8 else 0.7)


def study_with(workspace, weights, model=Ridge):
    """The target has a product of neighbouring columns for each weight."""
    chance = np.random.default_rng(3)
    x = chance.normal(size=(1000, 8))
    y = x[:, 0] + chance.normal(size=len(x))
    y += sum(weight * x[:, n] * x[:, n + 1] for n, weight in enumerate(weights))
    table = workspace.load(pd.DataFrame(x).add_prefix("x").assign(y=y))
    problem = Problem(table=table.id, target="y", folds=3)
    return workspace.define(problem, estimator=make_pipeline(model()))


def search(study, *plans, step="builtin_1", **settings):
    program = program_for([KINDS["frequency"](by=["x7"])], [])
    parent = study.tell([program], GenFeatures(), 0, step=step, pruner=None)[0].id if step else 0
    waiting = iter(plans)
    planner = ScriptedModel(script=lambda prompt: {"items": next(waiting)})
    return run_eureka(study, planner=planner, parent=parent, **{"rounds": len(plans), **settings})


def test_candidates_do_not_share_the_luck_of_their_parents_fit(workspace):
    study = study_with(workspace, [0.4], LuckyRidge)
    useful, *idle = search(study, PRODUCTS[:3], step=None).history
    assert useful.gain.low > 0 and useful.indicators.gain == useful.gain.value
    for attempt in idle:
        assert study.trial(attempt.trial).gain(study.trial(0)) < -0.1
        assert abs(attempt.gain.value) < 0.01
        assert not attempt.kept


@pytest.mark.parametrize("ending", [[], [[]]], ids=["last round", "empty plan"])
def test_small_effects_are_kept_together(workspace, ending):
    study = study_with(workspace, [0.13] * 6)
    outcome = search(study, PRODUCTS[:4], PRODUCTS[4:], *ending)
    added = list(outcome.trial.features)[1:]
    assert set(added) == {attempt.features[0] for attempt in outcome.kept} <= TRUE
    assert sum(attempt.together for attempt in outcome.kept) >= 4
    assert outcome.trial == study.best()
    assert "kept with others" in str(outcome)


def test_a_group_keeps_to_the_packs_limit_and_the_threshold(workspace):
    study = study_with(workspace, [0.13] * 6)
    pack = Pack.model_validate({**load_pack().model_dump(), "constraints": {"max_features": 4}})
    assert len(search(study, PRODUCTS[:4], PRODUCTS[4:], pack=pack).trial.features) == 1 + 4
    assert search(study, PRODUCTS[:4], PRODUCTS[4:], min_gain=0.2).trial.id == 1


def test_a_group_of_useless_features_is_not_kept(workspace):
    study = study_with(workspace, [])
    assert search(study, PRODUCTS[:4], PRODUCTS[4:]).trial.id == 1
    assert study.best().id <= 1


@pytest.mark.parametrize(("step", "is_kept"), [("builtin_1", True), ("mine", False)])
def test_only_the_built_in_author_loses_a_tie(workspace, step, is_kept):
    study = study_with(workspace, [0.01])
    (attempt,) = search(study, PRODUCTS[:1], step=step).history
    assert attempt.gain.low < 0
    assert attempt.together == is_kept

import re
import signal
import subprocess
import sys
import threading
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import ScriptedModel
from support import PRODUCT, churn, feature, study_of

from sem_tools import InputError, Workspace, optimize
from sem_tools.evaluation.intervals import Score
from sem_tools.operators import Choose, GenFeatures, Step
from sem_tools.parallel import using_cores
from sem_tools.programs.program import Program
from sem_tools.progress import Progress
from sem_tools.search.planning import winner
from sem_tools.search.policies import POLICIES, next_operator
from sem_tools.search.tree import Tree
from sem_tools.tools import Call, submit_programs
from sem_tools.tools import optimize as optimize_tool
from sem_tools.trials.trial import Trial

IDEAS = [
    "df.a * df.b",
    "df.a + df.c",
    "df.c * df.d",
    "np.sin(5 * df.a * df.b)",
    "df.a.abs()",
]


def script(prompt):
    if "smallest program" in prompt:
        return {"source": feature("df.nope")}
    mark = zlib.crc32(prompt.encode())
    idea = IDEAS[mark % len(IDEAS)]
    if "Take an angle" in prompt:  # So that two steps gain, however the brief is worded.
        idea = IDEAS[3 if "Improve on this" in prompt else 0]
    return {"source": feature(f"{idea} + {mark % 97}")}


def steps_of(source):
    return [Step(name="sem_gen_features", operator=GenFeatures(), program=Program(source=source))]


def outline(study):
    return [(t.parent, t.status, t.key, t.score) for t in study.trials()]


def trials_of(values, parents, operators=None):
    return [
        Trial(
            id=i,
            parent=parent,
            step=operators and operators[i],
            score=Score(folds=[value], replicates=[]),
        )
        for i, (value, parent) in enumerate(zip(values, parents, strict=True))
    ]


@given(st.lists(st.integers(0, 50), min_size=8, max_size=8), st.sampled_from(list(POLICIES)))
def test_policies_choose_alike_for_scores_losses_and_negative_values(values, policy):
    parents = [None, 0, 0, 0, 1, 1, 2, 4]
    chosen = {
        POLICIES[policy](
            Tree(trials_of([v * scale + shift for v in values], parents)), np.random.default_rng(0)
        ).parent.trial.id
        for scale, shift in [(1, 0), (1024, -100_000), (1 / 64, -0.25)]
    }
    assert len(chosen) == 1


def test_policies_follow_the_paper():
    tree, random = Tree(trials_of([-9, -8, -1, -7], [None, 0, 0, 0])), np.random.default_rng(0)
    assert [
        POLICIES[name](tree, random).parent.trial.id for name in ("mcts", "greedy", "random")
    ] == [2, 2, 0]
    draws = [POLICIES["truncation"](tree, random).parent.trial.id for _ in range(200)]
    assert np.bincount(draws)[2] > 100
    assert POLICIES["mcts"](Tree(trials_of([-9, -1], [None, 0])), random).parent.trial.id == 0


def test_steps_go_to_the_operator_that_pays():
    tree = Tree(trials_of([0, 0, 5, 0, 9], [None, 0, 0, 0, 2], [None, "a", "b", "a", "b"]))
    assert (next_operator(tree, ["a", "b"]), next_operator(tree, ["a", "b", "c"])) == ("b", "c")


def test_the_outcome_does_not_depend_on_the_workers(tmp_path, confined):
    studies = [study_of(Workspace(tmp_path / name), churn(600)) for name in "ab"]
    for study, workers in zip(studies, (1, 3), strict=True):
        with using_cores(workers):
            found = optimize(study, model := ScriptedModel(script=script), steps=16)
    assert outline(studies[0]) == outline(studies[1])
    assert found.best.gain(study.trial(0)) > 0.1
    assert any(trial.parent for trial in study.trials())
    assert len({prompt.partition("# So far")[0] for prompt in model.prompts}) == 1
    assert all(
        any(part in p for p in model.prompts)
        for part in ("The path to here", "For inspiration", "Mend it")
    )
    assert "The search" in found.judge()._repr_html_()


def test_a_killed_search_resumes_without_paying_twice(workspace, tmp_path, confined):
    killed = f"""
import os, sys
sys.path[:0] = [{str(Path(__file__).parent)!r}, {str(Path(__file__).parents[1])!r}]
from test_search import *
def die(message):
    if message.startswith("Step 8"):
        os.kill(os.getpid(), 9)
optimize(study_of(Workspace(), churn(600)), ScriptedModel(script=script), steps=12, progress=die)
"""
    assert subprocess.run([sys.executable, "-c", killed]).returncode == -signal.SIGKILL
    study, whole = (study_of(w, churn(600)) for w in (workspace, Workspace(tmp_path / "whole")))
    assert study.records.usage().model_calls >= 8
    for each in (study, whole):
        optimize(each, ScriptedModel(script=script), steps=12)
    assert outline(study) == outline(whole)
    assert study.records.usage() == whole.records.usage()


def test_two_processes_share_a_study(workspace, confined):
    study = study_of(workspace, churn(300))
    tell = "import sys, sem_tools; sem_tools.Workspace().study(sys.argv[1]).tell(sys.argv[2:], parent=0)"
    others = [
        subprocess.Popen([sys.executable, "-c", tell, study.id, PRODUCT, feature(f"df.a + {i}")])
        for i in (1, 2)
    ]
    assert [other.wait() for other in others] == [0, 0]
    assert [trial.id for trial in study.trials()] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "budget", [{"tokens": 300}, {"dollars": 0.001, "prices": [3, 15]}, {"seconds": 1e-9}]
)
def test_budgets_stop_the_search(workspace, confined, budget):
    found = optimize(
        study_of(workspace, churn(300)), ScriptedModel(script=script), steps=100, **budget
    )
    assert (found.stopped_by, found.usage.model_calls <= 4) == (next(iter(budget)), True)


def test_money_needs_prices(workspace):
    with pytest.raises(InputError, match="needs `prices`"):
        optimize(study_of(workspace, churn(300)), None, dollars=1)


def test_run_time_can_be_weighed_against_score(workspace):
    study = study_of(workspace, churn(300))
    folds = study.trial(0).score.folds
    for gain, seconds in ((0.02, 0.1), (0.03, 5.0)):
        score, steps = (
            Score(folds=[f + gain for f in folds], replicates=[]),
            steps_of(f"x = {gain}"),
        )
        study.records.add_trial(Trial(parent=0, score=score, seconds=seconds, steps=steps))
    assert [winner(study, cost).id for cost in (0, 0.01, 1)] == [2, 1, 0]


def test_a_calling_agent_runs_the_same_search(workspace, confined):
    study, call = study_of(workspace, churn(600)), Call(workspace, Progress())
    study.add(Choose(tries=2))
    asked = []
    while "brief" in (step := optimize_tool.run(call, {"study": study.id, "steps": 4})):
        asked.append(step["operator"])
        source = (
            feature(f"df.a * df.b + {len(asked)}")
            if "gen" in asked[-1]
            else f"RANGES = {{'num_leaves': [{len(asked) + 1}]}}"
        )
        submit_programs.run(
            call,
            {
                "study": study.id,
                "programs": [source],
                "operator": asked[-1],
                "parent": step["parent"],
            },
        )
    assert asked[:3] == ["sem_gen_features", "sem_choose", "sem_gen_features"]
    assert step["best_trial"] == study.best().id


def test_a_brief_stays_short_at_any_width_and_depth(workspace):
    frame = churn(100).join(churn(100).drop(columns="y").add_suffix("_" + "long" * 9))
    frame = frame.join([frame.drop(columns="y").add_prefix(f"copy{i}_") for i in range(25)])
    study = study_of(workspace, frame, description="word " * 5000)
    score = study.trial(0).score
    for i in range(60):
        steps, features = steps_of(f"x = {i}\n" * 2000), {f"feature_{n}": "Why." for n in range(50)}
        study.records.add_trial(
            Trial(parent=i, step=steps[0].name, score=score, steps=steps, features=features)
        )
    assert len(study.ask(parent=60, inspirations=[1, 2, 3]).text) < 13_500


def test_a_cluster_scores_trials_and_survives_losing_a_node(
    workspace, tmp_path, confined, monkeypatch
):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps Ray on loopback.
    cluster_utils = pytest.importorskip("ray.cluster_utils")
    cluster = cluster_utils.Cluster(
        initialize_head=True,
        head_node_args={"num_cpus": 1, "include_dashboard": False, "node_ip_address": "127.0.0.1"},
    )
    nodes = [cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1")]

    def lose_a_node(message):
        if nodes and message.startswith("Checking") and len(study.trials()) > 4:
            threading.Timer(0.3, cluster.remove_node, [nodes.pop(), False]).start()

    study, alone = (study_of(w, churn(600)) for w in (workspace, Workspace(tmp_path / "alone")))
    model = ScriptedModel(
        script=lambda prompt: {
            "source": feature(
                f"df.a * df.b + df.c * {len(prompt.partition('Write the')[2]) + 0.5 * ('Trial' in prompt)} / 99"
            )
        }
    )
    try:
        optimize(study, model, steps=8, cluster=cluster.address, progress=lose_a_node)
    finally:
        cluster.shutdown()
    optimize(alone, model, steps=8)
    assert not nodes
    assert [t.score for t in study.trials()] == [t.score for t in alone.trials()]


@pytest.mark.parametrize(("behind", "explores"), [(0.282, True), (0.284, False)])
def test_the_exploration_term_is_that_of_the_paper(behind, explores):
    """With 6 nodes, 0.5 * sqrt(ln 6 / n) is 0.2829 more for one visit than for three."""
    tree = Tree(trials_of([0, 1, 1 - behind, 0, 1, 1], [None, 0, 0, 0, 1, 4]))
    chosen = POLICIES["mcts"](tree, np.random.default_rng(0)).parent.trial.id
    assert chosen == (2 if explores else 1)


def test_a_pruned_trial_is_compared_on_its_own_folds():
    """Its one fold is where every feature gains most, and the leader is ahead there too."""
    folds = [[0, 0, 0], [9, 1, 1], [8], [7, 2, 0]]
    trials = [
        Trial(id=i, parent=0 if i else None, score=Score(folds=values, replicates=[]))
        for i, values in enumerate(folds)
    ]
    trials[2].status = "pruned"
    nodes = Tree(trials).nodes
    assert nodes[2].utility < nodes[3].utility < nodes[1].utility == 1


class Climber:
    """Knows nothing but its brief: it adds one product to the program that it is to improve."""

    name = "climber"

    def write(self, brief):
        shown = re.search(r"Improve on this.*?```python(.*?)```", brief.text, re.S)
        kept = set(re.findall(r"'(\w\w)':", shown[1] if shown else ""))
        new = next((pair for pair in ("ab", "cd", "ef") if pair not in kept), "ab")
        features = dict.fromkeys(sorted({*kept, new}), "A product.")
        return (
            f'"""Adds {new}."""\nFEATURES = {features}\ndef transform(df):\n'
            "    return {name: df[name[0]] * df[name[1]] for name in FEATURES}"
        )


def test_a_search_climbs_only_by_what_its_briefs_remember(tmp_path, confined):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 6)), columns=list("abcdef"))
    frame = X.assign(y=X.a * X.b + X.c * X.d + X.e * X.f)
    found = {
        policy: optimize(
            study_of(Workspace(tmp_path / policy), frame, folds=2),
            Climber(),
            policy=policy,
            steps=16,
        )
        for policy in ("truncation", "random")
    }
    assert list(found["truncation"].best.features) == ["ab", "cd", "ef"]
    assert list(found["random"].best.features) == ["ab"]
    text = found["truncation"].study.ask(tokens=10_000).text
    assert 'its idea: "Adds cd."' in text and text.count("Earlier on the path") == 2


def test_a_step_can_evolve_every_operator_in_turn(workspace, confined):
    study = study_of(workspace, churn(400), folds=2)
    study.add(GenFeatures(instruction="More"))

    def script(prompt):
        is_second = "More" in prompt
        return {"source": feature("df.f.abs()", name="g") if is_second else feature("df.a * df.b")}

    found = optimize(study, model := ScriptedModel(script=script), steps=1, evolve="all")
    assert [list(trial.features) for trial in study.trials()] == [[], ["f"], ["f", "g"]]
    assert '"f": float64' in model.prompts[1] and found.stopped_by == "steps"
    optimize(study, model, steps=1, evolve="all")
    assert len(model.prompts) == 2

    call, asked = Call(workspace, Progress()), {"study": study.id, "evolve": "all", "steps": 2}
    first = optimize_tool.run(call, asked)
    (trial,) = study.tell([feature("df.a * df.c")], first["operator"], first["parent"])
    second = optimize_tool.run(call, asked)
    assert (second["operator"], second["parent"]) == ("sem_gen_features_2", trial.id)

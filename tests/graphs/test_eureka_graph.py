"""The graph with no model."""

import asyncio
import json
import operator
import pkgutil
import runpy
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from support import churn, imported, study_of

from sem_graphs.eureka import (
    Critic,
    EurekaState,
    Factory,
    Pack,
    Plan,
    PlanItem,
    arun_eureka,
    build_graph,
    load_pack,
    run_eureka,
)
from sem_graphs.eureka.history import past_runs
from sem_graphs.eureka.own_gain import is_own_gain
from sem_graphs.eureka.profiles import profile_of
from sem_graphs.eureka.state import EurekaRun
from sem_graphs.eureka.steering import Steering
from sem_tools import InputError, Workspace
from sem_tools.errors import Stopped
from sem_tools.programs.runner import Runner
from sem_tools.progress import Progress

ROOT = Path(__file__).parents[2]
SHORT = {"rounds": 1, "candidates": 2}
PRODUCT = {"why": "They interact.", "template": "product", "columns": ["a", "b"]}


def only(*templates, **constraints):
    rules = {"allowed_templates": templates, **constraints}
    return Pack.model_validate({**load_pack().model_dump(), "constraints": rules})


def two_products(rows=700):
    frame = churn(rows).drop(columns="id")
    return frame.assign(y=np.sin(3 * frame["a"] * frame["b"]) + np.sin(3 * frame["c"] * frame["d"]))


@pytest.fixture
def study(workspace, no_builtin_features):
    return study_of(workspace, churn(600), folds=3)


def test_it_finds_features_with_no_sandbox_and_exports_them(workspace, tmp_path, monkeypatch):
    monkeypatch.delattr(Runner, "open_sandbox")
    frame = two_products()
    study = study_of(workspace, frame, folds=3)
    outcome = run_eureka(study, only("product", "ratio", "gap"), rounds=2, candidates=3)
    assert set(outcome.trial.features) == {"product_a_b", "product_c_d"}
    assert "No model planned" in str(outcome)
    assert "metric reward alone" in str(outcome)
    assert all(a.reward.total == a.reward.metric for a in outcome.history)
    assert outcome.rewards["product_a_b"] > 0.5
    assert past_runs(study)[0].history == outcome.history
    assert not study.storage.count_looks(study.problem.table)
    result = outcome.judge()
    assert result.verdict == "better"
    features = imported(result.export(tmp_path / "out") / "features.py").Features()
    made = features.fit_transform(frame.drop(columns="y"), frame["y"])
    np.testing.assert_allclose(made["product_c_d"], frame["c"] * frame["d"])

    later = run_eureka(
        study, only("product"), parent=outcome.trial.id, retire=["product_a_b"], **SHORT
    )
    assert list(later.trial.features) == ["product_c_d"]
    assert "product(a, b)" not in [attempt.item.key for attempt in later.history]
    stricter = run_eureka(study, only("product", max_features=1), rounds=3, candidates=2)
    assert (len(stricter.trial.features), stricter.history[-1].round) == (1, 1)


def test_a_loser_of_one_search_can_win_a_stricter_one(workspace):
    frame = churn(900).drop(columns="id")
    frame = frame.assign(y=np.sin(4 * frame["a"] * frame["b"]), c=frame["a"] + frame["c"] / 15)
    study, other = study_of(workspace, frame, folds=3), {**PRODUCT, "columns": ["b", "c"]}
    plan = {"planner": lambda state: {"plan": [PRODUCT, other]}, "rounds": 1}
    assert run_eureka(study, **plan).history[1].trial in study.records.rejected()
    stricter = run_eureka(study, only("product", forbidden_columns=["a"]), **plan)
    assert list(stricter.trial.features) == ["product_b_c"]


def test_a_pack_that_does_not_fit_says_so(study):
    notes = " ".join(run_eureka(study, only("weekday", forbidden_columns=["town", "x*"])).notes)
    assert "No template of the pack fits" in notes
    assert notes.count("forbids") == notes.count("forbids 'town'") == 1
    with pytest.raises(InputError, match="name a shipped pack"):
        build_graph().invoke({"study": study.id, "pack": "mine.toml"})


def test_it_keeps_nothing_from_noise(workspace):
    frame = churn(600)
    study = study_of(workspace, frame.assign(y=frame["y"].to_numpy()[::-1]), folds=3)
    outcome = run_eureka(study, rounds=2)
    assert (len(outcome.history), outcome.kept, outcome.trial.id) == (10, [], 0)


def test_rewards_steer_the_plan(workspace):
    study = study_of(workspace, two_products(), folds=3)

    def first_planned(liked, disliked):
        rewards = {liked: 1, disliked: 0}
        outcome = run_eureka(study, only("product"), candidates=1, approve=True, rewards=rewards)
        return outcome.waiting["plan"][0]["columns"]

    assert first_planned("product_a_b", "product_c_d") == ["a", "b"]
    assert first_planned("product_c_d", "product_a_b") == ["c", "d"]


def test_a_rounds_rewards_weigh_templates_and_columns(study):
    outcome = run_eureka(study, **SHORT)
    good, bad = sorted(outcome.history, key=lambda attempt: -attempt.reward.total)
    steering = Steering(EurekaRun(study=study.id, history=outcome.history), profile_of(study))
    weights = [steering.templates[t] for t in (good.item.template, "hour", bad.item.template)]
    assert weights[0] > weights[1] == 1 > weights[2]
    assert steering.columns["a"] > steering.columns["c"]


def test_a_packs_code_is_screened_and_run_in_the_sandbox(study, confined):
    slots = {"a": {}, "b": {}}
    templates = {
        "wave": {"why": "Waves.", "code": "np.sin(5 * a * b)", "slots": slots, "symmetric": True},
        "broken": {"why": "Fails.", "code": "a.nothing(b)", "slots": slots},
    }
    outcome = run_eureka(study, Pack(format_version=1, name="own", templates=templates), **SHORT)
    assert list(outcome.trial.features) == ["wave_a_b"]
    assert outcome.trial.ran_in != "process"
    assert "AttributeError" in outcome.history[1].error


@pytest.mark.parametrize("schema_only", [False, True])
def test_many_classes_text_and_dates(schema_only):
    frame = churn(400).drop(columns="id")
    frame["y"] = np.select([frame["a"] > 0.5, frame["b"] > 0], ["kiwi", "plum"], "pear")
    frame["born"] = np.datetime64("2020-01-01") + np.arange(400).astype("timedelta64[D]")
    frame["note"] = [f"order {n} of the day" for n in range(400)]
    study = study_of(Workspace(schema_only=schema_only), frame, folds=2)
    outcome = run_eureka(study, only("cross", "words", "weekday", "score"), rounds=1)
    assert {"words", "score"} <= {attempt.item.template for attempt in outcome.history}
    assert not any(attempt.error for attempt in outcome.history)
    assert ("kiwi" in repr(outcome.history)) != schema_only


def test_a_stopped_search_resumes_and_more_rounds_go_on(study):
    def stop_at_the_critic(message):
        if "kept" in message:
            progress.cancel.set()

    progress, said = Progress(stop_at_the_critic), []
    with pytest.raises(Stopped):
        run_eureka(study, progress=progress, **SHORT)
    first = run_eureka(Workspace().study(study.id), progress=said.append, **SHORT)
    assert said == ["Round 1: rewarding 2 candidate(s)"]
    assert run_eureka(study, progress=said.append, **SHORT).history == first.history
    assert len(said) == 1
    longer = asyncio.run(arun_eureka(study, rounds=2, candidates=2))
    assert (longer.history[:2], longer.history[-1].round) == (first.history, 2)


def test_a_plan_can_be_edited_or_refused(study):
    def run(answer=None):
        return run_eureka(study, only("ratio", "product"), rounds=3, approve=True, answer=answer)

    assert run().waiting["node"] == "approval"
    assert "approved" in run({"ok": 1}).waiting["error"]
    assert len(study.trials()) == 1
    assert run({"approved": True, "items": [PRODUCT]}).waiting["node"] == "approval"
    outcome = run({"approved": False})
    assert (outcome.waiting, [a.features for a in outcome.history]) == (None, [["product_a_b"]])
    with pytest.raises(InputError, match="waits for no answer"):
        run({"approved": True})
    assert run().waiting["node"] == "approval"


def test_the_graph_streams_asynchronously_with_sqlite_checkpoints(study, tmp_path):
    async def stream():
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "own.sqlite")) as saver:
            graph, config = build_graph(checkpointer=saver), {"configurable": {"thread_id": "t"}}
            inputs = {"study": study.id, **SHORT}
            parts = [part async for part in graph.astream(inputs, config, stream_mode="custom")]
            return parts, (await graph.aget_state(config)).values

    parts, state = asyncio.run(stream())
    assert parts[0] == {"eureka": "Round 1 of 1: planning"}
    assert list(study.trial(state["trial"]).features) == ["product_a_b"]
    assert json.loads(json.dumps(state)) == state


def test_an_app_wires_the_nodes_into_its_own_graph(study):
    class Own(EurekaState):
        customer: str

    graph = StateGraph(Own).add_sequence(
        [("plan", lambda state: {"plan": [PRODUCT]}), ("build", Factory()), ("reward", Critic())]
    )
    state = graph.add_edge(START, "plan").compile().invoke({"study": study.id, "customer": "c"})
    assert (state["history"][0]["kept"], state["customer"]) == (True, "c")


def test_langgraph_json_names_the_graph():
    (target,) = json.loads((ROOT / "langgraph.json").read_text())["graphs"].values()
    assert {"planner", "factory", "critic"} < set(pkgutil.resolve_name(target)().nodes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"rounds": 0}, "rounds"), ({"round": 2}, "This takes"), ({"parent": 7}, "no trial 7")],
)
def test_bad_settings_are_named(study, settings, message):
    with pytest.raises(InputError, match=message):
        run_eureka(study, **settings)


def test_the_example_finds_the_burden(capsys):
    runpy.run_path(ROOT / "examples/eureka.py")
    printed = capsys.readouterr().out
    assert 'kept as "burden_loan_payment_net_income_rent"' in printed
    assert "Better" in printed


def test_it_starts_from_the_built_in_author_as_far_as_the_pack_allows(workspace):
    study = study_of(workspace, churn(600), folds=3)
    outcome = run_eureka(study, **SHORT)
    assert "a_times_b" in outcome.trial.features
    assert outcome.trial.value >= study.write(parent=0).value
    rules = {"forbidden_columns": ["b"]}
    pack = Pack.model_validate({**load_pack().model_dump(), "constraints": rules})
    outcome = run_eureka(study, pack, parent=0, builtin=True, **SHORT)
    assert not any('"b"' in program.source for program in outcome.trial.programs.values())


def test_a_plan_that_is_sent_back_is_not_made_again(study):
    def run(answer=None):
        return run_eureka(study, approve=True, answer=answer, **SHORT)

    first = run().waiting["plan"]
    second = run({"approved": False, "feedback": "Something else."}).waiting["plan"]
    assert len(second) == 2 and not any(item in first for item in second)
    outcome = run({"approved": True})
    assert [attempt.item for attempt in outcome.history] == [PlanItem(**item) for item in second]
    assert "reads no feedback" in str(outcome)


def test_runnables_are_nodes_under_any_name_and_own_keys_survive(study):
    class Own(EurekaState):
        customer: str
        audit: Annotated[list[str], operator.add]

    planner = RunnableLambda(lambda state: state["customer"]) | (
        lambda customer: Plan(items=[{**PRODUCT, "why": customer}])
    )
    critic = RunnableLambda(Critic()) | (lambda changes: {**changes, "audit": ["rewarded"]})
    names = {"planner": "ideas", "critic": "judge"}
    graph = build_graph(planner=planner, critic=critic, state_schema=Own, names=names)
    inputs = {"study": study.id, "rounds": 2, "customer": "c", "audit": ["begun"]}
    updates = list(graph.stream(inputs, stream_mode=["updates", "values"]))
    visited = [next(iter(update)) for mode, update in updates if mode == "updates"]
    assert visited == ["ideas", "approval", "factory", "judge"] * 2
    state = updates[-1][1]
    assert (state["customer"], state["audit"]) == ("c", ["begun", "rewarded", "rewarded"])
    assert state["history"][0]["item"]["why"] == "c" and state["history"][0]["reward"]
    assert run_eureka(study, planner=RunnableLambda(lambda _: Plan(items=[PRODUCT])), **SHORT).kept
    with pytest.raises(InputError, match="a name of its own"):
        build_graph(names={"planner": "critic"})


@pytest.mark.parametrize("use_rewards", [True, False])
def test_an_earlier_studys_rewards_steer_the_first_plan(tmp_path, use_rewards):
    pack = only("product").model_copy(update={"use_rewards": use_rewards})

    def first_planned(left, right):
        workspace, frame = Workspace(tmp_path / left), churn(500, seed=1).drop(columns="id")
        earlier = study_of(
            workspace, frame.assign(y=np.sin(3 * frame[left] * frame[right])), folds=2
        )
        run_eureka(earlier, pack, rounds=1, candidates=6)
        study = study_of(workspace, two_products(), folds=3)
        return run_eureka(study, pack, candidates=1, approve=True).waiting["plan"][0]["columns"]

    plans = first_planned("a", "b"), first_planned("c", "d")
    assert plans == (["a", "b"], ["c", "d"]) if use_rewards else plans[0] == plans[1]


def test_another_study_of_the_same_table_steers_nothing(study, workspace):
    run_eureka(study, **SHORT)
    assert "earlier searches" in str(run_eureka(study, rounds=1, candidates=1))
    assert "earlier searches" not in str(run_eureka(workspace.redefine(study, time="id"), **SHORT))


def test_a_gain_that_is_not_the_features_own_keeps_nothing(workspace):
    frame = churn(600).drop(columns="id")
    frame = frame.assign(y=np.sin(3 * frame["a"] * frame["b"]), ab=frame["a"] * frame["b"])
    study = study_of(workspace, frame, folds=3, exclude=["c"])
    plan = [PRODUCT, {"template": "sum", "columns": ["a", "d"]}]
    history = run_eureka(study, planner=lambda _: {"plan": plan}, rounds=1, parent=0).history
    copy, idle = (study.rescore(attempt.trial) for attempt in history)
    baseline = study.trial(0)

    def behind(trial, gain):
        folds = [fold - gain for fold in trial.score.folds]
        return baseline.model_copy(
            update={"score": trial.score.model_copy(update={"folds": folds})}
        )

    assert copy.permutation_importance["product_a_b"] > 0.05
    assert not is_own_gain(study, copy, behind(copy, 0.05))
    for recorded in (idle, idle.model_copy(update={"diagnostics": None})):
        assert not is_own_gain(study, recorded, behind(idle, 0.05))
        assert is_own_gain(study, recorded, behind(idle, -0.05))

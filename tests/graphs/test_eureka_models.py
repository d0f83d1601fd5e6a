"""The graph with chat models, which scripts stand in for."""

import math
import re
import threading

import pytest
from langchain_core.messages import AIMessage
from scripted import ScriptedModel, claude_says, loopback_api
from support import PRODUCT, churn, feature, study_of

from sem_graphs.eureka import Pack, Plan, Planner, load_pack, run_eureka
from sem_graphs.eureka.factory import Coded
from sem_tools import AuthorError, Workspace
from sem_tools.errors import Stopped
from sem_tools.progress import Progress

TEMPLATE = {"why": "They interact.", "template": "product", "columns": ["a", "b"]}
USELESS = {"why": "Every expert swears by it.", "template": "sum", "columns": ["c", "d"]}


class Second(ScriptedModel):
    """A model of another name."""


def saying(*replies):
    waiting = iter(replies)
    return ScriptedModel(script=lambda prompt: next(waiting))


def constrained(**constraints):
    return Pack.model_validate({**load_pack().model_dump(), "constraints": constraints})


def prefers(words):
    def script(prompt):
        shown = re.findall(r"^\d\. (.*)", prompt, re.MULTILINE)
        return {"ranks": [1 if words in line else 2 for line in shown]}

    return Second(script=script)


@pytest.fixture
def study(workspace, monkeypatch, no_builtin_features):
    return study_of(workspace, churn(500), folds=2, description="Churn of a phone plan.")


def test_rules_are_coded_side_by_side_and_repaired(study, confined):
    both_asked = threading.Barrier(2, timeout=30)

    def coder(prompt):
        if "Its program failed" in prompt:
            assert "KeyError" in prompt
            return {"code": PRODUCT}
        both_asked.wait()
        return {
            "code": feature("df['A'] * df['b']" if "1. a times b" in prompt else "df['c'] ** 2")
        }

    rules = [
        {"why": "They interact.", "rule": "a times b"},
        {"why": "Curved.", "rule": "c squared"},
    ]
    planner, factory = saying({"items": rules}), Second(script=coder)
    outcome = run_eureka(study, planner=planner, factory=factory, rounds=1)
    assert [(a.features, a.kept) for a in outcome.history] == [(["ab"], True), (["f"], False)]
    assert outcome.kept[0].item.code == PRODUCT
    assert outcome.trial.ran_in != "process"
    assert study.records.usage().model_calls == 4
    for told in ("Churn of a phone plan.", "Trees split on", "ratio(a, b) = a / b", "distinct"):
        assert told in planner.prompts[0]


def test_a_persuasive_reason_admits_nothing_and_rewards_reach_the_next_plan(study):
    planner, critic = saying({"items": [USELESS, TEMPLATE]}, {"items": []}), prefers("expert")
    outcome = run_eureka(study, planner=planner, critic=critic)
    useless, useful = outcome.history
    assert (useless.reward.semantic, useless.kept) == (1, False)
    assert (useful.reward.semantic, useful.kept) == (0, True)
    assert useful.reward.total == pytest.approx(0.6 * useful.reward.metric)
    assert f"reward {useful.reward.total:.2f}, kept" in planner.prompts[1]
    assert "gain" not in critic.prompts[0]
    assert not any("own work" in note for note in outcome.notes)


def test_claude_plans_and_is_said_to_rank_its_own_work(study, monkeypatch):
    replies = [{"items": [USELESS, TEMPLATE]}, {"ranks": [1]}, {"ranks": [1, 1]}]
    with loopback_api(map(claude_says, replies)) as (address, requests):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", address)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        outcome = run_eureka(study, model="claude", rounds=1)
    assert [attempt.reward.semantic for attempt in outcome.history] == [0.5, 0.5]
    assert "ranked its own work" in str(outcome)
    assert len(requests) == 3


def test_constraints_hold_for_code_however_it_reaches_a_column(study, confined):
    sources = {
        "forbids features on 'b'": PRODUCT,
        "reads more than": feature("df['a'] * df.iloc[:, 1]"),
        "The program reads more": feature("df['a'] * df.get(chr(98), 0)"),
        "allows 2 column": feature("df.a + df.c + df.d"),
        "leave out DROP": feature("df['a'] * 2", fit="DROP = ['a']"),
    }
    items = [{"rule": f"Rule {n}", "code": code} for n, code in enumerate(sources.values())]
    fine = {"rule": "Fine", "code": feature("df['a'] * df['c']")}
    pack = constrained(forbidden_columns=["B"], max_columns=2)
    planner = saying({"items": [*items, fine]})
    *refused, allowed = run_eureka(study, pack, planner=planner, rounds=1, candidates=6).history
    assert all(cause in attempt.error for cause, attempt in zip(sources, refused, strict=True))
    assert [trial.id for trial in study.trials()] == [0, allowed.trial]


def test_the_factorys_model_works_from_buckets_when_no_model_plans(study, confined):
    factory = saying({"why": "They interact.", "rule": "a times b", "code": PRODUCT})
    outcome = run_eureka(
        study, constrained(allowed_templates=[]), factory=factory, rounds=1, candidates=2
    )
    assert [(a.item.why, a.item.rule) for a in outcome.kept] == [("They interact.", "a times b")]
    assert 'number: "a" "b" "c"' in factory.prompts[0]


def test_an_agents_answer_survives_a_stop_and_any_kind_of_column_is_rewarded(study, confined):
    code = """
import pandas as pd
FEATURES = dict.fromkeys(["flag", "level", "blank", "when"], "A reason.")
def transform(df):
    return pd.DataFrame({"flag": df["a"] > 0, "level": df["city"] + "!", "blank": float("nan"),
                         "when": pd.to_datetime(df["id"], unit="D")})
"""
    progress = Progress(lambda message: "scoring 1" in message and progress.cancel.set())
    roles = {"planner": saying({"items": [{"rule": "Oddities"}]}), "factory": "agent", "rounds": 1}
    assert "Oddities" in run_eureka(study, **roles).waiting["question"]
    with pytest.raises(Stopped):
        run_eureka(study, answer={"items": [{"code": code}]}, progress=progress, **roles)
    (attempt,) = run_eureka(study, **roles).history
    assert all(map(math.isfinite, attempt.indicators.model_dump().values()))


def test_a_broken_reply_is_never_data_and_nothing_is_paid_for_twice(study):
    junk = AIMessage("No.")
    planner = saying({"items": [USELESS, TEMPLATE]}, junk, junk, junk, {"items": [USELESS]})
    models = {"planner": planner, "critic": Second(script=lambda prompt: junk), "rounds": 2}
    with pytest.raises(AuthorError, match="planner gave no usable reply"):
        run_eureka(study, **models)
    outcome = run_eureka(study, **models)
    assert [attempt.error for attempt in outcome.history] == [
        None,
        None,
        "It has been tried already.",
    ]
    assert outcome.history[0].reward.semantic is None
    assert "Round 1 has the metric reward alone" in str(outcome)
    assert len(planner.prompts) == 5


@pytest.mark.parametrize("format", [1, 2])
def test_a_trained_planner_gets_the_compact_prompt_of_its_format(study, tmp_path, format):
    class Trained(ScriptedModel):
        model: str = str(tmp_path)

    assert not Planner(Trained(script=None)).compact
    (tmp_path / "sem_tools_planner.json").write_text(f'{{"format_version": {format}}}')
    replies = iter([TEMPLATE, AIMessage("{"), TEMPLATE, USELESS])
    planner = Trained(script=lambda prompt: next(replies))
    outcome = run_eureka(study, planner=planner, rounds=1, candidates=2)
    assert [attempt.kept for attempt in outcome.history] == [True, False]
    assert len(set(planner.prompts)) == 4
    assert max(map(len, planner.prompts)) < (400 if format == 1 else 900)
    assert ("Trees split on" in planner.prompts[0]) == (format == 2)


def test_schema_only_prompts_hold_no_cell(confined):
    study = study_of(Workspace(schema_only=True), churn(300), folds=2)
    leaking = feature("df['city'].astype(float)")
    plans = iter([{"items": [{"rule": "City as a number", "code": leaking}]}, {"items": []}])
    model = ScriptedModel(script=lambda p: {"code": leaking} if "mend it" in p else next(plans))
    outcome = run_eureka(study, model=model)
    assert outcome.history[0].error
    assert len(model.prompts) >= 3
    assert not re.search("Oslo|Lima|Pune", "".join([*model.prompts, repr(outcome.history)]))


def test_feedback_reaches_the_planner_and_holds_in_later_rounds(study):
    planner = saying({"items": [USELESS]}, {"items": [TEMPLATE]}, {"items": []})

    def run(answer=None):
        return run_eureka(study, planner=planner, approve=True, answer=answer)

    run()
    assert run({"approved": False, "feedback": "No sums."}).waiting["plan"] == [TEMPLATE]
    outcome = run({"approved": True})
    assert (outcome.waiting, [a.features for a in outcome.history]) == (None, [["product_a_b"]])
    assert ['"No sums." It had "sum(c, d)"' in p for p in planner.prompts] == [False, True, True]


def test_a_model_is_told_of_an_earlier_studys_rewards_unless_the_pack_uses_none(study, workspace):
    earlier = study_of(workspace, churn(400, seed=1), folds=2)
    run_eureka(earlier, planner=saying({"items": [USELESS, TEMPLATE]}), rounds=1)
    planner = saying({"items": []})
    run_eureka(study, planner=planner)
    assert re.search(r'search: "product\(a, b\)" 0\.[5-9]\d, "sum\(c, d\)"', planner.prompts[0])
    planner = saying({"items": [USELESS, TEMPLATE]}, {"items": []})
    run_eureka(study, load_pack().model_copy(update={"use_rewards": False}), planner=planner)
    assert "reward" not in "".join(planner.prompts)


def test_no_schema_asks_for_a_chain_of_thought():
    assert "thought" not in str([shape.model_json_schema() for shape in (Coded, Plan)])

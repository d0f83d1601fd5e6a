"""What training learns from, and what it refuses. No test here loads a planner."""

import json
import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.language_models import FakeListChatModel
from support import QUICK, churn

from sem_graphs.eureka.compact import WINDOW, read_item
from sem_graphs.eureka.packs import load_pack
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.eureka.rewards import FAILED
from sem_graphs.training import CrossEncoderRanker, train_grpo, train_sft
from sem_graphs.training.environments import RewardEnvironment
from sem_graphs.training.examples import SFTExample, best_examples
from sem_graphs.training.folder import RECORD, TrainingRun, locked, write_run
from sem_graphs.training.own_plans import own_plans
from sem_graphs.training.rankers import rankers
from sem_graphs.training.reward import JointReward
from sem_graphs.training.stages import _prepared, _run
from sem_tools import AuthorError, InputError, Problem, Workspace

USEFUL = PlanItem(why="They interact.", template="product", columns=["a", "b"])
USELESS = PlanItem(why="They add up.", template="sum", columns=["c", "d"])
END = 0


def environment_on(frame, workspace, **problem):
    settings = {"target": "y", "estimator_params": QUICK, "folds": 2, **problem}
    study = workspace.define(Problem(table=workspace.load(frame).id, **settings))
    return RewardEnvironment(study, load_pack())


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    frame = churn(400)
    extra = {f"noise {n}": np.random.default_rng(n).integers(5, size=400) for n in range(6)}
    return environment_on(frame.assign(**extra), Workspace(tmp_path_factory.mktemp("home")))


@pytest.fixture
def trainable():
    pytest.importorskip("trl")


def rewards_of(replies, environment, ranker, size, cut_off=()):
    logged = {}
    rewards = JointReward([environment], rankers(ranker), size, [END])(
        [[{"role": "assistant", "content": reply}] for reply in replies],
        [[7, 7 if place in cut_off else END] for place in range(len(replies))],
        environment_id=[0] * len(replies),
        seed=[place // size for place in range(len(replies))],
        log_metric=logged.__setitem__,
    )
    return rewards, logged


class Prefers:
    def __init__(self, word):
        self.word, self.shown = word, []

    def rank(self, context, candidates):
        self.shown += candidates
        return [float(self.word not in text) for text in candidates]


@given(st.integers(0, 10_000))
def test_an_example_shows_the_plans_columns_among_others(environment, seed):
    (_, user), reply = SFTExample(environment, USEFUL).sample(random.Random(seed))
    shown = [line.partition(":")[0] for line in user["content"].splitlines()[1:-1]]
    assert len(shown) == WINDOW
    assert set(read_item(reply).columns) <= set(shown)


@given(st.integers(0, 10_000))
def test_a_respelled_plan_matches_its_prompt(environment, seed):
    item = PlanItem(
        why="noise 1 per unit of noise 2", template="ratio", columns=["noise 1", "noise 2"]
    )
    (_, user), reply = SFTExample(environment, item).sample(random.Random(seed), respell=1)
    one, other = read_item(reply).columns
    assert re.fullmatch("noise[ _-]?1", one, re.IGNORECASE)
    assert read_item(reply).why == f"{one} per unit of {other}"
    assert all(f"\n{name}: number" in user["content"] for name in (one, other))


def test_respelling_gives_a_name_many_forms(environment):
    example = SFTExample(environment, PlanItem(template="frequency", columns=["noise 1"]))
    assert len({example.sample(random.Random(n), respell=1)[1] for n in range(40)}) > 6


def test_a_columns_place_in_the_prompt_gives_no_hint(environment):
    prompts = [SFTExample(environment, USEFUL).sample(random.Random(n))[0][1] for n in range(60)]
    lines = [[line[:2] for line in prompt["content"].splitlines()] for prompt in prompts]
    assert {shown.index("a:") for shown in lines} == set(range(1, WINDOW + 1))


def test_past_plans_that_the_prompt_cannot_justify_are_passed_over(environment):
    on_a_feature = PlanItem(template="ratio", columns=["a", "product_a_b"])
    on_numbers = PlanItem(template="cross", columns=["noise 0", "noise 1"])
    items = [on_a_feature, on_numbers, USEFUL, USEFUL, USELESS]
    assert [example.item for example in best_examples(environment, items, 9)] == [USEFUL, USELESS]
    assert [example.item for example in best_examples(environment, items, 1)] == [USEFUL]


def test_a_plan_that_does_not_run_gets_the_lowest_reward_and_no_ranking(environment):
    broken = [
        "I suggest a ratio.",
        PlanItem(template="ratio", columns=["a", "elsewhere"]).terse(),
        PlanItem(template="ratio", columns=["a", "y"]).terse(),
        PlanItem(template="ratio", columns=["a", "city"]).terse(),
        PlanItem(rule="Anything.", code="raise SystemExit").terse(),
        USEFUL.terse(),
    ]
    ranker = Prefers("add up")
    replies = [*broken, USEFUL.terse(), USELESS.terse()]
    rewards, logged = rewards_of(replies, environment, ranker, size=8, cut_off=[5])
    assert rewards[:6] == [FAILED] * 6
    assert min(rewards[6:]) > FAILED
    assert len(ranker.shown) == 2
    assert logged["ran"] == 0.25


def test_each_group_mixes_its_own_metric_and_semantic_rewards(environment):
    replies = [USEFUL.terse(), USELESS.terse(), USELESS.terse(), USEFUL.terse()]
    metric, _ = rewards_of(replies, environment, "none", size=2)
    joint, _ = rewards_of(replies, environment, Prefers("add up"), size=2)
    assert metric[0] == metric[3] > metric[1] == metric[2]
    assert joint == pytest.approx(0.6 * np.array(metric) + 0.4 * np.array([0, 1, 1, 0]))


def test_a_chat_model_ranks_and_its_failure_is_never_a_reward(workspace):
    environment, pair = environment_on(churn(300), workspace), [USEFUL.terse(), USELESS.terse()]
    rambling = FakeListChatModel(responses=["Both are fine."])
    assert rewards_of(pair, environment, rambling, size=2)[0] == [None, None]
    with pytest.raises(AuthorError, match="5 groups in a row"):
        rewards_of(pair * 5, environment, rambling, size=2)
    at_last = FakeListChatModel(responses=["Both are fine.", '{"ranks": [1, 1]}'])
    metric = np.array(rewards_of(pair, environment, None, size=2)[0])
    assert rewards_of(pair, environment, at_last, size=2)[0] == pytest.approx(0.6 * metric + 0.2)


def test_a_plan_is_scored_once_whatever_its_reason(environment, monkeypatch):
    first = environment.mark(USEFUL.terse())
    monkeypatch.setattr("sem_graphs.training.environments.measure", None)
    again = PlanItem(why="Other words.", template="product", columns=["B", "a"])
    assert (
        RewardEnvironment(environment.study, load_pack()).mark(again.terse()).indicators
        == first.indicators
    )


def test_sealed_rows_move_no_prompt_and_no_reward(workspace):
    frame = churn(400)
    one = environment_on(frame, workspace)
    frame.loc[one.study.sealed, ["a", "b", "c"]] = 99.0
    other = environment_on(frame, workspace)
    assert other.study.id != one.study.id
    assert other.profile == one.profile
    assert other.mark(USEFUL.terse()) == one.mark(USEFUL.terse())
    assert (one.study.seals.opened() == ~one.study.sealed).all()
    with pytest.raises(InputError, match="searched every row"):
        environment_on(frame, workspace, judged_by="outer_folds")


def test_the_cross_encoder_prefers_the_relevant_reason(trainable):
    ranker = CrossEncoderRanker("cross-encoder/ms-marco-MiniLM-L6-v2")
    reasons = ["The moon is round.", "High debt for their income makes borrowers default on loans."]
    off_topic, relevant = ranker.rank("Features to predict loan default.", reasons)
    assert relevant < off_topic


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("layout", ["{0}\r\n\r\n{0}\r\n", "[\n{0},\n{0}\n]"])
def test_plans_are_read_however_the_file_is_saved(layout, encoding, tmp_path, workspace):
    churn(100).to_csv(tmp_path / "churn.csv", index=False, sep=";")
    plan = json.dumps({"table": "churn.csv", "target": "Y", "items": [USEFUL.model_dump()]})
    (tmp_path / "plans").write_text(layout.format(plan), encoding=encoding)
    found = own_plans(tmp_path / "plans", workspace)
    assert [(study.problem.target, items) for study, items in found] == [("y", [USEFUL])] * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"items": []}, "Plan 1: write it as"),
        ({"items": ["a times b"]}, "Plan 1"),
        ({"items": [{"template": "ratio", "columns": ["a", "z"]}]}, r"ratio\(a, z\).*unusable"),
        ({"items": [{"template": "cube", "columns": ["a"]}]}, "no template 'cube'"),
        ({"target": None}, "no target"),
        ({"tagret": "y"}, "tagret"),
        ({"table": "absent.csv"}, "absent.csv"),
        ({"table": 3}, "Plan 1"),
    ],
)
def test_a_faulty_plan_is_named_and_nothing_is_written(change, message, tmp_path, trainable):
    plan = {"table": churn(100), "target": "y", "items": [USEFUL.model_dump()], **change}
    with pytest.raises(InputError, match=message):
        train_sft(tmp_path / "out", plans=[plan])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("notes.txt", "mine", "not empty"),
        ("adapter_config.json", "{}", "not empty"),
        (RECORD, "[]", "damaged"),
        (RECORD, '{"format_version": 3}', "newer format 3"),
    ],
)
def test_a_folder_with_other_contents_is_left_alone(name, text, message, tmp_path, trainable):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        train_sft(tmp_path)
    with pytest.raises(InputError, match="is a file"):
        train_grpo(tmp_path / name / "below", model="any")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, text)]


@pytest.mark.parametrize("resumed", [False, True])
def test_a_planner_of_the_first_format_keeps_its_prompt_in_training(
    resumed, workspace, tmp_path, trainable
):
    study = environment_on(churn(200), workspace, column_notes={"a": "Calls"}).study
    old = load_pack().model_copy(update={"format_version": 1, "description": "As it was."})
    record = {"stage": "sft", "settings": {}, "packs": {study.id: old}, "inputs": ""}
    (folder := tmp_path / "old").mkdir()
    write_run(folder, TrainingRun(format_version=1, finished=not resumed, **record))

    def practised(out, model, pack):
        (found,) = _prepared(out, model, pack, workspace, None)[2].environments([study])
        return (
            found,
            _run("grpo", {}, [found], []).format_version,
            str(found.prompt(found.window(0))),
        )

    arguments = (folder, "any", "general") if resumed else (tmp_path / "more", folder, None)
    found, version, prompt = practised(*arguments)
    assert (found.pack, version, "Trees split" in prompt, "Calls" in prompt) == (
        old,
        1,
        False,
        False,
    )
    _, version, prompt = practised(tmp_path / "new", "any", None)
    assert (version, "Trees split" in prompt, "Calls" in prompt) == (2, True, True)


def test_two_runs_cannot_share_a_folder(tmp_path):
    with locked(tmp_path), pytest.raises(InputError, match="Another process"), locked(tmp_path):
        pass


def test_with_nothing_to_learn_from_the_next_step_is_named(tmp_path, trainable):
    with pytest.raises(InputError, match="run `sem-tools eureka`"):
        train_sft(tmp_path / "out")
    with pytest.raises(InputError, match="no study to practise on"):
        train_grpo(tmp_path / "out", model="any")
    with pytest.raises(InputError, match="cross-encoder:NAME"):
        train_grpo(tmp_path / "out", model="any", ranker="bert")
    with pytest.raises(InputError, match="group_size"):
        train_grpo(tmp_path / "out", model="any", group_size=1)

"""Real SFT and GRPO steps, on a tiny random network with a tokenizer that is built here."""

import json
import threading

import pytest
from support import QUICK, churn

from sem_cli import main
from sem_graphs.eureka import load_pack, run_eureka
from sem_graphs.eureka.compact import SYSTEM, read_item, suffixes_for
from sem_graphs.eureka.compiling import checked
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.training import train_grpo, train_sft
from sem_graphs.training.environments import RewardEnvironment
from sem_graphs.training.examples import SFTExample, samples_of
from sem_tools import InputError, Problem, Workspace
from sem_tools.authors.models import chat_model
from sem_tools.authors.suffixes import SuffixLogitsProcessor
from sem_tools.errors import Stopped
from sem_tools.progress import Progress

torch = pytest.importorskip("torch")
pytest.importorskip("trl")
pytestmark = pytest.mark.usefixtures("no_builtin_features")

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NO_LOSS = -100
TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)
USEFUL = PlanItem(why="They interact.", template="product", columns=["a", "b"])
USELESS = PlanItem(why="They add up.", template="sum", columns=["c", "d"])
SFT = {"windows": 60, "respell": 0, "batch": 2, "learning_rate": 0.01, "reply_tokens": 8}
GRPO = {"batches": 4, "groups": 2, "learning_rate": 0.0005, "ranker": None, "reply_tokens": 8}


def tiny_model(folder):
    """Each plan is three tokens, so that a few steps teach it."""
    from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    marks = ["<end>", "<unknown>", "<system>", "<user>", "<assistant>"]
    words = [*marks, *"abcd", "city", "number", "category"]
    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unknown>"))
    # The heuristics would be 200 unknown words, which one layer cannot see past.
    core.normalizer = normalizers.Replace(Regex(SYSTEM + r"[\s\S]*"), SYSTEM)
    core.pre_tokenizer, core.decoder = pre_tokenizers.Whitespace(), decoders.Fuse()
    core.add_special_tokens(marks)
    core.add_tokens(
        [p for item in (USEFUL, USELESS) for p in item.terse().partition('"template"')[::2]]
    )
    core.add_tokens(['"template"'])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<end>", pad_token="<end>", chat_template=TEMPLATE
    )
    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
    config = LlamaConfig(
        vocab_size=len(tokenizer), num_hidden_layers=1, bos_token_id=None, eos_token_id=0, **shape
    )
    network = LlamaForCausalLM(config)
    torch.nn.init.normal_(network.lm_head.weight, std=0.3)  # An adapter cannot sharpen the head.
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def quick_study(workspace):
    table = workspace.load(churn(400).drop(columns="id"))
    model = {"estimator": "lightgbm", "estimator_params": QUICK}
    return workspace.define(Problem(table=table.id, target="y", folds=2, **model))


def plans_for(study):
    return [{"study": study.id, "items": [USEFUL.model_dump(), USELESS.model_dump()]}]


def chance_of(planner, study, item):
    """The probability that the planner, loaded as the graph loads it, begins with this plan."""
    from sem_tools.authors.local import load_local

    tokenizer, network = load_local(str(planner.folder))
    environment = RewardEnvironment(study, load_pack())
    prompt = tokenizer.apply_chat_template(
        environment.prompt(environment.window(1)), add_generation_prompt=True, return_tensors="pt"
    )
    first = tokenizer.encode(item.terse(), add_special_tokens=False)[0]
    with torch.no_grad():
        return network(**prompt.to(network.device)).logits[0, -1].softmax(-1)[first].item()


def weights(planner):
    from safetensors.torch import load_file

    return load_file(planner.folder / "adapter_model.safetensors")


def stopping_at(step):
    cancel = threading.Event()
    return Progress(lambda message: message.startswith(f"Step {step} ") and cancel.set(), cancel)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="module")
def study(home):
    return quick_study(home)


@pytest.fixture(scope="module")
def taught(base, home, study, tmp_path_factory):
    out = tmp_path_factory.mktemp("sft")
    return train_sft(out, model=base, plans=plans_for(study), workspace=home, **SFT)


@pytest.fixture(scope="module")
def rewarded(taught, home, tmp_path_factory):
    return train_grpo(tmp_path_factory.mktemp("grpo"), model=taught, workspace=home, **GRPO)


def test_sft_teaches_both_plans_and_grpo_favours_the_one_that_scores(taught, rewarded, study):
    before = chance_of(taught, study, USEFUL)
    assert 0.25 < before < 0.75
    assert before + chance_of(taught, study, USELESS) > 0.9
    assert chance_of(rewarded, study, USEFUL) > before + 0.15
    assert [row["step"] for row in rewarded.run.log] == [1, 2, 3, 4]
    assert rewarded.run.log[0]["ran"] > 0.5
    assert len(study.trials()) == 1


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="No CUDA device")
def test_both_stages_train_resume_and_load_on_a_gpu(taught, home, study, tmp_path):
    with pytest.raises(Stopped):
        train_grpo(tmp_path, model=taught, workspace=home, progress=stopping_at(2), **GRPO)
    rewarded = train_grpo(tmp_path, model=taught, workspace=home, **GRPO)
    assert taught.run.device == rewarded.run.device == "cuda, bf16"
    assert taught.run.log[-1]["loss"] < taught.run.log[0]["loss"] / 4
    assert [row["step"] for row in rewarded.run.log] == [1, 2, 3, 4]
    assert chance_of(rewarded, study, USEFUL) > chance_of(taught, study, USEFUL)
    environment = RewardEnvironment(study, load_pack())
    reply = chat_model(rewarded.name, temperature=0).invoke(
        environment.prompt(environment.window(0))
    )
    assert environment.mark(reply.text).item == USEFUL


@pytest.mark.parametrize("stage", ["sft", "grpo"])
def test_a_stopped_run_resumes_to_the_same_weights(
    stage, base, taught, rewarded, home, study, tmp_path
):
    train, whole, call = {
        "sft": (train_sft, taught, {"model": base, "plans": plans_for(study), **SFT}),
        "grpo": (train_grpo, rewarded, {"model": taught, **GRPO}),
    }[stage]
    with pytest.raises(Stopped):
        train(tmp_path, workspace=home, progress=stopping_at(2), **call)
    with pytest.raises(InputError, match="unfinished"):
        train_grpo(tmp_path.with_suffix(".next"), model=tmp_path, workspace=home)
    with pytest.raises(InputError, match="made with seed = 0"):
        train(tmp_path, workspace=home, **call, seed=1)
    cut_short = tmp_path / "checkpoints/checkpoint-3"
    cut_short.mkdir()
    (cut_short / "trainer_state.json").write_text('{"global_st')
    said = []
    resumed = train(tmp_path, workspace=home, progress=said.append, **call)
    assert next(line for line in said if line.startswith("Step")).startswith("Step 3 ")
    torch.testing.assert_close(weights(resumed), weights(whole), atol=1e-4, rtol=0)
    assert len(resumed.run.log) == len(whole.run.log)
    assert not (tmp_path / "checkpoints").exists()
    written = (tmp_path / "adapter_model.safetensors").stat().st_mtime_ns
    assert train(tmp_path, workspace=home, **call) == resumed
    assert (tmp_path / "adapter_model.safetensors").stat().st_mtime_ns == written


def test_the_trainer_gets_the_papers_settings_by_default(base, study, tmp_path):
    from sem_graphs.training.grpo import grpo_trainer
    from sem_graphs.training.settings import GrpoSettings
    from sem_tools.authors.local import load_local

    environments, settings = [RewardEnvironment(study, load_pack())], GrpoSettings(batches=1)
    args = grpo_trainer(
        environments, lambda _: None, settings, tmp_path, *load_local(str(base))
    ).args
    assert (args.num_generations, args.learning_rate, args.epsilon) == (5, 2e-5, 0.2)
    assert args.per_device_train_batch_size * args.gradient_accumulation_steps == 5 * 64
    assert args.loss_type == "grpo"


def test_a_run_that_never_started_can_be_mended_in_place(taught, home, tmp_path):
    call = {"model": taught, "workspace": home, "batches": 2, "groups": 2, "reply_tokens": 8}
    with pytest.raises(InputError, match="name a reranker"):
        train_grpo(tmp_path, ranker=f"cross-encoder:{taught.run.settings['model']}", **call)
    log = train_grpo(tmp_path, updates=2, **call).run.log
    assert [row.get("unranked") for row in log] == [0, None, 0, None]


def test_the_graph_asks_the_planner_in_the_very_tokens_of_its_training(
    base, rewarded, workspace, monkeypatch, tmp_path
):
    from transformers import LlamaForCausalLM

    from sem_graphs.training.settings import SftSettings
    from sem_graphs.training.sft import sft_trainer
    from sem_tools.authors.local import load_local

    asked, generate = [], LlamaForCausalLM.generate

    def spy(network, **inputs):
        asked.append(inputs["input_ids"][0].tolist())
        return generate(network, **inputs)

    monkeypatch.setattr(LlamaForCausalLM, "generate", spy)
    torch.manual_seed(0)
    study = quick_study(workspace)
    outcome = run_eureka(study, planner=rewarded.name, rounds=1, candidates=2)
    assert [attempt.item for attempt in outcome.kept] == [USEFUL]

    environment = RewardEnvironment(study, load_pack())
    system, user = first = environment.prompt(environment.window(0))
    assert f"{system['content']}\n\n{user['content']}" in study.records.prompts()
    taught = samples_of([SFTExample(environment, USEFUL)], windows=400, seed=0)
    examples = [example for example in taught if example[0] == first][:1]
    [row] = sft_trainer(examples, SftSettings(), tmp_path, *load_local(str(base))).train_dataset
    pairs = zip(row["input_ids"], row["labels"], strict=True)
    assert [token for token, label in pairs if label == NO_LOSS] == asked[0]


def test_sft_learns_the_plans_that_gained_in_past_studies(base, workspace, tmp_path):
    study = quick_study(workspace)
    run_eureka(study, planner=lambda _: {"plan": plans_for(study)[0]["items"]}, rounds=1)
    workspace.define(study.problem.model_copy(update={"seed": 1}))  # Never searched.
    planner = train_sft(tmp_path / "out", model=base, **{**SFT, "windows": 30})
    assert list(planner.run.packs) == [study.id]
    assert chance_of(planner, study, USEFUL) > 0.9


def test_a_plan_too_long_to_be_written_is_refused(base, study, home, tmp_path):
    plans = [{"study": study.id, "items": [{**USEFUL.model_dump(), "why": "a " * 300}]}]
    with pytest.raises(InputError, match="raise reply_tokens"):
        train_sft(tmp_path, model=base, plans=plans, workspace=home)


def test_the_commands_take_real_steps_on_smollm2(tmp_path, capsys):
    churn(200)[["a", "b", "y"]].to_csv(tmp_path / "churn.csv", index=False)
    plan = {"table": "churn.csv", "target": "y", "items": [USEFUL.model_dump()]}
    (tmp_path / "plans.jsonl").write_text(json.dumps(plan))
    first, second = tmp_path / "first", tmp_path / "second"
    sft = f"train sft --model {SMOL} --plans {tmp_path}/plans.jsonl --windows 3 --batch 1"
    assert main([*sft.split(), "--out", str(first)]) == 0
    grpo = "train grpo --batches 1 --groups 1 --group-size 2 --reply-tokens 8"
    assert main([*grpo.split(), "--model", str(first), "--out", str(second)]) == 0
    assert f"--planner local:{second}" in capsys.readouterr().out
    runs = [json.loads((f / "sem_tools_planner.json").read_text()) for f in (first, second)]
    assert runs[0]["log"][-1]["loss"] < runs[0]["log"][0]["loss"]
    assert runs[1]["format_version"] == 2
    assert runs[1]["log"][0]["ran"] == 0  # No plan fits in eight tokens.
    adapter = json.loads((second / "adapter_config.json").read_text())
    assert adapter["base_model_name_or_path"] == SMOL


def test_whatever_a_local_planner_prefers_it_can_only_end_with_a_plan_that_fits(study):
    from transformers import AutoTokenizer

    tokenizer, environment = (
        AutoTokenizer.from_pretrained(SMOL),
        RewardEnvironment(study, load_pack()),
    )
    suffixes = suffixes_for(environment.window(0), environment.pack)
    torch.manual_seed(0)
    plans = set()
    for _ in range(10):
        held, written = (
            SuffixLogitsProcessor([suffixes], tokenizer),
            tokenizer.encode('{"why":"So.","template":"'),
        )
        while written[-1] != tokenizer.eos_token_id:
            scores = held(torch.tensor([written]), torch.rand(1, len(tokenizer)))
            written.append(int(scores.argmax()))
        item = read_item(tokenizer.decode(written[:-1]))
        plans.add(checked(item, environment.pack, environment.profile).key)
    assert len(plans) > 5

"""`local:` models, on a tiny random network that is built here."""

import copy
import pickle
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support import churn, study_of

from sem_tools import AuthorError, InputError
from sem_tools.authors.chat import Source
from sem_tools.authors.conversation import BrokenReply, consult
from sem_tools.authors.models import chat_model

WORDS = ["<end>", "<unknown>", "system", "user", "assistant", *"abcdefghijklmnop"]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }} {{ m.content }} <end> {% endfor %}"
    "{% if add_generation_prompt %}assistant{% endif %}"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers

    folder = tmp_path_factory.mktemp("tiny")
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unknown>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<end>", chat_template=TEMPLATE
    ).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    network = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(
            vocab_size=len(WORDS),
            num_hidden_layers=1,
            max_position_embeddings=64,
            eos_token_id=0,
            **sizes,
        )
    )
    network.lm_head.weight.data[0] = 0  # So that a greedy reply never ends.
    network.save_pretrained(folder)
    return folder


def greedy(folder):
    return chat_model(f"local:{folder}", temperature=0, max_tokens=6)


def test_it_uses_the_chat_template_and_counts_tokens(folder):
    reply = greedy(folder).invoke([("system", "a b"), ("user", "c")])
    assert reply.usage_metadata == {"input_tokens": 8, "output_tokens": 6, "total_tokens": 14}
    assert reply.response_metadata["finish_reason"] == "length"
    assert len(reply.text.split()) == 6


def test_a_reply_that_ends_is_not_cut_off(folder):
    import torch

    torch.manual_seed(0)
    replies = [chat_model(f"local:{folder}", temperature=5).invoke("a") for _ in range(3)]
    assert "stop" in {reply.response_metadata["finish_reason"] for reply in replies}
    assert not any("<end>" in reply.text for reply in replies)


def test_threads_and_copies_get_the_same_replies(folder):
    model, prompts = greedy(folder), list("abcdefgh")
    with ThreadPoolExecutor(8) as pool:
        together = [reply.text for reply in pool.map(model.invoke, prompts)]
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert [twin.invoke(prompt).text for prompt in prompts] == together


def test_a_folder_may_be_an_adapter(folder, tmp_path):
    peft = pytest.importorskip("peft")
    from transformers import AutoModelForCausalLM

    lora = peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False, lora_alpha=4000)
    peft.get_peft_model(AutoModelForCausalLM.from_pretrained(folder), lora).save_pretrained(
        tmp_path
    )
    assert greedy(tmp_path).invoke("a b").text != greedy(folder).invoke("a b").text
    (tmp_path / "generation_config.json").write_text('{"max_new_tokens": 3}')
    reply = chat_model(f"local:{tmp_path}", temperature=0).invoke("a b")
    assert reply.usage_metadata["output_tokens"] == 3


def test_a_cut_off_reply_and_a_long_prompt_are_errors(folder, workspace):
    records = study_of(workspace, churn(300)).records
    with pytest.raises(BrokenReply, match="cut off"):
        consult(greedy(folder), records, "a b", "c", Source, show_schema=False)
    assert records.usage().input_tokens == 8
    with pytest.raises(AuthorError, match="takes 64"):
        consult(greedy(folder), records, "a " * 70, "c", Source)


def test_a_folders_own_code_is_never_run(folder, tmp_path):
    for file in folder.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModelForCausalLM": "own.M"}}'
    )
    with pytest.raises(InputError, match="could not be loaded"):
        greedy(tmp_path).invoke("a")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["gpt", "local:", "openai:"])
def test_an_unknown_name_lists_the_forms(name):
    with pytest.raises(InputError, match="local:NAME_OR_FOLDER"):
        chat_model(name)


def test_the_extras_ask_for_a_torch_that_can_check_for_an_accelerator():
    """`current_accelerator(check_available=)` came in torch 2.7."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for extra in ("models", "train"):
        needs = map(Requirement, project["optional-dependencies"][extra])
        assert "2.6.0" not in next(need for need in needs if need.name == "torch").specifier

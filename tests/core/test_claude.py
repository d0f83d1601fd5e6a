"""Claude as author, through the real SDK against a loopback server with a dummy key."""

import re
import runpy
import socket
import sys
from pathlib import Path

import pytest
from langchain_anthropic import ChatAnthropic
from scripted import claude_says, loopback_api, openai_says
from support import PRODUCT, churn, feature, study_of

from sem_tools import AuthorError, Workspace
from sem_tools.authors import models
from sem_tools.progress import Progress
from sem_tools.tools import Call, all_tools

pytestmark = pytest.mark.usefixtures("confined")

GENERATE = next(tool for tool in all_tools() if tool.name == "sem_gen_features")


def generate(monkeypatch, replies, model="claude"):
    with loopback_api(replies) as (address, requests):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", address)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        workspace = Workspace(model=model)
        study = study_of(workspace, churn(300))
        return GENERATE.run(Call(workspace, Progress()), {"study": study.id}), requests, study


def test_claude_backs_off_writes_and_repairs(monkeypatch):
    busy = 529, {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
    replies = [
        busy,
        claude_says({"source": feature("df['nope']")}),
        claude_says({"source": PRODUCT}),
    ]
    reply, requests, study = generate(monkeypatch, replies)
    assert reply["trials"][0]["gain"] > 0
    _, first, repair = requests
    assert re.search("KeyError.*'nope'", repair["messages"][0]["content"])
    assert first["system"] == repair["system"]
    assert first["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert first["output_config"]["format"]["type"] == "json_schema"
    assert not {"temperature", "tool_choice"} & set(first)
    assert dict(study.records.usage()) == {
        "model_calls": 2,
        "input_tokens": 200,
        "output_tokens": 20,
    }


def test_it_gives_up_after_five_attempts(monkeypatch):
    with pytest.raises(AuthorError, match=r"after 5 attempts.*refusal"):
        generate(monkeypatch, [claude_says({"source": PRODUCT}, "refusal")] * 5)


def test_a_policy_refusal_is_named_and_not_sent_again(monkeypatch):
    refusal = claude_says([], "refusal")
    refusal[1]["stop_details"] = {"type": "refusal", "category": "bio", "explanation": "Why."}
    replies = iter([refusal] * 2)
    with pytest.raises(AuthorError, match=r"category bio.*another model. Why"):
        generate(monkeypatch, replies)
    assert len(list(replies)) == 1


@pytest.mark.parametrize("own_client", [False, True])
def test_a_stalled_reply_ends(monkeypatch, own_client):
    monkeypatch.setattr(models, "REPLY_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        settings = {"base_url": address, "api_key": "dummy", "max_retries": 0, "max_tokens": 5}
        model = models.chat_model("claude", **settings)
        if own_client:
            model = ChatAnthropic(model=models.DEFAULT_CLAUDE, **settings)
        with pytest.raises(AuthorError, match="timed out"):
            generate(monkeypatch, [], model)


def test_a_rejected_key_is_reported_at_once(monkeypatch):
    denied = 401, {"type": "error", "error": {"type": "authentication_error", "message": "Bad key"}}
    with pytest.raises(AuthorError, match="Bad key"):
        generate(monkeypatch, [denied])


def test_a_key_alone_sends_nothing(monkeypatch):
    reply, requests, _ = generate(monkeypatch, [], model=None)
    assert "# Task" in reply["brief"]
    assert requests == []


@pytest.mark.parametrize("reason", ["max_tokens", "schema_enforcement_failed", "refusal"])
def test_an_unfinished_reply_is_paid_for_and_never_used(monkeypatch, reason):
    unfinished = claude_says({"source": feature("df['c']", name="half")}, reason)
    cached = claude_says({"source": PRODUCT})
    cached[1]["usage"] |= {"cache_read_input_tokens": 2000, "cache_creation_input_tokens": 30}
    _, (first, again), study = generate(monkeypatch, [unfinished, cached])
    assert [list(trial.features) for trial in study.trials()] == [[], ["ab"]]
    assert "asked before" in str(again["messages"])
    assert first["system"] == again["system"]
    assert study.records.usage().input_tokens == 2230


def test_backing_off_ends(monkeypatch):
    limited = 429, {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down"}}
    replies = iter([limited] * 6)
    with pytest.raises(AuthorError, match="Slow down"):
        generate(monkeypatch, replies)
    assert len(list(replies)) == 1


@pytest.mark.parametrize(
    ("model", "says", "variable"),
    [("claude", claude_says, "ANTHROPIC"), ("openai:small", openai_says, "OPENAI")],
)
def test_the_example_asks_once_and_then_replays(monkeypatch, capsys, model, says, variable):
    pytest.importorskip(f"langchain_{variable.lower()}")
    monkeypatch.setattr(sys, "argv", ["example", model])
    source = feature("df['bmi'] * df['s5']", name="burden")
    with loopback_api([says({"source": source})]) as (address, requests):
        monkeypatch.setenv(f"{variable}_BASE_URL", address)
        monkeypatch.setenv(f"{variable}_API_KEY", "dummy")
        for _ in range(2):
            runpy.run_path(Path(__file__).parents[2] / "examples/model_as_author.py")
            assert source in capsys.readouterr().out
    assert len(requests) == 1
    assert "metabolic syndrome" in str(requests[0])

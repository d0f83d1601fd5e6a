"""Claude as author, through the real SDK against a loopback server with a dummy key."""

import pytest
from scripted import claude_says, loopback_api
from support import PRODUCT, churn, feature, study_of

from sem_tools import AuthorError, Workspace
from sem_tools.progress import Progress
from sem_tools.tools import TOOLS, Call

pytestmark = pytest.mark.usefixtures("confined")

GENERATE = next(tool for tool in TOOLS if tool.name == "sem_gen_features")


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
    assert "KeyError: 'nope'" in str(repair["messages"])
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


def test_a_rejected_key_is_reported_at_once(monkeypatch):
    denied = 401, {"type": "error", "error": {"type": "authentication_error", "message": "Bad key"}}
    with pytest.raises(AuthorError, match="Bad key"):
        generate(monkeypatch, [denied])


def test_a_key_alone_sends_nothing(monkeypatch):
    reply, requests, _ = generate(monkeypatch, [], model=None)
    assert "# Task" in reply["brief"]
    assert requests == []

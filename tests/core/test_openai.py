"""`openai:` models, through the real client against a loopback server."""

import pytest
from scripted import loopback_api, openai_says
from support import churn, study_of

from sem_tools import InputError
from sem_tools.authors.chat import Source
from sem_tools.authors.conversation import BrokenReply, consult
from sem_tools.authors.models import chat_model

pytest.importorskip("langchain_openai")


@pytest.fixture
def ask(workspace, monkeypatch):
    def ask(replies, **options):
        with loopback_api(replies) as (address, ask.requests):
            monkeypatch.setenv("OPENAI_BASE_URL", f"{address}/v1")
            model = chat_model("openai:llama3:8b")
            return consult(model, ask.records, "Rules", "Question", Source, **options)

    ask.records = study_of(workspace, churn(300)).records
    return ask


def test_a_local_server_needs_no_key(ask):
    busy = 503, {"error": {"message": "Loading"}}
    assert ask([busy, openai_says('```json\n{"source": "x = {}"}\n```')]).source == "x = {}"
    request = ask.requests[1]
    assert request["model"] == "llama3:8b"
    assert request["response_format"]["json_schema"]["schema"]["required"] == ["source"]
    assert '"source"' in request["messages"][0]["content"]
    assert dict(ask.records.usage()) == {"model_calls": 1, "input_tokens": 100, "output_tokens": 10}


def test_the_schema_can_be_left_out_of_the_messages(ask):
    ask([openai_says({"source": ""})], show_schema=False)
    assert ask.requests[0]["messages"] == [
        {"role": "system", "content": "Rules"},
        {"role": "user", "content": "Question"},
    ]


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (openai_says({"source": "x"}, "length"), "cut off"),
        (openai_says(None, refusal="No."), "refusal"),
        (openai_says("Certainly!"), "not the JSON"),
    ],
)
def test_a_failure_is_counted_and_not_replayed(ask, reply, problem):
    with pytest.raises(BrokenReply, match=problem):
        ask([reply])
    assert ask([openai_says({"source": "y"})]).source == "y"
    assert ask.records.usage().model_calls == 2


def test_without_a_server_or_a_key_it_says_what_to_set():
    with pytest.raises(InputError, match="OPENAI_BASE_URL"):
        chat_model("openai:small")

"""One question to a chat model and one typed answer: logged, counted and never paid for twice."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from pydantic import BaseModel

from sem_tools.authors.local import LocalChatModel
from sem_tools.authors.models import TAKES_RESPONSE_FORMAT, reply_seconds
from sem_tools.authors.suffixes import AllowedSuffixes
from sem_tools.digests import digest
from sem_tools.errors import AuthorError, BrokenReply, CutOff, InputError, Refusal
from sem_tools.trials.records import Records, Usage

Answer = TypeVar("Answer", bound=BaseModel)

CUT_OFF = ("max_tokens", "length", "model_context_window_exceeded")
UNFINISHED = {
    "refusal": "was a refusal",
    "content_filter": "was a refusal",
    "schema_enforcement_failed": "did not keep to the format",
}


def model_name(model: BaseChatModel) -> str:
    return str(getattr(model, "model", None) or getattr(model, "model_name", type(model).__name__))


def consult(
    model: BaseChatModel,
    records: Records,
    prefix: str,
    question: str,
    shape: type[Answer],
    occasion: object = None,
    *,
    replay: bool = True,
    images: Sequence[dict[str, str]] = (),
    show_schema: bool = True,
    suffixes: AllowedSuffixes | None = None,
) -> Answer:
    """Ask, or replay the stored answer to the same question on the same `occasion`.

    Without `show_schema` the messages are exactly `prefix` and `question`, as a model that was
    fine-tuned on them needs. A local model is held to `suffixes`.
    """
    key = digest(model_name(model), prefix, question, occasion, length=32)
    if replay and (stored := records.reply(key)):
        return shape.model_validate_json(stored)
    if show_schema and not _is_claude(model):
        schema = json.dumps(shape.model_json_schema())
        prefix = f"{prefix}\n\nAnswer with one JSON object of this schema: {schema}"
    answer, usage = None, Usage()
    try:
        message = _send(model, prefix, question, shape, images, suffixes)
        counted: Any = message.usage_metadata or {}
        tokens = {name: counted.get(name, 0) for name in ("input_tokens", "output_tokens")}
        usage = Usage(model_calls=1, **tokens)
        answer = _parse(message, shape)
        return answer
    finally:
        records.add_exchange(
            key,
            f"{prefix}\n\n{question}",
            answer.model_dump_json() if answer and replay else None,
            usage,
        )


def _is_claude(model: BaseChatModel) -> bool:
    return model._llm_type == "anthropic-chat"


def _send(
    model: BaseChatModel,
    prefix: str,
    question: str,
    shape: type[BaseModel],
    images: Sequence[dict[str, str]],
    suffixes: AllowedSuffixes | None,
) -> AIMessage:
    options: dict[str, Any] = {}
    system = SystemMessage(prefix)
    if _is_claude(model):
        from anthropic import transform_schema

        options["output_config"] = {
            "format": {"type": "json_schema", "schema": transform_schema(shape)}
        }
        if "default_request_timeout" not in model.model_fields_set:  # The user's own client.
            options["timeout"] = reply_seconds(getattr(model, "max_tokens", None))
        system = SystemMessage(
            [{"type": "text", "text": prefix, "cache_control": {"type": "ephemeral"}}]
        )
    elif isinstance(model, LocalChatModel):
        options["suffixes"] = suffixes
    elif TAKES_RESPONSE_FORMAT in (model.tags or ()):
        # In the body, because as an argument it makes the client raise on a cut-off reply.
        wanted = {"name": "answer", "schema": shape.model_json_schema()}
        options["extra_body"] = {"response_format": {"type": "json_schema", "json_schema": wanted}}
    try:
        return model.invoke(
            [
                system,
                HumanMessage([*images, {"type": "text", "text": question}] if images else question),
            ],
            **options,
        )
    except InputError as error:
        raise AuthorError(str(error)) from error
    except Exception as error:  # Each provider has errors of its own, and has already retried.
        raise AuthorError(f"{model_name(model)} gave no reply: {str(error)[:300]}") from error


def _parse(message: AIMessage, shape: type[Answer]) -> Answer:
    if message.additional_kwargs.get("refusal"):
        raise BrokenReply("The model's reply was a refusal.")
    metadata = message.response_metadata
    reason = metadata.get("stop_reason") or metadata.get("finish_reason") or ""
    if reason == "refusal" and (details := metadata.get("stop_details") or {}).get("category"):
        raise Refusal(
            f"The request drew a refusal of the category {details['category']}; reword the "
            f"instruction, or use another model. {details.get('explanation') or ''}".strip()
        )
    if reason in CUT_OFF:
        raise CutOff("The model's reply was cut off.")
    if problem := UNFINISHED.get(reason):
        raise BrokenReply(f"The model's reply {problem}.")
    # Prose and thinking can hold braces, and drafts too: the answer is the last object that fits.
    answers, end = [], 0
    for brace in re.finditer(r"\{", message.text):
        if brace.start() >= end:
            with suppress(ValueError, RecursionError):
                _, stop = json.JSONDecoder().raw_decode(message.text, brace.start())
                answers.append(shape.model_validate_json(message.text[brace.start() : stop]))
                end = stop
    if not answers:
        raise BrokenReply("The model's reply was not the JSON object that was asked for.")
    return next((answer for answer in reversed(answers) if answer.model_fields_set), answers[-1])

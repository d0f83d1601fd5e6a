"""Turns a model's name into a chat model. Nothing here runs unless the user names one."""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from sem_tools.errors import InputError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

DEFAULT_CLAUDE = "claude-sonnet-5-6"
MAX_REPLY_TOKENS = 16_000
RETRIES = 4
REPLY_SECONDS = 600
TAKES_RESPONSE_FORMAT = "takes-response-format"  # A tag: a user's own client may not.


def chat_model(name: str, **settings: Any) -> "BaseChatModel":
    """`claude`, a Claude model's id, `openai:NAME` or `local:NAME_OR_FOLDER`.

    `settings`, such as `max_tokens`, go to the LangChain class.
    """
    provider, _, model = name.partition(":")
    if provider == "local" and model:
        return _local(model, settings)
    if provider == "openai" and model:
        return _openai(model, settings)
    if name.startswith("claude"):
        return _claude(DEFAULT_CLAUDE if name == "claude" else name, settings)
    raise InputError(
        f"There is no model named {name!r}; use 'claude', a Claude model's id, 'openai:NAME' for "
        "an OpenAI-compatible server, or 'local:NAME_OR_FOLDER' for a transformers model."
    )


def _claude(model: str, settings: dict[str, Any]) -> "BaseChatModel":
    from langchain_anthropic import ChatAnthropic

    defaults = {"model": model, "max_tokens": MAX_REPLY_TOKENS, "max_retries": RETRIES}
    defaults["default_request_timeout"] = reply_seconds(settings.get("max_tokens"))
    return ChatAnthropic.model_validate(defaults | settings)


def reply_seconds(max_tokens: int | None) -> float:
    """langchain-anthropic turns the SDK's time-out off. The SDK allows an hour for 128,000 tokens."""
    return max(REPLY_SECONDS, 3600 * (max_tokens or 0) / 128_000)


def _openai(model: str, settings: dict[str, Any]) -> "BaseChatModel":
    require_extra("openai", "langchain_openai")
    from langchain_openai import ChatOpenAI

    address = settings.get("base_url") or os.environ.get("OPENAI_BASE_URL")
    key = settings.get("api_key") or os.environ.get("OPENAI_API_KEY")
    if not address and not key:
        raise InputError(
            "Set OPENAI_BASE_URL to your server, such as http://127.0.0.1:8000/v1, "
            "or OPENAI_API_KEY to use OpenAI's."
        )
    defaults = {
        "model": model,
        "base_url": address,
        "api_key": key or "none",  # The client insists on one; a local server does not.
        "max_retries": RETRIES,
        "timeout": REPLY_SECONDS,
        "use_responses_api": False,
        "tags": [TAKES_RESPONSE_FORMAT],
    }
    return ChatOpenAI.model_validate(defaults | settings)


def _local(model: str, settings: dict[str, Any]) -> "BaseChatModel":
    require_extra("models", "torch", "transformers")
    from sem_tools.authors.local import LocalChatModel

    return LocalChatModel(model=model, **settings)


def require_extra(extra: str, *packages: str, needed_by: str = "This model") -> None:
    if missing := [package for package in packages if not find_spec(package)]:
        raise InputError(
            f"{needed_by} needs {missing[0]}: in your clone, pip install '.[{extra}]'."
        )

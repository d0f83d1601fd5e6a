"""Turns a model's name into a chat model. Nothing here runs unless the user names one."""

from typing import TYPE_CHECKING

from sem_tools.errors import InputError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

DEFAULT_CLAUDE = "claude-sonnet-5-6"
MAX_REPLY_TOKENS = 16_000
RETRIES = 4


def chat_model(name: str) -> "BaseChatModel":
    """`claude`, or a Claude model's id."""
    if not name.startswith("claude"):
        raise InputError(f"There is no model named {name!r}; use 'claude' or a Claude model's id.")
    from langchain_anthropic import ChatAnthropic

    settings = {"max_tokens": MAX_REPLY_TOKENS, "max_retries": RETRIES}
    return ChatAnthropic.model_validate(
        {"model": DEFAULT_CLAUDE if name == "claude" else name, **settings}
    )

"""From what a user passes as `author` or `model` to an `Author`."""

from typing import Any

from sem_tools.authors.base import Author
from sem_tools.authors.builtin import BuiltinAuthor
from sem_tools.authors.models import chat_model
from sem_tools.plugins import AUTHORS


def author_for(given: Any) -> Author:
    """From an `Author`, a chat model, or the name of either. None is the built-in author."""
    if given is None or (isinstance(given, str) and given == BuiltinAuthor.name):
        return BuiltinAuthor()
    if isinstance(given, str):
        given = AUTHORS.get(given) or chat_model(given)
    if isinstance(given, Author):
        return given
    from sem_tools.authors.chat import ChatAuthor  # LangChain is slow to load.

    return ChatAuthor(given)

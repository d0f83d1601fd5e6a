"""What an author is."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from sem_tools.programs.program import Program
from sem_tools.trials.brief import Brief
from sem_tools.trials.history import BRIEF_TOKENS

Programs = str | Program | Sequence[str | Program]


@runtime_checkable
class Author(Protocol):
    """From a brief to programs. Whatever it writes is confined, checked and scored like any other.

    `write` is called for each step of a search, and for several steps at once from other threads.
    If none of its programs runs, it is called again with the failure at the end of `brief.text`, up
    to five times in all. It may raise `BrokenReply` to be asked again, or `AuthorError` to give up.
    An author that looks at `brief.inputs` alone sets `reads_text = False`: no text is then written
    for it, and it is asked once. One that sets `brief_tokens` gets briefs of about that length.

    Examples
    --------
    >>> class KeepsNumbers:
    ...     name = "numbers"
    ...
    ...     def write(self, brief):
    ...         return f"KEEP = {list(brief.inputs.df.select_dtypes('number'))}"
    >>> isinstance(KeepsNumbers(), Author)
    True
    """

    @property
    def name(self) -> str:
        """What its trials record as their author."""

    def write(self, brief: Brief) -> Programs:
        """One program's source, or several rivals."""


def reads_text(author: Author) -> bool:
    return getattr(author, "reads_text", True)


def wants(author: Author | None) -> dict[str, Any]:
    """The arguments of `Study.ask` that suit an author. None is the calling agent."""
    if author is None:
        return {}
    return {
        "with_text": reads_text(author),
        "tokens": getattr(author, "brief_tokens", BRIEF_TOKENS),
    }

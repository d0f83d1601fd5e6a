"""The repair loop: ask, check, and ask again with the failure. All that consults a model uses it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from sem_tools.errors import BrokenReply, Refusal

Task = TypeVar("Task")
Reply = TypeVar("Reply")


@dataclass
class Draft(Generic[Task, Reply]):
    """Where one task stands."""

    task: Task
    reply: Reply | None = None
    """The latest one that could be used."""
    error: str | None = None
    """Why that reply failed its check."""
    broken: str | None = None
    """Why the latest reply could not be used at all."""
    refused: bool = False


def repair_loop(
    drafts: Sequence[Draft[Task, Reply]],
    write: Callable[[Sequence[Draft[Task, Reply]], int], Sequence[Reply | BrokenReply]],
    check: Callable[[Sequence[Draft[Task, Reply]]], Sequence[str | None]] | None,
    attempts: int,
    give_up: Callable[[], bool] = lambda: False,
) -> None:
    """Have `write` answer the open drafts together, and `check` name each one's error, in rounds.

    `write` also gets the attempt's number, from 0.
    """
    for attempt in range(attempts):
        for draft, reply in zip(drafts, write(drafts, attempt), strict=True):
            if isinstance(reply, BrokenReply):
                draft.broken, draft.refused = str(reply), isinstance(reply, Refusal)
            else:
                draft.reply, draft.error, draft.broken = reply, None, None
        if check and (usable := [draft for draft in drafts if not draft.broken]):
            for draft, error in zip(usable, check(usable), strict=True):
                draft.error = error
        drafts = [d for d in drafts if (d.broken or d.error) and not d.refused]
        if not drafts or give_up():
            return


def caught(ask: Callable[[], Reply]) -> Reply | BrokenReply:
    try:
        return ask()
    except BrokenReply as error:
        return error


def usable_reply(ask: Callable[[int], Reply], attempts: int, who: str) -> Reply:
    """The loop for one question with no check. `ask` gets the attempt's number."""
    draft = Draft[None, Reply](None)
    repair_loop([draft], lambda _, attempt: [caught(lambda: ask(attempt))], None, attempts)
    if draft.refused:
        raise Refusal(f"The {who} gave no reply. {draft.broken}")
    if draft.reply is None:
        raise BrokenReply(f"The {who} gave no usable reply in {attempts} attempts. {draft.broken}")
    return draft.reply

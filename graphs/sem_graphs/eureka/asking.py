"""One typed question to a node's model, which is a chat model or the calling agent."""

from typing import TYPE_CHECKING, Any, Final, Literal, TypeAlias

from langgraph.types import interrupt

from sem_tools.authors import Answer, consult, model_name, usable_reply
from sem_tools.errors import InputError, parse_arguments

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from sem_tools.trials import Records

AGENT: Final = "agent"
ATTEMPTS = 3

Model: TypeAlias = "BaseChatModel | Literal['agent']"


def name_of(model: Model) -> str:
    return AGENT if isinstance(model, str) else model_name(model)


def ask(
    model: Model,
    records: "Records",
    node: str,
    context: str,
    question: str,
    shape: type[Answer],
    occasion: object = None,
) -> Answer:
    """A chat model's broken reply is asked for again, and then raised as `BrokenReply`."""
    if isinstance(model, str):
        return ask_caller(node, context, question, shape)
    return usable_reply(
        lambda attempt: consult(model, records, context, question, shape, (occasion, attempt)),
        ATTEMPTS,
        node,
    )


def ask_caller(node: str, context: str, question: str, shape: type[Answer], **more: Any) -> Answer:
    """Interrupt the graph until it is resumed with an answer of this shape."""
    waiting = {"node": node, "context": context, "question": question, **more}
    while True:
        try:
            return parse_arguments(shape, interrupt(waiting))
        except InputError as error:
            waiting = {**waiting, "error": str(error)}

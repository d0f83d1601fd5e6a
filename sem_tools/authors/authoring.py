"""Has a chat model or the built-in author write an operator's next program."""

from typing import TYPE_CHECKING

from sem_tools.authors.builtin.offers import builtin_program
from sem_tools.progress import Progress
from sem_tools.study.study import Study
from sem_tools.study.trial import BUILT_IN, Trial

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel


def write_program(
    study: Study,
    name: str,
    model: "BaseChatModel | None",
    progress: Progress,
    parent: int | None = None,
) -> Trial:
    """With no model, the built-in author writes it."""
    if model is not None:
        from sem_tools.authors.chat import write_with_model

        return write_with_model(model, study, study.ask(name, parent, progress), progress)
    operator, inputs = study.records.operators()[name], study.inputs(name, study.parent(parent))
    program = builtin_program(study, operator, inputs, progress)
    return study.tell([program], name, parent, BUILT_IN, progress)[0]

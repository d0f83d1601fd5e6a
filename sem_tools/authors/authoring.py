"""Has a chat model or the built-in author write an operator's next program."""

from typing import TYPE_CHECKING

from sem_tools.errors import AuthorError
from sem_tools.operators import GenFeatures
from sem_tools.progress import Progress
from sem_tools.study.references import builtin_proposal
from sem_tools.study.study import Study
from sem_tools.study.trial import BUILT_IN, Trial

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel


def write_program(
    study: Study, name: str, model: "BaseChatModel | None", progress: Progress
) -> Trial:
    """With no model, the built-in author writes it."""
    if model is not None:
        from sem_tools.authors.chat import write_with_model

        return write_with_model(model, study, study.ask(name, progress=progress), progress)
    operator = study.records.operators()[name]
    if operator.instruction:
        raise AuthorError("The built-in author cannot read an instruction; leave it out.")
    assert isinstance(operator, GenFeatures)
    found = builtin_proposal(study, operator, progress)
    if found is None:
        raise AuthorError(
            "The built-in author found nothing that holds up; write a program instead."
        )
    return study.tell([found.program], name, author=BUILT_IN, progress=progress)[0]

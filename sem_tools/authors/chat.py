"""A chat model as author."""

from dataclasses import dataclass

from langchain_core.language_models import BaseChatModel
from pydantic import BaseModel, Field

from sem_tools.authors.conversation import consult, model_name
from sem_tools.authors.local import LocalChatModel
from sem_tools.trials.brief import Brief
from sem_tools.trials.history import BRIEF_TOKENS

HOSTED_BRIEF_TOKENS = 10_000


class Source(BaseModel):
    source: str = Field(description="The whole program, as plain Python")


@dataclass(frozen=True)
class ChatAuthor:
    chat_model: BaseChatModel

    @property
    def name(self) -> str:
        return model_name(self.chat_model)

    @property
    def brief_tokens(self) -> int:
        """A hosted model has room for the code of the trials before."""
        return BRIEF_TOKENS if isinstance(self.chat_model, LocalChatModel) else HOSTED_BRIEF_TOKENS

    def write(self, brief: Brief) -> str:
        question = f"{brief.history}\n\n{brief.note or 'Write the program.'}"
        records = brief.study.records
        return consult(
            self.chat_model, records, brief.prefix, question, Source, brief.occasion
        ).source

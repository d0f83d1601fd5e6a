"""Who gives the semantic reward in training: a chat model or a local cross-encoder."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sem_graphs.eureka.ranking import ChatRanker, Ranker
from sem_tools.authors import chat_model
from sem_tools.errors import InputError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from sem_tools import Study

CROSS_ENCODER = "cross-encoder:"
MAX_TOKENS = 512


class CrossEncoderRanker:
    """Ranks rationales by their relevance to the context. It cannot judge their logic."""

    def __init__(self, model: str) -> None:
        self.model = model

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        try:
            tokenizer = AutoTokenizer.from_pretrained(self.model, trust_remote_code=False)
            network, found = AutoModelForSequenceClassification.from_pretrained(
                self.model, trust_remote_code=False, use_safetensors=True, output_loading_info=True
            )
        except (OSError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"The ranker {self.model} could not be loaded ({reason}). "
                "Give a Hugging Face id or a folder."
            ) from error
        if found["missing_keys"] or network.config.num_labels != 1:
            raise InputError(f"{self.model} gives no score for a pair of texts; name a reranker.")
        return tokenizer, network.eval()

    def rank(self, context: str, candidates: Sequence[str]) -> list[float]:
        import torch

        tokenizer, network = self._loaded
        pairs = tokenizer(
            [context] * len(candidates),
            list(candidates),
            padding=True,
            truncation=True,
            max_length=MAX_TOKENS,
            return_tensors="pt",
        )
        with torch.inference_mode():
            return (-network(**pairs).logits[:, 0]).tolist()


def rankers(choice: "str | BaseChatModel | Ranker | None") -> Callable[["Study"], Ranker | None]:
    """The ranker for each study. A chat model's calls are logged in the study that they concern."""
    if choice == "none":
        choice = None
    elif isinstance(choice, str) and choice.startswith(CROSS_ENCODER):
        choice = CrossEncoderRanker(choice.removeprefix(CROSS_ENCODER))
    elif isinstance(choice, str):
        try:
            choice = chat_model(choice)
        except InputError as error:
            raise InputError(
                f"{error} A ranker can also be 'cross-encoder:NAME' or 'none'."
            ) from error
    if choice is None or isinstance(choice, Ranker):
        return lambda study: choice
    return lambda study: ChatRanker(choice, study.records)


def ranker_name(choice: "str | BaseChatModel | Ranker | None") -> str:
    if choice is None or isinstance(choice, str):
        return choice or "none"
    names = (getattr(choice, attribute, None) for attribute in ("model", "model_name"))
    return next((name for name in names if isinstance(name, str)), type(choice).__name__)

"""A transformers model on this machine, as a LangChain chat model."""

import json
import threading
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import ConfigDict, Field, PrivateAttr

from sem_tools.authors.suffixes import SuffixLogitsProcessor
from sem_tools.errors import InputError

REPLY_TOKENS = 2048


class LocalChatModel(BaseChatModel):
    """A Hugging Face id, or a folder with a model or a LoRA adapter. It loads at the first call.

    `invoke` also takes `max_tokens`, `suffixes` and `temperature`; a temperature of 0 is greedy.
    """

    model_config = ConfigDict(extra="forbid")

    model: str
    max_tokens: int | None = Field(default=None, gt=0)  # By default, the model's own setting.
    temperature: float = Field(default=0.7, ge=0)  # Above 0, so that asking again can help.

    _loaded: tuple[Any, Any] | None = PrivateAttr(default=None)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)

    @property
    def _llm_type(self) -> str:
        return "local-transformers"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return self.model_dump(include={"model", "max_tokens", "temperature"})

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self._identifying_params,)

    def __deepcopy__(self, memo: Any = None) -> "LocalChatModel":
        return self  # scikit-learn clones an estimator for each fold; they share the weights.

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **options: Any,
    ) -> ChatResult:
        chat = convert_to_openai_messages(messages)
        if not all(isinstance(message["content"], str) for message in chat):
            raise InputError(f"{self.model} reads text only. Use Claude or a server for images.")
        with self._lock:  # Neither the tokenizer nor the weights may be shared by two calls.
            self._loaded = self._loaded or load_local(self.model)
            reply = self._complete(*self._loaded, chat, stop, options)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _complete(
        self,
        tokenizer: Any,
        network: Any,
        chat: Any,
        stop: list[str] | None,
        options: dict[str, Any],
    ) -> AIMessage:
        prompt = tokenizer.apply_chat_template(
            chat,
            add_generation_prompt=True,
            enable_thinking=False,
            return_tensors="pt",
            return_dict=True,
        ).to(network.device)
        asked = prompt["input_ids"].shape[1]
        usual = network.generation_config
        room = options.get("max_tokens", self.max_tokens) or usual.max_new_tokens or REPLY_TOKENS
        if window := getattr(network.config.get_text_config(), "max_position_embeddings", None):
            if asked >= window:
                raise InputError(
                    f"The prompt has {asked:,} tokens and {self.model} takes {window:,}. "
                    "Use a model with a longer context."
                )
            room = min(room, window - asked)
        temperature = options.get("temperature", self.temperature)
        suffixes = options.get("suffixes")
        listed = (
            usual.eos_token_id if isinstance(usual.eos_token_id, list) else [usual.eos_token_id]
        )
        ends = {tokenizer.eos_token_id, *listed} - {None}
        tokens = network.generate(
            **prompt,
            max_new_tokens=room,
            eos_token_id=sorted(ends),
            pad_token_id=min(ends),
            do_sample=temperature > 0,
            logits_processor=[SuffixLogitsProcessor([suffixes], tokenizer)] if suffixes else [],
            **({"temperature": temperature} if temperature else {}),
            **({"stop_strings": stop, "tokenizer": tokenizer} if stop else {}),
        )[0, asked:].tolist()
        cut_off = len(tokens) >= room and tokens[-1] not in ends
        return AIMessage(
            tokenizer.decode(tokens, skip_special_tokens=True),
            response_metadata={
                "model_name": self.model,
                "finish_reason": "length" if cut_off else "stop",
            },
            usage_metadata={
                "input_tokens": asked,
                "output_tokens": len(tokens),
                "total_tokens": asked + len(tokens),
            },
        )


def _rebuild(settings: dict[str, Any]) -> LocalChatModel:
    return LocalChatModel(**settings)


def load_local(name: str) -> tuple[Any, Any]:
    """The tokenizer and the network. Never remote code, and never pickled weights."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = Path(name).expanduser()
    source = str(folder) if folder.is_dir() else name
    adapter = folder / "adapter_config.json"
    try:
        base = (
            json.loads(adapter.read_bytes())["base_model_name_or_path"]
            if adapter.exists()
            else source
        )
        has_tokenizer = (folder / "tokenizer_config.json").exists()
        tokenizer = AutoTokenizer.from_pretrained(
            source if has_tokenizer else base, trust_remote_code=False
        )
        if not tokenizer.chat_template:
            raise ValueError("it has no chat template; choose an instruction-tuned model")
        device = torch.accelerator.current_accelerator(check_available=True)
        network = AutoModelForCausalLM.from_pretrained(
            base,
            trust_remote_code=False,
            use_safetensors=True,
            dtype="auto" if device else torch.float32,  # Half precision is slow on most CPUs.
        )
        if adapter.exists():
            network = _with_adapter(network, folder)
    except (OSError, ValueError, KeyError, ImportError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The model {name} could not be loaded ({reason}). Give a Hugging Face id or a folder."
        ) from error
    return tokenizer, network.to(device or "cpu").eval()


def _with_adapter(network: Any, folder: Path) -> Any:
    from peft import PeftModel
    from transformers import GenerationConfig

    if not (folder / "adapter_model.safetensors").exists():
        raise ValueError("the adapter has no safetensors weights")
    if (folder / "generation_config.json").exists():
        network.generation_config = GenerationConfig.from_pretrained(folder)
    return PeftModel.from_pretrained(network, str(folder))

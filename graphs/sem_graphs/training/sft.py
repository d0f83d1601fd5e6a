"""Supervised fine-tuning (the Eureka paper's equation 1), with the loss on the plan alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from sem_graphs.training.environments import Chat
from sem_graphs.training.settings import SftSettings
from sem_graphs.training.trainer import CHAT_OPTIONS, configured
from sem_tools.errors import InputError

WARM_UP_SHARE = 0.05
END_TOKENS = 1


def sft_trainer(
    examples: Sequence[tuple[Chat, str]],
    settings: SftSettings,
    folder: Path,
    tokenizer: Any,
    network: Any,
) -> SFTTrainer:
    replies = tokenizer([reply for _, reply in examples], add_special_tokens=False)["input_ids"]
    if (longest := max(map(len, replies)) + END_TOKENS) > settings.reply_tokens:
        raise InputError(
            f"A plan takes {longest} tokens, and the planner would be cut off at "
            f"{settings.reply_tokens}; raise reply_tokens or shorten its `why`."
        )
    rows = [
        {
            "prompt": prompt,
            "completion": [{"role": "assistant", "content": reply}],
            "chat_template_kwargs": CHAT_OPTIONS,
        }
        for prompt, reply in examples
    ]
    at_once = 1 if network.device.type == "cpu" else settings.batch  # A CPU pays for padding.
    config = configured(
        SFTConfig,
        folder,
        network,
        settings.seed,
        num_train_epochs=1,
        per_device_train_batch_size=at_once,
        gradient_accumulation_steps=settings.batch // at_once,
        learning_rate=settings.learning_rate,
        warmup_steps=WARM_UP_SHARE,
        completion_only_loss=True,
        max_length=None,
    )
    return SFTTrainer(
        network, args=config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer
    )

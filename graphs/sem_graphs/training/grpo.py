"""Group relative policy optimization on the joint reward (the Eureka paper's section 3.3)."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from sem_graphs.eureka.ranking import Ranker
from sem_graphs.training.environments import RewardEnvironment
from sem_graphs.training.reward import JointReward
from sem_graphs.training.settings import GrpoSettings
from sem_graphs.training.trainer import CHAT_OPTIONS, configured

if TYPE_CHECKING:
    from sem_tools import Study

GROUPS_SAMPLED_AT_ONCE = 16


def grpo_trainer(
    environments: Sequence[RewardEnvironment],
    ranker_for: Callable[["Study"], Ranker | None],
    settings: GrpoSettings,
    folder: Path,
    tokenizer: Any,
    network: Any,
) -> GRPOTrainer:
    count = settings.batches * settings.groups
    rows = []
    for number in range(count):
        place, seed = number % len(environments), settings.seed * count + number
        prompt = environments[place].prompt(environments[place].window(seed))
        rows.append({"prompt": prompt, "environment_id": place, "seed": seed})
    # Sampling a batch in parts saves memory, but a batch that is used again must be sampled whole.
    at_once = settings.groups
    if settings.updates == 1:
        at_once = math.gcd(settings.groups, GROUPS_SAMPLED_AT_ONCE)
    config = configured(
        GRPOConfig,
        folder,
        network,
        settings.seed,
        loss_type="grpo",
        epsilon=settings.clip,
        learning_rate=settings.learning_rate,
        lr_scheduler_type="constant",
        num_generations=settings.group_size,
        per_device_train_batch_size=settings.group_size,
        gradient_accumulation_steps=settings.groups,
        steps_per_generation=at_once,
        num_iterations=settings.updates,
        max_steps=settings.batches * settings.updates,
        max_completion_length=settings.reply_tokens,
        min_p=0.0,  # The loss assumes samples from the whole distribution.
        chat_template_kwargs=CHAT_OPTIONS,
        shuffle_dataset=False,  # In turn, each batch holds as many different studies as it can.
    )
    reward = JointReward(environments, ranker_for, settings.group_size, ends=())
    trainer = GRPOTrainer(
        network, reward, config, Dataset.from_list(rows), processing_class=tokenizer
    )
    reward.ends = trainer.eos_token_ids
    return trainer

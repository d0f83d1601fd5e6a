"""What both stages share: the model with its adapter, the device, checkpoints and the result."""

import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import GenerationConfig, PrinterCallback, TrainerCallback, set_seed

from sem_graphs.training.folder import (
    CHECKPOINTS,
    TrainingRun,
    earlier_run,
    finish,
    last_checkpoint,
    locked,
    write_run,
)
from sem_graphs.training.settings import TrainingSettings
from sem_tools.authors import load_local
from sem_tools.errors import SemToolsError, Stopped
from sem_tools.progress import Progress

SECONDS_BETWEEN_CHECKPOINTS = 60
LEAST_RELATIVE_CHANCE = 0.3  # Sampling should choose among columns, and never misspell one.
CHAT_OPTIONS = {"enable_thinking": False}  # As a `local:` model is asked.
LOGGED = ("loss", "ran", "gained", "unranked", "entropy")


class Reporter(TrainerCallback):
    """Reports each step, and saves a checkpoint every minute and before stopping."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._saved = progress, time.monotonic()

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self._progress.check()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" not in logs:
            return
        figures = ", ".join(f"{name} {logs[name]:.3g}" for name in LOGGED if name in logs)
        with suppress(Stopped):
            self._progress.say(f"Step {state.global_step} of {state.max_steps}: {figures}")
        due = time.monotonic() - self._saved >= SECONDS_BETWEEN_CHECKPOINTS
        if due or self._progress.cancel.is_set():
            control.should_save, self._saved = True, time.monotonic()


def configured(kind: Any, folder: Path, network: Any, seed: int, **options: Any) -> Any:
    """A trainer's configuration: bf16 and less memory on a GPU, fp32 and speed on a CPU."""
    device = network.device.type
    # gradient_checkpointing has a new name since transformers 5.23, which earlier ones lack.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        config = kind(
            output_dir=str(folder / CHECKPOINTS),
            use_cpu=device == "cpu",
            bf16=device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False),
            gradient_checkpointing=device != "cpu",
            dataloader_pin_memory=device == "cuda",
            save_strategy="no",
            save_total_limit=2,
            logging_steps=1,
            report_to="none",
            disable_tqdm=True,
            seed=seed,
            **options,
        )
    config._n_gpu = min(config.n_gpu, 1)  # With more, the trainer would multiply the batch.
    return config


def train(
    folder: Path,
    run: TrainingRun,
    settings: TrainingSettings,
    build: Callable[[Any, Any], Any],
    progress: Progress,
) -> TrainingRun:
    """Run or resume the trainer that `build` makes from a tokenizer and a network."""
    with locked(folder):
        if (earlier := earlier_run(folder, run)) and earlier.finished:
            progress.say(f"{folder} already holds this planner")
            return earlier
        write_run(folder, run)
        progress.say(f"Loading {run.settings['model']}")
        tokenizer, network = _trainable(run.settings["model"], settings)
        trainer = build(tokenizer, network)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(Reporter(progress))
        device = f"{network.device.type}, {'bf16' if trainer.args.bf16 else 'fp32'}"
        checkpoint = last_checkpoint(folder)
        progress.say(f"{'Resuming' if checkpoint else 'Training'} on {device}")
        try:
            trainer.train(resume_from_checkpoint=checkpoint)
        except torch.OutOfMemoryError as error:
            raise SemToolsError("The GPU is out of memory; train a smaller model.") from error
        if not all(weights.isfinite().all() for weights in network.parameters()):
            raise SemToolsError("Training diverged; use a lower learning rate, in a new folder.")
        network.save_pretrained(folder, save_embedding_layers=False)
        tokenizer.save_pretrained(folder)
        GenerationConfig(
            max_new_tokens=settings.reply_tokens,
            eos_token_id=network.generation_config.eos_token_id,
            do_sample=True,
            min_p=LEAST_RELATIVE_CHANCE,
        ).save_pretrained(folder)
        log = [
            {name: row[name] for name in ("step", *LOGGED) if name in row}
            for row in trainer.state.log_history
            if "loss" in row
        ]
        return finish(folder, run.model_copy(update={"device": device, "log": log}))


def _trainable(model: str, settings: TrainingSettings) -> tuple[Any, Any]:
    """The model with a new adapter, or with the one that it has."""
    tokenizer, network = load_local(model)
    set_seed(settings.seed)
    if isinstance(network, PeftModel):
        network.set_requires_grad(network.active_adapter)
        return tokenizer, network
    rank = settings.lora_rank
    lora = LoraConfig(
        task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear"
    )
    return tokenizer, get_peft_model(network, lora)

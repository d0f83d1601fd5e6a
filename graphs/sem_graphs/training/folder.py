"""The folder of a training run: its record, its checkpoints and, at the end, the adapter."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel

from sem_graphs.eureka.compact import PROMPT_FORMAT
from sem_graphs.eureka.packs import Pack
from sem_tools.errors import InputError

RECORD = "sem_tools_planner.json"
CHECKPOINTS = "checkpoints"
LOCK = ".training.lock"


class TrainingRun(BaseModel):
    """What a planner was trained from, and how it went."""

    format_version: int = PROMPT_FORMAT
    """Of this record, and of the prompt that the planner was trained on."""
    stage: Literal["sft", "grpo"]
    settings: dict[str, Any]
    packs: dict[str, Pack]
    """The studies, by id, each with the pack that its prompts were made from."""
    inputs: str
    """A digest of what was learned from: a resumed run must have the same."""
    finished: bool = False
    device: str | None = None
    log: list[dict[str, float]] = []
    """A row for each step: the loss and, for GRPO, the shares of plans that ran and that gained."""


def read_run(folder: Path) -> TrainingRun | None:
    path = folder / RECORD
    if not path.is_file():
        return None
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        version = int(stored["format_version"])
        run = TrainingRun.model_validate(stored) if version <= PROMPT_FORMAT else None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged; train into a new folder.") from error
    if run is None:
        raise InputError(f"{path} is in the newer format {version}; upgrade sem-tools to use it.")
    return run


def write_run(folder: Path, run: TrainingRun) -> None:
    draft = folder / f"{RECORD}.draft"
    draft.write_text(run.model_dump_json(indent=2), encoding="utf-8")
    draft.replace(folder / RECORD)


def check_ours(folder: Path) -> None:
    """Refuse a path that holds anything but a training run."""
    if files := [part for part in (folder, *folder.parents) if part.is_file()]:
        raise InputError(f"{files[0]} is a file; name a folder to write to.")
    if read_run(folder) is None and any(path.name != LOCK for path in folder.glob("*")):
        raise InputError(f"{folder} is not empty; name a new folder to write to.")


def earlier_run(folder: Path, wanted: TrainingRun) -> TrainingRun | None:
    """The folder's run, if it has saved any training. It must be the same run as `wanted`."""
    check_ours(folder)
    run = read_run(folder)
    if run is None or not (run.finished or last_checkpoint(folder)):
        return None
    if run.stage != wanted.stage:
        difference = f"by `train {run.stage}`"
    elif changed := [
        name for name, value in run.settings.items() if wanted.settings[name] != value
    ]:
        difference = "with " + ", ".join(f"{name} = {run.settings[name]}" for name in changed)
    elif run.inputs != wanted.inputs:
        difference = f"on other plans, packs or studies ({', '.join(run.packs)})"
    else:
        return run
    raise InputError(
        f"{folder} holds a run made {difference}; repeat that call to resume it, "
        "or name a new folder."
    )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another process is training in {folder}; let it finish.") from error
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}.") from error
    with lock:
        yield


def last_checkpoint(folder: Path) -> str | None:
    """The trainer writes its state last, so a checkpoint cut short has none that can be read."""
    steps = {}
    for path in (folder / CHECKPOINTS).glob("checkpoint-*/trainer_state.json"):
        try:
            steps[json.loads(path.read_text(encoding="utf-8"))["global_step"]] = str(path.parent)
        except ValueError:
            continue
    return steps[max(steps)] if steps else None


def finish(folder: Path, run: TrainingRun) -> TrainingRun:
    finished = run.model_copy(update={"finished": True})
    write_run(folder, finished)
    shutil.rmtree(folder / CHECKPOINTS)
    return finished

"""The two stages of training, as functions. Their input is checked before torch is imported."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sem_graphs.eureka.compact import PROMPT_FORMAT
from sem_graphs.eureka.packs import Pack, load_pack, shipped_packs
from sem_graphs.eureka.ranking import Ranker
from sem_graphs.training.environments import RewardEnvironment
from sem_graphs.training.examples import samples_of
from sem_graphs.training.folder import TrainingRun, check_ours, earlier_run, read_run
from sem_graphs.training.own_plans import OwnPlans
from sem_graphs.training.rankers import ranker_name, rankers
from sem_graphs.training.settings import DEFAULT_MODEL, DEFAULT_RANKER, GrpoSettings, SftSettings
from sem_graphs.training.sources import Sources, Studies
from sem_tools.authors import require_extra
from sem_tools.digests import digest
from sem_tools.errors import InputError, parse_arguments
from sem_tools.progress import Progress
from sem_tools.workspace import Workspace

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

NEEDED = ("torch", "transformers", "trl", "peft", "datasets")


@dataclass(frozen=True)
class TrainedPlanner:
    """A folder that holds a planner, with the record of its training."""

    folder: Path
    run: TrainingRun

    @property
    def name(self) -> str:
        """What `eureka` takes as its planner, and `chat_model` as a name."""
        return f"local:{self.folder}"


def train_sft(
    out: str | Path,
    *,
    model: "str | Path | TrainedPlanner" = DEFAULT_MODEL,
    plans: OwnPlans | None = None,
    studies: Studies | None = None,
    pack: str | Path | Pack | None = None,
    workspace: Workspace | None = None,
    progress: Progress | Callable[[str], None] | None = None,
    **settings: Any,
) -> TrainedPlanner:
    """Fine-tune a planner on good plans.

    Parameters
    ----------
    out : path
        The folder for the planner. The same call resumes a run that was stopped there.
    model : str, path or TrainedPlanner
    plans : path or list of dict, optional
        Your own.
    studies : list, optional
        Those whose best plans it learns. With neither these nor `plans`, all of the workspace.
    pack : str, path or Pack, optional
    workspace : Workspace, optional
    progress : callable, optional
    **settings
        The fields of `SftSettings`.
    """
    chosen = parse_arguments(SftSettings, settings)
    folder, model, sources = _prepared(out, model, pack, workspace, progress)
    examples = sources.examples(plans, studies, chosen.best)
    samples = samples_of(examples, chosen.windows, chosen.seed, chosen.respell)
    described = {"model": model, **chosen.model_dump()}
    run = _run("sft", described, [example.environment for example in examples], samples)
    earlier_run(folder, run)
    sources.progress.say(f"{len(examples)} plan(s) make {len(samples)} example(s)")

    from sem_graphs.training.sft import sft_trainer
    from sem_graphs.training.trainer import train

    build = partial(sft_trainer, samples, chosen, folder)
    return TrainedPlanner(folder, train(folder, run, chosen, build, sources.progress))


def train_grpo(
    out: str | Path,
    *,
    model: "str | Path | TrainedPlanner",
    studies: Studies | None = None,
    ranker: "str | BaseChatModel | Ranker | None" = DEFAULT_RANKER,
    pack: str | Path | Pack | None = None,
    workspace: Workspace | None = None,
    progress: Progress | Callable[[str], None] | None = None,
    **settings: Any,
) -> TrainedPlanner:
    """Go on training a planner with the joint reward.

    Parameters
    ----------
    out : path
        The folder for the planner. The same call resumes a run that was stopped there.
    model : str, path or TrainedPlanner
    studies : list, optional
        Where plans are scored; by default those that `model` learned from.
    ranker : str, chat model or Ranker, optional
        Gives the semantic reward.
    pack : str, path or Pack, optional
    workspace : Workspace, optional
    progress : callable, optional
    **settings
        The fields of `GrpoSettings`.
    """
    chosen = parse_arguments(GrpoSettings, settings)
    folder, model, sources = _prepared(out, model, pack, workspace, progress)
    ranker_for, environments = rankers(ranker), sources.environments(studies)
    described = {"model": model, "ranker": ranker_name(ranker), **chosen.model_dump()}
    run = _run("grpo", described, environments, [e.prompt(e.window(0)) for e in environments])
    earlier_run(folder, run)
    if ranker_for(environments[0].study) is None:
        sources.progress.say("With no ranker, the metric reward is the whole reward")

    from sem_graphs.training.grpo import grpo_trainer
    from sem_graphs.training.trainer import train

    build = partial(grpo_trainer, environments, ranker_for, chosen, folder)
    return TrainedPlanner(folder, train(folder, run, chosen, build, sources.progress))


def _prepared(
    out: str | Path,
    model: "str | Path | TrainedPlanner",
    pack: str | Path | Pack | None,
    workspace: Workspace | None,
    progress: Progress | Callable[[str], None] | None,
) -> tuple[Path, str, Sources]:
    require_extra("train", *NEEDED, needed_by="Training")
    workspace = workspace or Workspace()
    check_ours(folder := workspace.resolve(out))
    name = (model.name if isinstance(model, TrainedPlanner) else str(model)).removeprefix("local:")
    earlier = None
    if Path(name).expanduser().is_dir():
        start = workspace.resolve(name)  # An adapter must find its base from any directory.
        name, earlier = str(start), read_run(start)
        if earlier and not earlier.finished:
            raise InputError(f"The run in {start} is unfinished; repeat its call to resume it.")
    if not (pack is None or isinstance(pack, Pack)):
        pack = load_pack(pack if pack in shipped_packs() else workspace.resolve(pack))
    progress = progress if isinstance(progress, Progress) else Progress(progress)
    if (begun := read_run(folder)) and begun.format_version < PROMPT_FORMAT:
        earlier = begun  # It goes on with the prompt and the shipped packs that it began with.
        pack = next((p for p in begun.packs.values() if pack and p.name == pack.name), pack)
    packs, format = (earlier.packs, earlier.format_version) if earlier else ({}, PROMPT_FORMAT)
    return folder, name, Sources(workspace, pack, packs, progress, format)


def _run(
    stage: Literal["sft", "grpo"],
    settings: dict[str, Any],
    environments: Sequence[RewardEnvironment],
    prompts: object,
) -> TrainingRun:
    packs = {environment.study.id: environment.pack for environment in environments}
    inputs = digest([(id, pack.model_dump()) for id, pack in packs.items()], prompts)
    return TrainingRun(
        format_version=environments[0].format,
        stage=stage,
        settings=settings,
        packs=packs,
        inputs=inputs,
    )

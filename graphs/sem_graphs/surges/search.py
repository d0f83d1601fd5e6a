"""Chooses a study's features: the last run's, then Eureka's, then any better that an author added."""

from sem_graphs.eureka import run_eureka
from sem_graphs.eureka.lineage import next_step
from sem_graphs.eureka.packs import shipped_packs
from sem_graphs.surges.memory import Lessons, Memory
from sem_graphs.surges.usage import Search
from sem_tools import Study
from sem_tools.operators import GenFeatures
from sem_tools.programs import Program
from sem_tools.progress import Progress
from sem_tools.trials import BASELINE, Trial
from sem_tools.workspace import Workspace

CARRIED = "carried"
DROPPING = "FEATURES = {{}}\nDROP = {!r}\n\n\ndef transform(df):\n    return df[[]]\n"


def pack_of(workspace: Workspace, search: Search) -> str:
    return str(search.pack if search.pack in shipped_packs() else workspace.resolve(search.pack))


def choose_trial(
    workspace: Workspace, study: Study, search: Search, earlier: Memory | None, progress: Progress
) -> tuple[Trial, list[str]]:
    """The trial to warn with, and notes. The graph's checkpoints spare a second search."""
    if search.trial is not None:
        return study.trial(search.trial), []
    lessons = earlier.lessons if earlier else Lessons()
    kept, notes = _carry(study, earlier, progress) if earlier else (study.trial(BASELINE), [])
    if search.rounds:
        kept = run_eureka(
            study,
            pack_of(workspace, search),
            model=workspace.model,
            progress=progress,
            rounds=search.rounds,
            parent=kept.id,
            rewards=lessons.rewards,
            retire=lessons.retired,
        ).trial
    added = [
        trial
        for trial in study.trials()[1:]
        if trial.origin is None and trial.score and not set(lessons.retired) & set(trial.features)
    ]
    best = max([kept, *added], key=lambda trial: trial.value)
    if added and best not in added:
        notes.append(
            f"Trial {added[-1].id} is not used, as it scored no better in the search; "
            f"set `trial` to {added[-1].id} to use it all the same."
        )
    return best, notes


def _carry(study: Study, earlier: Memory, progress: Progress) -> tuple[Trial, list[str]]:
    """The earlier run's programs in this study, without what has been retired."""
    trial, notes, retired = study.trial(BASELINE), [], set(earlier.lessons.retired)
    for program in earlier.programs:
        names = set(program.literal("FEATURES") or ())
        if (names or set(program.literal("DROP") or [None])) <= retired:
            continue
        # A program that also makes sound features stays, and a second one drops the others.
        dropping = (
            [Program(source=DROPPING.format(sorted(names & retired)))] if names & retired else []
        )
        for source in (program, *dropping):
            step = next_step(trial, CARRIED)
            (told,) = study.tell(
                [source],
                GenFeatures(),
                trial.id,
                CARRIED,
                progress,
                step=step,
                origin=CARRIED,
                pruner=None,
            )
            if told.error:
                notes.append(f"An earlier program no longer runs, and is left out: {told.error}")
                break
            trial = told
    return trial, notes

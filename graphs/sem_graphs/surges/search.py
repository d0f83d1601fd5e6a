"""Chooses the features: the last run's, then the pack's and the log's, or an author's if better."""

from collections.abc import Iterable
from itertools import zip_longest

from sem_graphs.eureka import run_eureka
from sem_graphs.eureka.lineage import next_step
from sem_graphs.eureka.packs import shipped_packs
from sem_graphs.surges.memory import Lessons, Memory
from sem_graphs.surges.usage import Search
from sem_tools import Program, Progress, Study, Trial, Workspace
from sem_tools.errors import NothingFound
from sem_tools.features import FeatureSearch
from sem_tools.operators import AggFeatures, GenFeatures
from sem_tools.programs import KINDS, program_for
from sem_tools.trials import BASELINE, BUILT_IN

CARRIED, HISTORY = "carried", "history"
ANY_FEATURES = GenFeatures(k=200)
HISTORY_FEATURES = 10
ALPHA = 0.05
"""With few surges, a stricter test would turn real features away. The verdict still follows."""


def dropping(features: Iterable[str]) -> Program:
    return program_for([KINDS["drop"](columns=sorted(features))])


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
            alpha=ALPHA,
            parent=kept.id,
            rewards=lessons.rewards,
            retire=lessons.retired,
        ).trial
        kept = _with_history(study, kept, lessons.retired, progress)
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
    for program, following in zip_longest(earlier.programs, earlier.programs[1:]):
        unwanted = retired
        if following and (made := following.literal("FEATURES")) and set(made) <= retired:
            unwanted = retired | set(following.literal("DROP") or ())  # What only that one read.
        told = _extended(study, trial, program, unwanted, CARRIED, progress)
        if told.error:
            notes.append(f"An earlier program no longer runs, and is left out: {told.error}")
        trial = trial if told.error else told
    return trial, notes


def _with_history(study: Study, parent: Trial, retired: list[str], progress: Progress) -> Trial:
    """The database search chooses on the early folds, and the later ones say if its choice stays."""
    folds, operator = study.evaluator.folds, AggFeatures(k=HISTORY_FEATURES)
    later = range(len(folds) // 2, len(folds))
    search = FeatureSearch(study.evaluator.on(folds[: later.start]), [], [], progress)
    try:
        program = operator.default_program(study.inputs(parent.steps), search)
    except NothingFound:
        return parent
    assert program is not None
    # A name that ends in an underscore is that of a feature which the parent has.
    unwanted = {*retired, *(n for n in program.literal("FEATURES") if n.endswith("_"))}
    trial = _extended(study, parent, program, unwanted, HISTORY, progress)
    if trial.id != parent.id and trial.score and parent.score:
        if trial.score.on(later).gain_over(parent.score.on(later), ALPHA).low > 0:
            return trial
        study.reject(t.id for t in study.trials() if t.origin == HISTORY)
    return parent


def _extended(
    study: Study,
    trial: Trial,
    program: Program,
    unwanted: set[str],
    origin: str,
    progress: Progress,
) -> Trial:
    """`trial` with the program, and with a second one that drops its unwanted features."""
    names = set(program.literal("FEATURES") or ())
    if (names or set(program.literal("DROP") or [None])) <= unwanted:
        return trial
    for source in (program, dropping(names & unwanted)) if names & unwanted else (program,):
        author = BUILT_IN if origin == HISTORY else origin
        step = next_step(trial, origin)
        (trial,) = study.tell(
            [source],
            ANY_FEATURES,
            trial.id,
            author,
            progress,
            step=step,
            origin=origin,
            pruner=None,
        )
        if trial.error:
            break
    return trial

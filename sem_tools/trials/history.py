"""The part of a brief that changes from step to step: memories, inspirations and failures."""

from collections.abc import Sequence

from sem_tools.tables.profile import quoted, within
from sem_tools.tokens import count_tokens, cut_to
from sem_tools.trials.state import StudyState
from sem_tools.trials.trial import Trial
from sem_tools.wording import signed

BRIEF_TOKENS = 3500
LEAST_CODE_TOKENS = 300
PATH_CHARACTERS = 600
OTHERS_CHARACTERS = 600
RANKING_MEASURES = ("score", "accuracy", "rmse")


def write_history(
    study: StudyState, name: str, parent: Trial, inspirations: Sequence[Trial], used: int
) -> str:
    """As much as fits beside the `used` tokens of the brief's prefix."""
    trials = study.trials()
    if not any(trial.step == name for trial in trials):
        if not parent.steps:
            return "# So far\nNothing has been tried for this step."
        return f"# So far\nYour program is a new step, added to:\n{summarise(parent, trials[0])}"
    path = [parent]
    while path[-1].parent:
        path.append(trials[path[-1].parent])
    others = [t for t in reversed(trials) if t.step == name and t.id not in {p.id for p in path}]
    lines = ["# So far"]
    for title, group, room in (
        ("The path to here", path, PATH_CHARACTERS),
        ("Elsewhere", others, OTHERS_CHARACTERS),
    ):
        if told := within((summarise(t, trials[0]) for t in group if t.programs), room):
            lines += [f"{title}, latest first:", *told]
    room = max(BRIEF_TOKENS - used - count_tokens("\n".join(lines)), LEAST_CODE_TOKENS)
    shown: set[str] = set()
    for trial in (parent, *inspirations):
        program = trial.programs.get(name)
        if (
            program is None
            or program.digest in shown
            or (trial is not parent and count_tokens(program.source) > room)
        ):
            continue
        shown.add(program.digest)
        aim = (
            "Improve on this; a new program replaces it whole"
            if trial is parent
            else "For inspiration"
        )
        source = cut_to(program.source, room)
        cut = "" if source == program.source else f"# (cut; call show_study for trial {trial.id})"
        lines.append(f"{aim} (trial {trial.id}, {signed(trial.gain(trials[0]))}):")
        lines.append(f"```python\n{source.rstrip()}\n{cut}```")
        room -= count_tokens(source) + 30
    return "\n".join(lines)


def summarise(trial: Trial, baseline: Trial) -> str:
    if trial.error:
        return f"Trial {trial.id} failed: {quoted(trial.error, 120)}"
    if not trial.steps:
        return f"Trial {trial.id}: the baseline, with no step"
    importance = trial.permutation_importance
    names = sorted(trial.features, key=lambda feature: -importance.get(feature, 0))
    parts = (quoted(n, 80) + (f" {importance[n]:+.2g}" if n in importance else "") for n in names)
    outcome = f"gain {signed(trial.gain(baseline))}" if trial.score else "passed its checks"
    if trial.score and trial.status == "pruned":
        outcome += f" on {len(trial.score.folds)} fold(s), then pruned"
    if own := [f"{k} {v:.4g}" for k, v in trial.measures.items() if k in RANKING_MEASURES]:
        outcome += f"; a step's own measure: {', '.join(own)}"
    outcome += f"; steps {' '.join(within(trial.programs, 120))}"
    if names:
        outcome += f"; {'importances' if importance else 'columns'} {', '.join(within(parts, 260))}"
    return f"Trial {trial.id}: {outcome}"

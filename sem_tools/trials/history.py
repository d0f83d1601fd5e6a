"""The part of a brief that changes from step to step: what it builds on, memories and inspirations."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from sem_tools.errors import ProgramError
from sem_tools.tables.profile import quoted, within
from sem_tools.tokens import count_tokens, cut_to
from sem_tools.trials.trial import BASELINE, Trial
from sem_tools.wording import plain, signed

if TYPE_CHECKING:  # It loads scikit-learn, which showing a study does not need.
    from sem_tools.trials.brief import Brief

BRIEF_TOKENS = 3700
LEAST_CODE_TOKENS = 300
LEAST_SUMMARY_CHARACTERS = 600
RANKING_MEASURES = ("score", "accuracy", "rmse")
POOLING = (
    "To beat: the built-in author, which searches behind this brief. "
    "Features are the unit, so send many in one program. Each gets its own gain, and one that fails "
    "is cut. All that you submit stay in a pool with its features, whose best subset is the "
    "result: send only new or revised features. The built-in author also builds windows, effects "
    "and formulas on your columns, so offer the dates and keys that no column states."
)


def write_history(brief: "Brief", parent: Trial, inspirations: Sequence[Trial], room: int) -> str:
    """As much as fits in `room` tokens."""
    study, name = brief.study, brief.operator
    trials = study.records.trials()
    lines = ["# So far", *_standing(brief, trials), _builds_on(brief, parent, trials)]
    if is_pooled := brief.job.offers_features and study.records.recall("pooling"):
        lines.append(POOLING)
    if not any(trial.step == name for trial in trials):
        return "\n".join([*lines, "Nothing has been tried for this step."])
    path = [parent]
    while path[-1].parent:
        path.append(trials[path[-1].parent])
    others = [t for t in reversed(trials) if t.step == name and t.id not in {p.id for p in path}]
    characters = max(room // 2, LEAST_SUMMARY_CHARACTERS)
    for title, group in (("The path to here", path), ("Elsewhere", others)):
        if told := within((summarise(t, trials) for t in group if t.programs), characters):
            lines += [f"{title}, latest first:", *told]
    room = max(room - count_tokens("\n".join(lines)), LEAST_CODE_TOKENS)
    aim = "The best program" if is_pooled else "Improve on this; a new program replaces it whole"
    shown: set[str] = set()
    for title, trial in [
        (aim, parent),
        *(("For inspiration", trial) for trial in inspirations),
        *(("Earlier on the path", trial) for trial in path[1:]),
    ]:
        program = trial.programs.get(name)
        if (
            program is None
            or program.digest in shown
            or (trial is not parent and count_tokens(program.source) > room)
        ):
            continue
        shown.add(program.digest)
        source = cut_to(program.source, room)
        cut = "" if source == program.source else f"# (cut; call show_study for trial {trial.id})"
        lines.append(f"{title} (trial {trial.id}, {_outcome(trial, trials)}):")
        lines.append(f"```python\n{source.rstrip()}\n{cut}```")
        room -= count_tokens(source) + 30
    return "\n".join(lines)


def _builds_on(brief: "Brief", parent: Trial, trials: Sequence[Trial]) -> str:
    if not (before := " ".join(within((step.name for step in brief.before), 300))):
        return "Your program reads the table's own columns, and no other program's."
    text = f"Your program runs after these steps, and reads their columns: {before}."
    if brief.operator not in parent.programs:
        text += f" It is a new step, added to:\n{summarise(parent, trials)}"
    return text


def _standing(brief: "Brief", trials: Sequence[Trial]) -> list[str]:
    """From what is on record, so that no brief waits for a model."""
    if not trials or not (baseline := trials[BASELINE].score):
        return []
    metric, best = brief.study.data.goal.metric, brief.study.best()
    lines = [
        f"Baseline {metric.name}: {plain(metric.shown(baseline.value))} over {len(baseline.folds)} "
        "folds. A positive gain is always better."
    ]
    if brief.job.offers_features and best.features and best.score:
        gain = best.score.gain_over(baseline)
        told = within((quoted(f"{name}: {why}", 160) for name, why in best.features.items()), 700)
        # The sealed rows are a third as many, and the first verdict asks for more confidence.
        lines.append(
            f"The best trial gains {gain} with {'; '.join(told)}. For features like those, the "
            f"verdict can detect gains from about {plain(2 * (gain.high - gain.value))}."
        )
    return lines


def summarise(trial: Trial, trials: Sequence[Trial]) -> str:
    if trial.error:
        return f"Trial {trial.id} failed: {quoted(trial.error, 120)}"
    if not trial.steps:
        return f"Trial {trial.id}: the baseline, with no step"
    importance, outcome = trial.permutation_importance, _outcome(trial, trials)
    names = sorted(trial.features, key=lambda feature: -importance.get(feature, 0))
    parts = (quoted(n, 80) + (f" {importance[n]:+.2g}" if n in importance else "") for n in names)
    if own := [f"{k} {v:.4g}" for k, v in trial.measures.items() if k in RANKING_MEASURES]:
        outcome += f"; a step's own measure: {', '.join(own)}"
    outcome += f"; steps {' '.join(within(trial.programs, 120))}"
    with suppress(ProgramError):
        if trial.own_step and (idea := ast.get_docstring(trial.own_step.program.tree())):
            outcome += f"; its idea: {quoted(idea, 240)}"
    if names:
        outcome += f"; {'importances' if importance else 'columns'} {', '.join(within(parts, 260))}"
    return f"Trial {trial.id}: {outcome}"


def _outcome(trial: Trial, trials: Sequence[Trial]) -> str:
    if not trial.score:
        return "passed its checks"
    if trial.status != "pruned":
        return f"gain {signed(trial.gain(trials[BASELINE]))}"
    leader, folds = max(trials, key=lambda each: each.value), len(trial.score.folds)
    return f"pruned at {signed(trial.gain(leader))} against trial {leader.id} on the same {folds} fold(s)"

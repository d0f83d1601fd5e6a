"""The scores that an author has to beat: the additive control's and the built-in author's."""

from typing import TYPE_CHECKING

from sem_tools.authors.builtin.features import Proposal, propose_features
from sem_tools.operators import GenFeatures
from sem_tools.progress import Progress
from sem_tools.scoring.control import control_score
from sem_tools.scoring.entities import is_named_like_id
from sem_tools.scoring.evaluator import Evaluator
from sem_tools.scoring.intervals import Gain
from sem_tools.scoring.stages import Stage
from sem_tools.study.shifted import harmed

if TYPE_CHECKING:
    from sem_tools.study.study import Study


def control_gain(study: "Study") -> Gain | None:
    def compute() -> dict[str, float] | None:
        control, baseline = control_score(study.evaluator), study.trials()[0].score
        return control.gain_over(baseline).model_dump() if control and baseline else None

    stored = study.records.fact("control", compute)
    return stored and Gain(**stored)


def builtin_proposal(study: "Study", operator: GenFeatures, progress: Progress) -> Proposal | None:
    def compute() -> dict[str, object] | None:
        found = harmless_proposal(study, study.evaluator, operator, progress)
        return found.model_dump() if found else None

    guarded = [s.column for s in study.shifts() if s.column not in study.problem.never_new]
    stored = study.records.fact(" ".join([f"builtin features {operator.k}", *guarded]), compute)
    return stored and Proposal(**stored)


def harmless_proposal(
    study: "Study", evaluator: Evaluator, operator: GenFeatures, progress: Progress
) -> Proposal | None:
    """If the best features harm new entities or later rows, the best that do without that column."""
    avoid = [*study.giveaways(), *filter(is_named_like_id, study.problem.together)]
    while found := propose_features(evaluator, operator.k, avoid, progress):
        shifts = harmed(study, evaluator, [Stage(operator, found.program)])
        if not shifts:
            break
        if all(shift.column in avoid for shift in shifts):
            return None
        for shift in shifts:
            progress.say(
                f"Those features harm {shift.whom}, so the search goes on without that column. If "
                "you will never meet such rows, name it in `never_new`."
            )
            avoid.append(shift.column)
    return found

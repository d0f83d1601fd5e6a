"""The scores that an author has to beat: the additive control's and the built-in author's."""

from typing import TYPE_CHECKING

from sem_tools.authors.builtin.features import Proposal, propose_features
from sem_tools.operators import GenFeatures
from sem_tools.progress import Progress
from sem_tools.scoring.control import control_score
from sem_tools.scoring.intervals import Gain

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
        found = propose_features(study.evaluator, operator.k, study.giveaways(), progress)
        return found.model_dump() if found else None

    stored = study.records.fact(f"builtin features {operator.k}", compute)
    return stored and Proposal(**stored)

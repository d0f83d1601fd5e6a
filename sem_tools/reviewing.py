"""What a trial's built-in cleaning only suspects, and the trial that carries decisions on it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sem_tools.blocks.lookups import as_text
from sem_tools.errors import InputError, ProgramError
from sem_tools.evaluation.folds import FoldTransformer
from sem_tools.operators.mending import is_reviewable, proposals_of
from sem_tools.programs.program import Program
from sem_tools.programs.recipes import KINDS, program_for
from sem_tools.study.study import Study
from sem_tools.tables.columns import listed
from sem_tools.tables.splits import Fold
from sem_tools.trials.trial import BUILT_IN, Trial


def proposals_in(study: Study, trial: Trial) -> pd.DataFrame:
    """What each step proposes for the whole table, fitted as `apply` fits it.

    A proposal is `visible` if its row is unsealed, and some unsealed row has its new value.
    """
    steps = [name for name, program in trial.programs.items() if is_reviewable(program)]
    if not steps:
        raise InputError(
            f"Trial {trial.id} has nothing to review; call sem_clean or sem_refine with the "
            "author builtin first."
        )
    rows, parts = np.arange(len(study.data.X)), []
    fold = Fold(study.training_rows if study.problem.target else rows, rows)
    folds = FoldTransformer(study.data, [fold], study.runner)
    for step in steps:
        try:
            part = folds.after(trial.steps[: list(trial.programs).index(step)], 0)
        except ProgramError as error:  # Its own text could quote a sealed row.
            raise ProgramError(f"A step before {step} failed: {error.without_data}.") from None
        found = proposals_of(trial.programs[step], part.train, part.valid)
        visible = ~study.sealed[found["row"]]
        for column, places in found.groupby("column").indices.items():
            known = as_text(part.valid[column][~study.sealed]).dropna().unique()
            visible[places] &= found["after"].iloc[places].isin(known).to_numpy()
        parts.append(found.assign(step=step, visible=visible))
    return pd.concat(parts, ignore_index=True)


def decided(study: Study, trial: Trial, accept: Sequence[str], reject: Sequence[str]) -> Trial:
    """The trial whose steps are `trial`'s with these decisions, which replace any on the same names."""
    if both := sorted(set(accept) & set(reject)):
        raise InputError(f"{listed(both)} cannot be both accepted and rejected.")
    names = proposals_in(study, trial).melt(["step", "column"], ["id", "rule"], value_name="name")
    names = names[names["name"].isin([*accept, *reject])].drop_duplicates()
    if unknown := sorted({*accept, *reject} - set(names["name"])):
        raise InputError(f"Trial {trial.id} has no rule or id {listed(unknown)}; nothing changed.")
    for step, own in names.groupby("step", sort=False):
        old = trial.programs[str(step)]
        new = _with_decisions(old, own, set(accept))
        (trial,) = study.tell([new], parent=trial.id, author=BUILT_IN, step=str(step), pruner=None)
        if trial.error:
            raise ProgramError(trial.error)
        if new != old:
            study.reject(t.id for t in study.trials() if t.programs.get(str(step)) == old)
    return trial


def _with_decisions(program: Program, names: pd.DataFrame, accepted: set[str]) -> Program:
    items = []
    for item in program.recipe or []:
        if own := set(names["name"][names["column"] == item.get("column")]):
            item = {
                **item,
                "accept": sorted(set(item.get("accept", [])) - own | own & accepted),
                "reject": sorted(set(item.get("reject", [])) - own | own - accepted),
            }
        items.append(KINDS[item["kind"]](**item))
    return program_for(items)

"""What an author may look at: the unsealed rows, with what a trial's model gets wrong on them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sem_tools.errors import ProgramError
from sem_tools.evaluation.diagnostics import residuals
from sem_tools.programs.program import Program
from sem_tools.programs.scratch import MOST_PLOTS
from sem_tools.trials.state import StudyState
from sem_tools.trials.trial import Trial

PNG_START = b"\x89PNG\r\n\x1a\n"
MAX_PLOT_BYTES = 1_000_000


@dataclass(frozen=True)
class Explored:
    printed: str
    plots: list[bytes]


def out_of_fold(study: StudyState, trial: Trial) -> pd.DataFrame:
    """`prediction` and `residual` by the table's row numbers; of many classes, one of each a class."""

    def compute() -> pd.DataFrame:
        target = study.data.goal.target
        results = study.evaluator.run_all(trial.steps)
        rows, errors = residuals(study.evaluator, results)
        predicted = np.concatenate([result.prediction.values for result in results])
        predicted = predicted.reshape(len(rows), -1)[:, -errors.shape[1] :]
        ends = [f"_{label}" for label in target.labels] if errors.shape[1] > 1 else [""]  # type: ignore[union-attr]
        names = [f"{kind}{end}" for kind in ("prediction", "residual") for end in ends]
        while set(names) & set(study.data.table.frame):
            names = [f"oof_{name}" for name in names]
        return pd.DataFrame(np.c_[predicted, errors], rows, names).groupby(level=0).mean()

    return study.predictions.get(trial.id, compute)


def visible_with_errors(study: StudyState, trial: Trial) -> dict[str, pd.DataFrame]:
    """The visible tables, where `data` has that trial's out-of-fold columns."""
    tables = study.visible_tables()
    if study.problem.target:
        tables["data"] = tables["data"].join(out_of_fold(study, trial))
    return tables


def explore(study: StudyState, code: str, trial: Trial) -> Explored:
    """Run code in the sandbox, which is given nothing that the seal hides."""
    study.disclosure.refuse("Exploring")
    (program := Program(source=code)).tree()
    tables = visible_with_errors(study, trial)
    df, y = tables.pop("data"), None
    if study.problem.target:
        df = df[study.data.usable[df.index]]
        y = study.data.training(df.index.to_numpy()).y
    names = {
        "df": df.reset_index(drop=True),
        "y": y,
        "tables": {name: table.reset_index(drop=True) for name, table in tables.items()},
    }
    given = {"code": code, "names": names}
    outcome = study.runner.confined(program, "run_scratch", "explore", given, show_printed=True)
    plots = outcome.value
    if not isinstance(plots, list) or not all(
        isinstance(plot, bytes) and plot.startswith(PNG_START) and len(plot) < MAX_PLOT_BYTES
        for plot in plots
    ):
        raise ProgramError(f"A plot is over {MAX_PLOT_BYTES:,} bytes; draw fewer points.")
    return Explored(outcome.printed, plots[:MOST_PLOTS])

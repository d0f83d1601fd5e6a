"""A judged trial, and the three files that it is exported as."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from operator import methodcaller
from pathlib import Path
from typing import Any

from sem_tools.errors import InputError
from sem_tools.export.module import render_module
from sem_tools.export.report import render_report
from sem_tools.programs.chain import InputSpec
from sem_tools.programs.inferring import without_values
from sem_tools.programs.transformer import ProgramTransformer
from sem_tools.tables.writing import write_whole
from sem_tools.trials.state import StudyState
from sem_tools.trials.trial import BASELINE, Trial
from sem_tools.trials.verdict import Verdict

RESULT_FORMAT = 1
FILES = ("features.py", "result.json", "report.html")
DEFAULT_FOLDER = "sem-tools-out"


@dataclass(frozen=True, repr=False)
class Result:
    """A judged trial, from `improve` or `Study.judge`. Printing it gives the verdict in words.

    Attributes
    ----------
    verdict : {"better", "no_clear_gain", "worse"}
    evidence : Verdict
        The scores, and the gain with its interval.
    trial : Trial
        The one that was judged.
    transformer : scikit-learn transformer
        Unfitted. It does what the exported features.py does.

    Examples
    --------
    >>> import sem_tools
    >>> from sklearn.datasets import load_diabetes
    >>> workspace = sem_tools.Workspace()
    >>> table = workspace.load(load_diabetes(as_frame=True).frame)
    >>> study = workspace.define(sem_tools.Problem(table=table.id, target="target"))
    >>> (trial,) = study.tell(["KEEP = ['bmi', 'bp', 's5']"], sem_tools.operators.Select())
    >>> sorted(path.name for path in study.judge(trial).export("out").iterdir())
    ['features.py', 'report.html', 'result.json']
    """

    study: StudyState
    trial: Trial
    evidence: Verdict
    seconds: float | None = None

    @property
    def verdict(self) -> str:
        """`better`, `no_clear_gain` or `worse`."""
        return self.evidence.verdict

    @property
    def exported(self) -> Trial:
        """The trial that the export holds. After a measured loss, it has no new column."""
        study, trial = self.study, self.trial
        if self.verdict == "worse":
            return study.trial(BASELINE)
        if self.verdict == "better":
            return trial
        while self.evidence.gain.value < 0 and not self._only_mends(trial):
            trial = study.trial(trial.parent or BASELINE)
        importance = trial.permutation_importance
        losers = [name for name in importance if importance[name] < 0 and name not in study.data.X]
        features = {name: reason for name, reason in trial.features.items() if name not in losers}
        dropped = trial.dropped if any(step.operator.selects for step in trial.steps) else []
        return trial.model_copy(update={"features": features, "dropped": dropped})

    def _only_mends(self, trial: Trial) -> bool:
        is_asked_for = all(step.operator.required for step in trial.steps)
        return is_asked_for and set(trial.features) <= set(self.study.data.X)

    def _setup(self) -> InputSpec:
        trial, whole = self.exported, self.study.trial(self.exported.id)
        setup = self.study.input_spec(trial)
        losers = [name for name in whole.features if name not in trial.features]
        keep_inputs = trial.dropped != whole.dropped
        return replace(setup, hidden=[*setup.hidden, *losers], keep_inputs=keep_inputs)

    @property
    def transformer(self) -> ProgramTransformer:
        """A new, unfitted transformer."""
        return self.study.transformer(self.exported, self._setup())

    def sentences(self) -> list[str]:
        """The verdict in words, with the study's warnings."""
        return [*self.evidence.sentences(), *self.study.warnings()]

    def to_dict(self) -> dict[str, Any]:
        """The content of result.json."""
        study, evidence, trial = self.study, self.evidence, self.exported
        return {
            "format_version": RESULT_FORMAT,
            **evidence.model_dump(exclude={"gain", "judged_rows", "shifts"}),
            "gain": evidence.gain.value,
            "interval": [evidence.gain.low, evidence.gain.high],
            "also_measured": [
                {
                    **shift.model_dump(exclude={"gain"}),
                    "gain": shift.gain and shift.gain.value,
                    "interval": shift.gain and [shift.gain.low, shift.gain.high],
                    "summary": shift.sentence(evidence.metric),
                }
                for shift in evidence.shifts
            ],
            "summary": " ".join(evidence.sentences()),
            "rows_used": {
                "table": len(study.data.X),
                "training": len(study.training_rows),
                "judged": evidence.judged_rows,
            },
            "cost": {"seconds": self.seconds, **study.records.usage().model_dump()},
            "target": study.problem.target,
            "task": study.problem.task,
            "features": [
                {
                    "name": name,
                    "reason": reason,
                    "contribution": trial.permutation_importance.get(name),
                }
                for name, reason in trial.features.items()
            ],
            "dropped": trial.dropped,
            "model_params": trial.params,
            "giveaway_columns": study.leaky_columns(),
            "notes": [*study.warnings(), *study.data.table.record.notes],
            "study": study.id,
            "trial": self.trial.id,
            "author": self.trial.author,
            "ran_in": self.trial.ran_in,
        }

    def source(self) -> str:
        """The text of features.py."""
        trial, target = self.exported, self.study.problem.target
        status = "PROVEN" if self.verdict == "better" else "UNPROVEN" if trial.programs else "EMPTY"
        heading = f"{status} features for predicting {target!r}."
        return module_source(self.study, trial, [heading, *self.sentences()], self._setup())

    def export(self, folder: str | Path | None = None) -> Path:
        """Write features.py, result.json and report.html. No file is ever overwritten."""
        summary = json.dumps(self.to_dict(), indent=2, ensure_ascii=False, allow_nan=False) + "\n"
        texts = (self.source(), summary, render_report(self))
        return write_files(output_folder(folder), dict(zip(FILES, texts, strict=True)))

    def __repr__(self) -> str:
        return "\n".join(self.sentences())

    def _repr_html_(self) -> str:
        return render_report(self, page=False)


def module_source(
    study: StudyState, trial: Trial, notes: list[str], spec: InputSpec | None = None
) -> str:
    spec = spec or study.input_spec(trial)
    return render_module(trial.programs, study.disclosure.values(spec, without_values(spec)), notes)


def export_unscored(study: StudyState, trial: Trial, folder: str | Path | None = None) -> Path:
    """With no target there is no verdict, so features.py is all that there is to write."""
    source = module_source(study, trial, ["No target was given: call fit_transform(X) with no y."])
    return write_files(output_folder(folder), {FILES[0]: source})


def output_folder(folder: str | Path | None) -> Path:
    """A folder that holds no export yet; by default, the first free `sem-tools-out[-N]`."""
    if folder is None:
        names = (DEFAULT_FOLDER + (f"-{n}" if n > 1 else "") for n in count(1))
        return next(path for path in map(Path, names) if not path.exists())
    path = Path(folder).expanduser()
    if files := [part for part in (path, *path.parents) if part.is_file()]:
        raise InputError(f"{files[0]} is a file; name a folder to write to.")
    if taken := [name for name in FILES if (path / name).exists()]:
        raise InputError(f"{path / taken[0]} already exists; name another folder to write to.")
    return path


def write_files(folder: Path, texts: Mapping[str, str]) -> Path:
    write_whole({folder / name: methodcaller("write", t.encode()) for name, t in texts.items()})
    return folder

"""A judged trial, and the files that it is exported as."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from operator import methodcaller
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from sklearn.base import clone

from sem_tools.blend.columns import ColumnEncoder
from sem_tools.errors import InputError
from sem_tools.evaluation.models import weighted
from sem_tools.export.changes import render_changes
from sem_tools.export.checks import CHECK_FILES, Example, check_files
from sem_tools.export.module import (
    FEATURES_FILE,
    MODEL_FILE,
    SUPPORT_FILE,
    render_files,
    render_module,
)
from sem_tools.export.report import render_report
from sem_tools.problem import describe_links
from sem_tools.programs.inferring import without_values
from sem_tools.programs.pipeline import FeaturePipeline
from sem_tools.programs.recipes import without_features
from sem_tools.programs.spec import InputSpec
from sem_tools.programs.transformer import ProgramTransformer
from sem_tools.tables.writing import write_whole
from sem_tools.trials.state import StudyState
from sem_tools.trials.trial import BASELINE, Trial, on_unseen_rows
from sem_tools.trials.verdict import Verdict

RESULT_FORMAT = 1
PIPELINE_FORMAT = 1
RESULT_FILE, REPORT_FILE, PIPELINE_FILE = "result.json", "report.html", "pipeline.pkl"
FILES = (FEATURES_FILE, SUPPORT_FILE, *CHECK_FILES, RESULT_FILE, REPORT_FILE)
SQL_FILES = {"postgres": "features.sql", "spark": "features.spark.sql"}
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
    pipeline : scikit-learn pipeline
        The features and the model that the verdict scored, fitted on all labelled rows.

    Examples
    --------
    >>> import sem_tools
    >>> from sklearn.datasets import load_diabetes
    >>> workspace = sem_tools.Workspace()
    >>> table = workspace.load(load_diabetes(as_frame=True).frame)
    >>> study = workspace.define(sem_tools.Problem(table=table.id, target="target"))
    >>> (trial,) = study.tell(["KEEP = ['bmi', 'bp', 's5']"], sem_tools.operators.Select())
    >>> sorted(path.name for path in study.judge(trial).export("out").glob("*.py"))
    ['features.py', 'features_support.py', 'model.py', 'test_features.py']
    """

    study: StudyState
    trial: Trial
    evidence: Verdict
    seconds: float | None = None

    @property
    def verdict(self) -> str:
        """`better`, `no_clear_gain` or `worse`."""
        return self.evidence.verdict

    @cached_property
    def exported(self) -> Trial:
        """The trial that the export holds. After a measured loss, it has no new column."""
        study, trial = self.study, self.trial
        if self.verdict == "worse":
            return study.trial(BASELINE)
        idle, drop = self.evidence.left_out, self.evidence.drop
        if self.verdict == "better":
            asked = drop.columns if drop else []
            dropped = [name for name in trial.dropped if name not in asked]
            dropped += asked if drop and drop.helps else []
        else:
            while self.evidence.gain.value <= 0 and not self._only_mends(trial):
                trial = study.trial(trial.parent or BASELINE)
            importance = trial.permutation_importance
            idle = [*idle, *(n for n in importance if importance[n] <= 0 and n not in study.data.X)]
            selects = any(s.operator.required and "DROP" in s.program.source for s in trial.steps)
            dropped = trial.dropped if selects else []
        features = {name: reason for name, reason in trial.features.items() if name not in idle}
        steps = list(trial.steps)
        if coded := [place for place, step in enumerate(steps) if step.program.functions()]:
            last = steps[coded[-1]]  # A later step could read what an earlier one makes.
            program = without_features(last.program, set(idle) - set(study.data.X))
            steps[coded[-1]] = last.model_copy(update={"program": program})
        return trial.model_copy(update={"steps": steps, "features": features, "dropped": dropped})

    def _only_mends(self, trial: Trial) -> bool:
        is_asked_for = all(step.operator.required for step in trial.steps)
        return is_asked_for and set(trial.features) <= set(self.study.data.X)

    def _setup(self) -> InputSpec:
        trial, whole = self.exported, self.study.trial(self.exported.id)
        setup = self.study.input_spec(trial)
        gone = [name for name in whole.features if name not in trial.features]
        gone += [name for name in trial.dropped if name not in whole.dropped]
        kept = [*setup.kept, *(name for name in whole.dropped if name not in trial.dropped)]
        return replace(setup, hidden=[*setup.hidden, *gone], kept=kept)

    @property
    def transformer(self) -> ProgramTransformer:
        """A new, unfitted transformer."""
        return self.study.transformer(self.exported, self._setup())

    @cached_property
    def pipeline(self) -> FeaturePipeline:
        """It is fitted on first use. `sklearn.base.clone` gives an unfitted one."""
        study, data, model = self.study, self.study.data, self.study.data.goal.model
        # With no program, text that holds dates would otherwise reach the model as text.
        setup = replace(
            self._setup(), date_formats=data.setup.date_formats, schema=data.setup.schema
        )
        steps = [
            ("features", study.transformer(self.exported, setup).set_output(transform="pandas")),
            *([] if model.encoder is None else [("encoder", clone(model.encoder))]),
            ("model", model.tuned(self.exported.params)),
        ]
        pipeline, rows = FeaturePipeline(steps), study.capped(np.flatnonzero(data.usable))
        frame, weights = data.table.frame.iloc[rows], data.goal.weights
        X, y = frame[list(setup.inputs)], frame[study.problem.target]
        with on_unseen_rows(self.exported), study.disclosure.errors():
            pipeline.fit(
                X, y, None, **weighted(pipeline, None if weights is None else weights[rows])
            )
        # For `sem-tools predict`, which reads new files as these tables were read.
        tables = {"": data.table, **{name: data.side_tables[name] for name in setup.side_tables}}
        pipeline.format_version_, pipeline.target_ = PIPELINE_FORMAT, study.problem.target
        pipeline.read_as_ = {
            n: (t.record.model_dump_json(), t.frame[:0]) for n, t in tables.items()
        }
        return pipeline

    def sentences(self) -> list[str]:
        """The verdict in words, with the study's warnings."""
        return [*self.evidence.sentences(), *self._remarks()]

    def _remarks(self) -> list[str]:
        return [*self.exported.remarks(), *self.study.passed_over(), *self.study.warnings()]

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
            "model": study.model_description(),
            "model_params": trial.params,
            "giveaway_columns": study.leaky_columns(),
            "notes": [*self._remarks(), *study.data.table.record.notes],
            "schema": describe_links(study.data.problem),
            "study": study.id,
            "trial": self.trial.id,
            "author": self.trial.author,
            "ran_in": self.trial.ran_in,
        }

    def source(self) -> str:
        """features.py and its support file, as the text of one module."""
        return module_source(self.study, self.exported, self._notes(), self._setup())

    def _notes(self) -> list[str]:
        has_programs, target = self.exported.programs, self.study.problem.target
        status = "PROVEN" if self.verdict == "better" else "UNPROVEN" if has_programs else "EMPTY"
        return [f"{status} features for predicting {target!r}.", *self.sentences()]

    def sql(self, dialect: str = "postgres") -> str | None:
        """The features as a query, for "postgres" and "duckdb" alike or for "spark". None if SQL
        can express none of them.
        """
        from sem_tools.export.sql import render_sql

        return render_sql(self.study.data, self.exported.steps, self.exported.features, dialect)

    def export(self, folder: str | Path | None = None) -> Path:
        """Write the features, the verdict, the report and the model. No file is ever overwritten."""
        folder, files = output_folder(folder), dict[str, str | bytes](self._code())
        summary = json.dumps(self.to_dict(), indent=2, ensure_ascii=False, allow_nan=False) + "\n"
        files |= {RESULT_FILE: summary, REPORT_FILE: render_report(self)}
        if self.study.disclosure.shows_values:  # A fitted model holds cell values.
            files[PIPELINE_FILE] = cloudpickle.dumps(self.pipeline)
        return write_files(folder, files)

    def _code(self) -> dict[str, str]:
        data, model = self.study.data, None
        if type(data.goal.model.encoder) is ColumnEncoder:
            model = (data.goal.model.tuned(self.exported.params), data.setup.date_formats)
        example = _example(self.study, self.exported, self._setup())
        files = code_files(self.study, {"Features": example}, self._notes(), model)
        for dialect, name in SQL_FILES.items() if data.tables else ():
            files |= {name: query} if (query := self.sql(dialect)) else {}
        return files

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
    """With no target there is no verdict and no model. The report is of what each step changes."""
    folder, example = output_folder(folder), _example(study, trial, study.input_spec(trial))
    notes = ["No target was given: call fit_transform(X) with no y."]
    files = code_files(study, {"Features": example}, notes)
    return write_files(folder, {**files, REPORT_FILE: render_changes(study, trial)})


def _example(study: StudyState, trial: Trial, spec: InputSpec) -> Example:
    data, rows, target = study.data, study.training_rows, study.problem.target
    y = None if target is None else data.table.frame[target].iloc[rows]
    return Example(trial.programs, spec, data.X.iloc[rows], y, data.tables)


def code_files(
    study: StudyState, examples: Mapping[str, Example], notes: list[str], model: Any = None
) -> dict[str, str]:
    """The source of a class for each example, with its requirements and its test."""
    examples = {
        name: replace(each, setup=study.disclosure.values(each.setup, without_values(each.setup)))
        for name, each in examples.items()
    }
    files = render_files({n: (e.programs, e.setup) for n, e in examples.items()}, notes, model)
    return files | check_files(examples, files.values(), study.runner.settings)


def output_folder(folder: str | Path | None) -> Path:
    """A folder that holds no export yet; by default, the first free `sem-tools-out[-N]`."""
    if folder is None:
        names = (DEFAULT_FOLDER + (f"-{n}" if n > 1 else "") for n in count(1))
        return next(path for path in map(Path, names) if not path.exists())
    path = Path(folder).expanduser()
    if files := [part for part in (path, *path.parents) if part.is_file()]:
        raise InputError(f"{files[0]} is a file; name a folder to write to.")
    if taken := exported_files(path):
        raise InputError(f"{taken[0]} already exists; name another folder to write to.")
    return path


def exported_files(folder: Path) -> list[Path]:
    return [
        path
        for name in (*FILES, MODEL_FILE, PIPELINE_FILE, *SQL_FILES.values())
        if (path := folder / name).exists()
    ]


def write_files(folder: Path, contents: Mapping[str, str | bytes]) -> Path:
    data = {name: c.encode() if isinstance(c, str) else c for name, c in contents.items()}
    write_whole({folder / name: methodcaller("write", each) for name, each in data.items()})
    return folder

"""A skrub DataOps pipeline as a study: the whole pipeline is the model that judges its steps."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NoReturn

import joblib
import numpy as np
import pandas as pd
import skrub
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing

from sem_sandbox import SandboxUnavailable
from sem_tools import dataops
from sem_tools.caching import Memo
from sem_tools.errors import InputError, ProgramError, Stopped
from sem_tools.estimators.estimators import OperatorTransformer
from sem_tools.evaluation.evaluator import Evaluator, FoldResult
from sem_tools.evaluation.folds import FoldData, FoldStep
from sem_tools.evaluation.user_folds import split_rows
from sem_tools.export.checks import Example
from sem_tools.export.result import Result, code_files
from sem_tools.export.sections import words_of
from sem_tools.operators import Inputs, Operator, Step
from sem_tools.problem import Problem
from sem_tools.programs.program import Program
from sem_tools.programs.spec import InputSpec
from sem_tools.progress import Progress
from sem_tools.study.study import Study
from sem_tools.tables.disclosure import Disclosure
from sem_tools.tables.frames import as_frame
from sem_tools.tables.splits import Fold, Splitter
from sem_tools.trials.trial import Trial, on_unseen_rows
from sem_tools.trials.verdict import Search
from sem_tools.workspace import Workspace

X_KEY, Y_KEY = "_skrub_X", "_skrub_y"  # As in the environments that skrub's own splits return.


class PipelineStudy(Study):
    def __init__(self, pipeline: Any, metric: Any, cv: Any, **problem: Any) -> None:
        # One step that withholds cell values decides for all of them.
        modes = [s.workspace.disclosure for s in dataops.steps_of(pipeline) if s.workspace]
        self.workspace = workspace = Workspace(schema_only=any(m != Disclosure() for m in modes))
        self.pipeline = pipeline
        self._inputs: Memo[Inputs] = Memo(8)
        self.environment, marked = pipeline.skb.get_data(), pipeline.skb.find_X_y()
        steps, model = dataops.steps_of(pipeline), dataops.final_model(pipeline)
        if not steps or model is None or "y" not in marked:
            raise InputError(
                "The pipeline needs mark_as_X, mark_as_y, a sem_* step and a final model."
            )
        if len({repr(step.operator) for step in steps}) < len(steps):
            raise InputError("Two steps of the pipeline have the same arguments; tell them apart.")
        values = skrub.as_data_op(marked).skb.eval(self.environment)
        self.X, self.y = values["X"], values["y"]
        frame = as_frame(self.X).assign(_target=np.ravel(self.y))
        metric = dataops.scoring_of(pipeline) if metric is None else metric
        if cv is None and values.get("cv") is not None:
            arguments = values["split_kwargs"] or {}
            cv = split_rows(values["cv"], self.X, self.y, is_classifier(model), **arguments)
            groups = pd.factorize(np.ravel(arguments.get("groups", range(len(frame)))))[0]
            is_apart = not any(np.isin(groups[a], groups[b]).any() for a, b in cv)
            if "groups" in arguments and is_apart and not problem.get("group"):
                frame["_group"], problem["group"] = groups, "_group"
        settings = Problem(
            table=workspace.load(frame, save=False).id,
            target="_target",
            task=("multiclass" if is_classifier(model) else "regression"),
            metric=metric if isinstance(metric, str) else None,
            description=dataops.describe(pipeline),
            **problem,
        )
        # Its steps and every input tell one pipeline from another, for resuming and for looks.
        inputs = {name: joblib.hash(value) for name, value in self.environment.items()}
        identity = (
            pipeline.skb.describe_steps(),
            [repr(s.operator) for s in steps],
            repr(model),
            inputs,
        )
        objects = {"pipeline": repr(identity), **({"metric": metric} if callable(metric) else {})}
        if cv is not None:
            objects["cv"] = cv
        plain = workspace.define(settings, **objects)
        super().__init__(plain.id, plain.problem, lambda: plain.data, plain.storage, plain.runner)
        for step in steps:
            self.records.put_operator(step.operator)

    @cached_property
    def evaluator(self) -> Evaluator:
        return _PipelineEvaluator(self, self.folds_of(self.training_rows), None)

    def search(self, progress: Progress, before: Sequence[Step] = (), rows: Any = None) -> None:
        """The built-in author works on the table, which is not what a step of a pipeline gets."""

    def variants(self, step: Step, before: Sequence[Step]) -> list[Program]:
        return [step.program]  # Each step of the pipeline completes its own.

    def effects(self, steps: Sequence[Step]) -> tuple[dict[str, float], list[str]]:
        return {}, []

    def context(self) -> str:
        return super().context() + dataops.graph_of(self.pipeline)

    def model_description(self) -> str:
        return "the pipeline's own"

    def visible_side_tables(self, inputs: Inputs | None = None) -> dict[str, pd.DataFrame]:
        return dict(inputs.tables) if inputs else {}

    def input_spec(self, trial: Trial) -> NoReturn:
        raise InputError(
            "A pipeline's programs stay in its steps; take `pipeline`, or `export` them."
        )

    def judge(
        self,
        trial: Trial | int | None = None,
        progress: Progress | None = None,
        search: Search | None = None,
    ) -> Result:
        judged = super().judge(trial, progress, search)
        return _PipelineResult(self, judged.trial, judged.evidence)

    def pipeline_of(self, trial: Trial) -> Any:
        return self.with_programs(trial.steps)

    def with_programs(self, chain: Sequence[Any]) -> Any:
        """A copy of the pipeline whose steps hold these programs; the other steps do nothing."""
        pipeline = self.pipeline.skb.clone(drop_values=False)
        sources = {repr(step.operator): step.program.source for step in chain}
        for step in dataops.steps_of(pipeline):
            step.program, step.workspace = sources.pop(repr(step.operator), ""), self.workspace
        if sources:
            raise ProgramError("The pipeline has no step for this program.")
        return pipeline

    def rows(self, rows: np.ndarray) -> dict[str, Any]:
        X, y = (_safe_indexing(data, rows) for data in (self.X, self.y))
        return {**self.environment, X_KEY: X, Y_KEY: y}

    def inputs(self, before: Sequence[Step], operator: Operator | None = None) -> Inputs:
        assert operator is not None
        key = (repr(operator), *(step.key for step in before))
        return self._inputs.get(key, lambda: self._watch(operator, before))

    def _watch(self, operator: Operator, chain: Sequence[Step]) -> Inputs:
        """Fit the pipeline on the training rows, and note what reaches one step."""
        pipeline, seen = self.with_programs(chain), []
        (step,) = (step for step in dataops.steps_of(pipeline) if step.operator == operator)
        step.watcher = lambda X, tables: seen.append((as_frame(X), tables))
        pipeline.skb.make_learner().fit(self.rows(self.training_rows))
        df, tables = seen[0]
        sides = {name: as_frame(table) for name, table in tables.items()}
        return Inputs(df, sides, step.estimator or dataops.final_model(pipeline))


class _PipelineResult(Result):
    """The graph around the steps is the user's own code, so each step is exported as a class."""

    study: PipelineStudy

    @cached_property
    def exported(self) -> Trial:
        """A later node may name any of the columns, so a step stays whole or goes."""
        return self.study.trial(super().exported.id)

    @cached_property
    def pipeline(self) -> Any:
        """The learner, fitted on all labelled rows."""
        study, rows = self.study, np.flatnonzero(self.study.data.usable)
        with on_unseen_rows(self.exported), study.disclosure.errors():
            return study.pipeline_of(self.exported).skb.make_learner().fit(study.rows(rows))

    def source(self) -> NoReturn:
        raise InputError("A pipeline has a class for each step, which `export` writes.")

    def _code(self) -> dict[str, str]:
        study, steps, examples = self.study, self.exported.steps, {}
        fitted = [
            s for s in dataops.fitted_steps(self.pipeline) if isinstance(s, OperatorTransformer)
        ]
        classes, y = study.data.setup.classes, study.data.table.frame["_target"]
        notes = self._notes()
        for step in steps:
            inputs = study.inputs(steps, step.operator)
            found = [each.transformer_ for each in fitted if each.operator == step.operator]
            setup = found[0].setup if found else InputSpec(list(inputs.df), classes=classes)
            program = found[0].programs[0] if found else step.program
            words = [word for word in words_of(step.name) if word != "sem"]
            name = "".join(map(str.title, words)) + "Step" if len(steps) > 1 else "Features"
            examples[name] = Example({step.name: program}, setup, inputs.df, y, inputs.tables)
            notes.append(f"{name} stands for the step {step.name} of the DataOps pipeline.")
        if not steps:
            examples["Features"] = Example({}, InputSpec(), study.data.X, None, {})
        return code_files(study, examples, notes)


class _PipelineEvaluator(Evaluator):
    def __init__(
        self, study: PipelineStudy, folds: Sequence[Fold], blocks: Splitter | None
    ) -> None:
        super().__init__(study.data, folds, study.runner, blocks)
        self._study = study

    def on(
        self, folds: Sequence[Fold], blocks: Splitter | None = None, model: Any = None
    ) -> Evaluator:
        return _PipelineEvaluator(self._study, folds, blocks)

    def baseline(self, fold: int) -> FoldResult:
        return self._baseline.get(fold, lambda: self._fitted([], fold))

    def run(self, chain: Sequence[FoldStep], fold: int) -> FoldResult:
        return self._fitted(chain, fold) if chain else self.baseline(fold)

    def _fitted(self, chain: Sequence[FoldStep], fold: int) -> FoldResult:
        study, rows = self._study, self.folds[fold]
        learner = study.with_programs(chain).skb.make_learner()
        try:
            learner.fit(study.rows(rows.train))
            prediction = self.data.goal.model.predict(learner, study.rows(rows.valid))
        except (ProgramError, Stopped, SandboxUnavailable):
            raise
        except Exception as error:  # The user's pipeline can raise anything.
            message = f"The pipeline failed: {type(error).__name__}: {error}"[:600]
            raise ProgramError(message, "the pipeline failed") from error
        columns = pd.DataFrame(columns=self.data.X.columns)
        return FoldResult(
            self.score(prediction, fold), prediction, FoldData(columns, columns), None, {}
        )

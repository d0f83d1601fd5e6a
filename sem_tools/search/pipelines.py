"""A skrub DataOps pipeline as a study: the whole pipeline is the model that judges its steps."""

from collections.abc import Sequence
from typing import Any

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
from sem_tools.operators import Inputs, Operator
from sem_tools.problem import Problem
from sem_tools.scoring.evaluator import Evaluator, FoldResult
from sem_tools.scoring.stages import Part, Stage
from sem_tools.scoring.user_folds import split_rows
from sem_tools.study.study import Study
from sem_tools.study.trial import Trial
from sem_tools.tables.frames import as_frame
from sem_tools.tables.splits import Fold, Splitter
from sem_tools.workspace import Workspace

X_KEY, Y_KEY = "_skrub_X", "_skrub_y"  # As in the environments that skrub's own splits return.


class PipelineStudy(Study):
    plain_table = False

    def __init__(
        self, pipeline: Any, workspace: Workspace, metric: Any, cv: Any, **problem: Any
    ) -> None:
        self.pipeline, self.workspace = pipeline, workspace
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
        super().__init__(plain.id, plain.problem, lambda: plain.data, plain.store, plain.runner)
        for step in steps:
            self.records.add_operator(step.operator)

    def evaluator_for(self, folds: Sequence[Fold], blocks: Splitter | None = None) -> Evaluator:
        return _PipelineEvaluator(self, folds, blocks)

    def with_programs(self, stages: Sequence[Stage]) -> Any:
        """A copy of the pipeline whose steps hold these programs; the other steps do nothing."""
        pipeline = self.pipeline.skb.clone(drop_values=False)
        sources = {repr(stage.operator): stage.program.source for stage in stages}
        for step in dataops.steps_of(pipeline):
            step.program, step.workspace = sources.pop(repr(step.operator), ""), self.workspace
        if sources:
            raise ProgramError("The pipeline has no step for this program.")
        return pipeline

    def rows(self, rows: np.ndarray) -> dict[str, Any]:
        X, y = (_safe_indexing(data, rows) for data in (self.X, self.y))
        return {**self.environment, X_KEY: X, Y_KEY: y}

    def inputs(self, operator: str | None, parent: Trial | None) -> Inputs:
        assert operator is not None
        stages = self.stages(parent.programs if parent else {}, before=operator)
        key = (operator, *(stage.program.source for stage in stages))
        return self._inputs.get(
            key, lambda: self._watch(self.records.operators()[operator], stages)
        )

    def _watch(self, operator: Operator, stages: Sequence[Stage]) -> Inputs:
        """Fit the pipeline on the training rows, and note what reaches one step."""
        pipeline, seen = self.with_programs(stages), []
        (step,) = (step for step in dataops.steps_of(pipeline) if step.operator == operator)
        step.watcher = lambda X, tables: seen.append((as_frame(X), tables))
        pipeline.skb.make_learner().fit(self.rows(self.training_rows))
        df, tables = seen[0]
        sides = {name: as_frame(table) for name, table in tables.items()}
        return Inputs(df, sides, step.estimator or dataops.final_model(pipeline))


class _PipelineEvaluator(Evaluator):
    def __init__(
        self, study: PipelineStudy, folds: Sequence[Fold], blocks: Splitter | None
    ) -> None:
        super().__init__(study.data, folds, study.runner, blocks)
        self._study = study

    def baseline(self, fold: int) -> FoldResult:
        return self._baseline.get(fold, lambda: self._fitted([], fold))

    def run(self, stages: Sequence[Stage], fold: int) -> FoldResult:
        return self._fitted(stages, fold) if stages else self.baseline(fold)

    def _fitted(self, stages: Sequence[Stage], fold: int) -> FoldResult:
        study, rows = self._study, self.folds[fold]
        learner = study.with_programs(stages).skb.make_learner()
        try:
            learner.fit(study.rows(rows.train))
            prediction = self.data.goal.judge.predict(learner, study.rows(rows.valid))
        except (ProgramError, Stopped, SandboxUnavailable):
            raise
        except Exception as error:  # The user's pipeline can raise anything.
            message = f"The pipeline failed: {type(error).__name__}: {error}"[:600]
            raise ProgramError(message, "the pipeline failed") from error
        columns = pd.DataFrame(columns=self.data.X.columns)
        return FoldResult(
            self.score(prediction, fold), prediction, Part(columns, columns), None, {}
        )

"""Gets an estimator its program: written once, checked, stored, and replayed from then on."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import make_pipeline

from sem_tools.blocks.lookups import as_text
from sem_tools.digests import digest
from sem_tools.errors import InputError, ProgramError, parse_arguments
from sem_tools.operators import Operator, Step
from sem_tools.problem import Problem, SideTable
from sem_tools.programs.chain import InputSpec, named_as
from sem_tools.programs.inferring import infer_schema
from sem_tools.programs.program import Program
from sem_tools.programs.transformer import ProgramTransformer
from sem_tools.sent import log_told
from sem_tools.study.study import Study
from sem_tools.tables.columns import kind_of
from sem_tools.tables.frames import WITH_OFFSET, as_frame
from sem_tools.tables.media import media_columns
from sem_tools.tables.table import table_id
from sem_tools.workspace import Workspace

Tables = Mapping[str, Any] | None
GRAPH_MARK = "\nThe pipeline's graph, in order. "
STORED_SETUP = (
    *("inputs", "hidden", "side_tables", "date_formats"),
    *("classes", "group", "time", "seed"),
)


class Authored(BaseEstimator):
    """What the estimators of all operators share. Make one with a function such as `sem_fillna`.

    Parameters
    ----------
    operator : Operator
        Its own arguments, such as `k`, are parameters too, for `set_params` and `GridSearchCV`.
    program : str, optional
        Source that you or your agent wrote. The empty program "" does nothing.
    model : Author, chat model or str, optional
        Who writes the program if there is none; by default the built-in author.
    tables : dict of frames, optional
        Side tables by name.
    context : str
        Words for the brief.
    estimator : scikit-learn estimator, optional
        The model that `sem_choose` tunes.
    workspace : Workspace, optional
        Where programs are stored, and under which sandbox settings they run.
    watcher : callable, optional
        Called at each fit with the step's input and side tables.

    Attributes
    ----------
    source_ : str
        The program that was fitted.
    """

    _sklearn_output_config: dict[str, str]

    def __init__(
        self,
        operator: Operator,
        program: str | None = None,
        model: Any = None,
        tables: Tables = None,
        context: str = "",
        estimator: Any = None,
        workspace: Workspace | None = None,
        watcher: Callable[[Any, Mapping[str, Any]], object] | None = None,
    ) -> None:
        self.operator = operator
        self.program = program
        self.model = model
        self.tables = tables
        self.context = context
        self.estimator = estimator
        self.workspace = workspace
        self.watcher = watcher

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), **(dict(self.operator) if deep else {})}

    def set_params(self, **params: Any) -> Self:
        operator = params.pop("operator", self.operator)
        if own := {name: params.pop(name) for name in dict(operator) if name in params}:
            operator = parse_arguments(type(operator), {**dict(operator), **own})
        return super().set_params(operator=operator, **params)

    def __sklearn_clone__(self) -> Self:
        # Fitting changes none of the other parameters, and a chat model's client cannot be copied.
        params = {**self.get_params(deep=False), "estimator": clone(self.estimator, safe=False)}
        twin = type(self)(**params)
        if hasattr(self, "_sklearn_output_config"):
            twin._sklearn_output_config = dict(self._sklearn_output_config)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = {**vars(self), "estimator": deepcopy(self.estimator, memo)}
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A fitted step needs no model, and a pickle must not carry a client's key."""
        state = dict(super().__getstate__())
        return (
            {**state, "model": None}
            if "source_" in state and not isinstance(self.model, str)
            else state
        )

    def brief(self, X: Any, y: Any = None) -> str:
        """What to give a coding agent, whose answer then goes in `program`."""
        study = _Request(self, X, y, None).study
        text = study.ask(study.add(self.operator)).text
        log_told(study.storage, "brief", text, study.id)
        return text

    def _replay(
        self, X: Any, y: Any, tables: Tables, may_write: bool = True
    ) -> ProgramTransformer | None:
        """An unfitted transformer for this step; None if that would take writing and it may not."""
        if self.watcher:
            self.watcher(X, {**(self.tables or {}), **(tables or {})})
        if self.program == "":
            return None
        request = _Request(self, X, y, tables)
        with request.workspace.disclosure.errors():
            return request.transformer(may_write)


class _Request:
    def __init__(self, step: Authored, X: Any, y: Any, tables: Tables) -> None:
        self.step, self.df = step, as_frame(named_as(X, least_rows=1))
        self.y = y if y is None else pd.Series(np.asarray(y).ravel(), name=getattr(y, "name", None))
        if self.y is not None and len(self.y) != len(self.df):
            raise InputError("y must have one label for each row of X.")
        self.tables = {**(step.tables or {}), **(tables or {})}
        workspace = step.workspace or Workspace()
        self.workspace = workspace if step.model is None else workspace.with_model(step.model)
        self.author = self.workspace.author

    @cached_property
    def study(self) -> Study:
        step, workspace = self.step, self.workspace
        sides = {
            n: SideTable(table=workspace.load(t, save=False).id) for n, t in self.tables.items()
        }

        def define(frame: pd.DataFrame, target: str | None) -> Study:
            table = workspace.load(frame, save=False).id
            problem = Problem(
                table=table, target=target, side_tables=sides, description=step.context
            )
            if step.estimator is None:
                return workspace.define(problem)
            # Whole numbers may be classes or counts, and the model knows which.
            task = "multiclass" if is_classifier(step.estimator) else "regression"
            problem = problem.model_copy(update={"task": task})
            return workspace.define(problem, estimator=make_pipeline(step.estimator))

        if self.y is not None:
            target = str(self.y.name or "target")
            while target in self.df:
                target += "_"
            try:
                return define(self.df.assign(**{target: self.y}), target)
            except InputError:
                if not step.operator.required:  # A required step can be checked with no score.
                    raise
        return define(self.df, None)

    def transformer(self, may_write: bool) -> ProgramTransformer | None:
        step, storage = self.step, self.workspace.storage
        source = step.program or self._stored_source()
        key = self._checked_key(source)
        if (record := storage.program(key)) is None:
            if not may_write and (source is None or step.operator.returns == "parameters"):
                return None
            program = self._checked(source) if source else self._written()
            fields = vars(self.study.data.setup_for([program]))
            kept = {**{name: fields[name] for name in STORED_SETUP}, "ignored": []}
            record = json.dumps({"program": program.model_dump(), "setup": kept})
            key = self._checked_key(source or self._stored_source())
            storage.put_program(key, record)
        stored = json.loads(record)
        settings = self.workspace.sandbox_for(str(Path.cwd()) if media_columns(self.df) else None)
        programs = [Program(**stored["program"])]
        setup = self._with_schemas(InputSpec(**stored["setup"]))
        return ProgramTransformer(programs, setup, None, self.tables or None, settings)

    def _with_schemas(self, setup: InputSpec) -> InputSpec:
        """A stored program serves any table with these names, so types come from this one."""
        texts = [name for name in setup.date_formats if kind_of(self.df[name]) != "date"]
        schema = infer_schema(self.df.drop(columns=texts))
        zoned = [
            n for n in texts if as_text(self.df[n].dropna()[:1]).str.contains(WITH_OFFSET).any()
        ]
        types = {**schema.types, **dict.fromkeys(zoned, "datetime64[us, UTC]")}
        schema = dataclasses.replace(schema, types=types)
        sides = {name: infer_schema(as_frame(self.tables[name])) for name in setup.side_tables}
        if self.y is None or self.step.operator.required:  # A gap to fill must stay a gap.
            schema = dataclasses.replace(schema, gaps={})
        return dataclasses.replace(setup, schema=schema, side_schemas=sides)

    def _checked(self, source: str) -> Program:
        study, name = self.study, self.study.add(self.step.operator)
        operator = study.records.operators()[name]
        if operator.returns == "parameters":
            (trial,) = study.tell([source], name, parent=0)
            if trial.error:
                raise self._failure(trial.error)
            return trial.programs[name]
        (program,) = operator.variants(Program(source=source), study.inputs([]))
        study.evaluator.transformer.after([Step(name=name, operator=operator, program=program)], 0)
        return program

    def _written(self) -> Program:
        name = self.study.add(self.step.operator)
        trial = self.study.write(self.author, name, parent=0)
        if trial.error:
            raise self._failure(trial.error)
        if self.author is not None:
            self.workspace.storage.put_program(self._key("source"), trial.programs[name].source)
        return trial.programs[name]

    def _failure(self, stored: str) -> ProgramError:
        """A schema-only study has already taken the values out of its trials' errors."""
        return ProgramError(stored, without_values=self.study.disclosure.values("", stored))

    def _stored_source(self) -> str | None:
        return self.workspace.storage.program(self._key("source"))

    def _checked_key(self, source: str | None) -> str:
        # What a search picked by its labels must not be replayed in another fold.
        searched = source is None or self.step.operator.returns == "parameters"
        rows = table_id(self.df.assign(**{"": self.y})) if searched else None
        return self._key("checked", source, rows)

    def _key(self, *what: object) -> str:
        step, y = self.step, self.y
        labels = None if y is None else sorted(map(str, y.unique())) if y.nunique() <= 2 else "many"
        sides = {name: list(as_frame(table[:0])) for name, table in self.tables.items()}
        author = self.author and self.author.name
        about = (
            repr(step.operator),
            list(self.df),
            labels,
            sides,
            author,
            step.context.partition(GRAPH_MARK)[0],  # A program outlasts edits to its pipeline.
            repr(step.estimator),
        )
        # A program written with cell values in view may hold them, so the modes share none.
        return self.workspace.disclosure.id("", digest(about, what, length=32))

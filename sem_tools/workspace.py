"""Where tables and studies live, and the settings that all work in it shares."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from sem_tools.caching import Memo
from sem_tools.digests import digest
from sem_tools.errors import InputError, WorkspaceError
from sem_tools.problem import ATTACHED, Problem, Question, SideTable
from sem_tools.sandboxes import SandboxSettings
from sem_tools.storage import HOME_VARIABLE, Storage
from sem_tools.tables.disclosure import Disclosure, SchemaOnlySettings
from sem_tools.tables.options import ReadOptions

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from sem_tools.authors.base import Author
    from sem_tools.evaluation.dataset import Dataset
    from sem_tools.programs.runner import Runner
    from sem_tools.study.study import Study
    from sem_tools.tables.catalog import TableCatalog
    from sem_tools.tables.table import Table
    from sem_tools.trials.state import StudyState

SCHEMA_ONLY_VARIABLE = "SEM_TOOLS_SCHEMA_ONLY"
STUDIES_IN_MEMORY = 4
FIRST_ESTIMATOR = "lightgbm"
"""Stored studies have ids that do not name it."""


class Workspace:
    """Where tables and studies are stored, and the settings that all work on them shares.

    Parameters
    ----------
    home : path, optional
        By default $SEM_TOOLS_HOME, or else the user's data folder.
    model : Author, chat model or str, optional
        Who writes programs for the tools: a name such as "claude", or any LangChain chat model.
    sandbox : SandboxSettings, optional
    allowed_folders : list of paths, optional
        If given, files are read and written there alone.
    cluster : str, optional
        The address of a Ray cluster, on which the `optimize` tool scores.
    schema_only : bool
        Whether authors are told no cell's value. SEM_TOOLS_SCHEMA_ONLY=1 turns it on too.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> workspace = Workspace()
    >>> table = workspace.load(load_iris(as_frame=True).frame)
    >>> study = workspace.define(Problem(table=table.id, target="target"))
    >>> Workspace().study(study.id).problem.task
    'multiclass'
    """

    # Heavy libraries are imported inside methods, so that a server can list its tools at once.

    def __init__(
        self,
        home: str | Path | None = None,
        *,
        model: "str | BaseChatModel | Author | None" = None,
        sandbox: SandboxSettings | None = None,
        allowed_folders: Sequence[str | Path] | None = None,
        cluster: str | None = None,
        schema_only: bool = False,
    ) -> None:
        chosen = home or os.environ.get(HOME_VARIABLE) or platformdirs.user_data_dir("sem-tools")
        self.home = Path(chosen).expanduser().resolve()
        self.allowed_folders = [Path(f).expanduser().resolve() for f in allowed_folders or ()]
        self.cluster = cluster
        self._model, self.sandbox = model, sandbox or SandboxSettings()
        asked = os.environ.get(SCHEMA_ONLY_VARIABLE, "").lower() not in ("", "0", "false")
        if schema_only or asked:
            self.sandbox = SchemaOnlySettings(**vars(self.sandbox))
        self.disclosure = Disclosure.of(self.sandbox)
        self._studies: Memo[Study] = Memo(STUDIES_IN_MEMORY)
        self._objects: dict[str, dict[str, Any]] = {}

    def __deepcopy__(self, memo: object) -> "Workspace":
        """Clones of an estimator share their workspace, and with it one model client."""
        return self

    def with_model(self, model: "str | BaseChatModel | Author") -> "Workspace":
        return Workspace(
            self.home, model=model, sandbox=self.sandbox, allowed_folders=self.allowed_folders
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Its settings travel with a pickled estimator; its caches and its chat model do not."""
        settings = {"sandbox": self.sandbox, "allowed_folders": self.allowed_folders}
        return partial(Workspace, self.home, **settings), ()  # type: ignore[arg-type]

    @cached_property
    def storage(self) -> Storage:
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.home / "tables").mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise WorkspaceError(
                f"{self.home} cannot hold studies ({error.strerror}); set {HOME_VARIABLE} to "
                "another folder."
            ) from error
        return Storage(self.home / "studies.sqlite")

    @cached_property
    def tables(self) -> "TableCatalog":
        from sem_tools.tables.catalog import TableCatalog

        return TableCatalog(self.storage, self.disclosure)

    @cached_property
    def author(self) -> "Author | None":
        """Who writes programs unless the calling agent does."""
        from sem_tools.authors.naming import author_for

        return None if self._model is None else author_for(self._model)

    @property
    def model(self) -> "BaseChatModel | None":
        """The author's chat model, if it is one."""
        return getattr(self.author, "chat_model", None)

    def resolve(self, path: str | Path) -> Path:
        """The real location of `path`, which must lie in an allowed folder."""
        try:
            resolved = Path(path).expanduser().resolve()
        except (ValueError, OSError, RuntimeError) as error:
            raise InputError(f"{str(path)[:200]!r} is not a usable path.") from error
        if self.allowed_folders and not any(map(resolved.is_relative_to, self.allowed_folders)):
            folders = ", ".join(map(str, self.allowed_folders))
            raise InputError(f"{path} is outside {folders}; start the server with --allow FOLDER.")
        return resolved

    def load(
        self, source: Any, options: ReadOptions | None = None, *, save: bool = True
    ) -> "Table":
        """Take in a table. The same content always gets the same id.

        Parameters
        ----------
        source : path, or pandas or polars frame
        options : ReadOptions, optional
        save : bool
            Whether a copy stays in the workspace, for other processes to open.
        """
        table = self._taken_in(source, options)
        with self.disclosure.errors():
            return self.tables.keep(table, save)

    def _taken_in(self, source: Any, options: ReadOptions | None) -> "Table":
        path = self.resolve(source) if isinstance(source, str | Path) else None
        with self.disclosure.reading(path.name if path and path.is_file() else None):
            return self.tables.take_in(path or source, options)

    def link(
        self,
        rows: "Table | Question",
        database: Any,
        *,
        target: str,
        time: str | None = None,
        horizon: Any = None,
        corrections: Any = None,
        read: ReadOptions | None = None,
        save: bool = True,
    ) -> dict[str, Any]:
        """Read a database for some rows, and give the fields of their `Problem`.

        Parameters
        ----------
        rows : Table or Question
        database, target, time, horizon, corrections, read
            As for `improve`.
        save : bool
            As for `load`.
        """
        from sem_tools.databases.linking import link_database

        def take_in(source: Any) -> "Table":
            return self._taken_in(source, read)

        with self.disclosure.errors():
            keep = partial(self.tables.keep, save=save)
            return link_database(
                rows, database, target, time, horizon, corrections, take_in, self.resolve, keep
            )

    def table(self, id: str) -> "Table":
        """A table that was loaded before."""
        return self.tables.get(id)

    def define(
        self,
        problem: Problem,
        *,
        estimator: Any = None,
        metric: Any = None,
        cv: Any = None,
        pipeline: str | None = None,
    ) -> "Study":
        """The study of `problem`: a new one, or the one that it already has.

        Parameters
        ----------
        problem : Problem
        estimator, metric, cv : optional
            Your own scikit-learn estimator, scorer and splitter, in place of those that `problem`
            names. They are not stored, so pass them again in another process.
        pipeline : str, optional
            For `optimize`: what tells one DataOps pipeline on this table from another.
        """
        import cloudpickle

        cv = list(cv) if isinstance(cv, Iterator) else cv
        given = {"pipeline": pipeline, "estimator": estimator, "metric": metric, "cv": cv}
        objects = {name: value for name, value in given.items() if value is not None}
        marks = {name: digest(cloudpickle.dumps(value)) for name, value in objects.items()}
        problem = problem.model_copy(update={"objects": marks})
        if problem.estimator == "auto" and (
            not problem.target or pipeline or estimator is not None
        ):
            problem = problem.model_copy(update={"estimator": FIRST_ESTIMATOR})  # It is not used.
        data = self._bind(problem, objects, is_new=True)
        # Saying which rows will never be met changes no score, so the study keeps its trials.
        identity = data.problem.model_dump(
            exclude_defaults=True, exclude={"never_new", "estimator"}
        )
        if problem.estimator != FIRST_ESTIMATOR:
            identity["estimator"] = problem.estimator
        id = self.disclosure.id("s", digest(identity, length=10))
        self._objects[id] = objects
        self.storage.put_problem(id, data.problem.model_dump_json())
        study = self.study(id)
        study.problem = data.problem
        study.data = self._bind_study(id) if study.records.recall(ATTACHED) else data
        study.sealed  # noqa: B018 (seals the rows now, before anything can show them)
        return study

    def attach(self, study: "Study", name: str, side: SideTable) -> None:
        """Give an open study another side table. Its trials and its seal stay as they are."""
        from sem_tools.evaluation.dated_sides import with_history_declared

        with study.working(None):
            if (known := study.data.problem.side_tables.get(name)) is not None:
                if known.table != side.table:
                    raise InputError(
                        f"The study has another side table named {name!r}; rename the file."
                    )
                return
            if study.problem.target:
                problem = study.problem.model_copy(update={"side_tables": {name: side}})
                sides = {name: self.table(side.table)}
                side = with_history_declared(problem, study.data.table, sides).side_tables[name]
            study.data = self._bind_study(study.id, {name: side.model_dump()})
            for stale in ("evaluator", "quick_evaluator", "screener", "feature_pool"):
                vars(study).pop(stale, None)
            attached = study.records.recall(ATTACHED) or {}
            study.records.remember(ATTACHED, {**attached, name: side.model_dump()})

    def refocus(self, study: "Study", focus: dict[str, str]) -> "Study":
        """The study of the same problem that scores only the rows with these values."""
        return self.redefine(study, focus=focus) if focus and study.problem.target else study

    def redefine(self, study: "Study", **changes: Any) -> "Study":
        """The study of this one's problem with some fields changed."""
        problem = study.data.problem.model_copy(update=changes)
        return self.define(problem, **self._objects.get(study.id, {}))

    def study(self, id: str) -> "Study":
        """A study that was defined before, with all its trials."""
        return self._studies.get(id, lambda: self._open_study(id))

    def _open_study(self, id: str) -> "Study":
        from sem_tools.study.study import Study

        problem, runner = self._stored(id)
        return Study(id, problem, lambda: self._bind_study(id), self.storage, runner)

    def study_state(self, id: str) -> "StudyState":
        """It loads no model's library for what is on record, nor for the table's rows."""
        from sem_tools.trials.state import StudyState

        problem, runner = self._stored(id)
        table = partial(self.table, problem.table)
        return StudyState(id, problem, lambda: self.study(id).data, self.storage, runner, table)

    def _stored(self, id: str) -> tuple[Problem, "Runner"]:
        from sem_tools.programs.runner import Runner

        stored = self.storage.problem(id)
        if stored is None:
            raise InputError(f"There is no study {id!r}; call define_problem to get one.")
        self.disclosure.check_id(id)
        problem = Problem.model_validate_json(stored)
        return problem, Runner(self.sandbox_for(self.tables.record(problem.table).media_folder))

    def _bind_study(self, id: str, more: dict[str, Any] | None = None) -> "Dataset":
        stored = json.loads(self.storage.problem(id) or "")
        stored["side_tables"] |= {
            **json.loads(self.storage.fact(id, ATTACHED) or "{}"),
            **(more or {}),
        }
        return self._bind(Problem(**stored), self._objects.get(id))

    def _bind(
        self, problem: Problem, objects: dict[str, Any] | None, is_new: bool = False
    ) -> "Dataset":
        from sem_tools.evaluation.dataset import bind
        from sem_tools.tables.columns import find_column

        frame = self.table(problem.table).frame
        with self.disclosure.errors(
            frame[find_column(problem.target, frame)] if problem.target else None
        ):
            return bind(problem, self.table, objects, is_new)

    def sandbox_for(self, folder: str | None) -> SandboxSettings:
        """A table's media files may be read from the allowed folders, or else from beside it."""
        if folder is None:
            return self.sandbox
        folders = (*self.sandbox.allowed_folders, *(self.allowed_folders or [Path(folder)]))
        return replace(self.sandbox, allowed_folders=folders)

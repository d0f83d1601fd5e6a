"""Where tables and studies live, and the settings that all work in it shares."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from sem_tools.caching import Memo
from sem_tools.digests import digest
from sem_tools.errors import InputError
from sem_tools.problem import Problem
from sem_tools.sandboxes import SandboxSettings
from sem_tools.store import Store
from sem_tools.tables.options import ReadOptions

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from sem_tools.study.study import Study
    from sem_tools.tables.table import Table

HOME_VARIABLE = "SEM_TOOLS_HOME"
TABLES_IN_MEMORY = 8
STUDIES_IN_MEMORY = 4


class Workspace:
    """`model` turns a chat model on: a name such as "claude", or any LangChain chat model.

    With `allowed_folders`, files are read and written there alone. Heavy libraries are imported
    on first use, so that a server can list its tools at once.
    """

    def __init__(
        self,
        home: str | Path | None = None,
        *,
        model: "str | BaseChatModel | None" = None,
        sandbox: SandboxSettings | None = None,
        allowed_folders: Sequence[str | Path] | None = None,
        cluster: str | None = None,
    ) -> None:
        chosen = home or os.environ.get(HOME_VARIABLE) or platformdirs.user_data_dir("sem-tools")
        self.home = Path(chosen).expanduser().resolve()
        self.allowed_folders = [Path(f).expanduser().resolve() for f in allowed_folders or ()]
        self.cluster = cluster
        self._model, self.sandbox = model, sandbox or SandboxSettings()
        self._tables: Memo[Table] = Memo(TABLES_IN_MEMORY)
        self._studies: Memo[Study] = Memo(STUDIES_IN_MEMORY)
        self._unsaved: dict[str, Table] = {}
        self._objects: dict[str, dict[str, Any]] = {}

    def __deepcopy__(self, memo: object) -> "Workspace":
        """Clones of an estimator share their workspace, and with it one model client."""
        return self

    def with_model(self, model: "str | BaseChatModel") -> "Workspace":
        return Workspace(
            self.home, model=model, sandbox=self.sandbox, allowed_folders=self.allowed_folders
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Its settings travel with a pickled estimator; its caches and its chat model do not."""
        settings = {"sandbox": self.sandbox, "allowed_folders": self.allowed_folders}
        return partial(Workspace, self.home, **settings), ()  # type: ignore[arg-type]

    @cached_property
    def store(self) -> Store:
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.home / "tables").mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.home} cannot hold studies; set {HOME_VARIABLE}.") from error
        return Store(self.home / "studies.sqlite")

    @cached_property
    def model(self) -> "BaseChatModel | None":
        from sem_tools.authors.models import chat_model

        return chat_model(self._model) if isinstance(self._model, str) else self._model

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
        """Take in a file or a frame. Unless `save` is off, a copy stays in the workspace."""
        from sem_tools.tables.media import anchor_media, media_columns
        from sem_tools.tables.reading import Reading, as_frame, check_width, read_table
        from sem_tools.tables.table import Table, TableRecord, table_id

        is_file = isinstance(source, str | Path)
        reading = (
            read_table(self.resolve(source), options) if is_file else Reading(as_frame(source))
        )
        check_width(reading.frame.shape[1])
        if reading.frame.empty:
            raise InputError("The table has no rows.")
        folder = self.resolve(source).parent if is_file else Path.cwd()
        has_media = anchor_media(reading.frame, folder) if is_file else media_columns(reading.frame)
        id = table_id(reading.frame)
        record = TableRecord(
            id=id,
            name=Path(source).name if is_file else "frame",
            root=id,
            media_folder=str(folder) if has_media else None,
            notes=reading.notes,
            date_formats=reading.date_formats,
        )
        return self.keep(Table(record, reading.frame), save)

    def keep(self, table: "Table", save: bool = True) -> "Table":
        store = self.store
        with store.transaction() as db:
            query = "SELECT json_extract(record, '$.root') FROM tables WHERE id = ?"
            for (root,) in db.execute(query, [table.id]).fetchall():
                table.record.root = root  # The same rows, loaded again, keep their seal.
            db.execute(
                "REPLACE INTO tables VALUES (?, ?)", [table.id, table.record.model_dump_json()]
            )
        if not save:
            self._unsaved[table.id] = table
        elif not (path := self._table_path(table.id)).exists():
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            table.frame.to_parquet(draft)
            draft.replace(path)
        self._tables.get(table.id, lambda: table)
        return table

    def table(self, id: str) -> "Table":
        return self._unsaved.get(id) or self._tables.get(id, lambda: self._read_table(id))

    def define(self, problem: Problem, **objects: Any) -> "Study":
        """The study of `problem`: a new one, or the one that it already has.

        `estimator=` and `metric=` take your own scikit-learn estimator and scorer.
        """
        import cloudpickle

        from sem_tools.scoring.dataset import bind

        if unknown := set(objects) - {"estimator", "metric", "pipeline"}:
            raise TypeError(f"define() takes estimator= and metric=, not {unknown}.")
        marks = {name: digest(cloudpickle.dumps(value)) for name, value in objects.items()}
        data = bind(problem.model_copy(update={"objects": marks}), self.table, objects)
        id = "s" + digest(data.problem.model_dump(exclude_defaults=True), length=10)
        self._objects[id] = objects
        self.store.write(
            "INSERT OR IGNORE INTO studies VALUES (?, ?)", id, data.problem.model_dump_json()
        )
        study = self.study(id)
        study.data = data
        study.sealed  # noqa: B018 (seals the rows now, before anything can show them)
        return study

    def refocus(self, study: "Study", focus: dict[str, str]) -> "Study":
        """The study of the same problem that scores only the rows with these values."""
        problem = study.problem.model_copy(update={"focus": focus})
        return self.define(problem, **self._objects.get(study.id, {})) if focus else study

    def study(self, id: str) -> "Study":
        return self._studies.get(id, lambda: self._open_study(id))

    def _open_study(self, id: str) -> "Study":
        from sem_tools.programs.runner import Runner
        from sem_tools.scoring.dataset import bind
        from sem_tools.study.study import Study

        stored = self.store.first("SELECT problem FROM studies WHERE id = ?", id)
        if stored is None:
            raise InputError(f"There is no study {id!r}; call define_problem to get one.")
        problem = Problem.model_validate_json(stored)
        query = "SELECT json_extract(record, '$.media_folder') FROM tables WHERE id = ?"
        return Study(
            id,
            problem,
            lambda: bind(problem, self.table, self._objects.get(id)),
            self.store,
            Runner(self.sandbox_for(self.store.first(query, problem.table))),
        )

    def sandbox_for(self, folder: str | None) -> SandboxSettings:
        """A table's media files may be read from the allowed folders, or else from beside it."""
        if folder is None:
            return self.sandbox
        folders = (*self.sandbox.allowed_folders, *(self.allowed_folders or [Path(folder)]))
        return replace(self.sandbox, allowed_folders=folders)

    def _read_table(self, id: str) -> "Table":
        import pandas as pd

        from sem_tools.tables.table import Table, TableRecord

        stored = self.store.first("SELECT record FROM tables WHERE id = ?", id)
        if stored is None or not self._table_path(id).exists():
            raise InputError(f"There is no table {id!r} here; call load_table, and pass the id.")
        return Table(TableRecord.model_validate_json(stored), pd.read_parquet(self._table_path(id)))

    def _table_path(self, id: str) -> Path:
        return self.home / "tables" / f"{id}.parquet"

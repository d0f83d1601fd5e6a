"""Decides where a program runs, and turns what goes wrong there into advice for its author."""

import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import pandas as pd

import sem_sandbox
from sem_sandbox import Sandbox
from sem_tools.caching import Memo
from sem_tools.errors import ProgramError, Stopped
from sem_tools.programs.failures import explained
from sem_tools.programs.jobs import run_job
from sem_tools.programs.linker import blocks_used, link
from sem_tools.programs.program import Program
from sem_tools.programs.recipes import is_template
from sem_tools.programs.runtime import FitContext, with_columns
from sem_tools.sandboxes import SandboxSettings, shared_sandbox
from sem_tools.tables.disclosure import Disclosure
from sem_tools.tables.media import media_files

PREPARE_ALLOWANCE = 10  # It does every fold's slow work at once.
FINAL_ALLOWANCE = 5  # A verdict and an export fit on more rows, and longer history, than a fold.


@dataclass(frozen=True)
class Fitted:
    state: Any
    train: pd.DataFrame
    batches: list[pd.DataFrame]
    features: dict[str, str]
    drop: list[str]


def needs_sandbox(program: Program) -> bool:
    return not is_template(program) and program.literals() is None


@dataclass
class Runner:
    """Runs our own templates in process, reads mere literals, and confines everything else."""

    settings: SandboxSettings | None = None
    cancel: threading.Event = field(default_factory=threading.Event)
    prepared: Memo[Any] = field(default_factory=lambda: Memo(32))
    """Each program's `prepare` output, which the search and the verdict share."""
    passed: Memo[None] = field(default_factory=lambda: Memo(256))
    """The programs whose `training_values` were checked, which takes a fit."""
    _shared: dict[int, Any] = field(default_factory=dict)

    @property
    def disclosure(self) -> Disclosure:
        return Disclosure.of(self.settings)

    def open_sandbox(self) -> Sandbox:
        """Both modes share one warm sandbox."""
        return shared_sandbox(self.settings and SandboxSettings(**vars(self.settings)))

    def run(self, program: Program, job: str, given: dict[str, Any], **needs: Any) -> Any:
        with self.disclosure.errors():
            result = self._run(program, job, given, **needs)
            if needs_sandbox(program) and isinstance(result, dict):
                self.disclosure.check_names(program.tree(), _names_in(result), _names_in(given))
            return result

    def _run(self, program: Program, job: str, given: dict[str, Any], **needs: Any) -> Any:
        if not needs_sandbox(program):
            is_ours = is_template(program)
            namespace = _defined_by(program.source) if is_ours else program.literals()
            try:
                return run_job(namespace or {}, job, given, is_ours)
            except KeyError as error:  # An earlier step that made its input was replaced.
                reason = "it reads a column that is not there"
                raise ProgramError(
                    f"It reads a column that is not there: {error}", reason
                ) from error
        box = self.open_sandbox()
        tables = {name: self._share(box, table) for name, table in given["tables"].items()}
        # History runs on into the sealed period, and a stray print would show it.
        return self.confined(
            program,
            "run_confined",
            job,
            {**given, "tables": tables},
            show_printed=not given["time_columns"],
            **needs,
        ).value

    def confined(
        self,
        program: Program,
        entry: str,
        job: str,
        given: dict[str, Any],
        show_printed: bool,
        **needs: Any,
    ) -> sem_sandbox.Outcome:
        """Call one of our own functions in the sandbox, beside the program and its blocks."""
        box = self.open_sandbox()
        modules = {"program": program.source, "blocks": link(blocks_used(program)).source}
        given = {**given, "seconds": needs.get("seconds", box.limits.seconds)}
        try:
            return box.run(
                link([entry]).source,
                entry,
                job,
                given,
                modules=modules,
                cancel=self.cancel,
                **needs,
            )
        except sem_sandbox.SandboxUnavailable:
            raise
        except sem_sandbox.Cancelled as error:
            raise Stopped from error
        except sem_sandbox.SandboxError as error:
            raise explained(error, program, show_printed, job) from error

    def _share(self, box: Sandbox, table: pd.DataFrame) -> Any:
        if id(table) not in self._shared:
            self._shared[id(table)] = box.share(table)
            weakref.finalize(table, self._shared.pop, id(table), None)
        return self._shared[id(table)]


@lru_cache(maxsize=256)
def _defined_by(template: str) -> dict[str, Any]:
    namespace: dict[str, Any] = {}
    exec(compile(template, "program", "exec"), namespace)
    return namespace


def _names_in(given: Mapping[str, Any]) -> Iterator[Any]:
    """All the names and reasons in a job's input or result."""
    for frame in [given.get("train"), given.get("rows"), *given.get("batches", ())]:
        yield from getattr(frame, "columns", ())
    yield from given.get("drop", ())
    for name_and_reason in given.get("features", {}).items():
        yield from name_and_reason


@dataclass
class StepProxy:
    """Calls a program's `StepRunner` where it may run, and checks the shape of what comes back."""

    program: Program
    runner: Runner
    time_columns: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    drop: Sequence[str] = ()
    is_final: bool = False
    """Whether the search is over, so that a program which kept to its time limit gets a longer one."""

    @cached_property
    def has_prepare(self) -> bool:
        return "prepare" in self.program.source and "prepare" in self.program.functions()

    def declared(self) -> list[str]:
        """The names of its features, which its top level may compute."""
        result = self._run("declare", {}, {})
        return list(map(str, result.get("features", ()))) if isinstance(result, dict) else []

    def prepare(self, batches: list[pd.DataFrame]) -> list[pd.DataFrame]:
        try:
            needs = sem_sandbox.declared_needs(self.program.source)
        except sem_sandbox.SandboxError as error:
            raise ProgramError(str(error)) from error
        result = self.runner.run(
            self.program,
            "prepare",
            {"batches": batches, "tables": {}, "time_columns": {}},
            models=needs.models,
            gpu=needs.gpu,
            files=media_files(batches[-1]),
            seconds=PREPARE_ALLOWANCE * self.runner.open_sandbox().limits.seconds,
        )
        return _batches(result, batches)

    def prepared(self, df: pd.DataFrame) -> pd.DataFrame:
        return with_columns(df, self.prepare([df])[0]) if self.has_prepare else df

    def fit_columns(
        self, df: pd.DataFrame, training: FitContext, tables: Mapping[str, pd.DataFrame]
    ) -> tuple[Any, pd.DataFrame]:
        fitted = self.fit(df, training, tables)
        return fitted.state, fitted.train

    def columns(
        self, df: pd.DataFrame, state: Any, tables: Mapping[str, pd.DataFrame]
    ) -> pd.DataFrame:
        return self.transform([df], state, tables)[0]

    def new_rows(self, df: pd.DataFrame, training: FitContext) -> tuple[pd.DataFrame, Any]:
        result = self._run("augment", {}, {"train": df, "training": vars(training)})
        rows, labels = (
            result.get(key) if isinstance(result, dict) else None for key in ("rows", "labels")
        )
        if not isinstance(rows, pd.DataFrame) or (
            training.y is not None
            and not (isinstance(labels, pd.Series) and len(labels) == len(rows))
        ):
            raise ProgramError("augment must return the new rows, and one label for each.")
        return rows, labels

    @property
    def params(self) -> dict[str, Any]:
        return (self.program.literals() or {}).get("PARAMS", {})

    def fit(
        self,
        train: pd.DataFrame,
        training: FitContext,
        tables: Mapping[str, pd.DataFrame],
        batches: Sequence[pd.DataFrame] = (),
        keep_state: bool = True,
    ) -> Fitted:
        given = {"train": train, "training": vars(training), "batches": list(batches)}
        result = self._run("fit", tables, {**given, "keep_state": keep_state})
        fitted, *others = _batches(result, [train, *batches])
        features, drop = result.get("features"), result.get("drop")
        if not (isinstance(features, dict) and isinstance(drop, list)) or any(
            list(batch) != list(features) for batch in [fitted, *others]
        ):
            raise ProgramError("The columns returned differ from those that FEATURES lists.")
        self.drop = [str(name) for name in drop]
        reasons = {name: str(reason) for name, reason in features.items()}
        return Fitted(result.get("state"), fitted, others, reasons, self.drop)

    def transform(
        self,
        batches: list[pd.DataFrame],
        state: Any,
        tables: Mapping[str, pd.DataFrame],
        cut_at: Sequence[str | None] = (),
    ) -> list[pd.DataFrame]:
        """`cut_at` names, for a one-row batch, the column at whose time history is cut."""
        given = {
            "batches": batches,
            "state": state,
            "cut_at": list(cut_at or [None] * len(batches)),
        }
        return _batches(self._run("transform", tables, given), batches)

    def _run(self, job: str, tables: Mapping[str, pd.DataFrame], given: dict[str, Any]) -> Any:
        time_columns = {name: dict(clock) for name, clock in self.time_columns.items()}
        given, needs = {**given, "tables": tables, "time_columns": time_columns}, {}
        if self.is_final and needs_sandbox(self.program):
            needs["seconds"] = FINAL_ALLOWANCE * self.runner.open_sandbox().limits.seconds
        return self.runner.run(self.program, job, given, **needs)


def _batches(result: Any, inputs: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    batches = result.get("batches") if isinstance(result, dict) else None
    if not isinstance(batches, list) or [
        len(batch) if isinstance(batch, pd.DataFrame) else None for batch in batches
    ] != [len(frame) for frame in inputs]:
        raise ProgramError("The program must return one row for each row that it is given.")
    return [batch.reset_index(drop=True) for batch in batches]

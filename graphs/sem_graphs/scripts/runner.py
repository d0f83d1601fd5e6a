"""The host's side of a script's run.

The sandbox reaches no model. So a script stops at the first operator that has no program, and
comes back with that operator's training rows. The host has the program written and checked, and
starts the script again with it.
"""

import re
import time
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from sem_sandbox import Sandbox, SandboxError, SandboxUnavailable, declared_needs
from sem_tools.errors import InputError, ProgramError, SemToolsError, parse_arguments
from sem_tools.estimators import Authored
from sem_tools.export import render_module
from sem_tools.operators import OPERATORS
from sem_tools.programs import Program
from sem_tools.progress import Progress
from sem_tools.tables import listed
from sem_tools.workspace import Workspace

# sem_choose takes an estimator, and no object may leave the sandbox.
SCRIPT_OPERATORS = {name: kind for name, kind in OPERATORS.items() if kind.returns != "parameters"}
MAX_PROGRAMS = 12
BLOCK_BYTES = 4096
PRINTED_BYTES = 2**22  # A script prints its score last.


@dataclass(frozen=True)
class ScriptRun:
    printed: str
    error: str | None
    """The name of the exception that ended it."""
    seconds: float
    files: dict[str, bytes] = field(default_factory=dict)
    """The script, the programs that it used and what it wrote, by relative path."""


class ScriptRunner:
    """Runs scripts that read `inputs` as ./input. The workspace's model writes their programs."""

    def __init__(
        self, inputs: Path, workspace: Workspace, seconds: float, context: str = ""
    ) -> None:
        if workspace.model is None:  # The built-in author's picks must not be shared by folds.
            raise InputError("A script's operators need a chat model; name one as `model`.")
        self._workspace, self._context, folder = workspace, context, inputs.resolve()
        paths = [path for path in folder.rglob("*") if path.is_file()]
        self._inputs = {path.relative_to(folder).as_posix(): str(path) for path in paths}
        copy_mb = sum(path.stat().st_size + BLOCK_BYTES for path in paths) // 2**20 + 1
        usual = workspace.sandbox.limits
        limits = replace(
            usual,
            seconds=seconds,
            printed_bytes=PRINTED_BYTES,
            scratch_mb=usual.scratch_mb + copy_mb,
            memory_mb=usual.memory_mb + copy_mb,
        )
        settings = replace(workspace.sandbox, limits=limits, allowed_folders=(folder,))
        self.sandbox = Sandbox(**vars(settings), workers=1)

    def run(self, code: str, progress: Progress | None = None) -> ScriptRun:
        """A fault of the script or of its operators is reported in the result, not raised."""
        progress, started = progress or Progress(), time.monotonic()
        modules = {"solution": code, "sem_tools": _source("stand_ins.py")}
        try:
            Program(source=code).tree()
            printed, error, written = self._run_until_written(modules, progress)
        except SandboxUnavailable:
            raise
        except (SemToolsError, SandboxError) as fault:
            progress.check()
            error, written = type(fault).__name__, {}
            printed = f"{getattr(fault, 'printed', '')}\n{error}: {fault}".lstrip()
        sources = {f"{name}.py": text.encode(errors="replace") for name, text in modules.items()}
        return ScriptRun(printed, error, time.monotonic() - started, written | sources)

    def _run_until_written(
        self, modules: dict[str, str], progress: Progress
    ) -> tuple[str, str | None, dict[str, bytes]]:
        needs = declared_needs(modules["solution"])
        models = set(needs.models)
        for written_so_far in range(MAX_PROGRAMS + 1):
            progress.say("Running the script")
            outcome = self.sandbox.run(
                _source("inside.py"),
                "run_script",
                modules["solution"],
                self._inputs,
                modules=modules,
                files=self._inputs.values(),
                models=sorted(models),
                gpu=needs.gpu,
                cancel=progress.cancel,
            )
            match outcome.value:
                case {"error": str() | None as error, "files": dict(written)}:
                    return outcome.printed, error, _working_files(written)
                case {"request": request} if written_so_far < MAX_PROGRAMS:
                    module, replay = self._written(request)
                    (program,) = replay.programs
                    modules[module] = render_module({"program": program}, replay.setup, [])
                    models.update(declared_needs(program.source).models)
        raise ProgramError(
            f"A script may have {MAX_PROGRAMS} programs written. Use fewer operators, and give "
            "each the same columns in every fold."
        )

    def _written(self, request: Any) -> tuple[str, Any]:
        """The script made the request, so frames must be frames: text would be read as a path."""
        match request:
            case {
                "module": str(module),
                "call": [str(name), dict(arguments)],
                "X": pd.DataFrame() as X,
                "y": pd.Series() | None as y,
                "tables": dict(tables),
            } if (
                name in SCRIPT_OPERATORS
                and re.fullmatch(r"step_[0-9a-f]{16}", module)
                and all(isinstance(table, pd.DataFrame) for table in tables.values())
            ):
                operator = parse_arguments(SCRIPT_OPERATORS[name], arguments)
                step = Authored(operator, context=self._context, workspace=self._workspace)
                return module, step._replay(X, y, tables)
        names = listed(SCRIPT_OPERATORS, "or", len(SCRIPT_OPERATORS))
        raise InputError(f"A script can call {names}, on pandas frames.")


def _source(name: str) -> str:
    return (files("sem_graphs.scripts") / name).read_text(encoding="utf-8")


def _working_files(written: dict[str, Any]) -> dict[str, bytes]:
    for name, content in written.items():
        parts = PureWindowsPath(name).parts  # It splits at either kind of slash.
        inside = len(parts) > 1 and name.startswith("working/") and ".." not in parts
        if not inside or "\0" in name or not isinstance(content, bytes):
            raise ProgramError("A script may leave only plain files, under ./working.")
    return written

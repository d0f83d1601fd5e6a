"""The estimator that the Python interface returns. Authored code stays in the sandbox."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from sem_tools.errors import InputError
from sem_tools.programs.chain import Chain
from sem_tools.programs.program import Program
from sem_tools.programs.rows import ONE_ROW, frame_of, row_of
from sem_tools.programs.runner import Runner, StepProxy
from sem_tools.programs.spec import InputSpec
from sem_tools.sandboxes import SandboxSettings


class _ChainedProxy(StepProxy):
    def cells(
        self, row: Mapping[str, Any], state: Any, tables: Mapping[str, pd.DataFrame]
    ) -> dict[str, Any]:
        return row_of(self.columns(self.prepared(frame_of(row, ONE_ROW)), state, tables))


class ProgramTransformer(Chain):
    """Replays a trial's programs. It calls no model, and can be cloned and pickled."""

    refusal = InputError

    def __init__(
        self,
        programs: Sequence[Program] = (),
        setup: InputSpec = InputSpec(),  # noqa: B008 (frozen)
        time_columns: Mapping[str, Mapping[str, Any]] | None = None,
        tables: Mapping[str, Any] | None = None,
        sandbox: SandboxSettings | None = None,
    ) -> None:
        self.programs = programs
        self.setup = setup
        self.time_columns = time_columns
        self.tables = tables
        self.sandbox = sandbox

    def steps(self) -> list[StepProxy]:
        runner = Runner(self.sandbox)
        return [
            _ChainedProxy(program, runner, self.time_columns or {}, is_final=True)
            for program in self.programs
        ]

"""The estimator that the Python interface returns. Authored code stays in the sandbox."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from sem_tools.errors import InputError
from sem_tools.programs.chain import Chain, Setup
from sem_tools.programs.program import Program
from sem_tools.programs.runner import Runner, RunningStep
from sem_tools.programs.runtime import Training, with_columns
from sem_tools.sandboxes import SandboxSettings


class ProgramTransformer(Chain):
    """Replays a trial's programs. It calls no model, and can be cloned and pickled."""

    refusal = InputError

    def __init__(
        self,
        programs: Sequence[Program] = (),
        setup: Setup = Setup(),  # noqa: B008 (frozen)
        clocks: Mapping[str, Mapping[str, Any]] | None = None,
        tables: Mapping[str, Any] | None = None,
        sandbox: SandboxSettings | None = None,
    ) -> None:
        self.programs = programs
        self.setup = setup
        self.clocks = clocks
        self.tables = tables
        self.sandbox = sandbox

    def steps(self) -> list["_Replay"]:
        runner = Runner(self.sandbox)
        return [_Replay(program, runner, self.clocks or {}) for program in self.programs]


class _Replay(RunningStep):
    def prepared(self, df: pd.DataFrame) -> pd.DataFrame:
        return with_columns(df, self.prepare([df])[0]) if self.has_prepare else df

    def fit_columns(
        self, df: pd.DataFrame, training: Training, tables: Mapping[str, pd.DataFrame]
    ) -> tuple[Any, pd.DataFrame]:
        fitted = self.fit(df, training, tables)
        return fitted.state, fitted.train

    def columns(
        self, df: pd.DataFrame, state: Any, tables: Mapping[str, pd.DataFrame]
    ) -> pd.DataFrame:
        return self.transform([df], state, tables)[0]

"""What a model may be told of a table. Schema-only mode is decided here, and nowhere else.

Text that could hold a cell's value is made by, or passed through, a `Disclosure` on its way to a model.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from sem_sandbox import SandboxUnavailable
from sem_tools.errors import WITHHELD, InputError, ProgramError, SemToolsError
from sem_tools.sandboxes import SandboxSettings
from sem_tools.tables.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

ASK_THE_USER = "Only the user may read it, with `sem-tools profile FILE` outside this mode."
ID_MARK = "o"
MAX_QUOTED_LABELS = 100


class SchemaOnlySettings(SandboxSettings):
    """The mode rides on the sandbox's settings, which reach all that runs a program: studies,
    returned estimators, their clones and pickles, and a cluster's workers.
    """


class WithheldFault(RuntimeError):
    """Stands for another library's error, whose text may quote a cell."""


@dataclass(frozen=True)
class Disclosure:
    schema_only: bool = False

    @classmethod
    def of(cls, settings: SandboxSettings | None) -> "Disclosure":
        return cls(isinstance(settings, SchemaOnlySettings))

    @property
    def shows_values(self) -> bool:
        return not self.schema_only

    def values(self, shown: T, instead: T) -> T:
        """Something that holds cell values, or what takes its place."""
        return instead if self.schema_only else shown

    def columns(
        self, frame: "pd.DataFrame", budget: int, notes: Mapping[str, str] | None = None
    ) -> list[str]:
        from sem_tools.tables.profile import describe_columns

        return describe_columns(frame, budget, notes, values=self.shows_values)

    def changes(self, before: "pd.DataFrame", after: "pd.DataFrame", budget: int) -> list[str]:
        from sem_tools.tables.changes import before_and_after

        return before_and_after(before, after, budget, values=self.shows_values)

    def reader_notes(self, notes: list[str]) -> list[str]:
        return self.values(
            notes, notes and [f"What the reader decided is withheld. {ASK_THE_USER}"]
        )

    def failure(self, error: ProgramError) -> str:
        return self.values(str(error), error.without_values)

    def refuse(self, what: str) -> None:
        """Stop something that cannot work without showing cells."""
        if self.schema_only:
            raise InputError(
                f"{what} would show cell values, so it is off in schema-only mode. Call "
                "profile_table for names and types, and write programs that learn values in fit."
            )

    def check_names(self, source: ast.AST, texts: Iterable[object], columns: Iterable[str]) -> None:
        """Names and reasons that a program computes can hold values; those in its source cannot."""
        if self.schema_only:
            constants = (node for node in ast.walk(source) if isinstance(node, ast.Constant))
            known = {*columns, *(str(node.value) for node in constants)}
            if not all(str(text) in known for text in texts):
                raise ProgramError(
                    "In schema-only mode, write each new column's name and each reason as a plain "
                    "string in the source. Do not compute them."
                )

    def id(self, kind: str, suffix: str) -> str:
        """An id that tells the mode, since what was stored in the other may hold cell values."""
        return f"{kind}{self.values('', ID_MARK)}{suffix}"

    def is_own(self, id: str) -> bool:
        """Whether this mode made the id."""
        return self.schema_only == (id[1:2] == ID_MARK)

    def check_id(self, id: str) -> None:
        if self.is_own(id):
            return
        if self.schema_only:
            raise InputError(f"{id!r} was not made in schema-only mode; call define_problem.")
        raise InputError(f"{id!r} was made in schema-only mode; go on with --schema-only.")

    @contextmanager
    def errors(self, labels: "pd.Series | None" = None) -> Iterator[None]:
        """An error leaves this block with its frames, but no cause, cell value or one of `labels`."""
        try:
            yield
        except Exception as error:
            if not self.schema_only:
                raise
            if not isinstance(error, SemToolsError | SandboxUnavailable | WithheldFault):
                fault = WithheldFault(
                    f"{type(error).__name__}; schema-only mode withholds its text."
                )
                raise fault.with_traceback(error.__traceback__) from None
            text = _without_values(error)
            error.args = (text if labels is None else _without_labels(text, labels),)
            raise error from None

    @contextmanager
    def reading(self, file: str | None) -> Iterator[None]:
        """A reader's refusal can quote any cell, so only the options that it asks for are passed on."""
        with self.errors():
            try:
                yield
            except InputError as error:
                if not (self.schema_only and file):
                    raise
                options = [name for name in ReadOptions.model_fields if f"`{name}`" in str(error)]
                advice = f" It asks for the option `{'` or `'.join(options)}`." if options else ""
                raise InputError(
                    f"{file} cannot be read as it is, and schema-only mode withholds the reason."
                    f"{advice} {ASK_THE_USER}"
                ) from None


def _without_values(error: BaseException) -> str:
    if isinstance(error, ProgramError):
        return error.without_values
    if isinstance(cause := error.__cause__, ProgramError):
        return str(error).replace(str(cause), cause.without_values)
    return str(error)


def _without_labels(text: str, target: "pd.Series") -> str:
    labels = target.dropna().drop_duplicates()[:MAX_QUOTED_LABELS]
    spellings = {repr(label) for label in [*labels.tolist(), *labels.astype("str")]}
    found = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{found})(?!\w)", WITHHELD, text) if found else text

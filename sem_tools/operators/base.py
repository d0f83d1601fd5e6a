"""What every operator has: typed arguments, a task for the author, a contract and its own ways."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from sem_tools.errors import InputError, ProgramError
from sem_tools.programs.constants import check_constants
from sem_tools.programs.program import Program
from sem_tools.tables.columns import find_column, listed

if TYPE_CHECKING:  # These load scikit-learn, which takes longer than a server has to start.
    from sem_tools.evaluation.folds import FoldData, FoldStep, FoldTransformer
    from sem_tools.features.search import FeatureSearch
    from sem_tools.operators.direct import DirectMode

OPERATORS: "dict[str, type[Operator]]" = {}
"""Every subclass of `Operator` that names a `tool`, by that name."""

Returns = Literal["columns", "rows", "parameters"]
RETURNS_IN_ORDER: tuple[Returns, ...] = ("columns", "rows", "parameters")
COMPLETION_MARK = "# Added by sem-tools:"


@dataclass(frozen=True)
class Inputs:
    """What reaches an operator."""

    df: pd.DataFrame
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    estimator: Any = None
    """The model's last step, if there is a target."""

    def side_table(self, name: str) -> pd.DataFrame:
        if name not in self.tables:
            raise InputError(
                f"There is no side table {name!r}; the study has {listed(self.tables) or 'none'}. "
                "Give a table's id or a file's path in its place."
            )
        return self.tables[name]

    def columns(self, names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(find_column(name, self.df) for name in names))

    def keys(self, table: str, on: Mapping[str, str]) -> dict[str, str]:
        side = self.side_table(table)
        return {find_column(own, self.df): find_column(other, side) for own, other in on.items()}


class Operator(BaseModel):
    """A kind of job on a table. Its fields are its arguments, and its docstring describes its tool.

    A subclass that sets `tool` and `example` and defines `task` is an operator at once: a study
    takes it, `sem_tools` has it as an estimator, and a server that starts later lists it. The other
    methods have defaults.

    Examples
    --------
    >>> from sem_tools import Operator
    >>> class Shout(Operator):
    ...     "Put a column of text into capitals."
    ...     tool = "sem_shout"
    ...     example = "FEATURES = {}"
    ...     column: str
    ...
    ...     def task(self, inputs):
    ...         return f"Return {self.column!r} in capitals."
    >>> import sem_tools
    >>> sem_tools.sem_shout(column="name").get_params()["column"]
    'name'
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    tool: ClassVar[str]
    example: ClassVar[str]
    """A program's outline, shown in briefs."""
    blocks: ClassVar[str] = ""
    """The building blocks that suit this operator, shown in briefs."""
    returns: ClassVar[Returns] = "columns"
    required: ClassVar[bool] = True
    """The user wants its result whatever the score. Other operators have to earn their place."""
    defines: ClassVar[tuple[str, ...]] = ("transform",)
    """The functions that a program must have. With none, it consists of literals alone."""

    instruction: str = Field("", max_length=2000, description="What the user wants, in their words")

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if "tool" in vars(cls):
            OPERATORS[cls.tool] = cls

    @property
    def row_wise(self) -> bool:
        """Whether a row's output must be independent of the other rows."""
        return True

    @property
    def offers_features(self) -> bool:
        """Whether each of its columns stands or falls alone, by what it adds to the model."""
        return self.returns == "columns" and not self.required

    @property
    def focus(self) -> dict[str, str]:
        """The values of the rows that it is to be scored on, if not on all."""
        return {}

    @property
    def label(self) -> str:
        """What its measures are of."""
        return self.tool

    def is_same_job(self, other: Self) -> bool:
        """Whether a program for this operator is a second try at `other`'s, and so replaces it."""
        words = {self.instruction, other.instruction}
        return (len(words) == 1 or (self.required and "" in words)) and self.overlaps(other)

    def overlaps(self, other: Self) -> bool:
        """Whether the two work on the same thing."""
        own, its = (each.model_dump(exclude={"instruction", "k"}) for each in (self, other))
        return own == its

    def bound(self, inputs: Inputs) -> Self:
        """This operator with its arguments checked against its input, and names spelled exactly."""
        return self

    def task(self, inputs: Inputs) -> str:
        """What a program must do, for the brief."""
        raise NotImplementedError

    def variants(self, program: Program, inputs: Inputs) -> list[Program]:
        """The runnable programs that an author's source stands for: one, unless there is a search."""
        own = Program(source=program.source.partition(COMPLETION_MARK)[0])
        own.check_form()
        check_constants(own)
        if not self.defines and own.literals() is None:
            raise ProgramError("Write only assignments of literals, as the brief's example does.")
        programs = [
            Program(source=f"{own.source.rstrip()}\n\n\n{COMPLETION_MARK}\n{added}\n")
            if added
            else own
            for added in self.generated_code(own, inputs)
        ]
        if missing := [name for name in self.defines if name not in programs[0].functions()]:
            raise ProgramError(
                f"Define {missing[0]} at the top level, as the brief's example does."
            )
        return programs

    def generated_code(self, program: Program, inputs: Inputs) -> list[str]:
        """Source to append, which spares authors from writing what the operator already knows."""
        return [""]

    def check_output(self, df: pd.DataFrame, columns: pd.DataFrame, drop: Sequence[str]) -> None:
        """Raise `ProgramError` unless this operator may do that to `df`."""

    def run(
        self, program: Program, folds: "FoldTransformer", data: "FoldData", fold: int
    ) -> "FoldData":
        """One fold's rows after a program, which is held to the contract."""
        may_drop = self.required or folds.dataset.optional_goal is None
        return folds.change_columns(program, data, fold, self.check_output, self.row_wise, may_drop)

    def measure(self, steps: Sequence["FoldStep"], folds: "FoldTransformer") -> dict[str, float]:
        """What can be measured with no model, for steps that end in this operator's.

        With no target, trials are ranked by `score`, `accuracy` or `rmse`.
        """
        return {}

    def remarks(self, program: Program, df: pd.DataFrame) -> list[str]:
        """Lines for a trial's preview. They must hold no cell's value."""
        return []

    def describe_input(self, df: pd.DataFrame, notes: Mapping[str, str], budget: int) -> list[str]:
        """Lines for the brief, in place of the usual profile of each column."""
        return []

    def default_program(self, inputs: Inputs, search: "FeatureSearch") -> Program | str | None:
        """What the built-in author writes, if data alone can serve this operator."""
        return None

    def answer_directly(self, mode: "DirectMode") -> pd.DataFrame:
        """The whole table after this operator, from a chat model's answers row by row."""
        raise InputError(f"{self.tool} has no direct mode; write a program.")

    @property
    def watched_column(self) -> str | None:
        """A column that an estimator passes to `check_replay` at every call."""
        return None

    def check_replay(self, known: pd.Series, before: pd.Series, after: pd.Series) -> None:
        """Raise `ProgramError` unless `before` may become `after`, where fit saw `known`."""

    def placeholders(self, inputs: Inputs) -> list[str]:
        """The new columns whose names are known before any program exists."""
        return []


def check_added(df: pd.DataFrame, columns: pd.DataFrame, drop: Sequence[str], most: int) -> None:
    """The contract of operators that add columns, and may drop old ones."""
    if taken := [name for name in columns if name in df]:
        raise ProgramError(f"{listed(taken)} already exist; give new features new names.").at(
            features=taken
        )
    if columns.shape[1] > most:
        raise ProgramError(
            f"FEATURES lists {columns.shape[1]} features; at most {most} are wanted."
        )
    if unknown := [name for name in drop if name not in df]:
        raise ProgramError(f"DROP names {listed(unknown)}, which the input does not have.")
    if columns.shape[1] == 0 and (not drop or set(df) <= set(drop)):
        raise ProgramError("FEATURES is empty; list each feature's name with its reason.")


def check_only(columns: pd.DataFrame, drop: Sequence[str], wanted: Sequence[str]) -> None:
    """The contract of operators whose columns are named in advance."""
    if set(columns) != set(wanted) or drop:
        raise ProgramError(f"FEATURES must list exactly {listed(wanted, most=30)}, with no DROP.")

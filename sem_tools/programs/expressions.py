"""A template for arithmetic on columns and constants. It is a tree of data, never source."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, FiniteFloat, StrictStr, model_validator

from sem_tools.programs.templates import Feature, Template, slug, text

Verb = Literal["+", "-", "*", "/", ">", "<", "abs", "sqrt", "log", "min", "max"]

# Each verb as source on Series, and as the same function of arrays, for screening.
VERBS: dict[Verb, tuple[str, Callable[..., Any]]] = {
    "+": ("{} + {}", np.add),
    "-": ("{} - {}", np.subtract),
    "*": ("{} * {}", np.multiply),
    "/": ("ratio({}, {})", lambda a, b: np.where(b == 0, 0.0, a / b)),
    ">": ("number({} > {})", lambda a, b: 1.0 * (a > b)),
    "<": ("number({} < {})", lambda a, b: 1.0 * (a < b)),
    "abs": ("{}.abs()", np.abs),
    "sqrt": ("{}.clip(lower=0).pow(0.5)", lambda a: np.sqrt(a.clip(0))),
    "log": ('{}.clip(lower=0).transform("log1p")', lambda a: np.log1p(a.clip(0))),
    "min": ("{}.clip(upper={})", lambda a, b: np.where(b < a, b, a)),
    "max": ("{}.clip(lower={})", lambda a, b: np.where(b > a, b, a)),
}
SIGN_WORDS: dict[Verb, str] = {"+": "plus", "-": "minus", "*": "times", "/": "per"}


class Operation(BaseModel):
    """A verb and its operands: columns by name, constants, or further operations."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    verb: Verb
    of: tuple["StrictStr | FiniteFloat | Operation", ...]

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        constant = [isinstance(operand, float) for operand in self.of]
        if len(self.of) != VERBS[self.verb][0].count("{}"):
            raise ValueError(f"{self.verb} cannot take {len(self.of)} operand(s)")
        if all(constant) or (constant[0] and self.verb.isalpha()):
            raise ValueError(f"{self.verb} needs a column first, not a constant")
        if self.verb == "/" and self.of[1] == 0:
            raise ValueError("it divides by zero")
        return self

    def columns(self) -> list[str]:
        nested = (o.columns() if isinstance(o, Operation) else [o] for o in self.of)
        return [name for names in nested for name in names if isinstance(name, str)]

    @property
    def form(self) -> str:
        by_constant = self.verb == "/" and isinstance(self.of[1], float)
        return "{} / {}" if by_constant else VERBS[self.verb][0]

    def code(self) -> str:
        return self.form.format(*(_code(o, self.form.startswith("ratio(")) for o in self.of))

    def values(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        operands = (
            o.values(columns)
            if isinstance(o, Operation)
            else columns[o]
            if isinstance(o, str)
            else o
            for o in self.of
        )
        with np.errstate(all="ignore"):
            return VERBS[self.verb][1](*operands)


def _code(operand: str | float | Operation, is_argument: bool) -> str:
    if not isinstance(operand, Operation):
        return f"number(df[{text(operand)}])" if isinstance(operand, str) else repr(operand)
    is_infix = operand.form.startswith("{} ")
    return f"({operand.code()})" if is_infix and not is_argument else operand.code()


class Expression(Template):
    kind: Literal["expression"] = "expression"
    name: str | None = None
    reason: str | None = None
    """Where the verbs are all signs, the name and the reason can be left to be spelled out."""
    operation: Operation

    def feature(self) -> Feature:
        tree, reason = self.operation, self.reason
        if reason is None:
            reason = (
                f"Trees can only approximate {_spelled(tree)} by steps; this gives it outright."
            )
        return Feature(self.name or _name(tree), reason, tree.code())


def formula(left: Any, sign: Any, right: Any, **_: str) -> Expression:
    """A side is a column, a formula, or a stored recipe of the kind "formula"."""
    sides = (formula(**side) if isinstance(side, dict) else side for side in (left, right))
    operands = tuple(side.operation if isinstance(side, Expression) else side for side in sides)
    return Expression(operation=Operation(verb=sign, of=operands))


def _name(tree: Operation) -> str:
    words = (_name(o) if isinstance(o, Operation) else slug(o) for o in tree.of)
    return f"_{SIGN_WORDS[tree.verb]}_".join(words)


def _spelled(tree: Operation) -> str:
    words = (f"({_spelled(o)})" if isinstance(o, Operation) else str(o) for o in tree.of)
    return f" {tree.verb} ".join(words)

"""A template for arithmetic on columns and constants. It is a tree of data, never source."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, FiniteFloat, StrictStr, model_validator

from sem_tools.programs.templates import Feature, Template, text

Verb = Literal["+", "-", "*", "/", ">", "<", "abs", "sqrt", "log", "min", "max"]

# Each verb as source on Series, and as the same function of arrays, for screening.
VERBS: dict[Verb, tuple[str, Callable[..., Any]]] = {
    "+": ("({} + {})", np.add),
    "-": ("({} - {})", np.subtract),
    "*": ("({} * {})", np.multiply),
    "/": ("ratio({}, {})", lambda a, b: np.where(b == 0, 0.0, a / b)),
    ">": ("number({} > {})", lambda a, b: 1.0 * (a > b)),
    "<": ("number({} < {})", lambda a, b: 1.0 * (a < b)),
    "abs": ("{}.abs()", np.abs),
    "sqrt": ("{}.clip(lower=0).pow(0.5)", lambda a: np.sqrt(a.clip(0))),
    "log": ('{}.clip(lower=0).transform("log1p")', lambda a: np.log1p(a.clip(0))),
    "min": ("{}.clip(upper={})", lambda a, b: np.where(b < a, b, a)),
    "max": ("{}.clip(lower={})", lambda a, b: np.where(b > a, b, a)),
}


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

    def code(self) -> str:
        by_constant = self.verb == "/" and isinstance(self.of[1], float)
        return ("({} / {})" if by_constant else VERBS[self.verb][0]).format(*map(_code, self.of))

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


def _code(operand: str | float | Operation) -> str:
    if isinstance(operand, Operation):
        return operand.code()
    return f"number(df[{text(operand)}])" if isinstance(operand, str) else repr(operand)


class Expression(Template):
    kind: Literal["expression"] = "expression"
    name: str
    reason: str
    operation: Operation

    def feature(self) -> Feature:
        code = self.operation.code()
        return Feature(self.name, self.reason, code[1:-1] if self.operation.verb in "+-*" else code)

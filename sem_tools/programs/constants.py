"""The constants that a program declares for tuning: `TUNE = {"DAYS": (3, 90)}` beside `DAYS = 28`."""

import ast
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sem_tools.errors import ProgramError
from sem_tools.programs.editing import Edit, SourceText
from sem_tools.programs.program import Program

MAX_CONSTANTS, MAX_CHOICES = 8, 12
FORM = (
    'Write TUNE as {"DAYS": (3, 90), "HOW": ["mean", "max"]}: a range or a list of choices for up '
    f"to {MAX_CONSTANTS} names, each of which a top-level line such as `DAYS = 28` sets."
)


@dataclass(frozen=True)
class Range:
    """Whole numbers if both ends are, and spaced by ratios if they are far apart and positive."""

    low: float
    high: float

    @property
    def is_logarithmic(self) -> bool:
        return 0 < 8 * self.low <= self.high

    def share_of(self, value: float) -> float:
        scale = math.log if self.is_logarithmic else float
        value = min(max(value, self.low), self.high)
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def at(self, share: float) -> float:
        low, high, share = self.low, self.high, min(max(share, 0), 1)
        value = low * (high / low) ** share if self.is_logarithmic else low + share * (high - low)
        if isinstance(low, int) and isinstance(high, int):
            return round(value)
        digits = 2 - math.floor(math.log10(min(high - low, abs(value) or math.inf)))
        return min(max(round(value, digits), low), high)


Space = dict[str, Range | list[Any]]


def declared_space(program: Program) -> Space:
    """Raises `ProgramError` for a declaration that cannot be followed."""
    if "TUNE" not in program.source or (declared := program.literal("TUNE")) is None:
        return {}
    if not isinstance(declared, dict) or len(declared) > MAX_CONSTANTS:
        raise ProgramError(FORM)
    space: Space = {}
    for name, values in declared.items():
        match values:
            case tuple((int() | float() as low, int() | float() as high)) if (
                0 < high - low < math.inf
            ):
                space[name] = Range(low, high)
            case list() if 0 < len(values) <= MAX_CHOICES:
                space[name] = values
            case _:
                raise ProgramError(FORM)
    return space


def assignments(program: Program) -> dict[str, ast.Assign]:
    body = program.tree().body
    return {ast.unparse(node.targets[0]): node for node in body if isinstance(node, ast.Assign)}


def check_constants(program: Program) -> None:
    for name, values in declared_space(program).items():
        is_number = isinstance(program.literal(name), int | float)
        if name not in assignments(program) or (isinstance(values, Range) and not is_number):
            raise ProgramError(FORM)


def with_constants(program: Program, values: Mapping[str, Any]) -> Program:
    """The program with these values written in, and nothing left to tune."""
    text, assigned = SourceText(program.source), assignments(program)
    edits: list[Edit] = [text.removal(assigned["TUNE"])]
    for name, value in values.items():
        old = assigned[name].value
        edits.append((text.start(old), text.end(old), repr(value)))
    return Program(source=text.edited(edits))

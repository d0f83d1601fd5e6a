from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Self

import pandas as pd

from sem_tools.errors import ProgramError
from sem_tools.operators.base import Inputs, Operator
from sem_tools.programs.program import Program
from sem_tools.tables.profile import quoted, within


class Select(Operator):
    """Keep the columns that match a description, chosen by their meaning."""

    tool = "sem_select"
    example = 'KEEP = ["age", "blood_*"]  # names, or patterns with * and ?'
    defines = ()

    def task(self, inputs: Inputs) -> str:
        return "List the columns to keep; the others are dropped."

    def generated_code(self, program: Program, inputs: Inputs) -> list[str]:
        wanted, names = program.literal("KEEP"), list(inputs.df)
        if set(program.literals() or {}) != {"KEEP"} or not wanted or not isinstance(wanted, list):
            raise ProgramError("Write KEEP = [...] with at least one column, and nothing else.")
        kept = set()
        for pattern in map(str, wanted):
            found = [pattern] if pattern in names else [n for n in names if fnmatchcase(n, pattern)]
            if not found:
                raise ProgramError(f"KEEP names {pattern!r}, which matches no column.")
            kept.update(found)
        return [f"DROP = {[name for name in names if name not in kept]!r}"]

    def is_same_job(self, other: Self) -> bool:
        return True

    def describe_input(self, df: pd.DataFrame, notes: Mapping[str, str], budget: int) -> list[str]:
        """Every name matters here, and no value does."""
        named = (quoted(c, 200) + (f" {notes[c][:60]}" if c in notes else "") for c in df)
        shown = within(named, budget + 1500)
        return [*shown, f"({len(shown)} of {df.shape[1]} columns shown.)"]

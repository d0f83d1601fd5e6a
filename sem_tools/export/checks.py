"""What tells an export's owner that it still gives the same values: pinned versions, and a test."""

import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from sem_sandbox import SandboxUnavailable
from sem_tools.errors import Stopped
from sem_tools.export import self_test
from sem_tools.export.made_up import Inventor, made_up
from sem_tools.programs.program import Program
from sem_tools.programs.spec import InputSpec
from sem_tools.programs.transformer import ProgramTransformer
from sem_tools.sandboxes import SandboxSettings
from sem_tools.tables.disclosure import Disclosure

CASES_FORMAT = 1
CHECK_FILES = ("requirements.txt", "test_features.py", self_test.CASES.name)
# pandas keeps text in pyarrow where that is installed, and its regular expressions differ.
ALWAYS_PINNED = ("numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
PINNED_IF_IMPORTED = {
    **{
        name: name
        for name in ("duckdb", "lightgbm", "rapidfuzz", "soundfile", "torch", "transformers")
    },
    "PIL": "pillow",
}


@dataclass(frozen=True)
class Example:
    """A transformer's programs and settings, with the real data that its test's rows are to resemble."""

    programs: Mapping[str, Program]
    setup: InputSpec
    X: pd.DataFrame
    y: pd.Series | None
    tables: Mapping[str, pd.DataFrame]


def check_files(
    examples: Mapping[str, Example], sources: Iterable[str], sandbox: SandboxSettings | None
) -> dict[str, str]:
    cases = {name: _case(example, sandbox) for name, example in examples.items()}
    texts = (
        _requirements("\n".join(sources)),
        Path(self_test.__file__).read_text(encoding="utf-8"),
        self_test.as_json({"format_version": CASES_FORMAT, "cases": cases}) + "\n",
    )
    return dict(zip(CHECK_FILES, texts, strict=True))


def _requirements(source: str) -> str:
    imported = set(re.findall(r"(?m)^\s*(?:from|import) (\w+)", source))
    names = [*ALWAYS_PINNED, *(pin for name, pin in PINNED_IF_IMPORTED.items() if name in imported)]
    lines = [f"# The versions that the study ran, on Python {platform.python_version()}."]
    for name in sorted(names):
        try:
            lines.append(f"{name}=={metadata.version(name).partition('+')[0]}")
        except metadata.PackageNotFoundError:  # Only the sandbox's image has it.
            lines.append(name)
    return "\n".join(lines) + "\n"


def _case(example: Example, sandbox: SandboxSettings | None) -> dict[str, Any]:
    """The expected values come from the programs as the study ran them, in the sandbox."""
    setup, programs = example.setup, list(example.programs.values())
    X, tables = example.X[list(setup.inputs)], {n: example.tables[n] for n in setup.side_tables}
    clocks = {name: {"time": h.time, "known_at": h.known_at} for name, h in setup.history.items()}
    for hints in (programs, []):  # A program's own words can trip another of its lines.
        inventor = Inventor(hints, Disclosure.of(sandbox).shows_values)
        case = made_up(X, example.y, list(setup.classes), tables, inventor)
        features = ProgramTransformer(programs, setup, clocks, None, sandbox)
        try:
            expected = self_test.outputs(features.set_output(transform="pandas"), case)
        except (Stopped, SandboxUnavailable):
            raise
        except Exception:  # Rows like these are no part of a program's contract.
            continue
        return {**case, "expected": expected}
    return {}

"""Collects the product's own source for places where sem-tools is not installed."""

import ast
import functools
import itertools
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files

from sem_sandbox import parse_source
from sem_tools.errors import ProgramError
from sem_tools.programs.program import BLOCKS, Program

SHIPPED_FILES = (
    *("tables/frames.py", "tables/numerals.py", "tables/parts.py", "programs/rows.py"),
    *("programs/conversions.py", "programs/schema.py"),
    *("programs/history.py", "programs/runtime.py", "programs/spec.py"),
    *("programs/chain.py", "programs/jobs.py"),
    *("blend/columns.py", "blend/levels.py", "blend/trees.py", "blend/smoothers.py"),
    *("blend/estimators.py", "programs/pipeline.py", "programs/scratch.py"),
)


@dataclass(frozen=True)
class Definition:
    source: str
    uses: frozenset[str]
    is_import: bool = False


@dataclass(frozen=True)
class Linked:
    imports: list[str]
    definitions: list[str]
    names: set[str]

    @property
    def source(self) -> str:
        return "\n\n\n".join(["\n".join(self.imports), *self.definitions])


def link(names: Iterable[str]) -> Linked:
    """The definitions of `names` and of all that they use, in their original order."""
    known = definitions()
    needed, waiting = set(), list(names)
    while waiting:
        name = waiting.pop()
        if name in known and name not in needed:
            needed.add(name)
            waiting += known[name].uses
    chosen = [definition for name, definition in known.items() if name in needed]
    return Linked(
        imports=import_lines(d.source for d in chosen if d.is_import),
        definitions=[d.source for d in chosen if not d.is_import],
        names=needed,
    )


def import_lines(statements: Iterable[str]) -> list[str]:
    """Imports of one name each, merged and ordered as isort does it."""
    merged: dict[tuple[int, bool, str], list[str]] = {}
    for statement in sorted(set(statements), key=_name_order):
        start, is_from, name = statement.partition(" import ")
        package = re.split(r"[ .]", statement)[1]
        group = 0 if package == "__future__" else 1 if package in sys.stdlib_module_names else 2
        merged.setdefault((group, bool(is_from), start), []).append(name)
    lines: list[str] = []
    for _, entries in itertools.groupby(sorted(merged.items()), lambda entry: entry[0][0]):
        lines += [""] if lines else []
        lines += [
            f"{start} import {', '.join(names)}" if is_from else start
            for (_, is_from, start), names in entries
        ]
    return lines


def _name_order(statement: str) -> tuple[bool, bool, str]:
    name = statement.partition(" import ")[2]
    return not name.isupper(), not name[:1].isupper(), name.lower()


def blocks_used(program: Program) -> list[str]:
    from sem_tools import blocks

    used = [
        alias.name
        for node in program.tree().body
        if isinstance(node, ast.ImportFrom) and node.module == BLOCKS
        for alias in node.names
    ]
    if unknown := sorted(set(used) - set(blocks.__all__)):
        raise ProgramError(f"{BLOCKS} has no {unknown[0]}; it has {', '.join(blocks.__all__)}.")
    return used


def single_imports(node: ast.Import | ast.ImportFrom) -> dict[str, str]:
    """Each name that an import binds, with a statement that binds it alone."""
    prefix = f"from {node.module} import" if isinstance(node, ast.ImportFrom) else "import"
    return {
        alias.asname or alias.name.partition(".")[0]: f"{prefix} {ast.unparse(alias)}"
        for alias in node.names
    }


@functools.cache
def definitions() -> dict[str, Definition]:
    """All that can be shipped, by name, in working order."""
    package = files("sem_tools")
    # Other blocks name the classes of timelines.py in their signatures.
    blocks = sorted(
        (package / "blocks").iterdir(), key=lambda f: (f.name != "timelines.py", f.name)
    )
    shipped = [file for file in blocks if file.name.endswith(".py") and file.name[0] != "_"]
    found: dict[str, Definition] = {}
    for file in [*shipped, *(package.joinpath(name) for name in SHIPPED_FILES)]:
        text = file.read_text(encoding="utf-8")
        for node in parse_source(text).body:
            for name, definition in _defined_by(node, text.splitlines()).items():
                assert found.setdefault(name, definition) == definition, f"{name} is defined twice"
    return found


def _defined_by(node: ast.stmt, lines: list[str]) -> dict[str, Definition]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {
            name: Definition(statement, frozenset(), is_import=True)
            for name, statement in single_imports(node).items()
            if "sem_tools" not in statement
        }
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        name, first = node.name, min(part.lineno for part in [node, *node.decorator_list])
    elif isinstance(node, ast.Assign):
        name, first = ast.unparse(node.targets[0]), node.lineno
    else:
        return {}
    source = "\n".join(lines[first - 1 : node.end_lineno])
    return {name: Definition(source, names_used(node))}


def names_used(node: ast.AST) -> frozenset[str]:
    names = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
    local = {part.id for part in names if isinstance(part.ctx, ast.Store)}
    return frozenset(part.id for part in names) - local

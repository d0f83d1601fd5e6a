"""What a source asks for, read from its syntax tree and never by running it."""

import ast
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from ._errors import CodeError
from ._syntax import parse_source

GpuNeed = Literal["no", "prefer", "require"]
SOURCE_MODULE = "source"
_DECLARATIONS = {"MODELS": "list of Hugging Face ids", "GPU": 'True, False or "require"'}


@dataclass(frozen=True)
class Needs:
    models: tuple[str, ...] = ()
    gpu: GpuNeed = "no"


def declared_needs(source: str) -> Needs:
    """Read the top-level literals `MODELS = [...]` and `GPU = True | "require"`.

    A source that does not parse declares nothing: running it reports the syntax error.
    """
    models: tuple[str, ...] = ()
    gpu: GpuNeed = "no"
    for statement in _parse(source).body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if name in _DECLARATIONS:
                match name, _literal(value):
                    case "MODELS", [*ids] if all(isinstance(model, str) for model in ids):
                        models = tuple(dict.fromkeys(map(str, ids)))
                    case "GPU", True | "prefer":
                        gpu = "prefer"
                    case "GPU", False | "no":
                        gpu = "no"
                    case "GPU", "require":
                        gpu = "require"
                    case _:
                        raise CodeError(
                            f"Line {value.lineno}: {name} must be a literal {_DECLARATIONS[name]}.",
                            exception_type="ValueError",
                            frames=[(SOURCE_MODULE, value.lineno)],
                        )
    return Needs(models, gpu)


@lru_cache(maxsize=64)
def imported_names(source: str) -> frozenset[str]:
    """Every dotted name that the source imports, with its parents."""
    names = []
    for node in ast.walk(_parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return frozenset(".".join(name.split(".")[:depth]) for name in names for depth in (1, 2, 3))


def _parse(source: str) -> ast.Module:
    try:
        return parse_source(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module(body=[], type_ignores=[])


def _literal(node: ast.expr) -> object:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        return None

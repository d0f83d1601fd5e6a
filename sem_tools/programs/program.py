"""A program: Python source, and what can be learned from it without running it."""

import ast
import functools
from typing import Any

from pydantic import BaseModel, ConfigDict

from sem_sandbox import parse_source
from sem_tools.digests import digest
from sem_tools.errors import ProgramError

MAX_SOURCE_CHARACTERS = 50_000
BLOCKS = "sem_tools.blocks"
ALLOWED_IMPORTS = frozenset(
    """numpy pandas scipy sklearn lightgbm rapidfuzz torch transformers PIL soundfile
    bisect calendar cmath collections copy dataclasses datetime decimal difflib enum fractions
    functools hashlib heapq html itertools json math numbers operator random re statistics string
    typing unicodedata urllib warnings wave zoneinfo __future__""".split()  # noqa: SIM905
)
PARAMETERS: dict[str, tuple[str, ...]] = {
    "prepare": (),
    "fit": ("y", "tables"),
    "transform": ("state", "tables"),
}
PARAMETERS["training_values"] = ("y", "state")


class Program(BaseModel):
    """An author's Python source. Nothing here runs it.

    Examples
    --------
    >>> from sem_tools import Program
    >>> Program(source="KEEP = ['age']  # why").literal("KEEP")
    ['age']
    """

    model_config = ConfigDict(frozen=True)

    source: str
    recipe: list[dict[str, Any]] | None = None
    """The built-in author's plan. Source with the syntax tree that it renders to runs in process."""

    @property
    def digest(self) -> str:
        """The same for two sources that differ only in comments and layout."""
        return _digest(self.source)

    def tree(self) -> ast.Module:
        if len(self.source) > MAX_SOURCE_CHARACTERS:
            raise ProgramError(f"The source is over {MAX_SOURCE_CHARACTERS:,} characters long.")
        try:
            return parse_source(self.source, filename="program")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ProgramError(f"{error!s}. Send plain Python, with no code fence.") from error

    def functions(self) -> dict[str, list[str]]:
        """The names of the top-level functions, each with its required parameters."""
        return {
            node.name: [arg.arg for arg in node.args.args[: -len(node.args.defaults) or None]]
            for node in self.tree().body
            if isinstance(node, ast.FunctionDef)
        }

    def literal(self, name: str) -> Any:
        """The value of the top-level `name = <literal>`, or None if there is no such line."""
        for node in self.tree().body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
                try:
                    return ast.literal_eval(node.value)
                except (ValueError, TypeError) as error:
                    raise ProgramError(f"Line {node.lineno}: write {name} as a literal.") from error
        return None

    def literals(self) -> dict[str, Any] | None:
        """The program's values, if it does nothing but assign literals to names."""
        values = {}
        for node in self.tree().body:
            match node:
                case ast.Expr(value=ast.Constant()):
                    continue
                case ast.Assign(targets=[ast.Name(id=name)]):
                    try:
                        values[name] = ast.literal_eval(node.value)
                    except (ValueError, TypeError):
                        return None
                case _:
                    return None
        return values

    def check_form(self) -> None:
        """Catch mistakes before a run. This guides authors; the sandbox is what confines them."""
        tree = self.tree()
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                _check_import(node, top_level=node in tree.body)
        for name, parameters in self.functions().items():
            if name in PARAMETERS and not (
                parameters and set(parameters[1:]) <= set(PARAMETERS[name])
            ):
                raise ProgramError(
                    f"Name the parameters exactly {name}({', '.join(['df', *PARAMETERS[name]])}); "
                    "those after df may be left out. Only fit may see the labels, and training_values."
                )


def _check_import(node: ast.Import | ast.ImportFrom, top_level: bool) -> None:
    names = [alias.name for alias in node.names]
    if "*" in names:
        raise ProgramError(f"Line {node.lineno}: import by name, not with *.")
    if isinstance(node, ast.ImportFrom):
        if node.module == BLOCKS and top_level and not any(a.asname for a in node.names):
            return
        names = [node.module or "."]
    if refused := [name for name in names if name.partition(".")[0] not in ALLOWED_IMPORTS]:
        raise ProgramError(
            f"Line {node.lineno}: {refused[0]} cannot be imported. Use numpy, pandas, scipy, "
            f"sklearn, pure standard modules such as re, or a top-level `from {BLOCKS} import ...`."
        )


@functools.lru_cache(maxsize=1024)
def _digest(source: str) -> str:
    try:
        # Unparsed text, because a tree's dump changes from one Python version to the next.
        return digest(ast.unparse(Program(source=source).tree()))
    except (ProgramError, RecursionError):
        return digest(source)

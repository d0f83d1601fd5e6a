"""Renames a program's top-level names, so that several programs can share one file."""

import ast
import re
from collections.abc import Iterator, Mapping

from sem_sandbox import parse_source

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def bound_names(scope: ast.AST) -> set[str]:
    """The names that a module, class, function or comprehension binds for itself."""
    names, declared_global = set(), set()
    for node in _within(scope):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Global):
            declared_global.update(node.names)
    return names - declared_global


def renamed(source: str, names: Mapping[str, str]) -> str:
    """`source` with its top-level `names` replaced, and all else as it was written."""
    tree = parse_source(source)
    lines = source.encode().splitlines(keepends=True)
    for row, start, old, new in sorted(set(_edits(tree, names, names, lines)), reverse=True):
        lines[row] = lines[row][:start] + lines[row][start:].replace(old.encode(), new.encode(), 1)
    result = b"".join(lines).decode()
    # Before Python 3.12, positions inside f-strings can be off; the tree was renamed as well.
    return result if ast.dump(parse_source(result)) == ast.dump(tree) else ast.unparse(tree)


def _within(scope: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, (*FUNCTIONS, *COMPREHENSIONS, ast.ClassDef)):
            yield from _within(child)


def _edits(
    node: ast.AST, here: Mapping[str, str], enclosing: Mapping[str, str], lines: list[bytes]
) -> Iterator[tuple[int, int, str, str]]:
    """Rename in the tree, and yield each change's place. Functions skip a class's scope."""
    if isinstance(node, ast.Name) and node.id in here:
        yield node.lineno - 1, node.col_offset, node.id, here[node.id]
        node.id = here[node.id]
    elif isinstance(node, DEFINITIONS) and node.name in here:
        keyword = re.search(rb"(def|class)\s+", lines[node.lineno - 1])
        yield node.lineno - 1, keyword.end() if keyword else 0, node.name, here[node.name]
        node.name = here[node.name]
    elif isinstance(node, ast.Global):
        node.names = [here.get(name, name) for name in node.names]
    elif isinstance(node, ast.alias) and (node.asname or node.name) in here:
        node.asname = here[node.asname or node.name]
    inner, outside = here, []
    if isinstance(node, (*FUNCTIONS, *COMPREHENSIONS, ast.ClassDef)):
        own = bound_names(node)
        inner = {old: new for old, new in enclosing.items() if old not in own}
        outside = [getattr(node, "args", None), *getattr(node, "decorator_list", [])]
    for child in ast.iter_child_nodes(node):
        if child in outside:  # Defaults and decorators belong to the scope around.
            yield from _edits(child, here, enclosing, lines)
        else:
            changed = inner is not here and not isinstance(node, ast.ClassDef)
            yield from _edits(child, inner, inner if changed else enclosing, lines)

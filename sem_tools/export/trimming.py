"""Cuts linked source down to the branches and methods that one export can reach."""

import ast
from collections.abc import Collection, Iterable, Iterator

from sem_sandbox import parse_source
from sem_tools.programs.linker import Linked, definitions, import_lines, link

# In these classes, `if self.x:` and `if self.x and ...:` go where the setting x is empty.
GUARDED = ("Chain", "InputSchema", "InputSpec", "StepRunner")


def trimmed(
    names: Iterable[str],
    empty: Collection[str] = (),
    called: Collection[str] | None = None,
    provided: Collection[str] = (),
) -> Linked:
    """`link(names)`, less the `provided` names' source, the code for `empty` settings, and the
    methods that neither it nor the caller, who has `called` some, calls. With None, all stay.
    """
    whole, reached, attributes = link(names).names, set(names), set(called or ())
    known = {name: each for name, each in definitions().items() if name in whole}
    trees = {n: parse_source(each.source).body[0] for n, each in known.items() if n not in provided}

    def cuts(name: str) -> list[ast.stmt]:
        return list(_unreached(trees[name], empty, None if called is None else attributes))

    size = None
    while size != (size := len(reached) + len(attributes)):
        for name in reached & set(trees):
            nodes = list(_walk(trees[name], cuts(name)))
            read = {node.id for node in nodes if isinstance(node, ast.Name)}
            reached |= read & known[name].uses & whole
            attributes |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    kept = {name: known[name] for name in trees if name in reached}
    return Linked(
        import_lines(each.source for each in kept.values() if each.is_import),
        [_without(each.source, cuts(name)) for name, each in kept.items() if not each.is_import],
        reached,
    )


def _unreached(
    tree: ast.stmt, empty: Collection[str], called: Collection[str] | None
) -> Iterator[ast.stmt]:
    if not isinstance(tree, ast.ClassDef):
        return
    is_estimator = any(ast.unparse(base) != "dict" for base in tree.bases)
    for member in tree.body if called is not None else ():
        if isinstance(member, ast.FunctionDef) and member.name not in (called or ()):
            is_private = member.name.startswith("_")
            if not member.name.startswith("__") and (is_private or not is_estimator):
                yield member
    if tree.name not in GUARDED:
        return
    for node in ast.walk(tree):
        match node:
            case ast.If(
                test=ast.Attribute(attr=name)
                | ast.BoolOp(ast.And(), [ast.Attribute(attr=name), *_]),
                orelse=[],
            ) if name in empty:
                yield node
            # So that whoever sets it by hand gets an error, and not silence.
            case ast.AnnAssign(target=ast.Name(id=name)) if name in empty:
                if called is not None and name not in called:
                    yield node
                    rest = tree.body[tree.body.index(node) + 1 :]
                    yield from (
                        docstring for docstring in rest[:1] if isinstance(docstring, ast.Expr)
                    )


def _walk(node: ast.AST, cuts: Collection[ast.AST]) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if child not in cuts:
            yield from _walk(child, cuts)


def _without(source: str, cuts: Iterable[ast.stmt]) -> str:
    lines, gone = source.split("\n"), set[int]()
    for node in cuts:
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1
        is_method = isinstance(node, ast.FunctionDef)
        while lines[first - 1].lstrip().startswith("#") or (is_method and not lines[first - 1]):
            first -= 1
        gone.update(range(first, node.end_lineno or first))
    return "\n".join(line for place, line in enumerate(lines) if place not in gone)

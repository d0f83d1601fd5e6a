"""Cuts a program down to some of its features, by taking out the code that only others need.

What is needed is judged by names alone: those of variables, and the texts that name a feature or a
part of the state. A slice is run and scored like any other program, so a wrong cut cannot go unseen.
"""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from sem_tools.programs.editing import Edit, SourceText
from sem_tools.programs.program import PARAMETERS, Program
from sem_tools.programs.queries import query_keeping, query_of
from sem_tools.programs.recipes import is_template, without_features
from sem_tools.programs.runtime import PROGRAM_PARTS
from sem_tools.programs.templates import texts

ENTRY_POINTS = {*PROGRAM_PARTS, "MODELS", "GPU"} - {"fit", "DROP"}
ANY = "(?s:.*)"


@dataclass(frozen=True)
class Key:
    """A text in the source. An f-string stands for all that match it."""

    pattern: str
    text: str | None

    def matches(self, other: "Key") -> bool:
        return self == other or any(
            a.text is None and b.text is not None and re.fullmatch(a.pattern, b.text)
            for a, b in ((self, other), (other, self))
        )


@dataclass(eq=False)
class Piece:
    """Code that can go if nothing needs what it defines. With no `removal`, it always stays."""

    defines: set[str | Key] = field(default_factory=set)
    removal: Edit | None = None
    lines: range = range(0)
    uses: set[str | Key] = field(default_factory=set)
    parts: "list[Piece]" = field(default_factory=list)


def keeping(
    program: Program, features: Sequence[str], kept: Collection[str], prune: bool = True
) -> Program:
    """The program with just the `kept` of its `features`. Unless it is pruned, all its code stays."""
    if set(features) <= set(kept) and "DROP" not in program.source:
        return program
    if is_template(program):
        return without_features(program, set(features) - set(kept))
    if query := query_of(program):
        return query_keeping(query, kept, prune)
    return Program(source=Slicer(program, features).source(kept, prune))


def features_at(program: Program, features: Sequence[str], lines: Collection[int]) -> list[str]:
    """The features that need all of these lines."""
    slicer = Slicer(program, features)
    return [
        name
        for name in features
        if not any(line in piece.lines for piece in slicer.unneeded([name]) for line in lines)
    ]


class Slicer:
    def __init__(self, program: Program, features: Sequence[str]) -> None:
        self._text, self._tree = SourceText(program.source), program.tree()
        self._features = [_key(ast.Constant(name)) for name in features]
        self._functions = {n.name: n for n in self._tree.body if isinstance(n, ast.FunctionDef)}
        self._transform = self._functions["transform"]
        self._own: dict[ast.AST, Piece] = {}
        self._root = Piece(parts=[self._top_level(node) for node in self._tree.body])

    def unneeded(self, kept: Collection[str]) -> list[Piece]:
        """The outermost pieces that the whole program needs, and these features do not."""
        live = self._live([_key(ast.Constant(name)) for name in kept])
        before = self._live(self._features)
        found = [part for piece in live for part in piece.parts if part not in live]
        return [piece for piece in found if piece in before or "DROP" in piece.defines]

    def source(self, kept: Collection[str], prune: bool) -> str:
        gone = [key for key in self._features if key.text not in kept]
        declared = [part for piece in self._declarations() for part in piece.parts]
        dead = [p for p in self.unneeded(kept) if prune or "DROP" in p.defines]
        dead += [part for part in declared if part.defines & set(gone)]
        edits = {piece.removal for piece in dead if piece.removal}
        # A feature that others are computed from, or whose name is computed, is still returned.
        makers = list(_all_parts(self._own[self._transform]))
        cut = {part for piece in dead for part in _all_parts(piece)}
        is_returned = any(
            not (found := [p for p in makers if _any_match(p.defines, [key])]) or set(found) - cut
            for key in gone
        )
        source = self._text.edited(edits)
        if not set(gone) <= {key for part in declared for key in part.defines}:
            names = texts([key.text or "" for key in self._features if key not in gone], 0)
            source = (
                f"{source.rstrip()}\n\n\nFEATURES = {{name: FEATURES[name] for name in {names}}}\n"
            )
        return _without_unused_imports(_returning_declared(source) if is_returned else source)

    def _declarations(self) -> list[Piece]:
        return [self._own[node] for node in self._tree.body if _targets(node) == {"FEATURES"}]

    def _live(self, wanted: Sequence[Key]) -> set[Piece]:
        live, used = {self._root}, set[str | Key](wanted)
        while more := [
            part
            for piece in live
            for part in piece.parts
            if part not in live and (part.removal is None or _any_match(part.defines, used))
        ]:
            live.update(more)
            used.update(*(part.uses for part in more))
        return live

    def _top_level(self, node: ast.stmt) -> Piece:
        names = _targets(node)
        keys = self._features if names == {"FEATURES"} else []
        if isinstance(node, ast.FunctionDef) and node.name in PARAMETERS:
            keys = self._state_keys() if node.name == "fit" else self._features
            names = {"state", "fit"} if node.name == "fit" else names
        piece = self._statement(node, names, keys)
        if names & ENTRY_POINTS:
            piece.removal = None
        if "FEATURES" in piece.uses | piece.defines and not isinstance(node, ast.FunctionDef):
            for part in _all_parts(piece):  # To declare a feature is not to need it.
                part.uses = {use for use in part.uses if isinstance(use, str)}
        return piece

    def _statement(self, node: ast.stmt, defines: Collection[str | Key], keys: list[Key]) -> Piece:
        lines = range(node.lineno, (node.end_lineno or 0) + 1)
        is_cuttable = defines and self._text.has_own_lines(node)
        piece = Piece(set(defines), self._text.removal(node) if is_cuttable else None, lines)
        self._own[node] = piece
        has_parts = bool(keys) and isinstance(node, ast.For | ast.FunctionDef)
        body = node.body if has_parts else []  # type: ignore[attr-defined]
        piece.parts = [self._inner(statement, keys) for statement in body]
        for child in ast.iter_child_nodes(node):
            if child not in body:
                self._read(child, piece, keys)
        piece.uses -= {key for key in defines if isinstance(key, Key)}
        return piece

    def _inner(self, node: ast.stmt, keys: list[Key]) -> Piece:
        if isinstance(node, ast.For) and not node.orelse:
            piece = self._statement(node, ["for"], keys)
            piece.defines = {name for part in piece.parts for name in part.defines}
            if any(part.removal is None for part in piece.parts):
                piece.removal = None
            return piece
        match node:
            case (
                ast.Assign(targets=[ast.Subscript(slice=at)])
                | ast.AugAssign(target=ast.Subscript(slice=at))
            ):
                key = _key(at.elts[-1] if isinstance(at, ast.Tuple) else at)
                is_named = key.pattern != ANY and _any_match([key], keys)
                return self._statement(node, [key] if is_named else [], keys)
        return self._statement(node, _targets(node), [] if hasattr(node, "body") else keys)

    def _read(self, node: ast.AST, piece: Piece, keys: list[Key]) -> None:
        """Note what a node uses, and give each entry that makes a feature a piece of its own."""
        entries: list[tuple[ast.AST, Key, ast.AST]] = []
        match node:
            case ast.Name(id=name):
                piece.uses.add(name)
            case ast.Constant(value=str()) | ast.JoinedStr():
                piece.uses.add(_key(node))
            case ast.Attribute(attr=name):
                piece.uses.add(_key(ast.Constant(name)))
            case ast.Dict() if all(node.keys):
                entries = [
                    (k, _key(k), v) for k, v in zip(node.keys, node.values, strict=True) if k
                ]
            case ast.Call(func=ast.Attribute(attr="assign") | ast.Name(id="dict")):
                entries = [(k, _key(ast.Constant(k.arg)), k) for k in node.keywords]
        apart, text = set[ast.AST](), self._text
        starts = [text.start_with_comments(first) for first, _, _ in entries]
        for place, (first, key, last) in enumerate(entries):
            if key.text is not None and key in keys:
                end = [*starts, text.before_bracket(node)][place + 1]
                part = Piece({key}, (starts[place], end, ""))
                after = entries[place + 1][0] if place + 1 < len(entries) else first
                if text.begins_line(first) and text.begins_line(after):
                    part.lines = range(first.lineno, last.end_lineno + 1)  # type: ignore[attr-defined]
                self._read(last, part, [])
                piece.parts.append(part)
                apart |= {first, last}
        for child in ast.iter_child_nodes(node):
            if child not in apart:
                self._read(child, piece, keys)

    def _state_keys(self) -> list[Key]:
        """The parts of the state, if transform takes each by its name."""
        readers = [self._transform, self._functions.get("training_values", self._transform)]
        nodes = list(dict.fromkeys(node for reader in readers for node in ast.walk(reader)))
        uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == "state"]
        keys = [_key(n.slice) for n in nodes if isinstance(n, ast.Subscript) and n.value in uses]
        is_plain = len(keys) == len(uses) and all(key.pattern != ANY for key in keys)
        return keys if is_plain else []


def _key(node: ast.AST) -> Key:
    match node:
        case ast.Constant(value=str(text)):
            return Key(re.escape(text), text)
        case ast.JoinedStr():
            return Key("".join(_key(part).pattern for part in node.values), None)
    return Key(ANY, None)


def _any_match(defined: Collection[str | Key], used: Collection[str | Key]) -> bool:
    keys = [key for key in used if isinstance(key, Key)]
    return any(
        name in used or (isinstance(name, Key) and any(map(name.matches, keys))) for name in defined
    )


def _targets(node: ast.stmt) -> set[str]:
    """The names that a statement binds, if that is all that it does."""
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case ast.Assign(targets=[target]) | ast.AugAssign(target) | ast.AnnAssign(target):
            parts = target.elts if isinstance(target, ast.Tuple) else [target]
            if all(isinstance(part, ast.Name) for part in parts):
                return {ast.unparse(part) for part in parts}
    return set()


def _all_parts(piece: Piece) -> Iterator[Piece]:
    yield piece
    for part in piece.parts:
        yield from _all_parts(part)


def _returning_declared(source: str) -> str:
    text, body = SourceText(source), Program(source=source).tree().body
    transform = [n for n in body if isinstance(n, ast.FunctionDef) and n.name == "transform"][-1]
    edits: list[Edit] = []
    for value in _returned(transform):
        is_frame = isinstance(value, ast.Call) and ast.unparse(value.func) == "pd.DataFrame"
        start, end = text.start(value), text.end(value)
        edits += [] if is_frame else [(start, start, "pd.DataFrame(")]
        edits.append((end, end, f"{'' if is_frame else ')'}[list(FEATURES)]"))
    if "import pandas as pd" not in map(ast.unparse, body):
        first = next(
            n for n in body if not isinstance(n, ast.Expr) and "__future__" not in ast.unparse(n)
        )
        start = text.start_with_comments(first)
        edits.append((start, start, "import pandas as pd\n"))
    return text.edited(edits)


def _returned(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return) and child.value:
            yield child.value
        elif not isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield from _returned(child)


def _without_unused_imports(source: str) -> str:
    text, tree = SourceText(source), Program(source=source).tree()
    used = {"annotations", *(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))}
    edits: list[Edit] = []
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            every = node.names
            node.names = [a for a in every if (a.asname or a.name.partition(".")[0]) in used]
            if not node.names:
                edits.append(text.removal(node))
            elif node.names != every:
                edits.append((text.start(node), text.end(node), ast.unparse(node)))
    return text.edited(edits)

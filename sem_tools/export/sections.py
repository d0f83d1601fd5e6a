"""Makes several programs into sections of one file, under names that say what each computes."""

import ast
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from sem_sandbox import parse_source
from sem_tools.export.renaming import bound_names, renamed
from sem_tools.programs.editing import SourceText
from sem_tools.programs.linker import blocks_used, names_used, single_imports
from sem_tools.programs.program import BLOCKS, Program
from sem_tools.programs.recipes import is_template
from sem_tools.programs.runtime import PROGRAM_PARTS
from sem_tools.programs.templates import text

LINE_LENGTH = 100
PART_NAMES = {"transform": "compute_{}", "FEATURES": "{}_reasons"}
MENDED = {"fillna": "filled", "clean": "cleaned", "refine": "refined"}
LONGEST_TOPIC = 40

Edit = tuple[ast.stmt | ast.expr, str]


@dataclass
class Sections:
    """`imports` has a statement for each name, and `taken` every name that means something."""

    taken: set[str]
    imports: dict[str, str]
    sources: list[str] = field(default_factory=list)
    _helpers: set[str] = field(default_factory=set)

    def add(self, steps: Sequence[tuple[str, Program]]) -> list[dict[str, str]]:
        """Add these steps. For each, give the names under which its parts now stand."""
        counts = Counter(name for _, program in steps for name in bound_names(program.tree()))
        found = []
        for step, program in steps:
            is_alone = counts["FEATURES"] == 1 and "FEATURES" in bound_names(program.tree())
            topic = "features" if is_alone else _topic(step, program)
            shared = self._shared_helpers(program)
            body = _edited(program.source, [*self._hoisted(program), *shared, *_tidied(program)])
            own = bound_names(parse_source(body))
            words, names = set(re.findall(r"\w+", body)), dict[str, str]()
            for old in sorted(own):
                is_part = old in PROGRAM_PARTS and (old.islower() or counts[old] > 1)
                if is_part or old in self.taken:
                    form = PART_NAMES.get(old, f"{old}_{{}}") if is_part else f"{old}_{{}}"
                    new = form.format(topic).upper() if old.isupper() else form.format(topic)
                    names[old] = _unused(new, self.taken | words | set(names.values()))
            self.taken |= (own - set(names)) | set(names.values())
            self._helpers |= {
                ast.dump(node) for node in _plain_helpers(program, own) if node.name not in names
            }
            # The imports that stood below an opening comment have left a gap.
            self.sources.append(re.sub(r"\A((?:#.*\n)+)\n+", r"\1", renamed(body, names).strip()))
            found.append({part: names.get(part, part) for part in PROGRAM_PARTS if part in own})
        return found

    def _shared_helpers(self, program: Program) -> list[Edit]:
        """A helper that an earlier step has, to the letter, need not stand twice."""
        imported = {
            name: line for node in _imports(program) for name, line in single_imports(node).items()
        }
        same = {name for name, line in imported.items() if self.imports.get(name) == line}
        own = bound_names(program.tree()) - same
        return [(n, "") for n in _plain_helpers(program, own) if ast.dump(n) in self._helpers]

    def _hoisted(self, program: Program) -> Iterator[Edit]:
        """Move imports to the top, except those whose name means something else there."""
        for node in _imports(program):
            kept = []
            for name, line in single_imports(node).items():
                if name in blocks_used(program) and getattr(node, "module", None) == BLOCKS:
                    continue
                known = self.imports.get(name, "")
                if known == line or name not in self.taken:
                    self.imports[name] = line
                    self.taken.add(name)
                elif all(re.fullmatch(rf"import {name}(\.\S+)?", each) for each in (line, known)):
                    self.imports[line] = line  # Another submodule of the same package.
                else:
                    kept.append(line)
            shares_line = (
                sum(o.lineno <= node.lineno <= (o.end_lineno or 0) for o in program.tree().body) > 1
            )
            yield node, "; ".join(kept) or ("pass" if shares_line else "")


def comment(note: str) -> str:
    """Any text as comment lines; what cannot be printed is escaped, so it cannot end a line."""
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in note)
    return textwrap.fill(printable, LINE_LENGTH, initial_indent="# ", subsequent_indent="#   ")


def words_of(name: str) -> list[str]:
    return re.findall("[a-z0-9]+", name.lower())


def _topic(step: str, program: Program) -> str:
    """The step's name, if someone chose that, or else what its features' names have in common."""
    named = [word for word in words_of(step) if not word.isdigit()]
    keys = (key.value for key, _ in _reasons(program))
    features = [words for name in keys if (words := words_of(str(name)))]
    is_chosen = named == words_of(step) and named[:1] not in (["sem"], ["builtin"])
    if is_chosen or not features:
        return "_".join(named[named[:1] == ["sem"] :])[:LONGEST_TOPIC].strip("_") or "step"
    counts = Counter(w for words in features for w in dict.fromkeys(words) if len(w) > 3)
    common = [word for word, count in counts.most_common(2) if count > len(features) / 2]
    topic = "_".join(features[0])[:LONGEST_TOPIC].strip("_")
    if len(features) > 1:
        topic = "_".join(common) or f"{topic}_etc"
    topic = "_".join([*(MENDED[word] for word in named if word in MENDED), topic])
    return f"column_{topic}" if topic[0].isdigit() else topic


def _imports(program: Program) -> list[ast.Import | ast.ImportFrom]:
    return [node for node in program.tree().body if isinstance(node, ast.Import | ast.ImportFrom)]


def _plain_helpers(program: Program, own: set[str]) -> list[ast.FunctionDef]:
    """Functions that use none of the program's `own` names, and keep nothing between calls."""
    functions = [node for node in program.tree().body if isinstance(node, ast.FunctionDef)]
    return [
        node
        for node in functions
        if node.name not in PROGRAM_PARTS and not (node.decorator_list or node.args.defaults)
        if [other.name for other in functions].count(node.name) == 1
        if own.isdisjoint(part.id for part in ast.walk(node) if isinstance(part, ast.Name))
    ]


def _reasons(program: Program) -> Iterator[tuple[ast.Constant, ast.expr]]:
    for node in program.tree().body:
        match node:
            case ast.Assign(targets=[ast.Name(id="FEATURES")], value=ast.Dict(keys, values)):
                pairs = zip(keys, values, strict=True)
                yield from ((key, value) for key, value in pairs if isinstance(key, ast.Constant))


def _tidied(program: Program) -> Iterator[Edit]:
    """What a formatter leaves undone, and the frame that the runtime would only build again."""
    tree = program.tree()
    if (about := ast.get_docstring(tree)) and all(
        node.lineno > (tree.body[0].end_lineno or 0) for node in tree.body[1:]
    ):
        yield tree.body[0], comment(" ".join(about.split()))
    for key, value in _reasons(program):
        reason = value.value if isinstance(value, ast.Constant) else None
        is_long = isinstance(reason, str) and len(f"    {key.value!r}: {reason!r},") > LINE_LENGTH
        if is_long and key.lineno == value.lineno:
            pieces = re.findall(r"(?s).{1,88}(?: |\Z)|.{88}", str(reason))
            yield value, "(\n" + "\n".join(map(text, pieces)) + "\n)"
    for node in tree.body if "transform" not in names_used(tree) else ():
        match node:
            case ast.FunctionDef(
                name="transform",
                decorator_list=[],
                body=[
                    *_,
                    ast.Return(ast.Call(func, [ast.Dict([_, *_]) as columns], named) as call),
                ],
            ) if ast.unparse(func) == "pd.DataFrame" and (not named or is_template(program)):
                yield call, ast.get_source_segment(program.source, columns) or ""


def _edited(source: str, edits: Iterable[Edit]) -> str:
    places = SourceText(source)
    return places.edited((places.start(node), places.end(node), new) for node, new in edits)


def _unused(name: str, taken: set[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name

"""Writes features.py: the programs, then the class that applies them, then what they stand on."""

import ast
import builtins
import dataclasses
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from sem_sandbox import parse_source
from sem_tools.export.renaming import bound_names, renamed
from sem_tools.programs.chain import InputSpec
from sem_tools.programs.linker import blocks_used, import_order, link, single_imports
from sem_tools.programs.program import BLOCKS, Program
from sem_tools.programs.recipes import is_template
from sem_tools.programs.runtime import PROGRAM_PARTS
from sem_tools.programs.schema import InputSchema
from sem_tools.wording import list_literal

EXPORT_FORMAT = 1
DOCSTRING = '''"""A scikit-learn transformer written by sem-tools, which it does not need.

    features = Features()
    model.fit(features.fit_transform(X_train, y_train), y_train)
    model.predict(features.transform(X_new))

It also works as a step of a Pipeline. What each program learned is in `features.states_`.
"""'''
MODEL_DOCSTRING = '''"""The features with the model that judged them. It needs LightGBM, and no sem-tools.

    pipeline = make_pipeline().fit(X_train, y_train)
    pipeline.predict(X_new)
"""'''
NEEDS_TEXT_GAPS = """if pd.__version__.startswith(("1.", "2.0", "2.1", "2.2")):
    raise ImportError("These features need pandas 2.3 or later, which keeps gaps in text.")"""


def render_module(programs: Mapping[str, Program], setup: InputSpec, notes: Sequence[str]) -> str:
    blocks = [block for program in programs.values() for block in blocks_used(program)]
    support = link(["Chain", "StepRunner", *blocks, *(["History"] if setup.history else [])])
    time_columns = {n: {"time": h.time, "known_at": h.known_at} for n, h in setup.history.items()}
    imports = {next(iter(_imported(line))): line for line in support.imports}
    taken = support.names | {"Features", "EXPORT_FORMAT", *dir(builtins)}
    sections, steps = [], []
    for number, (name, program) in enumerate(programs.items(), start=1):
        body = _hoist_imports(program, imports, taken)
        own = bound_names(parse_source(body)) - set(blocks_used(program))
        names = {old: _unused(f"{old}_{number}", taken | own) for old in own if old in taken}
        taken |= own | set(names.values())
        sections.append(f"# ---- {name} ----\n\n{renamed(body, names).strip()}")
        parts = [f"{n.lower()}={names.get(n, n)}" for n in PROGRAM_PARTS if n in own]
        if time_columns:
            parts.append(f"history={time_columns!r}")
        if setup.side_tables and is_template(program):
            parts.append("reuses_index=True")
        steps.append(f"StepRunner({', '.join(parts)})")
    header = "\n".join(_comment(note) for note in notes)
    opening = "\n".join(sorted(set(imports.values()), key=import_order))
    if any(re.search(r"""astype\(["']?str["']?\)""", p.source) for p in programs.values()):
        opening += f"\n\n{NEEDS_TEXT_GAPS}"
    return "\n\n\n".join(
        [
            f"{DOCSTRING}\n\n{header}\n\n{opening}\n\nEXPORT_FORMAT = {EXPORT_FORMAT}",
            *_in_working_order(sections, support.definitions, programs),
            _features_class(setup, steps) + "\n",
        ]
    )


def render_model(head: Any, date_formats: Mapping[str, str]) -> str:
    """model.py, for an unfitted copy of the default model."""
    kind = type(head).__name__
    defaults = type(head)().get_params()
    params = ", ".join(f"{k}={v!r}" for k, v in head.get_params().items() if v != defaults[k])
    support = link(["FeaturePipeline", "ColumnEncoder", kind])
    maker = f"""def make_pipeline(tables=None):
    encoder = ColumnEncoder({dict(date_formats) or ""})
    model = {kind}({params})
    return FeaturePipeline([("features", Features(tables)), ("encoder", encoder), ("model", model)])"""
    imports = "\n".join([*support.imports, "", "from features import Features"])
    opening = f"{MODEL_DOCSTRING}\n\n{imports}\n\nEXPORT_FORMAT = {EXPORT_FORMAT}"
    return "\n\n\n".join([opening, maker, *support.definitions]) + "\n"


def _in_working_order(
    sections: list[str], definitions: list[str], programs: Mapping[str, Program]
) -> list[str]:
    """Programs come first, for the reader, unless one calls a block as it is imported."""
    support = ["# ---- Support code: the same source that the study ran ----", *definitions]
    eager = any(
        isinstance(node, ast.Name) and node.id in blocks_used(program)
        for program in programs.values()
        for statement in program.tree().body
        if not isinstance(statement, ast.FunctionDef)
        for node in ast.walk(statement)
    )
    return [*support, *sections] if eager else [*sections, *support]


def _hoist_imports(program: Program, imports: dict[str, str], taken: set[str]) -> str:
    """Move a program's imports into `imports`, except those whose name means something else."""
    lines = program.source.encode().splitlines(keepends=True)
    for node in reversed(program.tree().body):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        kept = []
        for name, line in single_imports(node).items():
            if getattr(node, "module", None) == BLOCKS:
                continue
            if imports.get(name) == line or name not in taken:
                imports[name] = line
                taken.add(name)
            elif line.startswith(f"import {name}") and imports.get(name, "").startswith(
                f"import {name}"
            ):
                imports[line] = line  # Another submodule of the same package.
            else:
                kept.append(line)
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        before, after = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
        filler = "; ".join(kept) or ("pass" if before or after.lstrip().startswith(b";") else "")
        lines[first : last + 1] = [before + filler.encode() + after]
    return b"".join(lines).decode()


def _imported(line: str) -> dict[str, str]:
    (node,) = parse_source(line).body
    assert isinstance(node, ast.Import | ast.ImportFrom)
    return single_imports(node)


def _unused(name: str, taken: set[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def _comment(note: str) -> str:
    """Any text as comment lines; what cannot be printed is escaped, so it cannot end a line."""
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in note)
    return textwrap.fill(printable, 100, initial_indent="# ", subsequent_indent="#   ")


def _literal(value: Any, indent: int) -> str:
    """Source for a setting. A dataclass lists the fields that differ from its defaults."""
    inner = indent + 4
    if dataclasses.is_dataclass(value):
        defaults = {field.name: field.default for field in dataclasses.fields(value)}
        entries = [
            f"{name}={_literal(part, inner)}"
            for name, part in vars(value).items()
            if part != defaults[name] and part not in ([], {}, InputSchema())
        ]
        opening, closing = f"{type(value).__name__}(", ")"
    elif isinstance(value, dict) and any(map(dataclasses.is_dataclass, value.values())):
        entries = [f"{name!r}: {_literal(part, inner)}" for name, part in value.items()]
        opening, closing = "{", "}"
    elif isinstance(value, dict):
        return "{" + list_literal((f"{k!r}: {v!r}" for k, v in value.items()), indent)[1:-1] + "}"
    else:
        return list_literal(map(repr, value), indent) if isinstance(value, list) else repr(value)
    lines = "".join(f"{' ' * inner}{entry},\n" for entry in entries)
    return f"{opening}\n{lines}{' ' * indent}{closing}"


def _features_class(setup: InputSpec, steps: Sequence[str]) -> str:
    listed = "".join(f"            {step},\n" for step in steps)
    return f'''class Features(Chain):
    """Side tables, if the programs read any, go in `tables`: here, or fresh in `transform`."""

    setup = {_literal(setup, 4)}

    def __init__(self, tables=None):
        self.tables = tables

    def steps(self):
        return [
{listed}        ]'''

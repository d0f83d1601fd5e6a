"""Writes an export's source: the features for the reader, and beside them what they stand on."""

import ast
import builtins
import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sem_sandbox import parse_source
from sem_tools.export.renaming import bound_names
from sem_tools.export.sections import LINE_LENGTH, Sections, comment
from sem_tools.export.trimming import trimmed
from sem_tools.programs.linker import Linked, blocks_used, definitions, import_lines
from sem_tools.programs.program import Program
from sem_tools.programs.recipes import is_template
from sem_tools.programs.runtime import PROGRAM_PARTS
from sem_tools.programs.schema import InputSchema
from sem_tools.programs.spec import InputSpec

EXPORT_FORMAT = 2  # Of features.py with a support file. All in one file is format 1.
FEATURES_FILE, SUPPORT_FILE, MODEL_FILE = "features.py", "features_support.py", "model.py"
OPTIONAL = {
    *("side_tables", "history", "inherits", "horizon", "date_formats", "number_formats"),
    *("conversions", "training_values"),
    *("codes", "gaps", "trimmed", "blank_is_gap", "prepare", "fit", "augment", "reuses_index"),
}
DOCSTRING = '''"""Features as a scikit-learn transformer. sem-tools wrote it, and it needs no sem-tools.

Train on `{0}().fit_transform(X, y)`. Then `transform` takes a table, or one row as a dict.
"""'''
SUPPORT_DOCSTRING = '''"""What features.py stands on: the lines that its study ran, cut to those that it can reach.

The settings at the end say which columns it reads, in which types and spellings.
"""'''
MODEL_DOCSTRING = '''"""The features with the model that judged them. It needs LightGBM, and no sem-tools.

`make_pipeline().fit(X, y)` can be pickled, and its `predict` takes fresh side `tables`.
"""'''
LOADER = f"""# Loaded by its path, so that each export in a process gets its own support file.
_path = Path(__file__).with_name("{SUPPORT_FILE}")
_spec = spec_from_file_location(f"{{__name__}}_support", _path)
support = sys.modules[_spec.name] = module_from_spec(_spec)
_spec.loader.exec_module(support)"""
LOADER_IMPORTS = {
    "sys": "import sys",
    "Path": "from pathlib import Path",
    "module_from_spec": "from importlib.util import module_from_spec",
    "spec_from_file_location": "from importlib.util import spec_from_file_location",
}
MODEL_LOADER = """features = import_module(f"{__package__}.features" if __package__ else "features")
if not Path(features.__file__).parent.samefile(Path(__file__).parent):
    raise ImportError("Another export is imported as `features`; import each as FOLDER.model.")
support = features.support"""
NEEDS_TEXT_GAPS = """if pd.__version__.startswith(("1.", "2.0", "2.1", "2.2")):
    raise ImportError("These features need pandas 2.3 or later, which keeps gaps in text.")"""

Classes = Mapping[str, tuple[Mapping[str, Program], InputSpec]]
"""Each transformer's programs and settings, by the name of its class."""


def render_files(classes: Classes, notes: Sequence[str], model: Any = None) -> dict[str, str]:
    """features.py and its support file; and model.py, for a `model` with its date formats."""
    programs = [program for steps, _ in classes.values() for program in steps.values()]
    support, blocks = _support_for(classes), _blocks(programs)
    taken = {"support", "_path", "_spec", *LOADER_IMPORTS, *blocks}
    sections, settings = _sections(classes, taken, LOADER_IMPORTS), {}

    def in_support(name: str, source: str) -> str:
        settings[name] = f"{name} = {source}"
        return f"support.{name}"

    body = _body(classes, sections, "support.", in_support)
    loader = "\n".join([LOADER, *_bindings(blocks), "", f"EXPORT_FORMAT = {EXPORT_FORMAT}"])
    opening = _opening(classes, notes, sections, [loader, *body])
    support_opening = [SUPPORT_DOCSTRING, "\n".join(support.imports), *_needs(programs)]
    first, *others = [*support.definitions, _formatted(settings.values())]
    first = _formatted(["\n\n".join([*support_opening, first])]).rstrip()
    return {
        FEATURES_FILE: _formatted([f"{opening}\n\n{loader}", *body]),
        SUPPORT_FILE: "\n\n\n".join([first, *others]),
        **({MODEL_FILE: _render_model(support, *model)} if model else {}),
    }


def render_module(programs: Mapping[str, Program], setup: InputSpec, notes: Sequence[str]) -> str:
    """The class `Features` with all that it stands on, as one module."""
    classes, steps = {"Features": (programs, setup)}, list(programs.values())
    support, known = _support_for(classes), definitions()
    imports = {name: known[name].source for name in support.names if known[name].is_import}
    sections = _sections(classes, support.names, imports)
    *sources, last = _body(classes, sections, "", lambda name, source: source)
    opening = _opening(classes, notes, sections, [*sources, *support.definitions])
    own = [_formatted(sources).rstrip()]
    shared = ["# ---- Support code: the same source that the study ran ----", *support.definitions]
    is_eager = any(  # Programs come first, for the reader, unless one calls a block on import.
        isinstance(node, ast.Name) and node.id in blocks_used(program)
        for program in steps
        for statement in program.tree().body
        if not isinstance(statement, ast.FunctionDef)
        for node in ast.walk(statement)
    )
    opening = "\n\n".join([opening, *_needs(steps), "EXPORT_FORMAT = 1"])
    return "\n\n\n".join(
        [opening, *(shared + own if is_eager else own + shared), _formatted([last])]
    )


def _render_model(support: Linked, head: Any, date_formats: Mapping[str, str]) -> str:
    kind, defaults, known = type(head).__name__, type(head)().get_params(), definitions()
    params = ", ".join(f"{k}={v!r}" for k, v in head.get_params().items() if v != defaults[k])
    provided = {name for name in support.names if not known[name].is_import}
    own = trimmed(["FeaturePipeline", "ColumnEncoder", kind], provided=provided)
    imports = [known[name].source for name in own.names if known[name].is_import]
    imports += ["from importlib import import_module", LOADER_IMPORTS["Path"]]
    opening = [MODEL_DOCSTRING, "", *import_lines(imports), "", MODEL_LOADER]
    opening += [*_bindings(sorted(own.names & provided)), "", f"EXPORT_FORMAT = {EXPORT_FORMAT}"]
    maker = f"""def make_pipeline(tables=None):
    encoder = ColumnEncoder({dict(date_formats) or ""})
    model = {kind}({params})
    steps = [("features", features.Features(tables)), ("encoder", encoder), ("model", model)]
    return FeaturePipeline(steps)"""
    return (
        "\n\n\n".join([_formatted(["\n".join(opening), maker]).rstrip(), *own.definitions]) + "\n"
    )


def _support_for(classes: Classes) -> Linked:
    programs = [program for steps, _ in classes.values() for program in steps.values()]
    setups = [setup for _, setup in classes.values()]
    schemas = [each for setup in setups for each in (setup.schema, *setup.side_schemas.values())]
    used = {name for each in [*setups, *schemas] for name, value in vars(each).items() if value}
    used |= {name for p in programs for name in bound_names(p.tree()) if name in PROGRAM_PARTS}
    if any(_reuses_index(p, setup) for steps, setup in classes.values() for p in steps.values()):
        used.add("reuses_index")
    nodes = [node for program in programs for node in ast.walk(program.tree())]
    called = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    calls_by_name = any(re.search("getattr|methodcaller|as_of_window", p.source) for p in programs)
    names = ["Chain", "StepRunner", "InputSpec", *_blocks(programs)]
    names += ["History"] if "history" in used else []
    return trimmed(names, OPTIONAL - used, None if calls_by_name else called)


def _sections(classes: Classes, taken: Iterable[str], imports: Mapping[str, str]) -> Sections:
    return Sections({*taken, *classes, "EXPORT_FORMAT", *dir(builtins)}, dict(imports))


def _body(classes: Classes, sections: Sections, prefix: str, setting: Any) -> list[str]:
    """The programs, and then the classes. `setting` places a setting, and gives its expression."""
    parts = iter(sections.add([step for steps, _ in classes.values() for step in steps.items()]))
    sources = []
    for name, (programs, setup) in classes.items():
        stem, steps = "" if len(classes) == 1 else f"{name.upper()}_", []
        clocks = {n: {"time": h.time, "known_at": h.known_at} for n, h in setup.history.items()}
        for program in programs.values():
            given = [f"{part.lower()}={own}" for part, own in next(parts).items()]
            given += [f"history={setting(f'{stem}CLOCKS', repr(clocks))}"] if clocks else []
            given += ["reuses_index=True"] if _reuses_index(program, setup) else []
            steps.append(f"{prefix}StepRunner({', '.join(given)})")
        about = f"Give it the side tables {list(setup.side_tables)} as `tables`, by name."
        sources.append(
            (f"{comment(about)}\n" if setup.side_tables else "") + f"class {name}({prefix}Chain):\n"
            f"    setup = {setting(f'{stem}SETUP', _literal(setup))}\n\n"
            f"    def steps(self):\n        return [{', '.join(steps)}]"
        )
    return [*sections.sources, *sources]


def _opening(classes: Classes, notes: Sequence[str], sections: Sections, code: list[str]) -> str:
    tree = parse_source("\n".join(code))
    read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    imports = [
        line
        for name, line in sections.imports.items()
        if name in read or name == line or re.search("__future__|experimental", line)
    ]
    parts = [DOCSTRING.format(next(iter(classes))), "\n".join(map(comment, notes))]
    return "\n\n".join(filter(None, [*parts, "\n".join(import_lines(imports))]))


def _reuses_index(program: Program, setup: InputSpec) -> bool:
    """Whether it reads side tables and cannot edit them: it is ours, or only `Past` gets them."""
    if not setup.side_tables or is_template(program):
        return bool(setup.side_tables)
    nodes = list(ast.walk(program.tree()))
    calls = [
        node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "Past"
    ]
    lent = [argument for call in calls for argument in call.args[1:2]]
    uses = [n for n in nodes if "tables" in (getattr(n, "id", None), getattr(n, "attr", None))]
    return "Past" in blocks_used(program) and all(node in lent for node in uses)


def _blocks(programs: Iterable[Program]) -> list[str]:
    return sorted({block for program in programs for block in blocks_used(program)})


def _bindings(names: Iterable[str]) -> list[str]:
    """Statements that take these names from the support file, as many as fit on a line."""

    def statement(group: list[str]) -> str:
        return f"{', '.join(group)} = {', '.join(f'support.{name}' for name in group)}"

    groups: list[list[str]] = []
    for name in names:
        if not groups or len(statement([*groups[-1], name])) > LINE_LENGTH:
            groups.append([])
        groups[-1].append(name)
    return list(map(statement, groups))


def _needs(programs: Iterable[Program]) -> list[str]:
    casts = any(re.search(r"""astype\(["']?str["']?\)""", p.source) for p in programs)
    return [NEEDS_TEXT_GAPS] if casts else []


def _literal(value: Any) -> str:
    """Source for a setting. A dataclass lists the fields that differ from its defaults."""
    if dataclasses.is_dataclass(value):
        entries = [
            f"{field.name}={_literal(part)}"
            for field in dataclasses.fields(value)
            if (part := getattr(value, field.name)) not in (field.default, [], {}, InputSchema())
        ]
        return f"{type(value).__name__}({', '.join(entries)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name!r}: {_literal(part)}" for name, part in value.items()) + "}"
    return repr(value)


def _formatted(parts: Iterable[str]) -> str:
    import black

    return black.format_str("\n\n\n".join(parts), mode=black.Mode(line_length=LINE_LENGTH))

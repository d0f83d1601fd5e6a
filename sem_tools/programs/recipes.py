"""Renders a recipe, which is plain data, as a readable program."""

import ast
import functools
import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from sem_sandbox import parse_source
from sem_tools.programs import (
    expressions,
    history_templates,
    key_templates,
    table_templates,
    templates,
    text_templates,
)
from sem_tools.programs.program import BLOCKS, Program
from sem_tools.programs.templates import Drop, Feature, Labelled, Template, text, texts


class Reserved(BaseModel):
    """Names that the table already uses, and that features must therefore avoid."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["reserved"] = "reserved"
    names: tuple[str, ...]


MODULES = (
    templates,
    history_templates,
    key_templates,
    text_templates,
    table_templates,
    expressions,
)
KINDS: dict[str, Any] = {
    item.model_fields["kind"].default: item
    for item in [
        Reserved,
        *(v for m in MODULES for v in vars(m).values()),
    ]
    if isinstance(item, type) and issubclass(item, BaseModel) and "kind" in item.model_fields
} | {"formula": expressions.formula}


def program_for(items: Sequence[Any], taken: Sequence[str] = ()) -> Program:
    """The program for these templates, with feature names that avoid `taken`."""
    stems = tuple(item.feature().name for item in _templates(items))
    clashes = tuple(name for name in taken if stems and name.startswith(stems))
    recipe = [*items, Reserved(names=clashes)] if clashes else items
    return Program(source=_render(recipe), recipe=[item.model_dump(mode="json") for item in recipe])


def without_features(program: Program, names: Collection[str]) -> Program:
    """A template that makes all but these features. Any other program stays as it is."""
    if not is_template(program):
        return program
    items, made = _items(program.recipe or []), iter(program.literal("FEATURES"))
    kept = [item for item in items if not isinstance(item, Template) or next(made, "") not in names]
    if len(kept) == len(items):
        return program
    # A name keeps the mark that set it apart from one that goes.
    taken = [
        *(n for item in items if isinstance(item, Reserved) for n in item.names),
        *sorted(names),
    ]
    return program_for([item for item in kept if not isinstance(item, Reserved)], taken)


def _items(recipe: Iterable[dict[str, Any]]) -> list[Any]:
    return [KINDS[item["kind"]](**item) for item in recipe]


def _templates(items: Iterable[Any]) -> list[Template]:
    return [item for item in items if isinstance(item, Template)]


def is_template(program: Program) -> bool:
    """Whether the source has the syntax tree that its recipe renders to, and so is our own code."""
    return program.recipe is not None and _renders_to(json.dumps(program.recipe), program.source)


@functools.lru_cache(maxsize=256)
def _renders_to(recipe: str, source: str) -> bool:
    try:
        items = _items(json.loads(recipe))
        return any(
            ours == source or ast.dump(parse_source(ours)) == ast.dump(parse_source(source))
            for ours in (_render(items, as_stored) for as_stored in (False, True))
        )
    except (ValueError, KeyError, TypeError, SyntaxError, RecursionError, MemoryError):
        return False


def _render(items: Sequence[Any], as_stored: bool = False) -> str:
    """`as_stored` gives the slower expressions that stored programs have."""
    from sem_tools import blocks

    taken = {name for item in items if isinstance(item, Reserved) for name in item.names}
    features: dict[str, Feature] = {}
    for feature in (item.feature() for item in _templates(items)):
        name = feature.name
        while not feature.in_place and (name in taken or text(name) in features):
            name += "_"
        value = (as_stored and feature.stored_value) or feature.value
        features[text(name)] = replace(feature, value=value)
    learned = {name: f.learned for name, f in features.items() if f.learned}
    values = {name: _with_state(f.value, f"state[{name}]") for name, f in features.items()}
    shared = "".join(f"    {line}\n" for line in _shared_lines(features.values()))
    code = " ".join([*learned.values(), *values.values(), shared])
    side = ", tables" if "tables[" in code or ", tables, " in shared else ""
    used = [block for block in blocks.__all__ if re.search(rf"\b{block}\(", code)]
    dropped = [name for item in items if isinstance(item, Drop) for name in item.columns]
    labelled = ", y" if any(isinstance(item, Labelled) for item in items) else ""
    sections = [
        "import pandas as pd" + (f"\n\nfrom {BLOCKS} import {', '.join(used)}" if used else ""),
        f"FEATURES = {_dict({name: text(f.reason) for name, f in features.items()}, 0)}"
        + (f"\nDROP = {texts(dropped, 0)}" if dropped else ""),
        f"\ndef fit(df{labelled}):\n    return {_dict(learned, 4)}" if learned else "",
        f"\ndef transform(df, state{side}):\n{shared}"
        f"    return pd.DataFrame({_dict(values, 4)}, index=df.index)",
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _shared_lines(features: Iterable[Feature]) -> list[str]:
    blocks = dict.fromkeys(feature.shared for feature in features if feature.shared)
    # A step on a path is needed once. Other statements assign their names anew for each block.
    lines = [line for block in blocks for line in block.split("\n    ")]
    return [
        line for at, line in enumerate(lines) if " = Past(" not in line or line not in lines[:at]
    ]


def _with_state(expression: str, state: str) -> str:
    # Literals are matched first and kept, so a column named STATE stays as it is.
    literal = r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|STATE"""
    return re.sub(literal, lambda found: found[1] or state, expression)


def _dict(entries: dict[str, str], indent: int) -> str:
    lines = "".join(f"{' ' * (indent + 4)}{key}: {value},\n" for key, value in entries.items())
    return f"{{\n{lines}{' ' * indent}}}"

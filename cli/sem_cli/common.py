"""Options and output that several commands share."""

import argparse
import gc
import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from sem_cli.progress import progress_bar
from sem_tools.sandboxes import SandboxSettings
from sem_tools.tables.options import ReadOptions
from sem_tools.workspace import Workspace

USUAL_HELP = {
    "study": "a study's id; `sem-tools studies` lists them",
    "table": "a file, or a table's id",
    "sql": "such as 'SELECT count(*) FROM data'",
    "author": "who writes the program; default: --model, or else the built-in author",
    "decimal": "the decimal mark, if 1.234 could be read in two ways",
    "dates": "the order, if 01/02/2024 could be read in two ways",
    "encoding": "if the text is not UTF-8, UTF-16 or Windows-1252",
    "sheet": "which of a workbook's sheets to read",
    "as_text": "keep every cell as typed, which suits cleaning",
}
"""For fields that have no description, since it would cost an agent tokens."""


def add_fields(parser: Any, model: type[BaseModel], skip: tuple[str, ...] = ()) -> None:
    """An option for each of the model's fields. One that is not given stays out of the result."""
    for name, field in model.model_fields.items():
        if name in skip:
            continue
        kind = next((k for k in get_args(field.annotation) if get_origin(k)), field.annotation)
        kind = field.annotation if get_origin(field.annotation) in (list, dict, Literal) else kind
        settings: dict[str, Any] = {}
        if kind is bool:
            settings = {"action": argparse.BooleanOptionalAction if field.default else "store_true"}
        elif get_origin(kind) is Literal:
            settings = {"choices": get_args(kind)}
        elif get_origin(kind) is list:
            settings = {"nargs": "+", "action": "extend"}
        elif get_origin(kind) is dict:
            settings = {"type": json.loads, "metavar": "JSON"}
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            required=field.is_required(),
            default=argparse.SUPPRESS,
            help=field_help(model, name),
            **settings,
        )


def field_help(model: type[BaseModel], name: str) -> str:
    return (model.model_fields[name].description or USUAL_HELP.get(name, "")).replace("%", "%%")


def given(options: argparse.Namespace, model: type[BaseModel]) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if name in model.model_fields}


def add_read_options(parser: argparse.ArgumentParser) -> None:
    add_fields(parser.add_argument_group("reading the file"), ReadOptions)


def read_options(options: argparse.Namespace) -> ReadOptions:
    return ReadOptions(**given(options, ReadOptions))


def add_schema_only_option(parser: Any) -> None:
    parser.add_argument(
        "--schema-only", action="store_true", help="show no cell value to any model or agent"
    )


def add_plugin_option(parser: Any) -> None:
    parser.add_argument(
        "--plugin",
        metavar="FILE",
        action="append",
        default=[],
        help="your own operators, authors or splitters: a Python file or a module",
    )


def add_workspace_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("author and sandbox")
    group.add_argument("--model", help="let a chat model write the code, such as claude")
    add_schema_only_option(group)
    add_plugin_option(group)
    group.add_argument("--runtime", help="a container runtime, such as runsc for gVisor")
    group.add_argument(
        "--allow-model",
        metavar="ID",
        action="append",
        help="the only Hugging Face models that programs may load",
    )
    group.add_argument("--cluster", metavar="ADDRESS", help="a Ray cluster for optimize")


def workspace_for(options: argparse.Namespace, **settings: Any) -> Workspace:
    models = options.allow_model and tuple(options.allow_model)
    sandbox = SandboxSettings(runtime=options.runtime, allowed_models=models)
    settings |= {"cluster": options.cluster, "schema_only": options.schema_only}
    return quieted(Workspace(model=options.model, sandbox=sandbox, **settings))


def quieted(workspace: Workspace) -> Workspace:
    """Other libraries' warnings can quote cells, and an agent reads what a command prints."""
    warnings.showwarning = workspace.disclosure.values(warnings.showwarning, lambda *_, **__: None)
    return workspace


@contextmanager
def importing() -> Iterator[None]:
    """Imports make many objects and no garbage; collecting among them slows the start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # Which leaves them in the oldest generation, where it seldom looks.
        gc.enable()


def progress_printer() -> Callable[[str], None]:
    return progress_bar.say


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, not sentences")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def wrote(folder: Path) -> str:
    from sem_tools.export.result import exported_files

    return f"Wrote {', '.join(path.name for path in exported_files(folder))} to {folder}"

"""Parses the command line, and turns errors into one plain message."""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from sem_cli.common import add_plugin_option, importing
from sem_cli.overview import Overview
from sem_cli.progress import progress_bar
from sem_cli.sentences import in_command_words
from sem_sandbox import SandboxError
from sem_tools.errors import SemToolsError
from sem_tools.plugins import load_plugin

INTERRUPTED = 130
MODULES = (
    *("log", "studies", "profile", "predict", "improve", "serve", "machine", "eureka"),
    *("operators", "tool_commands", "surges", "train"),
)
"""Each registers its commands. Those that are quick to import come first."""


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # The process is ours.
        atexit.register(gc.freeze)  # Spares the exit a search for garbage.
        gc.set_threshold(10_000)  # Or scikit-learn's import alone sets off two full searches.
    _write_any_character()
    options = None
    try:
        with importing():
            options = _parse(list(sys.argv[1:] if arguments is None else arguments))
        with progress_bar.shown():
            options.run(options)
        sys.stdout.flush()
    except (SemToolsError, SandboxError) as error:
        message = in_command_words(str(error), options.parsed_by) if options else error
        print(f"sem-tools: {message}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # The reader has seen enough, as `head` has.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        print("sem-tools: interrupted. Finished trials are kept.", file=sys.stderr)
        return INTERRUPTED
    return 0


def _write_any_character() -> None:
    """A pipe or a file gets UTF-8, where Windows would choose its code page."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def _parse(arguments: list[str]) -> argparse.Namespace:
    # Plugins come first, since their operators are commands too.
    early = argparse.ArgumentParser(prog="sem-tools", add_help=False, allow_abbrev=False)
    add_plugin_option(early)
    for plugin in early.parse_known_args(arguments)[0].plugin:
        load_plugin(plugin)
    parser = Overview(prog="sem-tools")
    parser.add_argument("--version", action="version", version=version("sem-tools"))
    for module in MODULES:
        import_module(f"sem_cli.{module}").register(parser.commands)
        if arguments[:1] and arguments[0] in (*parser.commands.choices, "--version"):
            break
    return parser.parse_args(arguments or ["--help"])

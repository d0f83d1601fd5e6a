"""Parses the command line, and turns errors into one plain message."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version

from sem_cli import (
    eureka,
    improve,
    machine,
    operators,
    predict,
    profile,
    serve,
    surges,
    tool_commands,
    train,
)
from sem_cli.common import add_plugin_option
from sem_tools.plugins import load_plugin
from sem_tools.tools import EXPECTED_ERRORS

INTERRUPTED = 130


def _parser(arguments: Sequence[str] | None) -> argparse.ArgumentParser:
    # Plugins come first, since their operators are commands too.
    early = argparse.ArgumentParser(prog="sem-tools", add_help=False, allow_abbrev=False)
    add_plugin_option(early)
    for plugin in early.parse_known_args(arguments)[0].plugin:
        load_plugin(plugin)
    parser = argparse.ArgumentParser(
        prog="sem-tools", description="Find, check and honestly judge features for a table."
    )
    parser.add_argument("--version", action="version", version=version("sem-tools"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (
        improve,
        predict,
        profile,
        serve,
        machine,
        operators,
        eureka,
        surges,
        train,
        tool_commands,
    ):
        module.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        options = _parser(arguments).parse_args(arguments)
        options.run(options)
    except EXPECTED_ERRORS as error:
        print(f"sem-tools: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("sem-tools: interrupted. Finished trials are kept.", file=sys.stderr)
        return INTERRUPTED
    return 0

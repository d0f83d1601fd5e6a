"""`sem-tools --help`: the commands in groups, with a person's few first."""

import argparse
import difflib
import json
import shutil
import textwrap
from typing import Any, NoReturn

OPERATORS = "Change a table, from file to file (FILE --out NEW) or as a step of a --study"
STEPS = "Work on a study step by step, as an agent does"
GROUPS = {
    "Start here": ("example", "improve", "predict", "profile"),
    OPERATORS: ("sem_clean", "sem_fillna", "sem_refine", "sem_join"),
    "Go on with a study": ("studies", "show_study", "review", "apply", "get_verdict", "export"),
    "Search with domain knowledge": ("eureka", "surges", "train"),
    STEPS: (),
    "Agents and the sandbox": ("serve", "log", "doctor", "sandbox"),
}
"""An operator or a tool that is not named here follows in its own group."""
UNLISTED = ("profile_table", "warn_of_surges")
"""These tools' commands work, but a person has `profile` and `surges`."""


class Command(argparse.ArgumentParser):
    """Its options know it, so that a message can name arguments as it does."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.set_defaults(parsed_by=self)
        self.register("type", json.loads, _json)

    def error(self, message: str) -> NoReturn:
        """Without the usage, whose thirty options would bury the message."""
        self.exit(2, f"{self.prog}: {message}. For the options, add --help.\n")


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        example = """'{"name": "value"}'"""
        raise argparse.ArgumentTypeError(f"write JSON in single quotes, as in {example}") from None


class Overview(argparse.ArgumentParser):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, usage="%(prog)s COMMAND [OPTIONS]")
        self.commands: Any = self.add_subparsers(
            prog=prog,
            metavar="COMMAND",
            required=True,
            parser_class=Command,
        )

    def format_help(self) -> str:
        summaries = {entry.dest: entry.help % {} for entry in self.commands._get_subactions()}
        groups = {title: list(names) for title, names in GROUPS.items()}
        placed = {*UNLISTED, *(name for names in GROUPS.values() for name in names)}
        for name in summaries:
            if name not in placed:
                groups[OPERATORS if name.startswith("sem_") else STEPS].append(name)
        indent, width = max(map(len, summaries)) + 4, max(shutil.get_terminal_size().columns, 60)
        lines = [self.format_usage(), "Find, check and honestly judge features for a table."]
        for title, names in groups.items():
            lines += ["", f"{title}:"]
            for name in names:
                start = f"  {name}".ljust(indent)
                lines += textwrap.wrap(
                    summaries[name], width, initial_indent=start, subsequent_indent=" " * indent
                )
        ending = "sem-tools COMMAND --help gives a command's options, and --version the version."
        return "\n".join([*lines, "", ending, ""])

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        """argparse would answer a slip with every command in one line."""
        if action.nargs == argparse.PARSER and value not in (names := self.commands.choices):
            close = difflib.get_close_matches(value, names, n=1)
            hint = f"did you mean {close[0]}?" if close else "sem-tools --help lists them."
            self.error(f"there is no command {value!r}; {hint}")

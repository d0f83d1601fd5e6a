"""`sem-tools serve`: the MCP server."""

import argparse
from typing import Any

from sem_cli.common import add_workspace_options, workspace_for


def register(commands: Any) -> None:
    parser = commands.add_parser("serve", help="run the MCP server on stdio")
    parser.add_argument(
        "--allow",
        metavar="FOLDER",
        action="append",
        default=[],
        help="a folder to read and write in, besides the current one",
    )
    add_workspace_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from sem_mcp import serve_stdio

    serve_stdio(workspace_for(options, allowed_folders=[".", *options.allow]))

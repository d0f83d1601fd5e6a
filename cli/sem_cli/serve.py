"""`sem-tools serve`: the MCP server."""

import argparse
import os
from pathlib import Path
from typing import Any

from sem_cli.common import add_workspace_options, importing, workspace_for
from sem_tools.errors import InputError


def register(commands: Any) -> None:
    parser = commands.add_parser("serve", help="run the MCP server, which gives an agent the tools")
    parser.add_argument("--folder", help="work in this folder instead of the current one")
    parser.add_argument(
        "--allow",
        metavar="FOLDER",
        action="append",
        default=[],
        help="a folder to read and write in, besides the current one",
    )
    parser.add_argument("--http", metavar="PORT", type=int, help="serve on loopback HTTP instead")
    add_workspace_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    if options.folder:
        try:
            os.chdir(Path(options.folder).expanduser())
        except OSError as error:
            raise InputError(f"--folder {options.folder}: {error.strerror}.") from error
    with importing():
        from sem_mcp import serve_stdio
        from sem_mcp.http import TOKEN_VARIABLE, serve_http

    workspace = workspace_for(options, allowed_folders=[".", *options.allow])
    if options.http is None:
        serve_stdio(workspace)
    else:
        serve_http(workspace, options.http, os.environ.get(TOKEN_VARIABLE, ""))

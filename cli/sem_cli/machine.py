"""`sem-tools doctor` and `sem-tools sandbox build`: what this machine can run, and how to add more."""

import argparse
import dataclasses
import sys
from typing import Any

import sem_sandbox
from sem_cli.common import add_workspace_options, print_json, workspace_for


def register(commands: Any) -> None:
    doctor = commands.add_parser("doctor", help="say which sandbox, GPU and author will be used")
    doctor.add_argument("--json", action="store_true")
    add_workspace_options(doctor)
    doctor.set_defaults(run=_doctor)

    sandbox = commands.add_parser(
        "sandbox", help="build the image for Docker Desktop or a remote engine"
    )
    build = sandbox.add_subparsers(required=True).add_parser("build")
    build.add_argument("--models", action="store_true", help="add torch and transformers")
    build.add_argument("--base", metavar="IMAGE", help="instead of the official slim Python image")
    build.add_argument("--network", metavar="MODE", help="the build's network mode")
    build.set_defaults(run=_build)


def _doctor(options: argparse.Namespace) -> None:
    workspace = workspace_for(options)
    author = (
        "The built-in author for `improve`, and the calling agent for `serve`. For Claude, "
        "add --model claude and set ANTHROPIC_API_KEY; a key alone turns nothing on."
    )
    if workspace.model is not None:
        from sem_tools.authors.conversation import model_name

        author = f"{model_name(workspace.model)}, which was not called. Leave out --model for the others."
    diagnosis = dataclasses.asdict(sem_sandbox.diagnose())
    found = {**diagnosis, "author": author, "workspace": str(workspace.home)}
    if options.json:
        print_json(found)
        return
    found["backend"] = found["backend"] or "none, so only the built-in author can work"
    for name, state in found.items():
        print(f"{name + ':':11}{state}")


def _build(options: argparse.Namespace) -> None:
    name = sem_sandbox.build_image(
        models=options.models,
        base=options.base,
        network=options.network,
        log=lambda line: print(line.rstrip(), file=sys.stderr),
    )
    print(f"Built {name}")

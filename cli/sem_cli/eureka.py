"""`sem-tools eureka`: run the Eureka graph on a table, judge what it keeps, and export that."""

import argparse
import json
import sys
from typing import TYPE_CHECKING, Any

from sem_cli.common import (
    add_fields,
    add_read_options,
    add_workspace_options,
    given,
    print_json,
    progress_printer,
    read_options,
    workspace_for,
    wrote,
)
from sem_tools.errors import InputError, parse_arguments
from sem_tools.problem import Problem
from sem_tools.sent import log_told

if TYPE_CHECKING:
    from sem_tools.study.study import Study

NODES = ("planner", "factory", "critic")
SETTINGS = ("rounds", "candidates", "min_gain", "alpha", "approve", "parent")
NOT_OPTIONS = ("table", "focus", "side_tables", "judged_by", "objects", "together", "has_copies")


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "eureka", help="plan, build and reward features from a domain pack"
    )
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("table", metavar="TABLE", nargs="?", help="a file, with --target")
    subject.add_argument("--study", help="a study that define_problem opened")
    parser.add_argument(
        "--pack", default="general", help="or gpu_demand, customer_behaviour, a file"
    )
    parser.add_argument("--out", metavar="DIR", help="where to write; default: a new sem-tools-out")
    parser.add_argument("--json", action="store_true", help="print result.json, not sentences")
    search = parser.add_argument_group("the search", argument_default=argparse.SUPPRESS)
    search.add_argument("--rounds", metavar="N", help="default: 4")
    search.add_argument("--candidates", metavar="K", help="features in a plan; default: 5")
    search.add_argument("--min-gain", metavar="GAIN", help="the threshold; default: 0")
    search.add_argument("--alpha", help="how often a useless feature may pass it")
    search.add_argument("--parent", metavar="TRIAL", help="default: the built-in author's")
    search.add_argument("--approve", action="store_true", help="ask before each plan is built")
    search.add_argument("--answer", metavar="JSON", type=json.loads, help="to the last question")
    for node in NODES:
        search.add_argument(f"--{node}", metavar="MODEL", help="in place of --model; or agent")
    problem = parser.add_argument_group("the problem")
    problem.add_argument("--database", help="as for improve, with --time and --horizon")
    problem.add_argument("--corrections", type=json.loads, metavar="JSON", help="as for improve")
    add_fields(problem, Problem, skip=NOT_OPTIONS)
    add_read_options(parser)
    add_workspace_options(parser)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    say = progress_printer()
    say("Starting")
    from sem_graphs.eureka import load_pack, run_eureka
    from sem_tools.export.result import output_folder
    from sem_tools.progress import Progress

    folder, pack = output_folder(options.out), load_pack(options.pack)
    study = _study(options)
    chosen = {name: value for name, value in vars(options).items() if name in (*NODES, *SETTINGS)}
    chosen |= {"model": options.model, "progress": say}
    outcome = run_eureka(study, pack, answer=vars(options).get("answer"), **chosen)
    while waiting := outcome.waiting:
        if waiting["node"] != "approval" or not sys.stdin.isatty():
            advice = "Run this command again with --answer JSON."
            log_told(study.storage, "eureka", json.dumps(waiting, ensure_ascii=False), study.id)
            print_json({"study": study.id, **waiting, "next": advice})
            return
        print(waiting["question"].rpartition("\n")[0], file=sys.stderr)
        print("Build this plan? [y/N, or say what to change] ", end="", file=sys.stderr, flush=True)
        said = sys.stdin.readline().strip()
        feedback = "" if said.lower() in ("n", "no") else said
        answer = {"approved": said.lower() in ("y", "yes"), "feedback": feedback}
        outcome = run_eureka(study, pack, answer=answer, **chosen)
    result = outcome.judge(Progress(say))
    say("Fitting the model on all rows, and writing the files")
    result.export(folder)
    if options.json:
        summary = result.to_dict()
        history = [attempt.model_dump(mode="json") for attempt in outcome.history]
        print_json({**summary, "notes": [*summary["notes"], *outcome.notes], "history": history})
    else:
        print(outcome, result, wrote(folder), sep="\n")


def _study(options: argparse.Namespace) -> "Study":
    workspace, problem = workspace_for(options), given(options, Problem)
    path = problem.pop("table")
    linking = {
        name: vars(options)[name] for name in ("database", "corrections") if vars(options)[name]
    }
    if options.study:
        problem |= linking
        if problem:
            raise InputError(f"A study has its own {next(iter(problem))}; leave that option out.")
        return workspace.study(options.study)
    if "target" not in problem:
        raise InputError("Name the column to predict with --target.")
    table = workspace.load(path, read_options(options))
    if linking:
        when: Any = {name: problem.get(name) for name in ("target", "time", "horizon")}
        problem |= workspace.link(
            table,
            options.database,
            **when,
            corrections=options.corrections,
            read=read_options(options),
        )
    return workspace.define(parse_arguments(Problem, {**problem, "table": table.id}))

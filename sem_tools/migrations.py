"""Brings the records of an earlier format up to date. It reads them as JSON, as they were written."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

LAST_STEPS = {"sem_augment": 1, "sem_choose": 2}
PLANNED = "of a Eureka search. Drop no column."


def study_to_version_2(
    operators: Mapping[str, str], trials: Sequence[str], facts: Mapping[str, str]
) -> tuple[dict[str, str], list[str], dict[str, str]]:
    """A study's operators, trials and new facts.

    In version 1 a trial mapped the study's operators to programs, and Eureka added an operator for
    each feature. Now a trial lists its own steps, and what Eureka did not keep is marked rejected.
    """
    known = {name: json.loads(record) for name, record in operators.items()}
    order = sorted(known, key=lambda name: LAST_STEPS.get(known[name]["tool"], 0))
    planned = {name for name in known if known[name]["arguments"]["instruction"].endswith(PLANNED)}
    for name, operator in known.items():
        del operator["name"]
        if name in planned:
            operator["arguments"]["instruction"] = ""
    old = list(map(json.loads, trials))
    new_facts: dict[str, Any] = {
        "rejected": _rejected_by_eureka(old, facts),
        "stratified groups": False,
    }
    if "giveaways" in facts:
        new_facts["leaky columns"] = json.loads(facts["giveaways"])
    return (
        {name: json.dumps(operator) for name, operator in known.items() if name not in planned},
        [json.dumps(_with_steps(trial, {name: known[name] for name in order})) for trial in old],
        {name: json.dumps(value) for name, value in new_facts.items()},
    )


def _with_steps(trial: dict[str, Any], operators: Mapping[str, Any]) -> dict[str, Any]:
    programs, step, diagnostics = trial.pop("programs"), trial.pop("operator"), trial["diagnostics"]
    if diagnostics:
        diagnostics["permutation_importance"] = diagnostics.pop("contributions")
    return {
        **trial,
        "steps": [
            {"name": name, "operator": operator, "program": programs[name]}
            for name, operator in operators.items()
            if name in programs
        ],
        "step": step,
        "origin": trial.get("step"),
        "status": "pruned" if trial["status"] == "stopped" else trial["status"],
    }


def _rejected_by_eureka(trials: Sequence[dict[str, Any]], facts: Mapping[str, str]) -> list[int]:
    runs = [json.loads(record) for name, record in facts.items() if name.startswith("eureka run ")]
    kept = {n for run in runs for a in run["history"] if a["kept"] for n in a["features"]}
    rejected: list[int] = []
    for trial in (trial for trial in trials if trial.get("step") == "eureka"):
        added = set(trial["features"]) - set(trials[trial["parent"]]["features"])
        if trial["status"] != "scored" or trial["parent"] in rejected or added - kept:
            rejected.append(trial["id"])
    return rejected

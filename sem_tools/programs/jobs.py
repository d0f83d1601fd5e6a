"""The work done beside a program, inside the sandbox. Its results are judged outside."""

import faulthandler
import importlib
import sys
import types
from collections.abc import Mapping
from typing import Any

import cloudpickle
import pandas as pd

from sem_tools.blocks.timelines import Tables
from sem_tools.programs.runtime import PROGRAM_PARTS, FitContext, StepRunner


def step_from(program: Mapping[str, Any], **settings: Any) -> StepRunner:
    step = StepRunner(**{n.lower(): program[n] for n in PROGRAM_PARTS if n in program}, **settings)
    if not isinstance(step.features, dict) or not isinstance(step.drop, list | tuple):
        raise TypeError("FEATURES must be a dict of names and reasons, and DROP a list of names.")
    return step


def history_as_of(table: pd.DataFrame, clock: Mapping[str, Any], moment: Any) -> pd.DataFrame:
    """A history table as it stood just before `moment`."""
    known = table[table[clock["time"]] < moment]
    later = {name: ~(known[when] < moment) for name, when in clock["known_at"].items()}
    return known.assign(**{name: known[name].mask(unknown) for name, unknown in later.items()})


def run_job(
    program: Mapping[str, Any], job: str, given: dict[str, Any], is_template: bool = False
) -> dict[str, Any]:
    time_columns, tables = given["time_columns"], Tables(given["tables"], like=given["tables"])
    step = step_from(program, history=time_columns, reuses_index=is_template)
    if job == "declare":
        return {"features": {str(name): str(reason) for name, reason in step.features.items()}}
    if job == "prepare":
        return {"batches": [step.prepare_columns(batch) for batch in given["batches"]]}
    if job == "transform":
        results = []
        for batch, cut_at in zip(given["batches"], given["cut_at"], strict=True):
            past = {
                name: history_as_of(tables[name], clock, batch[cut_at].iloc[0])
                for name, clock in time_columns.items()
                if cut_at
            }
            results.append(
                step.columns(batch, given["state"], {**tables, **past} if past else tables)
            )
        return {"batches": results}
    if job == "augment":
        rows, labels = step.new_rows(given["train"], FitContext(**given["training"]))
        return {"rows": rows, "labels": labels}
    state, train = step.fit_columns(given["train"], FitContext(**given["training"]), tables)
    return {
        "state": state,
        "batches": [train, *(step.columns(batch, state, tables) for batch in given["batches"])],
        "features": {str(name): str(reason) for name, reason in step.features.items()},
        "drop": [str(name) for name in step.drop],
    }


def enter_sandbox(seconds: float) -> None:
    """Lend the blocks their usual name, and have the stack printed just before time runs out."""
    faulthandler.dump_traceback_later(0.9 * seconds, file=2)
    sys.modules["sem_tools"] = types.ModuleType("sem_tools")
    sys.modules["sem_tools.blocks"] = importlib.import_module("blocks")


def run_confined(job: str, given: dict[str, Any]) -> dict[str, Any]:
    """The sandbox's entry point. State leaves as bytes that only a sandbox ever unpickles."""
    enter_sandbox(given["seconds"])
    program = vars(importlib.import_module("program"))
    if "state" in given:
        given["state"] = cloudpickle.loads(given["state"])
    result = run_job(program, job, given)
    if "state" in result:
        result["state"] = cloudpickle.dumps(result["state"]) if given["keep_state"] else b""
    return result

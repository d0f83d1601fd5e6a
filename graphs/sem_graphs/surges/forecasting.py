"""The two jobs: from a raw log to warnings, and from feedback to the next warnings."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from sem_graphs.surges.feedback import corrected, read_feedback
from sem_graphs.surges.log import read_log
from sem_graphs.surges.memory import MEMORY_FILE, Memory
from sem_graphs.surges.outlook import Outlook
from sem_graphs.surges.review import Reviewer
from sem_graphs.surges.rows import Rows, build_rows
from sem_graphs.surges.run import SurgeRun
from sem_graphs.surges.studies import study_of
from sem_graphs.surges.usage import Search, Usage
from sem_tools.errors import InputError, parse_arguments
from sem_tools.progress import Progress
from sem_tools.tables import ReadOptions
from sem_tools.workspace import Workspace

Listener = Progress | Callable[[str], None] | None


def forecast_surges(
    log: Any,
    *,
    read: ReadOptions | None = None,
    progress: Listener = None,
    workspace: Workspace | None = None,
    **settings: Any,
) -> Outlook:
    """Build rows from a log, search for features, backtest them, and warn of the next period.

    Parameters
    ----------
    log : path, frame or table id
    read : ReadOptions, optional
    progress : callable, optional
    workspace : Workspace, optional
    **settings
        The fields of `Usage`, of which `entity` and `time` are required, and of `Search`.

    Examples
    --------
    >>> from sem_graphs.surges import forecast_surges, simulated_log
    >>> usage = {"entity": "customer", "time": "day", "quantity": "gpus", "kind": "readings"}
    >>> len(forecast_surges(simulated_log(12, 40), rounds=0, **usage).top(3))
    3
    """
    workspace, read = workspace or Workspace(), read or ReadOptions()
    search = {name: settings.pop(name) for name in Search.model_fields if name in settings}
    usage, choices = parse_arguments(Usage, settings), parse_arguments(Search, search)
    told = _progress(progress)
    rows = _rows(log, usage, read, workspace, told)
    study = study_of(rows, workspace)
    return SurgeRun(workspace, rows, study, choices, read, _path(log, workspace), told).outlook()


def retrain_surges(
    previous: str | Path | Outlook,
    log: Any = None,
    feedback: Any = None,
    *,
    until: str | float | None = None,
    read: ReadOptions | None = None,
    progress: Listener = None,
    workspace: Workspace | None = None,
    **search: Any,
) -> Outlook:
    """Go on from an earlier run: reward and retire its features, and search again.

    Parameters
    ----------
    previous : Outlook, or its folder
    log : path, frame or table id, optional
        The whole log so far; by default, the same file as before.
    feedback : path or frame, optional
        Shaped like warnings.csv.
    until : optional
        The log is complete up to this time.
    read : ReadOptions, optional
    progress : callable, optional
    workspace : Workspace, optional
    **search
        The fields of `Search`.

    Examples
    --------
    >>> from sem_graphs.surges import forecast_surges, simulated_log
    >>> usage = {"entity": "customer", "time": "day", "quantity": "gpus", "kind": "readings"}
    >>> first = forecast_surges(simulated_log(12, 40), rounds=0, **usage)
    >>> retrain_surges(first, simulated_log(12, 50), rounds=0).period > first.period
    True
    """
    workspace, told = workspace or Workspace(), _progress(progress)
    memory = (
        previous.memory
        if isinstance(previous, Outlook)
        else Memory.load(workspace.resolve(Path(previous, MEMORY_FILE)))
    )
    if (log := memory.log if log is None else log) is None:
        raise InputError("The earlier run did not read a file, so pass the whole log as `log`.")
    read = memory.read.model_copy(update=read.model_dump(exclude_unset=True) if read else {})
    choices = parse_arguments(Search, {"pack": memory.pack, **search})
    usage = parse_arguments(Usage, {**dict(memory.usage), "until": until})
    rows, answers = _rows(log, usage, read, workspace, told), []
    if rows.log.clock.edges[rows.log.periods] < memory.warned:
        raise InputError(
            "This log ends before the earlier one; pass the whole log, or set `until`."
        )
    if feedback is not None:
        as_typed = ReadOptions(as_text=True, encoding=read.encoding)
        sheet = workspace.load(feedback, as_typed, save=False).frame
        answers = read_feedback(sheet, rows, memory.warned, read)
    rows = corrected(rows, [*memory.lessons.answers, *answers])
    study = study_of(rows, workspace)
    with study.working(told):
        review, lessons = Reviewer(rows, memory, study, told).review(answers)
    memory = memory.model_copy(update={"lessons": lessons})
    return SurgeRun(
        workspace, rows, study, choices, read, _path(log, workspace), told, memory, review
    ).outlook()


def surge_rows(
    log: Any, *, read: ReadOptions | None = None, workspace: Workspace | None = None, **usage: Any
) -> pd.DataFrame:
    """The rows alone, with plain features and labels. The coming period's have no label.

    Parameters
    ----------
    log, read, workspace
        As for `forecast_surges`.
    **usage
        The fields of `Usage`.

    Examples
    --------
    >>> from sem_graphs.surges import simulated_log
    >>> usage = {"entity": "customer", "time": "day", "quantity": "gpus", "kind": "readings"}
    >>> surge_rows(simulated_log(12, 40), **usage)["entity"].nunique()
    12
    """
    checked, silent = parse_arguments(Usage, usage), Progress(lambda _: None)
    return _rows(log, checked, read or ReadOptions(), workspace or Workspace(), silent).frame


def _rows(
    log: Any, usage: Usage, read: ReadOptions, workspace: Workspace, progress: Progress
) -> Rows:
    progress.say("Building rows from the log")
    table = workspace.table(log) if _is_id(log) else workspace.load(log, read, save=False)
    return build_rows(read_log(table, usage, read))


def _is_id(log: Any) -> bool:
    return isinstance(log, str) and bool(re.fullmatch("t[0-9a-f]{10}", log))


def _path(log: Any, workspace: Workspace) -> str | None:
    return str(workspace.resolve(log)) if isinstance(log, str | Path) and not _is_id(log) else None


def _progress(listener: Listener) -> Progress:
    return listener if isinstance(listener, Progress) else Progress(listener)

"""The optimizer's Python interface."""

from collections.abc import Callable, Sequence
from typing import Any

from sem_tools.errors import InputError, parse_arguments
from sem_tools.progress import Progress
from sem_tools.search.settings import SearchSettings
from sem_tools.study.study import Optimized, Study


def optimize(
    subject: Any,
    model: Any,
    *,
    cluster: str | None = None,
    progress: Callable[[str], None] | Progress | None = None,
    metric: Any = None,
    cv: Any = None,
    group: str | None = None,
    time: str | None = None,
    never_new: Sequence[str] = (),
    **settings: Any,
) -> Optimized:
    """Evolve the operators of a `Study`, or the sem_* steps of a skrub DataOps pipeline.

    Running it again resumes, and a larger `steps` goes on from there.

    Parameters
    ----------
    subject : Study or skrub DataOp
    model : Author, chat model or str
    cluster : str, optional
        The address of a Ray cluster, on which a study is scored.
    progress : callable, optional
        Called with a line of text at each stage.
    metric, cv, group, time, never_new : optional
        A pipeline's problem, as for `improve`; a study has its own. The first two default to the
        pipeline's `with_scoring` and `mark_as_X(cv=)`.
    **settings
        The policy and the budgets: see `SearchSettings`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sem_tools import Problem, Workspace, operators
    >>> class KeepsFour:
    ...     name = "four"
    ...
    ...     def write(self, brief):
    ...         return "KEEP = ['sex', 'bmi', 'bp', 's5']"
    >>> workspace = Workspace()
    >>> table = workspace.load(load_diabetes(as_frame=True).frame)
    >>> study = workspace.define(Problem(table=table.id, target="target"))
    >>> job = study.add(operators.Select())
    >>> found = optimize(study, KeepsFour(), steps=1)
    >>> found.best.author, found.stopped_by
    ('four', 'steps')
    """
    parse_arguments(SearchSettings, settings)  # Before a pipeline is run for nothing.
    if isinstance(subject, Study):
        if metric or cv is not None or group or time or never_new:
            raise InputError("A study has its own metric and split; set them when you define it.")
        study = subject
    else:
        from sem_tools.pipelines import PipelineStudy

        if cluster:
            raise InputError("A cluster scores studies only; leave `cluster` out for a pipeline.")
        problem = {"group": group, "time": time, "never_new": list(never_new)}
        study = PipelineStudy(subject, metric, cv, **problem)
    return study.optimize(model, cluster=cluster, progress=progress, **settings)

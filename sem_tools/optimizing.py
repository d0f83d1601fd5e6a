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

    `model` is a chat model or its name, `settings` are `SearchSettings`, and `cluster` is a Ray
    address. `metric`, `cv`, `group`, `time` and `never_new` describe a pipeline's problem, and
    the first two default to its own `with_scoring` and `mark_as_X(cv=)`; a study has its own.
    Running it again resumes, and a larger `steps` goes on from there.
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

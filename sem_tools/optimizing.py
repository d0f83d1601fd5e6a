"""The optimizer's Python interface."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from sem_tools.authors.models import chat_model
from sem_tools.errors import InputError, parse_arguments
from sem_tools.export.result import Result
from sem_tools.notebook import study_html
from sem_tools.progress import Progress
from sem_tools.search.cluster import on_cluster
from sem_tools.search.loop import Optimizer
from sem_tools.search.planning import trade_off, winner
from sem_tools.search.settings import SearchSettings
from sem_tools.study.records import Usage
from sem_tools.study.study import Study
from sem_tools.study.trial import Trial
from sem_tools.study.verdict import judge
from sem_tools.workspace import Workspace


@dataclass(frozen=True)
class Optimized:
    study: Study
    best: Trial
    stopped_by: str
    """The budget that ran out: steps, seconds, tokens or dollars."""
    trade_off: list[Trial]
    """The trials that no faster one matches, fastest first."""
    usage: Usage

    def judge(self) -> Result:
        """The verdict on the best trial. It spends one look at the sealed rows."""
        return Result(self.study, self.best, judge(self.study, self.best))

    @property
    def pipeline(self) -> Any:
        """The DataOps pipeline that was optimized, with the best trial's programs in its steps."""
        if self.study.plain_table:
            raise InputError("This search had no pipeline; use judge().transformer.")
        return self.study.with_programs(self.study.stages(self.best.programs))  # type: ignore[attr-defined]

    def _repr_html_(self) -> str:
        usage = self.usage
        summary = (
            f"The search used up its {self.stopped_by}, after {usage.model_calls:,} model calls and "
            f"{usage.input_tokens + usage.output_tokens:,} tokens. It chose trial {self.best.id}."
        )
        return study_html(self.study, [summary]) + self.best._repr_html_()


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
    chosen = parse_arguments(SearchSettings, settings)
    if isinstance(subject, Study):
        if metric or cv is not None or group or time or never_new:
            raise InputError("A study has its own metric and split; set them when you define it.")
        study = subject
    else:
        from sem_tools.dataops import steps_of
        from sem_tools.search.pipelines import PipelineStudy

        if cluster:
            raise InputError("A cluster scores studies only; leave `cluster` out for a pipeline.")
        hidden = any(step.workspace and step.workspace.schema_only for step in steps_of(subject))
        problem = {"group": group, "time": time, "never_new": list(never_new)}
        study = PipelineStudy(subject, Workspace(schema_only=hidden), metric, cv, **problem)
    reporter = progress if isinstance(progress, Progress) else Progress(progress)
    author = chat_model(model) if isinstance(model, str) else model
    with study.working(reporter), on_cluster(study, cluster) if cluster else nullcontext():
        stopped_by = Optimizer(study, author, chosen, reporter).run()
    best = winner(study, chosen.seconds_cost)
    return Optimized(study, best, stopped_by, trade_off(study), study.records.usage())

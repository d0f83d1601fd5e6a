"""A study: a tree of trials for one problem, with `ask`, `tell`, `optimize` and `judge`."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sem_tools.authors.base import reads_text, wants
from sem_tools.authors.naming import author_for
from sem_tools.errors import AuthorError, InputError, parse_arguments
from sem_tools.evaluation.cluster import on_cluster
from sem_tools.evaluation.pruning import CAREFUL
from sem_tools.pool.pool import Pool
from sem_tools.progress import Progress
from sem_tools.search.loop import Optimizer
from sem_tools.search.planning import trade_off, winner
from sem_tools.search.settings import SearchSettings
from sem_tools.search.writing import MAX_ATTEMPTS, Writer
from sem_tools.tables.columns import listed
from sem_tools.trials.ask_tell import AskTell
from sem_tools.trials.records import Usage
from sem_tools.trials.trial import Trial
from sem_tools.trials.verdict import Search, judge
from sem_tools.wording import plain

if TYPE_CHECKING:  # It loads scikit-learn, which a study with no target does not need.
    from sem_tools.export.result import Result


class Study(AskTell):
    """The trials of one problem. `Workspace.define` opens one, and all that it learns is stored.

    Give it a job with `add`. Then be the author yourself with `ask` and `tell`, or let another
    author `write` one program or `optimize` over many. End with `judge`.

    Examples
    --------
    >>> import sem_tools
    >>> from sem_tools.operators import Select
    >>> from sklearn.datasets import load_diabetes
    >>> workspace = sem_tools.Workspace()
    >>> table = workspace.load(load_diabetes(as_frame=True).frame)
    >>> study = workspace.define(sem_tools.Problem(table=table.id, target="target"))
    >>> study.add(Select(instruction="What a check-up measures"))
    'sem_select'
    >>> (trial,) = study.tell(["KEEP = ['age', 'sex', 'bmi', 'bp']"])
    >>> trial.dropped
    ['s1', 's2', 's3', 's4', 's5', 's6']
    >>> study.judge(trial).verdict in ("better", "no_clear_gain", "worse")
    True
    """

    def write(
        self,
        author: Any = None,
        operator: str | None = None,
        parent: int | None = None,
        progress: Progress | None = None,
    ) -> Trial:
        """Have an author write a job's next program, and mend it until it runs.

        Parameters
        ----------
        author : Author, chat model or str, optional
            By default the built-in author.
        operator, parent
            As for `ask`.

        Raises
        ------
        AuthorError
            If no attempt gave a program that runs.
        """
        author = author_for(author)
        with self.working(progress) as progress, ThreadPoolExecutor(1) as pool:
            occasion = len(self.trials())
            brief = self.ask(operator, parent, progress, **wants(author))
            if brief.text:
                progress.say(f"Asking {author.name} for a program")
            writer = Writer(self, author, pool, progress, CAREFUL)
            assignment = writer.start(replace(brief, occasion=occasion))
            if (problem := writer.finish([assignment])) and reads_text(author):
                raise AuthorError(
                    f"No working program after {MAX_ATTEMPTS} attempts. The last error: {problem}"
                )
        return max(assignment.trials, key=lambda trial: (not trial.error, trial.value))

    def optimize(
        self,
        author: Any,
        *,
        cluster: str | None = None,
        progress: Callable[[str], None] | Progress | None = None,
        **settings: Any,
    ) -> "Optimized":
        """Evolve the programs of the study's jobs by tree search. The same call resumes it.

        Parameters
        ----------
        author : Author, chat model or str
        cluster : str, optional
            The address of a Ray cluster to score on.
        **settings
            `policy`, `steps`, and budgets: see `SearchSettings`.
        """
        chosen = parse_arguments(SearchSettings, settings)
        reporter = progress if isinstance(progress, Progress) else Progress(progress)
        with self.working(reporter), self._scoring_on(cluster):
            stopped_by = Optimizer(self, author_for(author), chosen, reporter).run()
        best = winner(self, chosen.seconds_cost)
        return Optimized(self, best, stopped_by, trade_off(self), self.records.usage())

    @cached_property
    def feature_pool(self) -> Pool:
        return Pool(self)

    def pool(self, progress: Progress | None = None) -> Trial:
        """Find the best subset of the features in all trials and of the built-in author's.

        The built-in author searches the table, and then builds on the other authors' columns.

        Returns
        -------
        Trial
            The best that harms no new entity and no later row, to give to `judge`.
        """
        self.data.goal  # noqa: B018 (raises if there is no target)
        with self.working(progress) as progress:
            self.feature_pool.finish(progress)
            leader = self.feature_pool.update(progress)
            return leader if leader.steps else self.candidate()

    def judge(
        self,
        trial: Trial | int | None = None,
        progress: Progress | None = None,
        search: Search | None = None,
    ) -> "Result":
        """Judge a trial on the sealed rows. Each new look at a table widens every later interval.

        Parameters
        ----------
        trial : Trial or int, optional
            By default the best one that has a step.
        search : callable, optional
            Where nothing is sealed: finds the steps again from given rows, in each outer fold.
        """
        from sem_tools.export.result import Result

        if not isinstance(trial, Trial):
            trial = self.candidate() if trial is None else self.trial(trial)
        return Result(self, trial, judge(self, trial, progress, search))

    def pipeline_of(self, trial: Trial) -> Any:
        raise InputError("This search had no pipeline; use judge().transformer.")

    @contextmanager
    def _scoring_on(self, cluster: str | None) -> Iterator[None]:
        local = self.evaluator
        try:
            with on_cluster(local, cluster) if cluster else nullcontext(local) as self.evaluator:
                yield
        finally:
            self.evaluator = local


@dataclass(frozen=True, repr=False)
class Optimized:
    """What a search found. Printing it gives a summary.

    Examples
    --------
    >>> import sem_tools
    >>> from sklearn.datasets import load_diabetes
    >>> workspace = sem_tools.Workspace()
    >>> table = workspace.load(load_diabetes(as_frame=True).frame)
    >>> study = workspace.define(sem_tools.Problem(table=table.id, target="target"))
    >>> class Frugal:
    ...     name = "frugal"
    ...
    ...     def write(self, brief):
    ...         return "KEEP = ['bmi', 'bp', 's5']"
    >>> job = study.add(sem_tools.operators.Select())
    >>> found = study.optimize(Frugal(), steps=1)
    >>> found.stopped_by, found.best.author
    ('steps', 'frugal')
    """

    study: Study
    best: Trial
    stopped_by: str
    """The budget that ran out: steps, seconds, tokens or dollars."""
    trade_off: list[Trial]
    """The trials that no faster one matches, fastest first."""
    usage: Usage

    def judge(self) -> "Result":
        """The verdict on the best trial. It spends one look at the sealed rows."""
        return self.study.judge(self.best)

    @property
    def pipeline(self) -> Any:
        """The DataOps pipeline that was optimized, with the best trial's programs in its steps."""
        return self.study.pipeline_of(self.best)

    def __repr__(self) -> str:
        trials, best = self.study.records.trials(), self.best
        lines = [self._ending()]
        if best.steps and best.score and trials[0].score:
            metric = self.study.data.goal.metric
            before, after = (plain(metric.shown(trial.value)) for trial in (trials[0], best))
            lines.append(
                f"In cross-validation, {metric.name} goes from {before} to {after}. The best of "
                f"{len(trials) - 1:,} trial(s) flatters itself; judge() gives the verdict."
            )
        elif best.steps:
            lines += [f"{name}: {plain(value)}" for name, value in best.measures.items()]
        else:
            lines.append("That is the baseline: no program did better.")
        parts = {"Steps": [*best.programs], "Columns": [*best.features], "Dropped": best.dropped}
        lines += [f"{title}: {listed(names)}" for title, names in parts.items() if names]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return self.study._repr_html_([self._ending()]) + self.best._repr_html_()

    def _ending(self) -> str:
        usage = self.usage
        return (
            f"The search used up its {self.stopped_by}, after {usage.model_calls:,} model calls and "
            f"{usage.input_tokens + usage.output_tokens:,} tokens. It chose trial {self.best.id}."
        )

"""Tools that define a study, submit programs to it, judge it and export it."""

from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field

from sem_tools.errors import InputError
from sem_tools.problem import (
    NEVER_NEW,
    Correction,
    Problem,
    Question,
    SideTable,
    Task,
    describe_links,
)
from sem_tools.tools.feedback import Trials, report_trials
from sem_tools.tools.pooling import default_trial, report_pool, start_pooling
from sem_tools.tools.tool import REPLY_CHARACTERS, Call, tool

if TYPE_CHECKING:
    from sem_tools.export.result import Result

MAX_PROGRAMS = 6
MANY_ROWS, FOLDS_OF_MANY_ROWS = 5000, 3
USE = (
    "from features import Features. Make it with any side tables, as Features(tables={name: frame}); "
    "train on its fit_transform(X, y), then call transform(X)."
)

TrialChoice = Annotated[int | None, Field(description="Default: the best trial")]


class Defined(BaseModel):
    study: str
    task: str | None = None
    metric: str | None = None
    positive: str | None = None
    training_rows: int
    sealed_rows: int
    warnings: list[str] = []
    tables: list[str] = []
    next: str


class Judged(BaseModel):
    verdict: str
    trial: int
    metric: str
    baseline: float
    result: float
    interval: list[float]
    summary: str
    next: str


class Exported(BaseModel):
    trial: int
    files: list[str]
    features: list[str] = []
    summary: str
    use: str


class Shown(BaseModel):
    lines: list[str]


@tool()
def define_problem(
    call: Call,
    table: Annotated[
        str | Question, Field(description="A table's id, or rows to build from `database`")
    ],
    target: Annotated[str | None, Field(description="Column to predict, if any")] = None,
    description: Annotated[str, Field(description="What the rows are, and the goal")] = "",
    exclude: Annotated[list[str], Field(description="Columns unknown at prediction time")] = [],  # noqa: B006
    group: Annotated[str | None, Field(description="Rows sharing this stay on one side")] = None,
    time: Annotated[str | None, Field(description="Validate on later rows")] = None,
    database: Annotated[
        str | None, Field(description="Folder, SQLite or DuckDB file, or PostgreSQL URL")
    ] = None,
    horizon: Annotated[str | None, Field(description="Until a label is known, such as 30d")] = None,
    corrections: Annotated[
        dict[str, Correction], Field(description="To the inferred schema, by table")
    ] = {},  # noqa: B006
    never_new: Annotated[list[str], Field(description=NEVER_NEW)] = [],  # noqa: B006
    cv: Annotated[str | None, Field(description="A registered splitter")] = None,
    weight: str | None = None,
    side_tables: dict[str, SideTable] = {},  # noqa: B006
    column_notes: dict[str, str] = {},  # noqa: B006
    task: Task | None = None,
    positive: str | None = None,
    metric: Annotated[str | None, Field(description="auc, rmse or a scikit-learn name")] = None,
    estimator: Annotated[
        str, Field(description="Or lightgbm, linear or a scikit-learn class")
    ] = "auto",
    estimator_params: dict[str, Any] = {},  # noqa: B006
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0,
) -> Defined:
    """Open a study of a table, and seal the rows that will judge it. The same arguments reopen the
    same study. Names any column that leaks the target.
    """
    arguments = {name: value for name, value in locals().items() if name != "call"}
    from sem_tools.tables.profile import within

    for name in ("database", "horizon", "corrections"):
        del arguments[name]
    if database or horizon or corrections or isinstance(table, Question):
        if target is None:
            raise InputError("With a `database` or a `horizon`, name the `target`.")
        rows = table if isinstance(table, Question) else call.workspace.table(table)
        when = {"target": target, "time": time, "horizon": horizon}
        linked = call.workspace.link(rows, database, **when, corrections=corrections)  # type: ignore[arg-type]
        arguments |= {**linked, "side_tables": {**linked.get("side_tables", {}), **side_tables}}
    # With a named model, the same arguments must reopen a study of an earlier release.
    if (
        target
        and estimator == "auto"
        and len(call.workspace.table(arguments["table"]).frame) >= MANY_ROWS
    ):
        arguments["folds"] = FOLDS_OF_MANY_ROWS
    study = call.workspace.define(Problem(**arguments))
    return Defined(
        study=study.id,
        task=study.problem.task,
        metric=study.data.goal.metric.name if target else None,
        positive=study.disclosure.values(study.problem.positive, None),
        training_rows=len(study.training_rows),
        sealed_rows=int(study.sealed.sum()),
        warnings=within(study.warnings(), REPLY_CHARACTERS),
        tables=within(describe_links(study.problem), REPLY_CHARACTERS // 2),
        next=f"Call an operator, such as {'sem_agg_features' if database else 'sem_gen_features'}, to get its brief.",
    )


@tool()
def submit_programs(
    call: Call,
    study: str,
    programs: Annotated[
        list[str],
        Field(
            min_length=1, max_length=MAX_PROGRAMS, description="Candidates: whole Python programs"
        ),
    ],
    operator: Annotated[str | None, Field(description="Default: the one called last")] = None,
    parent: Annotated[int | None, Field(description="Trial to build on; default the best")] = None,
    step: Annotated[
        str | None, Field(description="Step to replace, or a new name to add one")
    ] = None,
) -> Trials:
    """Run programs in the sandbox and score them on the baseline's folds. Returns gains, or errors
    to mend. Each feature gets its own gain and joins a pool, whose best subset is the result.
    """
    started, opened, progress = monotonic(), call.workspace.study(study), call.progress
    with opened.working(progress):
        best = opened.best()
        trials = opened.tell(programs, operator, parent, progress=progress, step=step)
        ran = [(t, t.own_step.operator) for t in trials if t.own_step and not t.error]
        pooled = [trial for trial, job in ran if start_pooling(opened, job)]
        gains = {trial.id: opened.feature_pool.gains(trial, progress) for trial in pooled}
        pool = report_pool(opened, progress) if pooled else None
        if pooled and call.is_served:
            opened.feature_pool.start(progress)
        told = report_trials(opened, trials, best, gains, pool)
    return told.model_copy(update={"seconds": round(monotonic() - started, 1)})


@tool()
def edit_trial(
    call: Call,
    study: str,
    trial: TrialChoice = None,
    remove: Annotated[list[str], Field(description="Names of steps")] = [],  # noqa: B006
) -> Trials:
    """Remove steps from a trial, which rejects all trials that have them. With no `remove`, score a
    pruned trial on every fold. Either makes a new trial.
    """
    opened = call.workspace.study(study)
    with opened.working(call.progress):
        best = opened.best()
        return report_trials(opened, [opened.remove(remove, trial, call.progress)], best)


@tool(read_only=True)
def show_study(
    call: Call,
    study: str,
    trial: Annotated[int | None, Field(description="Show this trial's code instead")] = None,
) -> Shown:
    """List a study's trials, best first, or show one trial's programs."""
    from sem_tools.tables.profile import within
    from sem_tools.trials.history import summarise

    opened = call.workspace.study_state(study)
    if trial is None:
        trials, rejected = opened.trials(), opened.records.rejected()
        lines = [
            summarise(t, trials) + (" (rejected: never a default)" if t.id in rejected else "")
            for t in opened.ranked()
        ]
    else:
        programs = opened.trial(trial).programs.items()
        lines = [line for n, p in programs for line in (f"# {n}", *p.source.splitlines())]
    shown = within(lines, REPLY_CHARACTERS)
    return Shown(
        lines=[*shown, f"# {len(lines) - len(shown)} more lines"] if shown != lines else shown
    )


@tool()
def get_verdict(call: Call, study: str, trial: TrialChoice = None) -> Judged:
    """Judge a trial on the sealed rows: better, no_clear_gain or worse. Ask once, at the end: each
    new look at a table widens every later interval.
    """
    opened = call.workspace.study(study)
    return _judged(opened.judge(default_trial(opened, trial, call.progress), call.progress))


@tool()
def improve(
    call: Call,
    study: str,
    time_budget: Annotated[float | None, Field(gt=0, description="Seconds")] = None,
) -> Judged:
    """Let the built-in author search for features, with no code from you, and judge its best."""
    from sem_tools.improving import improve_study

    return _judged(
        improve_study(call.workspace, call.workspace.study(study), call.progress, time_budget)
    )


@tool()
def export(
    call: Call,
    study: str,
    folder: Annotated[str | None, Field(description="Default: a new sem-tools-out")] = None,
    trial: TrialChoice = None,
) -> Exported:
    """Write features.py (a standalone scikit-learn transformer), the model, result.json and report.html.
    Judges the trial first if that has not been done. Never overwrites a file.
    """
    from sem_tools.export.result import export_unscored, exported_files, output_folder

    path = output_folder(call.workspace.resolve(folder or output_folder(None)))
    opened = call.workspace.study(study)
    chosen = default_trial(opened, trial, call.progress)
    if opened.problem.target is None:
        export_unscored(opened, chosen, path)
        features, summary = chosen.features, "With no target, there is no verdict."
    else:
        result = opened.judge(chosen, call.progress)
        result.export(path)
        features, summary = result.exported.features, _judged(result).summary
    files = list(map(str, exported_files(path)))
    return Exported(trial=chosen.id, files=files, features=list(features), summary=summary, use=USE)


def _judged(result: "Result") -> Judged:
    evidence = result.evidence
    return Judged(
        **evidence.model_dump(include={"verdict", "metric", "baseline", "result"}),
        trial=result.trial.id,
        interval=[evidence.gain.low, evidence.gain.high],
        summary=" ".join(result.sentences())[:REPLY_CHARACTERS],
        next="Call export, and tell the user this verdict as it stands.",
    )

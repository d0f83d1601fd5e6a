"""Where a search starts: the built-in author's features, as `improve` would add them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sem_graphs.eureka.lineage import ORIGIN, next_step
from sem_graphs.eureka.state import EurekaRun
from sem_tools.authors import builtin_steps
from sem_tools.digests import digest
from sem_tools.operators import Step
from sem_tools.programs import KINDS, Program, Template, program_for
from sem_tools.progress import Progress
from sem_tools.trials import BUILT_IN, Trial

if TYPE_CHECKING:
    from sem_tools import Study


def with_builtin(study: "Study", trial: Trial, run: EurekaRun, progress: Progress) -> Trial:
    """The trial with those features, if they raise its score and it has none of them yet."""
    if (rules := run.pack.constraints).allowed_templates is not None:
        return trial
    if any(step.program.recipe and step.name.startswith(BUILT_IN) for step in trial.steps):
        return trial
    asked = digest(
        trial.id, rules.forbidden_columns, rules.max_columns, run.retire, list(study.data.tables)
    )
    # A node runs again when its question is answered, and a search can take minutes.
    found = study.records.fact(
        f"eureka start {asked}", lambda: _searched(study, trial, run, progress).id
    )
    study.accept({found} - {trial.id})
    return study.trial(found)


def _searched(study: "Study", trial: Trial, run: EurekaRun, progress: Progress) -> Trial:
    def add_if_better(found: Step) -> Step | None:
        nonlocal trial
        columns, name = list(study.inputs(trial.steps).df), next_step(trial, BUILT_IN)
        if not (program := _allowed(found.program, columns, run)):
            return None
        (told,) = study.tell(
            [program],
            found.operator,
            trial.id,
            BUILT_IN,
            progress,
            step=name,
            origin=ORIGIN,
            pruner=None,
        )
        if told.value <= trial.value:
            study.reject([told.id])
            return None
        trial = told
        return told.own_step

    builtin_steps(study, trial.steps, progress, add_if_better)
    return trial


def _allowed(program: Program, columns: list[str], run: EurekaRun) -> Program | None:
    """Without the features that are retired, or that the pack's constraints rule out."""
    rules, kept, taken = run.pack.constraints, [], list(columns)
    for fields in program.recipe or ():
        item, named = KINDS[fields["kind"]](**fields), set(_texts(fields))
        if "path" in fields:
            named |= {f"{fields['path']['table']}.{name}" for name in named}
        if not isinstance(item, Template):
            taken += named
        elif not (
            any(map(rules.forbids, named))
            or len(named & set(columns)) > (rules.max_columns or len(columns))
            or item.feature().name in run.retire
        ):
            kept.append(item)
    return program_for(kept, list(dict.fromkeys(taken))) if kept else None


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [part for name, part in value.items() if name != "kind"]
    if isinstance(value, list):
        yield from (text for part in value for text in _texts(part))
    elif isinstance(value, str):
        yield value

"""Where a search starts: the built-in author's features, as `improve` would add them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sem_graphs.eureka.lineage import ORIGIN, next_step
from sem_graphs.eureka.state import EurekaRun
from sem_tools.errors import NothingFound
from sem_tools.improving import LARGE_TABLE_FEATURES, LINKED_FEATURES, SMALL_TABLE_ROWS
from sem_tools.operators import AggFeatures, GenFeatures, Operator
from sem_tools.programs import KINDS, Program, Template, program_for
from sem_tools.progress import Progress
from sem_tools.trials import BUILT_IN, Trial

if TYPE_CHECKING:
    from sem_tools import Study


def with_builtin(study: "Study", trial: Trial, run: EurekaRun, progress: Progress) -> Trial:
    """The trial with those features, if they raise its score and it has none of them yet."""
    if run.pack.constraints.allowed_templates is not None:
        return trial
    if study.data.tables:
        trial = _add_if_better(study, AggFeatures(k=LINKED_FEATURES), trial, run, progress)
    is_small = len(study.training_rows) < SMALL_TABLE_ROWS
    operator = GenFeatures() if is_small else GenFeatures(k=LARGE_TABLE_FEATURES)
    if len(trial.features) + operator.k > LINKED_FEATURES:
        return trial
    return _add_if_better(study, operator, trial, run, progress)


def _add_if_better(
    study: "Study", operator: Operator, parent: Trial, run: EurekaRun, progress: Progress
) -> Trial:
    if any(step.program.recipe and step.operator.tool == operator.tool for step in parent.steps):
        return parent
    step = next_step(parent, BUILT_IN)
    brief = study.ask(operator, parent.id, progress, with_text=False, step=step)
    search, inputs = study.search(progress, brief.before), brief.inputs
    try:
        program = search and operator.default_program(inputs, search)
    except NothingFound:
        return parent
    if not (isinstance(program, Program) and (program := _allowed(program, list(inputs.df), run))):
        return parent
    (trial,) = study.tell(
        [program], operator, parent.id, BUILT_IN, progress, step=step, origin=ORIGIN, pruner=None
    )
    guard = study.search(progress) if isinstance(operator, AggFeatures) else None
    if trial.value > parent.value and not (guard and guard.harmed(trial.steps)):
        return trial
    study.reject([trial.id])
    return parent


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

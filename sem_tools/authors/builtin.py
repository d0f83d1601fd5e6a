"""The built-in author. It reads the rows and no text, and each operator says what it writes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from sem_tools.errors import AuthorError, NothingFound
from sem_tools.features.families import SMALL_TABLE_ROWS
from sem_tools.operators import AggFeatures, GenFeatures, Step
from sem_tools.programs.program import Program
from sem_tools.progress import Progress
from sem_tools.trials.brief import Brief
from sem_tools.trials.state import StudyState
from sem_tools.trials.trial import BUILT_IN

SMALL_TABLE_FEATURES, LARGE_TABLE_FEATURES, LINKED_FEATURES = 10, 16, 40


class BuiltinAuthor:
    name = BUILT_IN
    reads_text = False

    def write(self, brief: Brief) -> Program | str:
        operator, search = brief.job, brief.study.search(brief.progress, brief.before)
        if operator.instruction:
            raise AuthorError(
                "The built-in author cannot read an instruction; leave it out, or use a model."
            )
        if not (program := search and operator.default_program(brief.inputs, search)):
            raise AuthorError(
                f"The built-in author cannot serve this {operator.tool}; write a program."
            )
        return program


def own_table_job(study: StudyState, most: int = LINKED_FEATURES) -> GenFeatures:
    is_small = len(study.training_rows) < SMALL_TABLE_ROWS
    return GenFeatures(k=min(most, SMALL_TABLE_FEATURES if is_small else LARGE_TABLE_FEATURES))


def builtin_steps(
    study: StudyState,
    before: Sequence[Step],
    progress: Progress,
    accept: Callable[[Step], Step | None] = lambda step: step,
    avoid: Sequence[str] = (),
    most: int = LINKED_FEATURES,
) -> list[Step]:
    """Search the linked tables and then the row's own columns, after these steps.

    Parameters
    ----------
    accept : callable
        Given each step that is found, returns the step to go on from, or None to go on without.
    avoid : list of str
        Columns not to build on.
    most : int
        The features in all.
    """
    problem, own, found = study.data.problem, own_table_job(study, most), list[Step]()
    is_linked = problem.links or any(side.on for side in problem.side_tables.values())
    is_done = any(isinstance(step.operator, AggFeatures) and step.program.recipe for step in before)
    linked = [AggFeatures(k=most)] if is_linked and not is_done else []
    for job in list[AggFeatures | GenFeatures]([*linked, own]):
        steps = [*before, *found]
        room = most - sum(len(step.program.literal("FEATURES")) for step in found)
        if room < job.k or not (search := study.search(progress, steps)):
            break
        search = replace(search, avoided=[*search.avoided, *avoid])
        with suppress(NothingFound):
            program = job.default_program(study.inputs(steps), search)
            if not isinstance(program, Program):
                continue
            step = Step(name=f"builtin_{len(steps) + 1}", operator=job, program=program)
            if job is own or not search.harmed([*steps, step]):
                found += filter(None, [accept(step)])
    return found

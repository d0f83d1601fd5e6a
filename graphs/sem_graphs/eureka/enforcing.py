"""Holds code, whether a model's or a pack's, to the pack's constraints before it is scored."""

import ast
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from sem_graphs.eureka.compiling import check_columns
from sem_graphs.eureka.lineage import ORIGIN, operator_for
from sem_graphs.eureka.packs import Pack
from sem_tools.errors import ProgramError
from sem_tools.operators import Step
from sem_tools.programs import Fitted, Program, StepProxy, needs_sandbox, with_columns
from sem_tools.tables import differing, listed

if TYPE_CHECKING:
    from sem_tools import Study
    from sem_tools.trials import Trial


def check_reads(
    study: "Study", program: Program, parent: "Trial", pack: Pack, planned: Sequence[str]
) -> list[str]:
    """The columns that the program reads. `ProgramError` if the pack does not allow them.

    Source can reach a column without naming it, so the program must also give the same output
    when the columns that it does not name are taken away.
    """
    steps = [s for s in parent.steps if s.operator.returns == "columns"]
    if not program.recipe:  # A query becomes Python.
        step = Step(name=ORIGIN, operator=operator_for(study), program=program)
        program = study.variants(step, steps)[0]
    if not needs_sandbox(program):
        return list(planned)
    program.check_form()
    study.open_training_rows()
    df = study.evaluator.transformer.after(steps, 0).train
    spelled = _spelled(program)
    if query := "run_sql" in program.source and program.literal("SQL"):
        spelled |= {n for n in df if re.search(rf"(?<!\w){re.escape(n)}(?!\w)", str(query), re.I)}
    names = [name for name in df if name in spelled] or [n for n in planned if n in df]
    check_columns(names, pack)
    rules, tables = pack.constraints, study.data.tables
    sides = (n for t, side in tables.items() for c in side for n in (t, c, f"{t}.{c}"))
    if "tables" in spelled and (closed := list(dict.fromkeys(filter(rules.forbids, sides)))):
        raise ProgramError(f"The pack forbids {listed(closed)}, so leave the side tables alone.")
    whole = _fitted(study, program, df)
    if whole.drop:
        raise ProgramError("A planned feature only adds columns; leave out DROP.")
    if not (rules.max_columns or any(map(rules.forbids, df))):
        return names
    try:
        narrow = _fitted(study, program, df[names]).train
        same = list(narrow) == list(whole.train) and not any(
            differing(narrow[name], whole.train[name], 1e-9).any() for name in narrow
        )
    except ProgramError:
        same = False
    if not same:
        raise ProgramError(
            f"The program reads more than the columns that it names ({listed(names) or 'none'}). "
            "The pack limits which may be read, so take each by its name."
        )
    return names


def _spelled(program: Program) -> set[str]:
    """The source's strings and attributes of df, and `tables` if it uses that."""
    found = set()
    for node in ast.walk(program.tree()):
        match node:
            case ast.Constant(value=str(word)) | ast.Attribute(value=ast.Name(id="df"), attr=word):
                found.add(word)
            case ast.Name(id="tables"):
                found.add("tables")
    return found


def _fitted(study: "Study", program: Program, df: pd.DataFrame) -> Fitted:
    step = StepProxy(program, study.runner, study.data.time_columns)
    if step.has_prepare:
        df = with_columns(df, step.prepare([df])[0])
    training = study.data.training(study.evaluator.folds[0].train)
    return step.fit(df, training, study.data.tables, keep_state=False)

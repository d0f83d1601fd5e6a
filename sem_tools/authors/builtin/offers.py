"""The built-in author's first program for each operator that data alone can serve."""

from typing import TYPE_CHECKING, Any

from sem_tools import operators
from sem_tools.authors.builtin import table_templates
from sem_tools.authors.builtin.recipes import program_for
from sem_tools.authors.builtin.side_features import propose_aggregates
from sem_tools.blocks.filling import lookup_keys
from sem_tools.errors import AuthorError, NothingFound
from sem_tools.programs.program import Program
from sem_tools.progress import Progress
from sem_tools.study.references import builtin_proposal
from sem_tools.tables.columns import kind_of

if TYPE_CHECKING:
    from sem_tools.study.study import Study

MAX_INPUTS = 60
MAX_CLEANED_COLUMNS = 150


def builtin_program(
    study: "Study", operator: operators.Operator, inputs: operators.Inputs, progress: Progress
) -> Program:
    if operator.instruction:
        raise AuthorError(
            "The built-in author cannot read an instruction; leave it out, or use a model."
        )
    if isinstance(operator, operators.GenFeatures):
        found = builtin_proposal(study, operator, progress)
        if found is None:
            raise NothingFound("The built-in author found no feature that holds up.")
        return found.program
    if not (items := _items(study, operator, inputs)):
        raise AuthorError(
            f"The built-in author cannot serve this {operator.tool}; write a program."
        )
    return program_for(items, [*study.data.table.frame, *inputs.df])


def _items(study: "Study", operator: operators.Operator, inputs: operators.Inputs) -> list[Any]:
    df = inputs.df
    match operator:
        case operators.AggFeatures():
            if found := propose_aggregates(study.evaluator, operator):
                return found
            raise NothingFound(f"No aggregate of {operator.table!r} explains any of the error.")
        case operators.FillNA(column=column, existing_only=existing_only):
            others = list(df.columns.drop(column))
            used = [name for name in others if kind_of(df[name]) != "date"][:MAX_INPUTS]
            if (
                used != others
            ):  # A key may be a date, or lie beyond the columns that the model takes.
                keys = [name for names in lookup_keys(df, column, others) for name in names]
                used = list(dict.fromkeys([*keys, *used]))
            return [
                table_templates.Fill(column=column, inputs=tuple(used), existing_only=existing_only)
            ]
        case operators.Clean() if df.shape[1] <= MAX_CLEANED_COLUMNS or operator.columns:
            return [table_templates.Repair(column=name) for name in operator.columns or df]
        case operators.Refine(parts=[]) if kind_of(df[operator.column]) in ("category", "text"):
            return [table_templates.Canonical(column=operator.column)]
        case operators.Join(table=table, on=on, one_to_one=one_to_one):
            return [
                table_templates.Matched(
                    table=table, on=tuple(on.items()), one_to_one=one_to_one, name=name
                )
                for name in operator.placeholders(inputs)
            ]
    return []

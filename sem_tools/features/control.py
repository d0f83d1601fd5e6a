"""The additive control: every column replaced by one banded ridge score.

Where it gains as much as a program does, that gain comes from keeping the model from
overfitting, and not from anything that the features know.
"""

from sem_tools.errors import ProgramError
from sem_tools.evaluation.evaluator import Evaluator, total
from sem_tools.evaluation.folds import NewColumns
from sem_tools.evaluation.intervals import Score
from sem_tools.features.families import SCORED_CLASSES, SCORED_COLUMNS, class_labels
from sem_tools.programs.recipes import program_for
from sem_tools.programs.templates import Drop, Scorecard
from sem_tools.tables.columns import kind_of

BANDS = 12


def control_score(evaluator: Evaluator) -> Score | None:
    """None where the table has no number or category to add up."""
    data = evaluator.data
    inputs = tuple(name for name in data.X if name not in data.setup.hidden)
    addable = [name for name in inputs if kind_of(data.X[name]) in ("number", "category")]
    if not addable:
        return None
    scores = [
        Scorecard(columns=tuple(addable[:SCORED_COLUMNS]), label=label, bands=BANDS)
        for label in class_labels(evaluator)[:SCORED_CLASSES]
    ]
    program = program_for([*scores, Drop(columns=inputs)], list(data.table.frame))
    try:
        return total(evaluator.run_all([NewColumns(program)]))
    except ProgramError:  # The user's pipeline may ask for the dropped columns by name.
        return None

"""Writes what an author needs to know, in about 4,000 tokens whatever the table or the history."""

from dataclasses import dataclass, field

from sem_tools.errors import DATA_NOTICE
from sem_tools.operators import Inputs, Operator, Step
from sem_tools.problem import describe_links
from sem_tools.programs.program import ALLOWED_IMPORTS
from sem_tools.progress import Progress
from sem_tools.tables.profile import quoted, within
from sem_tools.tokens import CHARACTERS_PER_TOKEN, count_tokens, cut_to
from sem_tools.trials.state import StudyState
from sem_tools.trials.trial import BASELINE

PREFIX_TOKENS = 2700
LEAST_COLUMN_TOKENS = 500
SIDE_SHARE, DATABASE_SHARE = 0.3, 0.7

COLUMN_RULES = """\
- fit learns from a fold's training rows and returns any picklable state. transform returns a \
dict or a DataFrame of the columns that FEATURES lists, one row for each row of df, and never sees labels.
- A row must get the same output alone, shuffled or in any batch: whatever looks at other rows \
(means, counts, ranks, category codes) belongs in fit.
- If there is a target, fit may take y and use it freely: training values of label-derived columns \
are made out of fold for you, by running fit seven times a fold: \
30 to 60 times in all, so keep it near a second. If you have leave-one-out values in closed form, as \
kernel and ridge models do, return those columns from training_values(df, y, state), and it runs once a fold.
- The user will read and maintain this code. Write it plainly, under a docstring that gives its idea. \
The model is strong, so a column that restates a model earns nothing: bring information that it lacks.
- Optional prepare(df) returns extra columns for fit and transform. It runs once, not once per \
fold: put slow, label-free, row-wise work there.
"""
IMPORTS = " ".join(sorted(ALLOWED_IMPORTS - {"__future__"}))
TUNING_RULE = """
- To have constants tuned, set each at the top level, as in `DAYS = 28`, and declare up to 8 ranges \
or choices: `TUNE = {"DAYS": (3, 90), "HOW": ["mean", "max"]}`. Fit many weights yourself, in fit."""
SCHEMA_ONLY_RULES = """\
Schema-only mode: you are shown no cell value, and no text of an error. Learn levels, ranges and \
class labels in fit. Write each new column's name and each reason as a plain string."""
CODE_RULES = """\
- Import what you use, of these alone: {imports}. No files, network or subprocesses. \
Limits: {seconds:.0f} s and {memory_mb} MB a call.
- pandas 3: text has dtype "str", chained inplace calls change nothing, and putting floats into an \
integer column raises."""


@dataclass(frozen=True)
class Brief:
    """What an author is asked for.

    Attributes
    ----------
    text : str
        The task, the program's form, the data, what was tried, and on a later attempt the failure.
    job : Operator
        The operator with its arguments. `operator` is its name in the study.
    parent : int
        The trial that the program builds on.
    inputs : Inputs
        The training rows as they reach this step, for an author that looks at them itself.

    Examples
    --------
    >>> import sem_tools
    >>> from sklearn.datasets import load_diabetes
    >>> workspace = sem_tools.Workspace()
    >>> table = workspace.load(load_diabetes(as_frame=True).frame)
    >>> study = workspace.define(sem_tools.Problem(table=table.id, target="target"))
    >>> brief = study.ask(study.add(sem_tools.operators.GenFeatures(k=2)))
    >>> brief.job.k, "bmi" in brief.text
    (2, True)
    """

    study: StudyState = field(repr=False)
    job: Operator
    operator: str
    parent: int
    prefix: str = ""
    """The same from one step to the next, so that a model's provider can cache it."""
    history: str = ""
    note: str = ""
    """What is particular to this attempt."""
    occasion: object = None
    """Equal for a question that was asked before, so that its answer can be replayed."""
    progress: Progress = field(default_factory=Progress, repr=False)

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [self.prefix, self.history, self.note]))

    @property
    def before(self) -> list[Step]:
        """The parent's steps that run before this one."""
        if self.parent == BASELINE:  # Which may not be scored yet.
            return []
        return self.study.steps_before(self.study.trial(self.parent), self.operator, self.job)

    @property
    def inputs(self) -> Inputs:
        return self.study.inputs(self.before, self.job)


def write_prefix(study: StudyState, operator: Operator, inputs: Inputs) -> str:
    task, form = _task(study, operator, inputs), _form(study, operator)
    room = max(PREFIX_TOKENS - count_tokens(task + form), LEAST_COLUMN_TOKENS)
    data = _data(study, operator, inputs, int(room * CHARACTERS_PER_TOKEN))
    return "\n\n".join([task, form, data])


def _form(study: StudyState, operator: Operator) -> str:
    example = (
        f"import pandas as pd\n{operator.example}"
        if "pd." in operator.example
        else operator.example
    )
    text = f"# Program\nPlain Python, shaped like this and with these parameter names:\n```python\n{example}\n```\n"
    if not operator.defines:
        return f"{text}Write literals only."
    text += COLUMN_RULES if {"transform", "prepare"} & set(operator.defines) else ""
    text += CODE_RULES.format(imports=IMPORTS, **vars(study.runner.open_sandbox().limits))
    text += TUNING_RULE if study.problem.target and operator.returns != "parameters" else ""
    if operator.blocks:
        text += f"\n- `from sem_tools.blocks import ...` offers {operator.blocks}."
    return text


def _task(study: StudyState, operator: Operator, inputs: Inputs) -> str:
    problem, lines = study.problem, ["# Task", cut_to(operator.task(inputs), 700)]
    if operator.instruction:
        lines.append(f"The user asks: {cut_to(operator.instruction, 500)}")
    if context := study.context():
        lines.append(f"Context: {cut_to(context, 500)}")
    if problem.target:
        labels = {
            "binary": "y is 1 for the positive class and 0 otherwise",
            "multiclass": "y holds the class labels",
            "regression": "y holds numbers",
        }[study.data.goal.target.task]
        lines.append(f"Target: {quoted(problem.target, 200)} ({problem.task}; {labels}).")
        lines.append(f"Model: {study.model_description()}.")
    if problem.horizon:
        lines.append(
            f"A row's label is known {problem.horizon:g} days (or clock units) after its time."
        )
    if split := problem.time or problem.group:
        lines.append(f"Rows are split by {quoted(split)}: validation rows are later or new ones.")
    if guarded := [shift.whom for shift in study.shifts() if shift.column not in problem.never_new]:
        lines.append(f"The verdict is `worse` if features harm {cut_to(' or '.join(guarded), 80)}.")
    return "\n".join([*lines, *within(study.warnings(), 600)])


def _data(study: StudyState, operator: Operator, inputs: Inputs, budget: int) -> str:
    problem, df, disclosure = study.problem, inputs.df, study.disclosure
    lines = ["# Data", disclosure.values(DATA_NOTICE, f"{SCHEMA_ONLY_RULES} {DATA_NOTICE}")]
    if problem.target:
        labels = study.data.table.frame[[problem.target]].iloc[study.training_rows]
        positive = f"; positive is {quoted(problem.positive)}" if problem.positive else ""
        lines.append(
            f"Target {disclosure.columns(labels, 1500)[0]}{disclosure.values(positive, '')}"
        )
    sides = study.visible_side_tables(inputs)
    lines.append(f"df ({len(study.training_rows):,} training rows; the others are sealed):")
    if own := operator.describe_input(df, problem.column_notes, budget):
        return "\n".join([*lines, *own])
    arguments = repr(operator.model_dump(exclude={"instruction"}))
    df = df[sorted(df, key=lambda column: repr(column) not in arguments)]
    if schema := within(describe_links(problem), budget // 3):
        budget -= sum(map(len, schema))
    for_sides = int(budget * (DATABASE_SHARE if schema else SIDE_SHARE)) if sides else 0
    lines += disclosure.columns(df, budget - for_sides, problem.column_notes)
    lines += (
        ["Links (df is `data`; a table with a time is given to transform only):", *schema]
        if schema
        else []
    )
    for side, frame in sides.items():
        clock = None if schema else study.data.time_columns.get(side)
        when = f"; history {clock}, given to transform only" if clock else ""
        lines.append(f"tables[{quoted(side)}] ({len(frame):,} rows{when}):")
        shown = disclosure.columns(frame, for_sides // len(sides), problem.column_notes)
        if schema and len(shown) < frame.shape[1]:  # Names matter most.
            shown = [
                ", ".join(within((f"{name} {dtype}" for name, dtype in frame.dtypes.items()), 500))
            ]
        lines += shown
    if sides and "transform" in operator.defines:
        lines.append("fit and transform get side tables if they have a parameter named `tables`.")
    return "\n".join(lines)

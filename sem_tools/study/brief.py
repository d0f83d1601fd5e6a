"""Writes what an author needs to know, in about 4,000 tokens whatever the table or the history."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sem_tools.errors import DATA_NOTICE
from sem_tools.operators import GenFeatures, Inputs, Operator, Select
from sem_tools.progress import Progress
from sem_tools.scoring.intervals import Gain
from sem_tools.study.references import builtin_proposal, control_gain
from sem_tools.study.trial import Trial
from sem_tools.study.visible import visible_side_tables
from sem_tools.tables.profile import describe_columns, quoted, within
from sem_tools.tokens import CHARACTERS_PER_TOKEN, count_tokens, cut_to
from sem_tools.wording import plain, signed

if TYPE_CHECKING:
    from sem_tools.study.study import Study

PREFIX_TOKENS = 2700
LEAST_COLUMN_TOKENS = 500
SIDE_SHARE = 0.3

COLUMN_RULES = """\
- fit learns from a fold's training rows and returns any picklable state. transform returns a \
DataFrame of the columns that FEATURES lists, one row for each row of df, and never sees labels.
- A row must get the same output alone, shuffled or in any batch: whatever looks at other rows \
(means, counts, ranks, category codes) belongs in fit.
- If there is a target, fit may take y and use it freely: training values of label-derived columns \
are made out of fold for you, by running fit seven times a fold, so keep it quick.
- The user will read and maintain this code. Write it plainly, and hide no model in a column that \
they did not ask for.
- Optional prepare(df) returns extra columns for fit and transform. It runs once, not once per \
fold: put slow, label-free, row-wise work there.
"""
SCHEMA_ONLY_RULES = """\
Schema-only mode: you are shown no cell value, and no text of an error. Learn levels, ranges and \
class labels in fit. Write each new column's name and each reason as a plain string."""
CODE_RULES = """\
- Import what you use: numpy, pandas as pd, scipy, sklearn, and standard modules such as re. No \
files, network or subprocesses. Limits: {seconds:.0f} s and {memory_mb} MB a call.
- pandas 3: text has dtype "str", chained inplace calls change nothing, and putting floats into an \
integer column raises."""


@dataclass(frozen=True)
class Brief:
    operator: str
    parent: int
    prefix: str
    """The same from one step to the next, so that a model's provider can cache it."""
    history: str

    @property
    def text(self) -> str:
        return f"{self.prefix}\n\n{self.history}"


def write_prefix(study: "Study", name: str, parent: Trial, progress: Progress) -> str:
    operator, inputs = study.records.operators()[name], study.inputs(name, parent)
    task, form = _task(study, operator, inputs), _form(study, operator)
    scores = _scores(study, operator, progress) if study.problem.target else ""
    room = max(PREFIX_TOKENS - count_tokens(task + form + scores), LEAST_COLUMN_TOKENS)
    data = _data(study, operator, inputs, int(room * CHARACTERS_PER_TOKEN))
    return "\n\n".join(filter(None, [task, form, data, scores]))


def _with_interval(gain: Gain) -> str:
    return f"{signed(gain.value)} ({signed(gain.low)} to {signed(gain.high)})"


def _form(study: "Study", operator: Operator) -> str:
    example = (
        f"import pandas as pd\n{operator.example}"
        if "pd." in operator.example
        else operator.example
    )
    text = f"# Program\nPlain Python, shaped like this and with these parameter names:\n```python\n{example}\n```\n"
    if not operator.defines:
        return f"{text}Write literals only."
    text += COLUMN_RULES if {"transform", "prepare"} & set(operator.defines) else ""
    text += CODE_RULES.format(**vars(study.runner.open_sandbox().limits))
    return text + (
        f"\n- `from sem_tools.blocks import ...` offers {operator.blocks}." * bool(operator.blocks)
    )


def _task(study: "Study", operator: Operator, inputs: Inputs) -> str:
    problem, lines = study.problem, ["# Task", cut_to(operator.task(inputs), 700)]
    if operator.instruction:
        lines.append(f"The user asks: {cut_to(operator.instruction, 500)}")
    if problem.description:
        lines.append(f"Context: {cut_to(problem.description, 300)}")
    if problem.target:
        labels = {
            "binary": "y is 1 for the positive class and 0 otherwise",
            "multiclass": "y holds the class labels",
            "regression": "y holds numbers",
        }[study.data.goal.target.task]
        lines.append(f"Target: {quoted(problem.target, 200)} ({problem.task}; {labels}).")
        if study.plain_table:
            lines.append(f"Model: {study.data.goal.judge.description}.")
    if split := problem.time or problem.group:
        lines.append(f"Rows are split by {quoted(split)}: validation rows are later or new ones.")
    shifts = study.shifts() if problem.target else []
    if guarded := [shift.whom for shift in shifts if shift.column not in problem.never_new]:
        lines.append(f"The verdict is `worse` if features harm {cut_to(' or '.join(guarded), 80)}.")
    return "\n".join([*lines, *within(study.warnings(), 600)])


def _data(study: "Study", operator: Operator, inputs: Inputs, budget: int) -> str:
    problem, df, values = study.problem, inputs.df, not study.schema_only
    lines = ["# Data", DATA_NOTICE if values else f"{SCHEMA_ONLY_RULES} {DATA_NOTICE}"]
    if problem.target:
        labels = study.data.table.frame[[problem.target]].iloc[study.training_rows]
        positive = (
            f"; positive is {quoted(problem.positive)}" if problem.positive and values else ""
        )
        lines.append(f"Target {describe_columns(labels, 1500, None, values)[0]}{positive}")
    sides = visible_side_tables(study) if study.plain_table else inputs.tables
    lines.append(f"df ({len(study.training_rows):,} training rows; the others are sealed):")
    if isinstance(operator, Select):  # Every name matters here, and no value does.
        notes = problem.column_notes
        named = (quoted(c, 200) + (f" {notes[c][:60]}" if c in notes else "") for c in df)
        shown = within(named, budget + 1500)
        return "\n".join([*lines, *shown, f"({len(shown)} of {df.shape[1]} columns shown.)"])
    arguments = repr(operator.model_dump(exclude={"instruction"}))
    df = df[sorted(df, key=lambda column: repr(column) not in arguments)]
    for_sides = int(budget * SIDE_SHARE) * bool(sides)
    lines += describe_columns(df, budget - for_sides, problem.column_notes, values)
    for side, frame in sides.items():
        clock = study.data.clocks.get(side)
        when = f"; history {clock}, given to transform only" if clock else ""
        lines.append(f"tables[{quoted(side)}] ({len(frame):,} rows{when}):")
        lines += describe_columns(frame, for_sides // len(sides), problem.column_notes, values)
    if sides and "transform" in operator.defines:
        lines.append("fit and transform get side tables if they have a parameter named `tables`.")
    return "\n".join(lines)


def _scores(study: "Study", operator: Operator, progress: Progress) -> str:
    metric, baseline = study.data.goal.metric, study.trials()[0].value
    lines = [
        "# Scores",
        f"Baseline {metric.name}: {plain(metric.shown(baseline))} over {len(study.evaluator.folds)} "
        "folds. A positive gain is always better.",
    ]
    gains = [control := control_gain(study)]
    if control:
        lines.append(
            f"Additive control (all columns replaced by one ridge score): {_with_interval(control)}."
        )
    if isinstance(operator, GenFeatures) and study.plain_table:
        found = builtin_proposal(study, GenFeatures(), progress)
        gains.append(found.gain if found else None)
        if found:
            features, dropped = found.program.literal("FEATURES"), found.program.literal("DROP")
            told = [quoted(f"{name}: {reason}", 200) for name, reason in features.items()]
            lines.append(
                f"To beat: the built-in author gains {_with_interval(found.gain)} with "
                + "; ".join(within(told, 700))
                + (f", and by dropping {len(dropped)} columns." if dropped else ".")
                + ' To build on that, call this operator with author "builtin" and no instruction.'
            )
        else:
            lines.append("The built-in author found no arithmetic, cross or score that helps.")
    if margins := [gain.high - gain.value for gain in gains if gain]:
        # The sealed rows are a third as many, and the first verdict asks for more confidence.
        lines.append(f"The verdict can detect gains from about {2 * min(margins):.2g}.")
    return "\n".join(lines)

"""What a planner knows of a table, as plain data. No cell's value is in it but the classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict

from sem_tools.programs import Summary

if TYPE_CHECKING:
    from sem_tools import Study
    from sem_tools.trials import Trial

PROFILED_ROWS = 20_000
SHORTEST_SHARED_WORD = 3
FILLER = {"the", "and", "for", "with", "from", "per", "that", "was", "has", "are", "not"}


class Column(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    kind: Literal["number", "date", "category", "text", "events", "event_number", "event_key"]
    levels: int
    note: str = ""
    source: str = "table"
    """`table`, the step that made the column, or the linked table that has it."""
    strength: float = 0.0
    """The share of the target's variance that the column explains alone."""
    summary: Summary | None = None
    """For a linked table or a column of one: any summary of it, which says how to reach it."""

    @property
    def names(self) -> list[str]:
        """A linked column is also known by its own name, and by its table's."""
        if not self.summary:
            return [self.name]
        table, own = self.summary.path.table, field_of(self.summary)
        return [self.name, table, *([own, f"{table}.{own}"] if own else [])]

    @property
    def words(self) -> list[str]:
        return words_of(f"{self.name} {self.note}")


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True)

    target: str
    task: Literal["binary", "multiclass", "regression"]
    rows: int
    columns: list[Column]
    context: str = ""
    classes: list[str | int] = []
    """In a multiclass task, what label-derived features are about. Never put in a prompt."""
    taken: list[str] = []
    """Names that a new feature must avoid."""
    window: float = 1.0
    """What a template over history counts in, unless its item says otherwise: days, or clock units."""

    @property
    def linked(self) -> dict[str, Summary]:
        return {column.name: column.summary for column in self.columns if column.summary}

    def without(self, names: Iterable[str]) -> "Profile":
        gone = set(names)
        return self.model_copy(update={"columns": [c for c in self.columns if c.name not in gone]})

    def buckets(self, preferred: Collection[str] = ()) -> dict[tuple[str, str, str], list[str]]:
        """Column names by type, source and meaning: a word that they share, if there is one."""
        counts = Counter(word for column in self.columns for word in set(column.words))
        found: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        for column in self.columns:
            shared = [
                word
                for word in column.words
                if word in preferred
                or (counts[word] > 1 and len(word) >= SHORTEST_SHARED_WORD and word not in FILLER)
            ]
            meaning = min(shared, key=lambda word: word not in preferred, default="")
            found[column.kind, column.source, meaning].append(column.name)
        return dict(found)


def field_of(summary: Summary) -> str:
    """The name of the column that is summarised, in whichever table has it; "" for rows alone."""
    return str(getattr(summary.column, "column", summary.column or ""))


def words_of(text: str) -> list[str]:
    """Lower-case singular words, whether the text is in snake_case, camelCase or prose."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Za-z])(?=[A-Z][a-z]{2})", " ", text)
    return [re.sub(r"(?<=..[^s])s$", "", w) for w in re.findall(r"[^\W\d_]+|\d+", spaced.lower())]


def profile_of(study: "Study", parent: "Trial | None" = None) -> Profile:
    """The columns that features may use after `parent`'s programs, from training rows alone."""
    import numpy as np

    from sem_graphs.eureka.indicators import explained_share, target_columns
    from sem_graphs.eureka.linked import linked_columns, usual_window
    from sem_tools.features import SCORED_CLASSES, class_labels
    from sem_tools.tables import kind_of

    problem, evaluator, task = study.problem, study.evaluator, study.data.goal.target.task
    steps = [
        step for step in (parent.steps if parent else ()) if step.operator.returns == "columns"
    ]
    sources: dict[str, str] = {}
    for count, step in enumerate(steps, start=1):
        made = evaluator.transformer.after(steps[:count], 0).reasons
        sources = {name: sources.get(name, step.name) for name in made}
    last = len(evaluator.folds) - 1  # With a time split, the last fold spans every period.
    part, fold = evaluator.transformer.after(steps, last), evaluator.folds[last]
    every = slice(None, None, -(-(len(fold.train) + len(fold.valid)) // PROFILED_ROWS))
    df, goals = part.rows()[every], target_columns(study, np.r_[fold.train, fold.valid][every])
    unusable = {*study.data.setup.hidden, *study.leaky_columns()}
    columns = [
        Column(
            name=name,
            kind=kind_of(values),
            levels=values.nunique(),
            note=problem.column_notes.get(name, ""),
            source="table" if name in study.data.X else sources[name],
            strength=explained_share(values, goals),
        )
        for name, values in df.items()
        if name not in unusable
    ]
    linked = linked_columns(study)
    return Profile(
        target=str(problem.target),
        task=task,
        rows=len(df),
        columns=[column for column in [*columns, *linked] if column.levels > 1],
        context=problem.description,
        classes=[label for label in class_labels(evaluator) if label is not None][:SCORED_CLASSES],
        taken=list(dict.fromkeys([*study.data.table.frame, *df])),
        window=usual_window(study) if linked else 1.0,
    )

"""The features in a study's trials, and the steps that make any set of them."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import pandas as pd

from sem_tools.caching import Memo
from sem_tools.errors import ProgramError
from sem_tools.evaluation.folds import FoldData
from sem_tools.operators import AggFeatures, Step
from sem_tools.programs.program import Program
from sem_tools.programs.runtime import with_columns
from sem_tools.programs.slicing import keeping
from sem_tools.trials.state import StudyState
from sem_tools.trials.trial import BUILT_IN, Trial


@dataclass(eq=False)
class Source:
    """A whole program that offers features, in the first trial that had it."""

    trial: Trial
    steps: list[Step]
    """Those that run before it, then its own."""
    names: list[str] = field(default_factory=list)
    columns: Memo[tuple[pd.DataFrame, pd.DataFrame]] = field(default_factory=lambda: Memo(10))

    @property
    def step(self) -> Step:
        return self.steps[-1]

    @property
    def is_built_in(self) -> bool:
        return self.trial.author == BUILT_IN

    @property
    def reads_tables(self) -> bool:
        return isinstance(self.step.operator, AggFeatures)

    def program(self, kept: Iterable[str], prune: bool = True) -> Program:
        return keeping(self.step.program, self.names, set(kept), prune)


@dataclass(frozen=True)
class Member:
    source: Source
    name: str

    @property
    def key(self) -> str:
        """Unlike its name, no other member has it."""
        return f"{self.name} {self.source.step.source_digest}"

    @cached_property
    def texts(self) -> str:
        """The texts and attributes in its own code, among which are the columns that it reads."""
        nodes = ast.walk(self.source.program([self.name]).tree())
        return "\n".join(
            str(getattr(n, "attr", getattr(n, "value", ""))) for n in nodes if _is_text(n)
        )

    def reads(self, column: str) -> bool:
        lines = self.texts.split("\n")
        return column in lines or (
            "SQL = " in self.source.step.program.source and column in self.texts
        )


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute | ast.Constant)


class Members:
    def __init__(self, study: StudyState) -> None:
        self._study = study
        self._sources: dict[str, Source] = {}
        self._members: dict[str, list[Member]] = {}

    def all(self) -> list[Member]:
        """Of the trials that ran and are not rejected, oldest first."""
        found: dict[str, list[Member]] = {}
        for trial in sorted(self._study.accepted(), key=lambda trial: trial.id):
            for place, step in enumerate(trial.steps):
                if step.operator.offers_features and step.source_digest == step.program.digest:
                    found[step.source_digest] = self._of(trial, place)
        return [member for members in found.values() for member in members]

    def in_step(self, step: Step) -> list[Member]:
        """Those that a step of some trial makes."""
        members = self._members.get(step.source_digest, [])
        if members and step.source_digest != step.program.digest:
            names = self._study.evaluator.transformer.proxy(step.program).declared()
            return [member for member in members if member.name in names]
        return members

    def columns(self, source: Source, fold: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Its features for a fold's training and validation rows."""

        def compute() -> tuple[pd.DataFrame, pd.DataFrame]:
            part = self._study.evaluator.transformer.after(source.steps, fold)
            names = [name for name in source.names if name in part.train]
            return part.train[names], part.valid[names]

        return source.columns.get(fold, compute)

    def with_needs(self, ranked: Sequence[Member]) -> list[Member]:
        """These and what they are computed from. Of two with one name, the first stays."""
        named: dict[str, Member] = {}
        for member in ranked:
            group = {each.name: each for each in self._needs(member)}
            if all(named.get(name, each) == each for name, each in group.items()):
                named |= group
        return list(named.values())

    def steps_for(self, members: Sequence[Member], prune: bool = True) -> list[Step]:
        steps = []
        for source in self._sources.values():
            if kept := [member.name for member in members if member.source is source]:
                step = source.step
                name = f"{step.name[:50]}_of_{source.trial.id}"
                changes = {
                    "program": source.program(kept, prune),
                    "pooled_from": step.source_digest,
                }
                steps.append(step.model_copy(update={"name": name, **changes}))
        return steps

    def spare_reruns(
        self, before: Sequence[Step], steps: Sequence[Step], members: Sequence[Member]
    ) -> None:
        """If the members' steps give their known values on one fold, take those for the others."""
        folds, every = self._study.evaluator.transformer, [*before, *steps]
        made = folds.after(every, 0)

        def known(fold: int) -> FoldData:
            base, sides = folds.after(before, fold), [self.columns(m.source, fold) for m in members]
            train, valid = (
                with_columns(
                    rows,
                    pd.concat([s[at][m.name] for m, s in zip(members, sides, strict=True)], axis=1),
                )[list(made.train)]
                for at, rows in enumerate((base.train, base.valid))
            )
            return replace(made, train=train, valid=valid)

        if (first := known(0)).train.equals(made.train) and first.valid.equals(made.valid):
            for fold in range(1, len(folds.folds)):
                folds.kept(every, fold, partial(known, fold))

    def _needs(self, member: Member) -> list[Member]:
        earlier = (other for step in member.source.steps[:-1] for other in self.in_step(step))
        needed = (other for other in earlier if member.reads(other.name))
        return [*(each for other in needed for each in self._needs(other)), member]

    def _of(self, trial: Trial, place: int) -> list[Member]:
        digest = trial.steps[place].source_digest
        if digest not in self._members:
            source = Source(trial, trial.steps[: place + 1])
            try:
                source.names = self._study.evaluator.transformer.proxy(
                    source.step.program
                ).declared()
            except ProgramError:
                return []
            self._sources[digest] = source
            self._members[digest] = [Member(source, name) for name in source.names]
        return self._members[digest]

"""The two halves of the loop: `ask` gives a brief, and `tell` takes programs."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from sem_tools.errors import InputError, ProgramError
from sem_tools.evaluation.pruning import CAREFUL, Pruner
from sem_tools.operators import Operator, Step
from sem_tools.programs.program import Program
from sem_tools.programs.recipes import is_template
from sem_tools.progress import Progress
from sem_tools.tables.columns import listed
from sem_tools.tokens import count_tokens
from sem_tools.trials.brief import Brief, write_prefix
from sem_tools.trials.history import BRIEF_TOKENS, write_history
from sem_tools.trials.state import StudyState
from sem_tools.trials.trial import BASELINE, BUILT_IN, Trial
from sem_tools.trials.trying import failed, try_drafts

STEP_NAME = re.compile(r"\w{1,60}", re.ASCII)


@dataclass(frozen=True)
class Submission:
    """A program for `tell` with an operator, a parent and a search of its own."""

    program: Program
    operator: str | Operator | None = None
    parent: int | None = None
    step: str | None = None
    origin: str | None = None


class AskTell(StudyState):
    def add(self, operator: Operator) -> str:
        """Give the study a job.

        Parameters
        ----------
        operator : Operator
            If the study has this job already, such as filling the same column, its arguments are
            updated, and the next program replaces the earlier step.

        Returns
        -------
        str
            The job's name, which `ask` and `tell` take, and which its step has.
        """
        best = self.parent(None, operator)
        for name, earlier in self.records.operators().items():
            with suppress(InputError):
                if earlier.tool == operator.tool:
                    bound = operator.bound(self.inputs(self.steps_before(best, name, earlier)))
                    if bound.is_same_job(earlier):
                        return self.records.put_operator(bound, name)
        return self.records.put_operator(operator.bound(self.inputs(best.steps)))

    def job(self, name: str | None) -> tuple[str, Operator]:
        """A job's name and operator; None stands for the one that was added last."""
        jobs = self.records.operators()
        if name is None and (name := self.records.recall("latest operator")) not in jobs:
            name = next(reversed(jobs), None)
        if name is None:
            raise InputError("This study has no operator yet; call one, such as sem_gen_features.")
        if name not in jobs:
            raise InputError(f"This study has no operator {name!r}; it has {listed(jobs)}.")
        return name, jobs[name]

    def ask(
        self,
        operator: str | Operator | None = None,
        parent: int | None = None,
        progress: Progress | None = None,
        inspirations: Sequence[int] = (),
        remember: bool = True,
        with_text: bool = True,
        step: str | None = None,
        tokens: int = BRIEF_TOKENS,
    ) -> Brief:
        """Write the brief for a job's next program. From then on, its rows can judge nothing.

        Parameters
        ----------
        operator, parent, step
            As for `tell`.
        inspirations : sequence of int
            Trials whose code the brief shows too.
        remember : bool
            Whether the brief tells of earlier trials.
        with_text : bool
            Off for an author that reads the rows and no text, as the built-in one does.
        tokens : int
            About how long it may be. More room shows more of the earlier programs.
        """
        with self.working(progress) as progress:
            base, name, job = self._placed(operator, step, parent)
            brief = Brief(self, job, name, base.id, progress=progress)
            if not with_text:
                return brief
            self.open_training_rows()
            prefix, history = (
                write_prefix(self, job, brief.inputs),
                "# So far\nStart afresh.",
            )
            if remember:
                others = [self.trial(id) for id in inspirations]
                history = write_history(brief, base, others, tokens - count_tokens(prefix))
            return replace(brief, prefix=prefix, history=history)

    def tell(
        self,
        programs: Sequence[Program | str | Submission],
        operator: str | Operator | None = None,
        parent: int | None = None,
        author: str = "agent",
        progress: Progress | None = None,
        *,
        step: str | None = None,
        origin: str | None = None,
        pruner: Pruner | None = CAREFUL,
        incumbent: int | None = None,
    ) -> list[Trial]:
        """Check, score and record candidates. One that was scored before gets its earlier trial.

        Parameters
        ----------
        programs : sequence of str
            Each becomes a trial: the parent's steps, with this program added or put in place.
            The constants that it declares in `TUNE` are tuned first.
        operator : str or Operator, optional
            A job's name, or an operator; by default that of `step`, or the job added last.
        parent : int, optional
            The trial to build on; by default the best.
        step : str, optional
            The step to replace, or a new name to add one; by default the job's name.
        pruner : Pruner or None
            When to give up on a program that is behind. With None, each runs on every fold.
        incumbent : int, optional
            The trial that the pruner compares with; by default the best.

        Returns
        -------
        list of Trial
            One for each program. A program that fails gives a trial with an `error`. Where only some
            of its features fail, the others are scored, and `failed_features` has the errors.
        """
        with self.working(progress) as progress:
            submissions = [
                p
                if isinstance(p, Submission)
                else Submission(
                    Program(source=p) if isinstance(p, str) else p, operator, parent, step, origin
                )
                for p in programs
            ]
            if author != BUILT_IN or not all(is_template(s.program) for s in submissions):
                self.open_training_rows()
            groups = [self._drafts(submission, author) for submission in submissions]
            return self._finished(groups, progress, pruner, incumbent)

    def rescore(self, trial: int, progress: Progress | None = None) -> Trial:
        """Score a pruned trial on every fold, as a new trial. Any other is returned as it is."""
        return self.remove([], trial, progress)

    def remove(
        self, steps: str | Iterable[str], trial: int | None = None, progress: Progress | None = None
    ) -> Trial:
        """Take steps out of a trial, by default the best, and score the rest on every fold.

        The trials that hold a removed step are rejected, and a required job is no longer owed.
        """
        names = {steps} if isinstance(steps, str) else set(steps)
        with self.working(progress) as progress:
            base = self.candidate() if trial is None else self.trial(trial)
            if unknown := sorted(names - set(base.programs)):
                raise InputError(
                    f"Trial {base.id} has no step {listed(unknown)}; it has {listed(base.programs) or 'none'}."
                )
            kept = [step for step in base.steps if step.name not in names]
            draft = Trial(parent=base.id, steps=kept, author=base.author, origin=base.origin)
            (rest,) = self._finished([[draft]], progress, None, BASELINE)
            if rest.error:
                raise InputError(f"Trial {base.id} fails without {listed(names)}: {rest.error}")
            for gone in (step for step in base.steps if step.name in names):
                is_job = self.is_required(gone.operator)
                self.reject(
                    trial.id
                    for trial in self.trials()
                    for step in trial.steps
                    if (step.operator, step.source_digest) == (gone.operator, gone.source_digest)
                    or (is_job and step.name == gone.name)
                )
                if is_job:
                    self.records.remove_operator(gone.name)
            return rest

    def reject(self, trials: Iterable[int]) -> None:
        """Keep trials from being chosen by default, until they are told again or accepted."""
        self.records.set_rejected(set(trials) - {BASELINE}, True)

    def accept(self, trials: Iterable[int]) -> None:
        """Undo `reject`."""
        self.records.set_rejected(trials, False)

    def _finished(
        self,
        groups: Sequence[Sequence[Trial]],
        progress: Progress,
        pruner: Pruner | None,
        incumbent: int | None,
    ) -> list[Trial]:
        origins = {group[0].origin for group in groups} - {None}
        known = {
            trial.key: trial
            for trial in self.trials()
            if trial.status != "failed" or trial.origin in origins
            if trial.status != "pruned" or pruner
        }
        fresh = {g[0].key: g for g in groups if not any(draft.key in known for draft in g)}
        progress.say(f"Checking and scoring {len(fresh)} program(s)")
        runnable = [group for group in fresh.values() if group[0].error is None]
        step = runnable[0][0].own_step if runnable else None
        rival = self.parent(incumbent, step.operator if step else None)
        tried = iter(try_drafts(self, runnable, progress, pruner, rival))
        for key, group in fresh.items():
            known[key] = self.records.add_trial(group[0] if group[0].error else next(tried))
        trials = [next(known[d.key] for d in group if d.key in known) for group in groups]
        self.accept(trial.id for trial in trials)
        return trials

    def _drafts(self, submission: Submission, author: str) -> list[Trial]:
        """A draft for each runnable program that a submission stands for, or one that failed."""
        parent, name, operator = self._placed(
            submission.operator, submission.step, submission.parent
        )
        new = Step(name=name, operator=operator, program=submission.program)
        before = self.steps_before(parent, new.name, new.operator)
        after = [step for step in parent.steps if step not in before and step.name != new.name]

        def draft(program: Program) -> Trial:
            return Trial(
                parent=parent.id,
                steps=[*before, new.model_copy(update={"program": program}), *after],
                step=new.name,
                author=author,
                origin=submission.origin,
                measures=parent.measures,
            )

        if is_template(new.program):
            if any(isinstance(item.get("label"), str) for item in new.program.recipe or []):
                self.disclosure.refuse("A built-in program that names a class")
            return [draft(new.program)]
        try:
            return list(map(draft, self.variants(new, before)))
        except ProgramError as error:
            return [failed(self, draft(new.program), error)]

    def _placed(
        self, operator: str | Operator | None, name: str | None, parent_id: int | None
    ) -> tuple[Trial, str, Operator]:
        """The trial that a program builds on, with its step's name and operator."""
        parent = self.parent(parent_id)
        if name is not None and not STEP_NAME.fullmatch(name):
            raise InputError("Name a step with up to 60 letters, digits and underscores.")
        if isinstance(operator, Operator) and name:
            operator = operator.bound(self.inputs(self.steps_before(parent, name, operator)))
        elif operator is None and name in parent.programs:
            operator = next(step.operator for step in parent.steps if step.name == name)
        else:
            job, operator = self.job(
                self.add(operator) if isinstance(operator, Operator) else operator
            )
            name = name or job
        if not any(step.pooled_from and step.name == name for step in parent.steps):
            parent = self.parent(parent_id, operator)
        return parent, str(name), operator

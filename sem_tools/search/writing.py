"""Takes briefs through an author and the repair loop, and tells the study what comes of them."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace

from sem_tools.authors.base import Author, Programs, reads_text
from sem_tools.authors.repair import Draft, caught, repair_loop
from sem_tools.errors import BrokenReply
from sem_tools.evaluation.pruning import Pruner
from sem_tools.programs.program import Program
from sem_tools.progress import Progress
from sem_tools.trials.ask_tell import AskTell, Submission
from sem_tools.trials.brief import Brief
from sem_tools.trials.trial import Trial

MAX_ATTEMPTS = 5


@dataclass
class Assignment:
    brief: Brief
    origin: str | None = None
    first: "Future[list[Program] | BrokenReply] | None" = None
    """The first attempt, if it is under way already."""
    trials: list[Trial] = field(default_factory=list)
    """Those of the latest attempt."""

    @property
    def reached(self) -> int:
        """Its best trial, or its parent if none ran."""
        ran = [trial for trial in self.trials if not trial.error]
        return max(ran, key=lambda trial: trial.value).id if ran else self.brief.parent


Drafts = Sequence[Draft[Assignment, list[Program]]]


@dataclass(frozen=True)
class Writer:
    study: AskTell
    author: Author
    pool: Executor
    progress: Progress
    pruner: Pruner

    def start(self, brief: Brief, origin: str | None = None) -> Assignment:
        """Have the author begin, while other work goes on."""
        return Assignment(brief, origin, self._ask(replace(brief, occasion=(brief.occasion, 0))))

    def finish(
        self, assignments: Sequence[Assignment], give_up: Callable[[], bool] = lambda: False
    ) -> str:
        """Race their programs, and send back those that fail. Returns the last problem, if any."""
        drafts: Drafts = [Draft(assignment) for assignment in assignments]
        attempts = MAX_ATTEMPTS if reads_text(self.author) else 1
        repair_loop(drafts, self._write, self._tell, attempts, give_up)
        return next((problem for d in reversed(drafts) if (problem := d.broken or d.error)), "")

    def _ask(self, brief: Brief) -> "Future[list[Program] | BrokenReply]":
        return self.pool.submit(caught, lambda: _as_list(self.author.write(brief)))

    def _write(self, drafts: Drafts, attempt: int) -> list[list[Program] | BrokenReply]:
        if attempt:
            self.progress.say(f"Asking {self.author.name} again (attempt {attempt + 1})")
        replies = [
            draft.task.first
            if draft.task.first and not attempt
            else self._ask(_again(draft, attempt))
            for draft in drafts
        ]
        return [reply.result() for reply in replies]

    def _tell(self, drafts: Drafts) -> list[str | None]:
        submissions = [
            Submission(program, d.task.brief.operator, d.task.brief.parent, origin=d.task.origin)
            for d in drafts
            for program in d.reply or ()
        ]
        study, name = self.study, self.author.name
        trials = iter(
            study.tell(submissions, author=name, progress=self.progress, pruner=self.pruner)
        )
        for draft in drafts:
            draft.task.trials = [next(trials) for _ in draft.reply or ()]
        return [
            d.task.trials[0].error if all(t.error for t in d.task.trials) else None for d in drafts
        ]


def _as_list(written: Programs) -> list[Program]:
    programs = [written] if isinstance(written, str | Program) else written
    if not programs:
        raise BrokenReply("The author gave no program.")
    return [Program(source=p) if isinstance(p, str) else p for p in programs]


def _again(draft: Draft[Assignment, list[Program]], attempt: int) -> Brief:
    brief, note = draft.task.brief, draft.task.brief.note or "Write the program."
    if draft.error and draft.reply:
        source = draft.reply[0].source
        note = f"This program failed:\n```python\n{source}\n```\nThe error, as data:\n{draft.error}\nMend it."
    if draft.broken:
        note += f"\nThat was asked before. {draft.broken} Answer with one short program."
    return replace(brief, note=note, occasion=(brief.occasion, attempt))

"""The factory node (Algorithm 1): code for each planned feature, repairs, and what to keep."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field, create_model

from sem_graphs.eureka import prompts
from sem_graphs.eureka.asking import AGENT, ask, name_of
from sem_graphs.eureka.candidates import Bench
from sem_graphs.eureka.history import Attempt
from sem_graphs.eureka.node import Node
from sem_graphs.eureka.planner import current_trial, usable_profile
from sem_graphs.eureka.state import NO_MODEL, EurekaRun, as_json
from sem_tools import BrokenReply
from sem_tools.authors import Draft, caught, repair_loop
from sem_tools.progress import Progress
from sem_tools.trials import BUILT_IN

if TYPE_CHECKING:
    from sem_tools import Study

MAX_REPAIRS = 2

Drafts = Sequence[Draft[Attempt, Attempt]]


class Coded(BaseModel, extra="forbid"):
    """One feature: why it should help, its rule in words, and its program."""

    why: str = Field("", max_length=1000)
    rule: str = Field("", max_length=1000)
    code: str = Field(min_length=1, description="The whole program, as plain Python")


class Factory(Node):
    """Builds and scores `plan`, and adds to `history` and `trial`. Scores alone decide what stays."""

    def step(self, run: EurekaRun, study: "Study", progress: Progress) -> dict[str, Any]:
        coder = name_of(self.model) if self.model else ""
        author = coder or (BUILT_IN if run.planned_by == NO_MODEL else run.planned_by)
        with study.working(progress):
            parent = current_trial(study, run, progress)
            bench = Bench(study, run, parent, usable_profile(study, parent, run), author, progress)
        attempts = [bench.admitted(place) for place in range(len(run.plan))]
        rules = [a for a in attempts if a.item.rule and a.error is None] if self.model else []
        drafts: Drafts = [Draft(attempt) for attempt in attempts if attempt.error is None]

        def write(some: Drafts, repair: int) -> list[Attempt | BrokenReply]:
            open_ = [d.task for d in some if d.task in rules and (repair or not d.task.item.code)]
            replies = dict(zip(map(id, open_), self._write(open_, bench, repair), strict=True))
            return [replies.get(id(draft.task), draft.task) for draft in some]

        def score(some: Drafts) -> list[str | None]:
            bench.score([draft.task for draft in some])
            # No model mends a template.
            return [d.task.error if d.task in rules else None for d in some]

        repair_loop(drafts, write, score, 1 + MAX_REPAIRS)
        earlier, history = run.kept, [*run.history, *attempts]
        trial = bench.keep(attempts)
        if run.rounds_done + 1 >= run.rounds:
            trial = bench.keep_together(history, trial)
        kept = ", ".join(a.label for a in history if a.kept and a not in earlier)
        progress.say(f"Round {run.rounds_done + 1}: kept {kept or 'nothing'}")
        return {
            "trial": trial.id,
            "coded_by": coder if rules else "",
            "history": as_json(history),
        }

    def _write(
        self, attempts: list[Attempt], bench: Bench, repair: int
    ) -> list[Attempt | BrokenReply]:
        """Give each attempt new code."""
        if not attempts:
            return []
        bench.progress.say(f"{'Repairing' if repair else 'Coding'} {len(attempts)} feature(s)")
        written: list[Attempt | BrokenReply] = []
        for attempt, reply in zip(attempts, self._replies(attempts, bench, repair), strict=True):
            written.append(reply if isinstance(reply, BrokenReply) else attempt)
            if isinstance(reply, BrokenReply):
                attempt.error = attempt.error or str(reply)
                continue
            changes = {"code": reply.code}
            if not attempt.item.why:  # The plan left the idea to the factory.
                changes |= {"why": reply.why, "rule": reply.rule or str(attempt.item.rule)}
            attempt.item, attempt.error = attempt.item.model_copy(update=changes), None
        return written

    def _replies(
        self, attempts: list[Attempt], bench: Bench, repair: int
    ) -> list[Coded | BrokenReply]:
        study, run, own = bench.study, bench.run, self.model == AGENT
        room = 1 if own else prompts.CHAT_ROOM
        context = prompts.context(
            study, bench.parent, run.pack, bench.profile, room, bench.progress
        )

        def asked(some: list[Attempt], shape: Any) -> Any:
            question = prompts.code_question(
                [a.item for a in some], [a.error if a.item.code else None for a in some], own
            )
            question += prompts.tried(run, room)
            occasion = (run.rounds_done, repair)
            return ask(self.model, study.records, "factory", context, question, shape, occasion)

        if own:
            exactly = Field(min_length=len(attempts), max_length=len(attempts))
            return asked(attempts, create_model("Programs", items=(list[Coded], exactly))).items
        with ThreadPoolExecutor(len(attempts)) as pool:
            return list(pool.map(lambda one: caught(lambda: asked([one], Coded)), attempts))

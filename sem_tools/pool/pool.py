"""Keeps the best subset of all features as a trial, with the built-in author's search behind it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from sem_tools.authors.builtin import builtin_steps
from sem_tools.background import Background
from sem_tools.digests import digest
from sem_tools.errors import ProgramError
from sem_tools.evaluation.shifts import Shift
from sem_tools.operators import Step
from sem_tools.operators.step import column_steps
from sem_tools.pool.choosing import TIE_ALPHA, Chooser
from sem_tools.pool.members import Member, Members
from sem_tools.progress import Progress
from sem_tools.trials.ask_tell import AskTell
from sem_tools.trials.trial import BASELINE, BUILT_IN, POOL, Trial
from sem_tools.trials.trying import try_drafts

MOST_FEATURES, MOST_OFFERED = 40, 24
HARM_ALPHA = 0.05


class Pool:
    """Its methods are for one who holds the study's lock. What it finds is stored."""

    def __init__(self, study: AskTell) -> None:
        self._study, self._members, self._background = study, Members(study), Background()

    def start(self, progress: Progress) -> None:
        """Begin the built-in author's next search, if one is due, and return at once."""
        if search := self._due_search(progress):
            self._background.start(search[0], partial(self._search, *search))

    def finish(self, progress: Progress) -> None:
        """Wait for the built-in author's searches, or do them."""
        for _ in range(2):  # The plain search, and that on the other authors' columns.
            if search := self._due_search(progress):
                progress.say("Finishing the built-in author's search")
                self._background.wait(search[0], progress)
                self._search(*search, progress)

    def collect(self) -> bool:
        """Record what the built-in author has found so far. True if its plain search has ended."""
        records = self._study.records
        known = {trial.key for trial in records.trials()}
        for found in filter(None, records.recall_all("built-in search ")):
            if (trial := Trial(**found)).key not in known:
                records.add_trial(trial)
        return records.recall(self._search_name([])) is not None

    def built_in_gain(self) -> float | None:
        """That of its plain search, once it has ended."""
        found = self._study.records.recall(self._search_name([]))
        return None if found is None else Trial(**found).gain(self._study.trial(BASELINE))

    def gains(self, trial: Trial, progress: Progress) -> dict[str, float]:
        """What each feature of a trial's own step adds, alone, to the steps before it."""
        self._members.all()
        members = self._members.in_step(trial.own_step) if trial.own_step else []
        return self._measured(members, progress)["gains"] if members else {}

    def update(self, progress: Progress) -> Trial:
        """Choose again, and return the best trial that harms no new entity and no later row.

        The built-in author's own score is flattered, so it loses a tie.
        """
        self.collect()
        self._choose(self._members.all(), progress)
        if shifts := self.harmed(self._study.best(), progress):
            safe = [
                member
                for member in self._members.all()
                if member.source.is_built_in or not any(member.reads(s.column) for s in shifts)
            ]
            self._choose(safe, progress)
        safe_trials = (trial for trial in self._study.ranked() if not self.harmed(trial, progress))
        leader = next(safe_trials)
        if (
            leader.author == BUILT_IN
            and (chosen := self._best_chosen())
            and chosen.score
            and leader.score
        ):
            is_tie = leader.score.gain_over(chosen.score, TIE_ALPHA).low <= 0
            if (
                is_tie
                and chosen.value > self._study.trial(BASELINE).value
                and not self.harmed(chosen, progress)
            ):
                return chosen
        return leader

    def _best_chosen(self) -> Trial | None:
        """The best trial that the pool has put together."""
        return next((trial for trial in self._study.accepted() if trial.author == POOL), None)

    def harmed(self, trial: Trial, progress: Progress) -> list[Shift]:
        """The kinds of rows for which the verdict would most likely be `worse`."""
        study, search = self._study, self._study.search(progress)
        if trial.author == BUILT_IN or not (search and _feature_steps(trial.steps)):
            return []

        def find() -> list[dict[str, str]]:
            return [shift.model_dump() for shift in search.harmed(trial.steps, HARM_ALPHA)]

        name = f"harmed {trial.id} {digest(study.problem.never_new)}"
        return [Shift(**shift) for shift in study.records.fact(name, find)]

    def _choose(self, members: Sequence[Member], progress: Progress) -> None:
        study, (before, after) = self._study, self._other_steps()

        def choose() -> int | None:
            progress.say(f"Choosing among the pool's {len(members)} features")
            best = study.best()
            best = (self._best_chosen() or best) if best.author == BUILT_IN else best
            held = [each for step in best.steps for each in self._members.in_step(step)]
            chooser = Chooser(study, self._members, before, members, progress)
            chosen = self._members.with_needs(chooser.best(held, self._most()))
            if not chosen or set(chosen) == set(held):
                return None
            # An unproven export falls back on its trial's parent.
            parent = next((t.id for t in study.accepted() if t.author == BUILT_IN), BASELINE)
            for prune in (True, False):
                own = self._members.steps_for(chosen, prune)
                with suppress(ProgramError, KeyError):  # Scoring it meets the same fault.
                    self._members.spare_reruns(before, own, chosen)
                steps = [*before, *own, *after]
                draft = Trial(parent=parent, steps=steps, author=POOL, measures=best.measures)
                if not (trial := self._tried(draft, progress)).error:
                    return study.records.add_trial(trial).id
            return None

        if members:
            asked = [member.key for member in members], [s.key for s in (*before, *after)]
            study.records.fact(f"pool {digest(asked, self._most())}", choose)

    def _most(self) -> int:
        """The jobs' own limits together, up to what a reader can take in."""
        jobs = [job for job in self._study.records.operators().values() if job.offers_features]
        limits = [getattr(job, "k", MOST_FEATURES) for job in jobs] or [MOST_FEATURES]
        return min(sum(limits), MOST_FEATURES)

    def _other_steps(self) -> tuple[list[Step], list[Step]]:
        """The best trial's steps that offer no features: those to run before them, and after."""
        study = self._study
        steps = [step for step in study.parent(None).steps if not step.operator.offers_features]
        earlier = [
            {step.name for step in trial.steps[: trial.steps.index(features[-1])]}
            for trial in (study.accepted() if steps else ())
            if (features := _feature_steps(trial.steps))
        ]
        places = (n for n, step in enumerate(steps, 1) if any(step.name in e for e in earlier))
        count = max(places, default=0) if earlier else len(column_steps(steps))
        return steps[:count], steps[count:]

    def _measured(self, members: Sequence[Member], progress: Progress) -> dict:
        """Of one program's members, the gains and those that are worth building on."""
        source = members[0].source

        def measure() -> dict[str, object]:
            progress.say(f"Scoring each of trial {source.trial.id}'s {len(members)} features")
            chooser = Chooser(self._study, self._members, source.steps[:-1], members, progress)
            gains = {m: gain for m, gain in chooser.gains().items() if gain > float("-inf")}
            ranked = sorted(gains, key=lambda member: -gains[member])
            return {
                "gains": {member.name: gains[member] for member in ranked},
                "keys": [member.name for member in ranked if chooser.is_key(member)],
            }

        return self._study.records.fact(f"features of {source.step.source_digest}", measure)

    def _offered(self, progress: Progress) -> list[Member]:
        """The other authors' keys, dates and best features, from their latest programs.

        Numbers from other tables are left out: the built-in author has summarised those already.
        """
        theirs = [member for member in self._members.all() if not member.source.is_built_in]
        standing: dict[Member, tuple[bool, float]] = {}
        for source in list(dict.fromkeys(member.source for member in theirs))[-6:]:
            members = [member for member in theirs if member.source is source]
            found = self._measured(members, progress)
            for member in members:
                is_key, gain = member.name in found["keys"], found["gains"].get(member.name, 0)
                standing |= (
                    {member: (is_key, gain)}
                    if is_key or (gain > 0 and not source.reads_tables)
                    else {}
                )
        ranked = sorted(standing, key=lambda member: standing[member], reverse=True)
        keys, others = ([m for m in ranked if standing[m][0] == side] for side in (True, False))
        return [*keys[: MOST_OFFERED * 2 // 3], *others][:MOST_OFFERED]

    def _due_search(self, progress: Progress) -> tuple[str, list[Step], list[str]] | None:
        """Its name, the steps that it comes after, and their columns that it must not build on."""
        if not self.collect():
            return self._search_name([]), self._other_steps()[0], []
        if not (offered := self._offered(progress)):
            return None
        if self._study.records.recall(name := self._search_name(offered)) is not None:
            return None
        plain = self._study.records.recall(self._search_name([]))
        own = [m for s in (Trial(**plain).steps if plain else ()) for m in self._members.in_step(s)]
        steps = self._members.steps_for(self._members.with_needs([*offered, *own]))
        return name, [*self._other_steps()[0], *steps], [member.name for member in own]

    def _search_name(self, offered: Sequence[Member]) -> str:
        before = [step.key for step in self._other_steps()[0]]
        about = sorted(m.key for m in offered), before, list(self._study.data.tables)
        return f"built-in search {digest(about, self._most(), self._study.problem.never_new)}"

    def _search(self, name: str, before: list[Step], avoid: list[str], progress: Progress) -> None:
        """It takes no lock, and records no trial."""

        def search() -> dict[str, object]:
            self._study.trials()
            found = builtin_steps(self._study, before, progress, avoid=avoid, most=self._most())
            steps = [s.model_copy(update={"pooled_from": s.program.digest}) for s in found]
            draft = Trial(parent=BASELINE, steps=[*before, *steps], author=BUILT_IN)
            trial = self._tried(draft, progress) if found else None
            return trial.model_dump(mode="json") if trial and not trial.error else {}

        self._study.records.fact(name, search)

    def _tried(self, draft: Trial, progress: Progress) -> Trial:
        return try_drafts(self._study, [[draft]], progress, None, self._study.trial(BASELINE))[0]


def _feature_steps(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.operator.offers_features]

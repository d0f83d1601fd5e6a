"""The planner node: from the context, the profiles, the history and a pack to a typed plan."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sem_graphs.eureka import prompts
from sem_graphs.eureka.asking import AGENT, ask, name_of
from sem_graphs.eureka.compact import compact_prompt, suffixes_for, window
from sem_graphs.eureka.history import Steering
from sem_graphs.eureka.lineage import chosen_parent, without
from sem_graphs.eureka.node import Node
from sem_graphs.eureka.packs import Constraints
from sem_graphs.eureka.plans import Plan, PlanItem
from sem_graphs.eureka.profiles import Profile, profile_of
from sem_graphs.eureka.screening import screened_plan
from sem_graphs.eureka.state import NO_MODEL, EurekaRun, as_json
from sem_tools import BrokenReply
from sem_tools.authors import consult
from sem_tools.progress import Progress
from sem_tools.workspace import Workspace

if TYPE_CHECKING:
    from sem_tools import Study
    from sem_tools.trials import Trial

TRAINED_MARK = "sem_tools_planner.json"
WINDOWS_PER_ITEM = 3
NO_MODEL_NOTE = "No model planned: the features are the pack's templates, screened on the errors."


class Planner(Node):
    """Sets `plan`. With no model it screens the pack's templates.

    `has_coder` says that the factory has a model, so that rules need no code. `compact` asks for
    one item at a time in few tokens; it is the default for a planner that `sem-tools train` wrote.
    """

    def __init__(
        self,
        model: Any = None,
        studies: "Study | Workspace | None" = None,
        *,
        has_coder: bool = False,
        compact: bool | None = None,
    ) -> None:
        super().__init__(model, studies)
        trained = self.model and (Path(name_of(self.model)).expanduser() / TRAINED_MARK).is_file()
        self.has_coder, self.compact = has_coder, bool(trained) if compact is None else compact

    def step(self, run: EurekaRun, study: "Study", progress: Progress) -> dict[str, Any]:
        progress.say(f"Round {run.rounds_done + 1} of {run.rounds}: planning")
        with study.working(progress):
            parent = current_trial(study, run, progress)
            profile = usable_profile(study, parent, run)
        screened: dict[str, list[int]] = {}
        if self.model is None:
            ideas = _open_items(run, profile) if self.has_coder else []
            with study.working(progress):
                seats = run.candidates - len(ideas)
                items, screened = screened_plan(study, parent, run, profile, seats)
            items += ideas
        elif self.compact:
            items = self._one_by_one(run, study, profile, progress)
        else:
            room = 1 if self.model == AGENT else prompts.CHAT_ROOM
            context = prompts.context(study, parent, run.pack, profile, room, progress)
            with_code = self.model == AGENT or not self.has_coder
            question = prompts.plan_question(run, profile, room, with_code)
            items = ask(self.model, study.records, "planner", context, question, Plan).items
        return {
            "trial": parent.id,
            "plan": as_json(items[: run.candidates]),
            "screened": screened,
            "planned_by": name_of(self.model) if self.model else NO_MODEL,
            "notes": run.noting(*self._notes(run, study, parent, len(items))),
        }

    def _notes(
        self, run: EurekaRun, study: "Study", parent: "Trial", planned: int
    ) -> Iterator[str]:
        if self.model is None:
            yield NO_MODEL_NOTE
        if parent.id and not run.history:
            yield f"The search builds on trial {parent.id}."
        for entry in run.pack.constraints.forbidden_columns:
            rule = Constraints(forbidden_columns=[entry])
            if "*" not in entry and not any(map(rule.forbids, study.data.table.frame)):
                yield f"The pack forbids {entry!r}, but the table has no such column."
        if planned > run.candidates:
            yield f"A plan was cut to {run.candidates} items."
        if not planned and self.model is None and not run.history:
            yield "No template of the pack fits these columns, or none explains any error."
        elif not planned:
            yield f"Round {run.rounds_done + 1} had nothing new to try."

    def _one_by_one(
        self, run: EurekaRun, study: "Study", profile: Profile, progress: Progress
    ) -> list[PlanItem]:
        """Each question shows another draw of columns, in which rewarded ones come first."""
        study.open_training_rows()
        weights = Steering(run.history, run.rewards, run.pack, profile).columns
        tried, asks = (
            {attempt.item.key for attempt in run.history},
            WINDOWS_PER_ITEM * run.candidates,
        )
        replies: dict[str, PlanItem] = {}
        for seed in range(run.rounds_done * asks, (run.rounds_done + 1) * asks):
            if len(replies.keys() - tried) == run.candidates:
                break
            progress.check()
            shown = window(profile, run.pack, seed, weights)
            prompt, suffixes = compact_prompt(shown, run.pack), suffixes_for(shown, run.pack)
            with suppress(BrokenReply):
                item = consult(
                    self.model,
                    study.records,
                    *prompt,
                    PlanItem,
                    seed,
                    show_schema=False,
                    suffixes=suffixes,
                )
                replies[item.key] = item
        if not replies:
            raise BrokenReply(f"The planner gave no usable reply in {asks} attempts.")
        return [item for key, item in replies.items() if key not in tried]


def current_trial(study: "Study", run: EurekaRun, progress: Progress) -> "Trial":
    if run.trial is not None:
        return study.trial(run.trial)
    return without(study, chosen_parent(study, run.parent), run.retire, progress)


def usable_profile(study: "Study", parent: "Trial", run: EurekaRun) -> Profile:
    """Kept features can be built on, unless that would get round the pack's `max_columns`."""
    profile = profile_of(study, parent)
    if not run.pack.constraints.max_columns:
        return profile
    return profile.without(name for attempt in run.kept for name in attempt.features)


def _open_items(run: EurekaRun, profile: Profile) -> list[PlanItem]:
    """Half of the seats are left to the factory's model, each with a bucket of columns in turn."""
    buckets, seats = prompts.bucket_lines(profile, run.pack), (run.candidates + 1) // 2
    if not (buckets and run.pack.constraints.allow_rules):
        return []
    first = run.rounds_done * seats
    return [
        PlanItem(
            rule=f"Idea {n + 1}: one of your own, starting from the {buckets[n % len(buckets)]}"
        )
        for n in range(first, first + seats)
    ]

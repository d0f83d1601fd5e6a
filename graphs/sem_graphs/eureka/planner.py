"""The planner node: from the context, the profiles, the history and a pack to a typed plan."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sem_graphs.eureka import prompts
from sem_graphs.eureka.asking import AGENT, ask, name_of
from sem_graphs.eureka.builtin import with_builtin
from sem_graphs.eureka.candidates import Bench
from sem_graphs.eureka.compact import PROMPT_FORMAT, compact_prompt, suffixes_for, window
from sem_graphs.eureka.lineage import chosen_parent, without
from sem_graphs.eureka.node import Node
from sem_graphs.eureka.packs import Constraints
from sem_graphs.eureka.plans import Plan, PlanItem
from sem_graphs.eureka.profiles import Profile, profile_of
from sem_graphs.eureka.screening import screened_plan
from sem_graphs.eureka.state import NO_MODEL, EurekaRun, as_json
from sem_graphs.eureka.steering import Steering, recalled
from sem_tools import BrokenReply
from sem_tools.authors import consult
from sem_tools.progress import Progress
from sem_tools.trials import BUILT_IN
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
        mark = Path(name_of(self.model)).expanduser() / TRAINED_MARK if self.model else None
        record = json.loads(mark.read_bytes()) if mark and mark.is_file() else None
        self.has_coder, self.compact = has_coder, record is not None if compact is None else compact
        self.prompt_format = PROMPT_FORMAT if record is None else record.get("format_version", 1)

    def step(self, run: EurekaRun, study: "Study", progress: Progress) -> dict[str, Any]:
        progress.say(f"Round {run.rounds_done + 1} of {run.rounds}: planning")
        with study.working(progress):
            parent = current_trial(study, run, progress)
            profile = usable_profile(study, parent, run)
        if run.pack.use_rewards and not run.history:
            run.recalled = recalled(study, run.pack, profile)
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
        if run.history and not items:  # The search ends here, and not in the factory.
            bench = Bench(study, run, parent, profile, run.coded_by or run.planned_by, progress)
            parent = bench.keep_together(run.history, parent)
        return {
            "trial": parent.id,
            "history": as_json(run.history),
            "plan": as_json(items[: run.candidates]),
            "screened": screened,
            "recalled": as_json(run.recalled),
            "planned_by": name_of(self.model) if self.model else NO_MODEL,
            "notes": run.noting(*self._notes(run, study, parent, len(items))),
        }

    def _notes(
        self, run: EurekaRun, study: "Study", parent: "Trial", planned: int
    ) -> Iterator[str]:
        if self.model is None:
            yield NO_MODEL_NOTE
        if parent.id and not run.history:
            whose = ", with the built-in author's features" if parent.author == BUILT_IN else ""
            yield f"The search builds on trial {parent.id}{whose}."
        if run.recalled and not run.history:
            yield f"{len(run.recalled)} rewards of earlier searches steer the plans."
        if run.feedback and (self.model is None or self.compact):
            yield "This planner reads no feedback; it only left out what was sent back."
        tables = {**study.data.tables, "": study.data.table.frame}
        for entry in run.pack.constraints.forbidden_columns:
            rule = Constraints(forbidden_columns=[entry])
            names = (n for t, df in tables.items() for c in df for n in (t, c, f"{t}.{c}"))
            if "*" not in entry and not any(map(rule.forbids, names)):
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
        weights, tried = Steering(run, profile).columns, {item.key for item in run.spent}
        asks, plans = WINDOWS_PER_ITEM * run.candidates, run.rounds_done + len(run.refused)
        replies: dict[str, PlanItem] = {}
        for seed in range(plans * asks, (plans + 1) * asks):
            if len(replies.keys() - tried) == run.candidates:
                break
            progress.check()
            shown = window(profile, run.pack, seed, weights, self.prompt_format)
            prompt = compact_prompt(shown, run.pack, self.prompt_format)
            with suppress(BrokenReply):
                item = consult(
                    self.model,
                    study.records,
                    *prompt,
                    PlanItem,
                    seed,
                    show_schema=False,
                    suffixes=suffixes_for(shown, run.pack),
                )
                replies[item.key] = item
        if not replies:
            raise BrokenReply(f"The planner gave no usable reply in {asks} attempts.")
        return [item for key, item in replies.items() if key not in tried]


def current_trial(study: "Study", run: EurekaRun, progress: Progress) -> "Trial":
    if run.trial is not None:
        return study.trial(run.trial)
    parent = without(study, chosen_parent(study, run.parent), run.retire, progress)
    is_wanted = run.parent is None if run.builtin is None else run.builtin
    return with_builtin(study, parent, run, progress) if is_wanted else parent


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
    first = (run.rounds_done + len(run.refused)) * seats
    return [
        PlanItem(
            rule=f"Idea {n + 1}: one of your own, starting from the {buckets[n % len(buckets)]}"
        )
        for n in range(first, first + seats)
    ]

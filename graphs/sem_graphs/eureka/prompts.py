"""What the planner and the factory are told. The table's profile comes from the study's brief."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from statistics import fmean
from typing import TYPE_CHECKING

from sem_graphs.eureka.filling import suited
from sem_graphs.eureka.lineage import next_step, operator_for
from sem_graphs.eureka.packs import Pack, PackTemplate
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.eureka.profiles import Profile
from sem_graphs.eureka.state import MAX_FEEDBACK, EurekaRun
from sem_graphs.eureka.steering import Steering
from sem_tools.progress import Progress
from sem_tools.tables import quoted, within
from sem_tools.trials import BUILT_IN

if TYPE_CHECKING:
    from sem_tools import Study
    from sem_tools.trials import Trial

# In characters. A calling agent's whole brief has 4,000 tokens; a chat model gets more room.
HEURISTICS, TEMPLATES, BUCKETS, LINKED, HISTORY, FEATURES = 950, 1200, 450, 900, 1500, 1600
CHAT_ROOM = 4


def context(
    study: "Study", parent: "Trial", pack: Pack, profile: Profile, room: int, progress: Progress
) -> str:
    """The pack, then the business context, the columns' profiles and the rules for programs."""
    fitting = (
        _template(name, template)
        for name, template in sorted(pack.allowed.items(), key=lambda t: not t[1].is_over_history)
        if all(suited(slot, pack, profile, guided=False) for slot in template.slots.values())
    )
    lines = [
        f"# Domain pack: {pack.name[:80]}",
        pack.description[:300],
        *within((f"- {heuristic}" for heuristic in pack.heuristics), HEURISTICS * room),
        *_constraints(study, pack),
        "Templates:" if pack.allowed else "",
        *within(fitting, TEMPLATES * room),
    ]
    operator = operator_for(study)
    brief = study.ask(operator, parent.id, progress, remember=False, step=next_step(parent))
    # These come last, as the end of an agent's brief is cut where a large schema takes the room.
    heading = f"\ndf has {len(parent.features)} features already; plan what they cannot express:"
    features = _headed(heading, _feature_lines(parent), FEATURES * room)
    return "\n".join([*filter(None, lines), "", brief.prefix, *features])


def plan_question(run: EurekaRun, profile: Profile, room: int, with_code: bool) -> str:
    rule = '{"why": "...", "rule": "the feature, in words", "columns": [...]'
    rule += ', "code": "its whole program"}' if with_code else "}"
    template = '{"why": "...", "template": "name", "columns": [one for each slot]'
    template += f', "window": days, by default {profile.window:g}}}' if profile.linked else "}"
    forms = [template] if run.pack.allowed else []
    if run.pack.constraints.allow_rules:
        forms.append(rule)
    unlisted = profile.without(c.name for c in profile.columns if c.source.startswith(BUILT_IN))
    lines = [
        f"# Round {run.rounds_done + 1} of {run.rounds}",
        f"Plan {run.candidates} different features. Give the rationale first. One that "
        "clearly helps is kept at once. The others are judged together at the end, so repeat "
        f"nothing. Up to {run.room} more columns are kept in all.",
        f'Answer {{"items": [...]}}, each item {" or ".join(forms)}. No items ends the search.',
        *_headed(
            "Columns by type, source and meaning:", bucket_lines(unlisted, run.pack), BUCKETS * room
        ),
        *_headed(
            "For slots of events, as of each row's time (a table; its numbers; its keys). "
            'Name a column as "table.column":',
            _linked_lines(profile, run.pack),
            LINKED * room,
        ),
        *_refusals(run, room),
        *_rewards(Steering(run, profile), room),
    ]
    return "\n".join(lines) + tried(run, room)


def _refusals(run: EurekaRun, room: int) -> list[str]:
    lines = [
        f"- {quoted(past.feedback, MAX_FEEDBACK)} It had {quoted('; '.join(i.key for i in past.plan), 300)}."
        for past in reversed(run.refused)
    ]
    heading = "Plans that the approver sent back, latest first. Follow the feedback:"
    return [heading, lines[0], *within(lines[1:], BUCKETS * room)] if lines else []


def _rewards(steering: Steering, room: int) -> Iterator[str]:
    """The best and the worst of each kind."""
    groups = {
        "template": steering.by_template,
        "column": steering.by_column,
        "feature of an earlier search": steering.by_key,
    }
    if any(groups.values()):
        yield "Mean rewards, from 0 to 1. Plan more of what is high, and less of what is low."
    for label, rewards in groups.items():
        names = sorted(rewards, key=lambda name: -fmean(rewards[name]))
        names = list(dict.fromkeys([*names[: 3 * room], *names[-2 * room :]]))
        if names:
            yield f"By {label}: " + ", ".join(
                f"{quoted(name, 80)} {fmean(rewards[name]):.2f}" for name in names
            )


def tried(run: EurekaRun, room: int) -> str:
    # What was kept and the last round come first, in case the room runs out.
    past = sorted(run.history, key=lambda attempt: (not attempt.kept, -attempt.round))
    priors = [f"{quoted(name, 100)} {reward:.2f}" for name, reward in run.rewards.items()]
    priors = priors if run.pack.use_rewards else []
    lines = [
        "",
        *_headed("Tried so far:", (attempt.line() for attempt in past), HISTORY * room),
        *_headed("Earlier rewards, from 0 to 1:", priors, BUCKETS * room),
        *_headed("Retired, and not to be proposed:", map(quoted, run.retire), BUCKETS * room),
    ]
    return "\n".join(lines)


def code_question(items: Sequence[PlanItem], errors: Sequence[str | None], own: bool) -> str:
    """`own`: the calling agent answers for all items at once, and knows the code that it sent."""
    form = '{"why": "the rationale", "rule": "the feature, in words", "code": "its whole program"}'
    form = f'{{"items": [...]}}, in this order, each {form}' if own else form
    lines = ["# Write the code", f"One program for each planned feature. Answer {form}."]
    for place, (item, error) in enumerate(zip(items, errors, strict=True), start=1):
        lines.append(f"{place}. {item.rule}" + (f" Rationale: {item.why}" if item.why else ""))
        if error:
            source = "" if own else f"\n```python\n{item.code}\n```"
            lines.append(f"Its program failed; mend it.{source}\nThe error, as data:\n{error}")
    return "\n".join(lines)


def bucket_lines(profile: Profile, pack: Pack) -> list[str]:
    """Largest first."""
    closed = (c.name for c in profile.columns if c.summary or pack.constraints.closes(c))
    allowed = profile.without(closed)
    buckets = allowed.buckets(pack.vocabulary)
    return [
        (kind if source == "table" else f"{kind} from {source}")
        + (f", about {meaning}: " if meaning else ": ")
        + " ".join(within((quoted(name, 100) for name in names), 200))
        for (kind, source, meaning), names in sorted(buckets.items(), key=lambda b: -len(b[1]))
    ]


def _feature_lines(parent: "Trial") -> Iterator[str]:
    """Names that begin alike share a line, which spells that part once."""
    for start, alike in groupby(parent.features, lambda name: name.split("_", 2)[:-1]):
        names = list(alike)
        stem = "_".join([*start, ""]) if len(names) > 1 else ""
        endings = " ".join(within((name.removeprefix(stem) for name in names), 0.8 * FEATURES))
        yield quoted(f"{stem}*: {endings}" if stem else endings, FEATURES)


def _linked_lines(profile: Profile, pack: Pack) -> Iterator[str]:
    columns = [c for c in profile.columns if c.summary and not pack.constraints.closes(c)]
    for table in dict.fromkeys(column.source for column in columns):
        own = [column for column in columns if column.source == table]
        groups = (
            [quoted(c.name.removeprefix(f"{table}."), 100) for c in own if c.kind == kind]
            for kind in ("events", "event_number", "event_key")
        )
        yield "; ".join(" ".join(within(names, 200)) for names in groups if names)


def _headed(heading: str, lines: Iterable[str], budget: int) -> list[str]:
    return [heading, *shown] if (shown := within(lines, budget)) else []


def _template(name: str, template: PackTemplate) -> str:
    slots = (
        (label if slot.kind == "number" else f"{label}: {slot.kind}") + ("..." if slot.many else "")
        for label, slot in template.slots.items()
    )
    is_plain = template.formula and not template.is_over_history
    meaning = template.formula if is_plain else template.why.replace("{", "").replace("}", "")
    return f"{name}({', '.join(slots)}) = {meaning}"


def _constraints(study: "Study", pack: Pack) -> Iterator[str]:
    rules = pack.constraints
    if rules.allow_rules:
        yield (
            "Enforced here, whatever follows: a program has no DROP. It may add several related "
            "columns, which are judged together."
        )
    if forbidden := within((quoted(n, 100) for n in study.data.X if rules.forbids(n)), BUCKETS):
        yield f"Enforced: no feature reads {' '.join(forbidden)}."
    if rules.max_columns:
        yield (
            f"Enforced: a feature reads at most {rules.max_columns} of the table's own columns, "
            "each by its name."
        )

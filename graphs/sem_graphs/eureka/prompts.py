"""What the planner and the factory are told. The table's profile comes from the study's brief."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from sem_graphs.eureka.filling import suited
from sem_graphs.eureka.lineage import next_step
from sem_graphs.eureka.packs import Pack, PackTemplate
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.eureka.profiles import Profile
from sem_graphs.eureka.state import EurekaRun
from sem_tools.operators import GenFeatures
from sem_tools.progress import Progress
from sem_tools.tables import quoted, within

if TYPE_CHECKING:
    from sem_tools import Study
    from sem_tools.trials import Trial

# In characters. A calling agent's whole brief has 4,000 tokens; a chat model gets more room.
HEURISTICS, TEMPLATES, BUCKETS, HISTORY = 750, 950, 450, 1500
CHAT_ROOM = 4


def context(
    study: "Study", parent: "Trial", pack: Pack, profile: Profile, room: int, progress: Progress
) -> str:
    """The pack, then the business context, the columns' profiles and the rules for programs."""
    fitting = (
        _template(name, template)
        for name, template in pack.allowed.items()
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
    brief = study.ask(GenFeatures(), parent.id, progress, remember=False, step=next_step(parent))
    return "\n".join(filter(None, lines)) + f"\n\n{brief.prefix}"


def plan_question(run: EurekaRun, profile: Profile, room: int, with_code: bool) -> str:
    rule = '{"why": "...", "rule": "the feature, in words", "columns": [...]'
    rule += ', "code": "its whole program"}' if with_code else "}"
    template = '{"why": "...", "template": "name", "columns": [one for each slot]}'
    forms = [template] if run.pack.allowed else []
    if run.pack.constraints.allow_rules:
        forms.append(rule)
    lines = [
        f"# Round {run.rounds_done + 1} of {run.rounds}",
        f"Plan {run.candidates} different features. Give the rationale first. Each is scored "
        "alone, and kept only if it clearly helps. Build on high rewards; repeat nothing.",
        f'Answer {{"items": [...]}}, each item {" or ".join(forms)}. No items ends the search.',
        *_headed(
            "Columns by type, source and meaning:", bucket_lines(profile, run.pack), BUCKETS * room
        ),
    ]
    return "\n".join(lines) + tried(run, room)


def tried(run: EurekaRun, room: int) -> str:
    # What was kept and the last round come first, in case the room runs out.
    past = sorted(run.history, key=lambda attempt: (not attempt.kept, -attempt.round))
    priors = [f"{quoted(name, 100)} {reward:.2f}" for name, reward in run.rewards.items()]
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
    allowed = profile.without(c.name for c in profile.columns if pack.constraints.forbids(c.name))
    buckets = allowed.buckets(pack.vocabulary)
    return [
        (kind if source == "table" else f"{kind} from {source}")
        + (f", about {meaning}: " if meaning else ": ")
        + " ".join(within((quoted(name, 100) for name in names), 200))
        for (kind, source, meaning), names in sorted(buckets.items(), key=lambda b: -len(b[1]))
    ]


def _headed(heading: str, lines: Iterable[str], budget: int) -> list[str]:
    return [heading, *shown] if (shown := within(lines, budget)) else []


def _template(name: str, template: PackTemplate) -> str:
    slots = (
        (label if slot.kind == "number" else f"{label}: {slot.kind}") + ("..." if slot.many else "")
        for label, slot in template.slots.items()
    )
    meaning = template.formula or template.why.replace("{", "").replace("}", "")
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

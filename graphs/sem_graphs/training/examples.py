"""Turns plans into examples for fine-tuning: the planner's own prompt, and the plan as its reply."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from sem_graphs.eureka.compact import WINDOW
from sem_graphs.eureka.compiling import checked
from sem_graphs.eureka.packs import FEW_LEVELS
from sem_graphs.eureka.plans import PlanItem
from sem_graphs.eureka.profiles import Column, Profile
from sem_graphs.training.environments import Chat, RewardEnvironment
from sem_tools.errors import InputError, ProgramError

ALWAYS = 1e12  # A weight that puts a column in the window.
WORD_BREAK = re.compile(r"[\s_.-]+|(?<=[a-z])(?=[A-Z])")
SEPARATORS = ("_", "_", " ", "-", "")
CASES = (str.lower, str.lower, str.capitalize, str.upper)


@dataclass(frozen=True)
class SFTExample:
    environment: RewardEnvironment
    item: PlanItem

    def sample(self, chance: random.Random, respell: float = 0.0) -> tuple[Chat, str]:
        """The item's columns among a fresh draw of others, so that their place gives no hint."""
        weights = dict.fromkeys(self.item.columns, ALWAYS)
        shown = self.environment.window(chance.getrandbits(32), weights)
        columns, item = chance.sample(shown.columns, len(shown.columns)), self.item
        if respell and chance.random() < respell:
            columns, item = _respelled(columns, item, chance)
        prompt = self.environment.prompt(shown.model_copy(update={"columns": columns}))
        return prompt, item.terse()


def own_examples(environment: RewardEnvironment, items: Sequence[PlanItem]) -> list[SFTExample]:
    """Every item, or an error: a plan that the graph would refuse must not be taught."""
    examples = []
    for item in items:
        try:
            examples.append(_example(environment, item, environment.profile))
        except ProgramError as error:
            target = environment.profile.target
            raise InputError(f"The plan {item.key} for {target!r} is unusable. {error}") from error
    return examples


def best_examples(
    environment: RewardEnvironment, items: Sequence[PlanItem], most: int
) -> list[SFTExample]:
    """The first `most` items that the prompt alone shows to be allowed.

    It shows no feature made in an earlier round, nor which numbers could pass for categories.
    """
    columns = [
        column.model_copy(update={"levels": FEW_LEVELS + 1}) if column.kind == "number" else column
        for column in environment.profile.columns
    ]
    as_shown = environment.profile.model_copy(update={"columns": columns})
    examples: dict[str, SFTExample] = {}
    for item in items:
        try:
            examples.setdefault(item.key, _example(environment, item, as_shown))
        except ProgramError:
            continue
    return list(examples.values())[:most]


def samples_of(
    examples: Sequence[SFTExample], windows: int, seed: int, respell: float = 0.0
) -> list[tuple[Chat, str]]:
    chance = random.Random(seed)
    return [example.sample(chance, respell) for example in examples for _ in range(windows)]


def _example(environment: RewardEnvironment, item: PlanItem, profile: Profile) -> SFTExample:
    item = checked(item, environment.pack, profile)
    if len(item.columns) > WINDOW:
        raise ProgramError(f"A local planner is shown {WINDOW} columns at a time; name no more.")
    # Code is the factory's job.
    return SFTExample(environment, item.model_copy(update={"code": None}))


def _respelled(
    columns: list[Column], item: PlanItem, chance: random.Random
) -> tuple[list[Column], PlanItem]:
    """The same words in another style, so that a name must be copied and cannot be recalled."""
    separator, case = chance.choice(SEPARATORS), chance.choice(CASES)
    new = {c.name: separator.join(map(case, WORD_BREAK.split(c.name))) for c in columns}
    if len({name for name in new.values() if name.strip()}) < len(new):
        return columns, item
    names = "|".join(map(re.escape, sorted(new, key=len, reverse=True)))

    def reworded(text: str | None) -> str | None:
        return text and re.sub(rf"(?<!\w)(?:{names})(?!\w)", lambda found: new[found[0]], text)

    changes = {"why": reworded(item.why), "rule": reworded(item.rule)}
    return (
        [column.model_copy(update={"name": new[column.name]}) for column in columns],
        item.model_copy(update={**changes, "columns": [new[name] for name in item.columns]}),
    )

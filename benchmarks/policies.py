"""Compares the search policies, and the two ways to evolve, at an equal number of programs.

    python benchmarks/policies.py [--seeds 6] [--steps 24]

The author is simulated, so that many searches can be run and none remembers another: it keeps the
features of the program that its brief says to improve, may borrow one from an inspiration, and
adds three random products. Four of the 28 products of the table's columns matter. To compare
`evolve`, the study has two such jobs.
"""

import argparse
import json
import re
import tempfile
from itertools import combinations, count
from typing import Any

import numpy as np
import pandas as pd
from langchain_core.language_models import SimpleChatModel
from pydantic import Field
from verdicts import small_model, study_of

import sem_tools
from sem_tools.operators import GenFeatures
from sem_tools.search.policies import POLICIES

PRODUCTS = [f"x{a}_x{b}" for a, b in combinations(range(8), 2)]
MOST_FEATURES = 10


class SimulatedAuthor(SimpleChatModel):
    seed: int
    calls: Any = Field(default_factory=count)

    @property
    def _llm_type(self):
        return "simulated"

    def _call(self, messages, *arguments, **options):
        brief = messages[-1].text
        random = np.random.default_rng([self.seed, next(self.calls)])
        kept, seen = (
            re.findall(
                r"x\d_x\d", " ".join(re.findall(rf"{label}.*?```python(.*?)```", brief, re.S))
            )
            for label in ("Improve on this", "For inspiration")
        )
        kept = random.permutation(sorted(set(kept)))[: MOST_FEATURES - 4]
        added = [*random.permutation(seen)[:1], *random.choice(PRODUCTS, 3)]
        features = dict.fromkeys(sorted(map(str, [*kept, *added])), "A product.")
        if "Second job" in messages[0].text:
            features = {f"{name}_again": reason for name, reason in features.items()}
        source = (
            f"FEATURES = {features}\ndef transform(df):\n"
            "    return {name: df[name[:2]] * df[name[3:5]] for name in FEATURES}"
        )
        return json.dumps({"source": source})


def planted(seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(1600, 8))).add_prefix("x")
    terms = [X[name[:2]] * X[name[3:]] for name in random.choice(PRODUCTS, 4, replace=False)]
    return X.assign(y=sum(terms) + random.normal(size=len(X)))


def removed(seed, steps, jobs=1, **settings):
    with tempfile.TemporaryDirectory() as home:
        study = study_of(planted(seed), small_model("numbers", 20), home)
        if jobs == 2:
            study.add(GenFeatures(instruction="Second job"))
        found = sem_tools.optimize(study, SimulatedAuthor(seed=seed), steps=steps, **settings)
        return found.judge().evidence.error_removed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", default=[*POLICIES, "one", "all"])
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--steps", type=int, default=24)
    options = parser.parse_args()
    for way in options.ways:
        settings = {"policy": way} if way in POLICIES else {"evolve": way, "jobs": 2}
        steps = options.steps // (2 if way == "all" else 1)
        shares = pd.Series(removed(seed, steps, **settings) for seed in range(options.seeds))
        print(f"{way}: {shares.mean():.1%} removed, standard error {shares.sem():.1%}", flush=True)

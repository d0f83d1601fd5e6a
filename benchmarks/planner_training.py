"""Trains SmolLM2-135M-Instruct as the planner, and scores its plans on tables kept out of training.

    python benchmarks/planner_training.py DATA WORK [--windows 3] [--batches 6] [--until search|sft|grpo]

DATA has a folder for each table, with a task.json that names its file and target. WORK keeps the
studies, planners and sampled plans, so the same command resumes.
"""

import argparse
import json
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from builtin_author import read_task
from scipy import stats
from sklearn import datasets

from sem_graphs.eureka import load_pack, run_eureka
from sem_graphs.eureka.compact import WINDOW, read_item, suffixes_for
from sem_graphs.eureka.filling import random_item
from sem_graphs.eureka.packs import Constraints
from sem_graphs.training import train_grpo, train_sft
from sem_graphs.training.environments import RewardEnvironment
from sem_graphs.training.rankers import rankers
from sem_graphs.training.settings import DEFAULT_RANKER
from sem_tools import Problem, Workspace
from sem_tools.authors.local import load_local
from sem_tools.authors.suffixes import SuffixLogitsProcessor

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STUDIES_PER_TABLE = {
    "house-prices": 20,
    "myocardial": 14,
    "bank": 14,
    "airlines": 6,
    "progression": 4,
}
HELD_OUT = "adult balance-scale blood breast-cancer credit-g diabetes heart wine"
BUNDLED = {
    "progression": (lambda **o: datasets.load_diabetes(scaled=False, **o), "Diabetes patients."),
    "breast-cancer": (datasets.load_breast_cancer, "Cell nuclei in images of a breast mass."),
    "wine": (datasets.load_wine, "Chemical analyses of wines from three cultivars."),
}
ROWS = 600
QUICK = {
    "folds": 3,
    "estimator_params": {"n_estimators": 40, "learning_rate": 0.1, "num_leaves": 8},
}
SIZES = {"best": 6, "batch": 4}
FIRST_SFT = {**SIZES, "windows": 3, "learning_rate": 1e-3, "reply_tokens": 128, "respell": 0}
SECOND_SFT = {**SIZES, "learning_rate": 5e-4, "reply_tokens": 96, "respell": 0.85}
TWO_COLUMNS = Constraints(
    allowed_templates=["ratio", "product", "difference", "sum", "gap", "cross"]
)
PACK = load_pack().model_copy(update={"constraints": TWO_COLUMNS})
GRPO = {"groups": 2, "learning_rate": 1e-4, "reply_tokens": 56}
GROUPS_PER_TABLE = 10
PROMPTS_AT_ONCE = 20
TEMPERATURE = 0.7  # That of a `local:` planner in the graph.


def table(data, name):
    if name in BUNDLED:
        load, description = BUNDLED[name]
        return load(as_frame=True).frame, "target", description
    frame, task = read_task(data, name)
    return frame.drop(columns=task.get("leaky", [])), task["target"], task["description"]


def study_of(workspace, frame, target, description, seed=0, **problem):
    frame = frame.sample(min(ROWS, len(frame)), random_state=seed).reset_index(drop=True)
    fields = {"target": target, "description": description, **QUICK, **problem}
    return workspace.define(Problem(table=workspace.load(frame).id, **fields))


def search(data, workspace):
    """Past studies: Eureka with no model, each time on another draw of a table's columns."""
    studies = []
    for name, count in STUDIES_PER_TABLE.items():
        frame, target, description = table(data, name)
        for seed in range(count):
            drawn = frame.drop(columns=target).sample(WINDOW, axis=1, random_state=seed)
            studies.append(
                study_of(workspace, drawn.join(frame[target]), target, description, seed)
            )
            run_eureka(studies[-1], rounds=1, candidates=12)
    return studies


def sampled(folder, environments, held):
    """For each table and group, a planner's reply. None stands for one that was cut off."""
    tokenizer, network = load_local(str(folder))
    network, end, texts = network.merge_and_unload(), tokenizer.eos_token_id, []
    chats = [e.prompt(e.window(n)) for e in environments.values() for n in range(GROUPS_PER_TABLE)]
    suffixes = [
        suffixes_for(e.window(n), PACK)
        for e in environments.values()
        for n in range(GROUPS_PER_TABLE)
    ]
    torch.manual_seed(0)
    for start in range(0, len(chats), PROMPTS_AT_ONCE):
        prompts = tokenizer.apply_chat_template(
            chats[start : start + PROMPTS_AT_ONCE],
            add_generation_prompt=True,
            padding=True,
            tokenizer_kwargs={"padding_side": "left"},
            return_tensors="pt",
        ).to(network.device)
        processor = SuffixLogitsProcessor(suffixes[start : start + PROMPTS_AT_ONCE], tokenizer)
        tokens = network.generate(
            **prompts,
            temperature=TEMPERATURE,
            pad_token_id=end,
            logits_processor=[processor] if held else [],
        )[:, prompts["input_ids"].shape[1] :].tolist()
        texts += [
            tokenizer.decode(t, skip_special_tokens=True) if end in t else None for t in tokens
        ]
    by_table = np.array(texts, dtype=object).reshape(len(environments), GROUPS_PER_TABLE)
    return dict(zip(environments, by_table.tolist(), strict=True))


def kept_replies(folder, environments, held):
    path = folder.with_suffix(".held.json" if held else ".replies.json")
    if not path.exists():
        path.write_text(json.dumps(sampled(folder, environments, held), indent=1))
    return json.loads(path.read_text())


def scored(environments, replies):
    """A row for each plan. Rewards are relative, so every policy's plans share each group."""
    ranker_for, rows = rankers(DEFAULT_RANKER), []
    for name, environment in environments.items():
        own = {column.name for column in environment.profile.columns}
        for group in range(GROUPS_PER_TABLE):
            pooled = [("random", random_item(PACK, environment.window(group), group).terse())]
            pooled += [(policy, found[name][group]) for policy, found in replies.items()]
            answers = [environment.mark(reply) for _, reply in pooled]
            rewards = environment.rewards(answers, ranker_for(environment.study), group)
            for (policy, reply), answer, reward in zip(pooled, answers, rewards, strict=True):
                ran = answer.indicators is not None
                rows.append(
                    {
                        "table": name,
                        "policy": policy,
                        "template": answer.item and answer.item.template,
                        "plan": answer.item and answer.item.key,
                        "valid": ran and set(read_item(reply).columns) <= own,
                        **reward.model_dump(),
                        "auc_points": 100 * answer.indicators.gain if ran else None,
                    }
                )
    return pd.DataFrame(rows)


def with_interval(by_table):
    """The mean over tables, and its 95% t interval: plans on one table are not independent."""
    margin = stats.t.ppf(0.975, by_table.count() - 1) * by_table.sem()
    mean = by_table.mean()
    return f"{mean:.3f} ({mean - margin:.3f} to {mean + margin:.3f})"


def report(plans):
    figures = ["valid", "total", "metric", "semantic", "auc_points"]
    means = plans.groupby(["policy", "table"])[figures].mean()
    lines = {policy: means.loc[policy] for policy in ("random", "sft", "grpo")}
    for one, other in [("sft", "random"), ("grpo", "random"), ("grpo", "sft")]:
        lines[f"{one} - {other}"] = means.loc[one] - means.loc[other]
    print(
        pd.DataFrame(
            {name: line.apply(with_interval) for name, line in lines.items()}
        ).T.to_string()
    )
    print(plans.groupby("policy")["valid"].agg(["sum", "count"]))
    print(means["valid"].unstack(0))
    print(pd.crosstab(plans["template"], plans["policy"]))
    print(
        "Different plans:",
        plans.groupby(["policy", "table"])["plan"].nunique().groupby("policy").sum().to_dict(),
    )


@contextmanager
def timed(stage):
    started = time.process_time()
    yield
    print(f"{stage}: {time.process_time() - started:.0f} CPU s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--until", choices=["search", "sft", "grpo"])
    parser.add_argument("--windows", type=int, default=3, help="of the second fine-tuning")
    parser.add_argument("--batches", type=int, default=6, help="of GRPO")
    options = parser.parse_args()
    work, workspace = options.work, Workspace(options.work / "home")
    shared = {"workspace": workspace, "progress": lambda line: print(line, flush=True)}
    with timed("search"):
        studies = search(options.data, workspace)
    if options.until == "search":
        return
    with timed("sft"):
        first = train_sft(work / "sft-general", model=MODEL, studies=studies, **shared, **FIRST_SFT)
        sft = train_sft(
            work / f"sft-{options.windows}",
            model=first,
            windows=options.windows,
            studies=studies,
            pack=PACK,
            **shared,
            **SECOND_SFT,
        )
    if options.until == "sft":
        return
    with timed("grpo"):
        grpo = train_grpo(
            work / f"grpo-{options.windows}-{options.batches}",
            model=sft,
            batches=options.batches,
            **shared,
            **GRPO,
        )
    if options.until == "grpo":
        return
    with timed("evaluation"):
        environments = {
            name: RewardEnvironment(
                study_of(workspace, *table(options.data, name), metric="auc"), PACK
            )
            for name in HELD_OUT.split()
        }
        for held in (False, True):
            print("Held to plans that fit, as in the graph" if held else "Sampled freely")
            replies = {p.run.stage: kept_replies(p.folder, environments, held) for p in (sft, grpo)}
            report(scored(environments, replies))


if __name__ == "__main__":
    main()

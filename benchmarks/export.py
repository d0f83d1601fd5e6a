"""An export's length and speed: one row, and a batch beside the same pandas written by hand.

    python benchmarks/export.py

Times are the process's CPU time: the median over 300 different rows, and the least of 5 for a batch.
"""

import importlib.util
import json
import statistics
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

import sem_tools
from sem_tools.export.module import render_files
from sem_tools.programs import Program, program_for
from sem_tools.programs import templates as t
from sem_tools.programs.expressions import formula

BUILT_IN = [
    formula("debt", "/", "income"),
    formula("rate", "*", "amount"),
    formula("amount", "-", "savings"),
    t.TargetMean(by=("city",)),
    t.TargetMean(by=("job", "plan")),
    t.Frequency(by=("job",)),
    t.GroupGap(column="income", by=("city",)),
    t.DatePart(column="applied", part="day_of_week"),
    t.DateGap(start="opened", end="applied"),
    t.TextCount(column="note", what="words"),
]
AGENT = {
    "debt_to_income": 'df["debt"] / df["income"]',
    "yearly_interest": 'df["rate"] * df["amount"]',
    "uncovered_amount": 'df["amount"] - df["savings"]',
    "log_income": 'np.log1p(df["income"])',
    "is_young": '(df["age"] < 25).astype(int)',
    "city_rate": 'df["city"].map(state["city_rate"])',
    "job_share": 'df["job"].map(state["job_share"])',
    "applied_weekday": 'df["applied"].dt.day_of_week',
    "account_days": '(df["applied"] - df["opened"]).dt.days',
    "mentions_late": 'df["note"].str.contains("late")',
}
LEARNED = {
    "city_rate": 'y.groupby(df["city"]).mean()',
    "job_share": 'df["job"].value_counts(normalize=True)',
}


def loans(rows, seed=0):
    rng = np.random.default_rng(seed)
    money = {n: rng.lognormal(9, 1, rows).round(2) for n in ("income", "debt", "amount", "savings")}
    opened = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    return pd.DataFrame(
        {
            **money,
            "rate": rng.uniform(0.01, 0.2, rows).round(3),
            "age": rng.integers(18, 80, rows),
            "city": rng.choice([f"City {n}" for n in range(200)], rows),
            "job": rng.choice([f"Job {n}" for n in range(30)], rows),
            "plan": rng.choice(["basic", "plus", "gold"], rows),
            "note": rng.choice([f"paid late {n} times this year" for n in range(500)], rows),
            "opened": opened,
            "applied": opened + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
        }
    )


def agent_program(names):
    def entries(values):
        return ", ".join(f'"{name}": {values[name]}' for name in names if name in values)

    reasons = {
        name: f'"Lenders read {name} as a sign of strain on the borrower."' for name in names
    }
    fit = f"def fit(df, y):\n    return {{{entries(LEARNED)}}}\n" if entries(LEARNED) else ""
    return Program(
        source=f"import numpy as np\nimport pandas as pd\nFEATURES = {{{entries(reasons)}}}\n{fit}"
        f"def transform(df, state):\n    return pd.DataFrame({{{entries(AGENT)}}})\n"
    )


def built_in_by_hand(train, y):
    city_rate, income = y.groupby(train["city"]).mean(), train.groupby("city")["income"].mean()
    pair_rate = y.groupby([train["job"], train["plan"]]).mean().rename("pair_rate")
    job_share = train["job"].value_counts(normalize=True)
    return lambda df: df.assign(
        a=df["debt"] / df["income"],
        b=df["rate"] * df["amount"],
        c=df["amount"] - df["savings"],
        d=df["city"].map(city_rate),
        e=df[["job", "plan"]].join(pair_rate, on=["job", "plan"])["pair_rate"],
        f=df["job"].map(job_share),
        g=df["income"] - df["city"].map(income),
        h=df["applied"].dt.day_of_week,
        i=(df["applied"] - df["opened"]).dt.days,
        j=df["note"].str.count(r"\S+"),
    )


def agent_by_hand(train, y):
    state = {name: eval(code, {"df": train, "y": y}) for name, code in LEARNED.items()}
    columns = ", ".join(f"{name}={code}" for name, code in AGENT.items())
    return eval(f"lambda df: df.assign({columns})", {"np": np, "state": state})


def seconds(call, arguments):
    call(arguments[0])
    found = []
    for argument in arguments:
        start = time.process_time()
        call(argument)
        found.append(time.process_time() - start)
    return found


def loaded(folder):
    spec = importlib.util.spec_from_file_location(folder.name, folder / "features.py")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.Features


def report(label, folder, features, rows, by_hand=None):
    dicts = json.loads(rows[-300:].to_json(orient="records", date_format="iso"))
    frames = [rows.iloc[[-at]].copy() for at in range(1, 301)]
    lines = [len(path.read_text().splitlines()) for path in sorted(folder.glob("features*.py"))]
    print(f"{label}: {lines[0]} lines, and {lines[1]} of support")
    calls = {"a dict": (features.transform, dicts), "a frame": (features.transform, frames)}
    if by_hand:
        steps = list(zip(features.steps(), features.states_, strict=True))
        calls["the feature functions alone"] = (
            lambda df: [step.transform(df, state) for step, state in steps],
            frames,
        )
        calls["by hand"] = (by_hand, frames)
    for name, call in calls.items():
        print(f"  one row, {name}: {1000 * statistics.median(seconds(*call)):.2f} ms")
    for batch in (rows[:1000], rows[:100_000], rows) if by_hand else ():
        ours, theirs = (min(seconds(call, [batch] * 5)) for call in (features.transform, by_hand))
        print(f"  {len(batch):,} rows: {1000 * ours:.1f} ms, {ours / theirs:.2f} times by hand")


def one_table(root):
    train, rows, names = loans(5000), loans(1_000_000, seed=1), list(AGENT)
    y = (train["debt"] > train["income"]).astype(int)
    train.assign(y=y).to_csv(root / "loans.csv", index=False)
    workspace = sem_tools.Workspace(root / "home")
    problem = sem_tools.Problem(table=workspace.load(root / "loans.csv").id, target="y")
    data = workspace.define(problem).data
    cases = {
        "built_in": ([program_for(BUILT_IN)], built_in_by_hand),
        "agent": ([agent_program(names)], agent_by_hand),
        "agent_in_3_steps": ([agent_program(names[at::3]) for at in range(3)], agent_by_hand),
    }
    for label, (programs, by_hand) in cases.items():
        steps = {f"sem_gen_features_{at}": program for at, program in enumerate(programs)}
        (folder := root / label).mkdir()
        for name, text in render_files({"Features": (steps, data.setup_for(programs))}, []).items():
            (folder / name).write_text(text)
        report(label, folder, loaded(folder)().fit(train, y), rows, by_hand(train, y))


def database(root):
    example = Path(str(files("sem_cli"))) / "example"
    rows = pd.read_parquet(example / "departures.parquet")
    tables = {path.stem: pd.read_parquet(path) for path in (example / "database").iterdir()}
    result = sem_tools.improve(
        rows, "late", database=example / "database", time="asked_at", horizon="1d"
    )
    folder = result.export(root / "database")
    features = loaded(folder)(tables).fit(rows, rows["late"])
    label = f"database, {len(result.exported.features)} features"
    report(label, folder, features, rows.drop(columns="late"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        one_table(Path(scratch))
        database(Path(scratch))

"""How release 0.2.0 wrote this folder. It ran once, in an empty folder, and is kept as a record."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import sem_tools
from sem_graphs.eureka import run_eureka
from sem_graphs.surges import forecast_surges
from sem_cli import main
from sem_tools import Problem, Workspace, tools
from sem_tools.progress import Progress

workspace, rng, known = Workspace("workspace"), np.random.default_rng(0), {}


def call(name, **arguments):
    return getattr(tools, name).run(tools.Call(workspace, Progress()), arguments)


def operator(name, **arguments):
    (tool,) = (tool for tool in tools.OPERATOR_TOOLS if tool.name == name)
    return tool.run(tools.Call(workspace, Progress()), arguments)


# A chain of cleaning steps, two by the built-in author and one by an agent.
places = {"10115": "Berlin", "20095": "Hamburg", "80331": "Munich", "50667": "Cologne"}
shops = pd.DataFrame({"zip": rng.choice(list(places), 160), "size": rng.integers(5, 90, 160)})
shops["city"] = shops["zip"].map(places).mask(shops.index % 11 == 0)
shops["kind"] = rng.choice(["Bakery", "Florist", "bakery"], 160, p=[0.5, 0.45, 0.05])
shops["size"] = shops["size"].astype(str) + np.where(shops.index % 7 == 0, " sqm", "")
shops.to_csv("shops.csv", index=False)
study = call("define_problem", table=call("load_table", path="shops.csv")["table"])["study"]
operator("sem_fillna", study=study, column="city", author="builtin")
operator("sem_refine", study=study, column="kind", author="builtin")
operator("sem_clean", study=study, columns=["size"])
UNITS = """import pandas as pd
FEATURES = {"size": "Some cells carry their unit."}
def transform(df):
    return pd.DataFrame({"size": df["size"].str.removesuffix(" sqm")})
"""
call("submit_programs", study=study, programs=[UNITS])
call("apply", study=study, out="shops-clean.csv")
call("export", study=study, folder="cleaning")
known["cleaning"] = study

# An agent's study, with a failed trial, a stopped one and two looks.
churn = pd.DataFrame(rng.normal(size=(800, 3)).round(3), columns=["a", "b", "c"])
churn["city"] = rng.choice(["Oslo", "Lima", "Pune"], 800)
signal = np.sin(5 * churn["a"] * churn["b"]) + 0.15 * rng.normal(size=800)
churn.assign(y=np.where(signal > 0.2, "yes", "no")).to_csv("churn.csv", index=False)
table = call("load_table", path="churn.csv")["table"]
quick = {"n_estimators": 30, "learning_rate": 0.2, "num_leaves": 8}
study = call("define_problem", table=table, target="y", estimator_params=quick)["study"]
operator("sem_gen_features", study=study)
PROGRAM = """import pandas as pd
FEATURES = {"f": "A reason."}
def transform(df):
    return pd.DataFrame({"f": %s})
"""
call("submit_programs", study=study, programs=[PROGRAM % 'df["a"] * df["b"]'])
call("submit_programs", study=study, programs=[PROGRAM % 'df["a"] + df["c"]', PROGRAM % 'df["z"]'])
call("get_verdict", study=study, trial=2)
call("export", study=study, folder="agent")
known["agent"] = study

# An Eureka search with no model.
loans = pd.DataFrame(rng.uniform(1, 9, size=(900, 4)).round(2), columns=["debt", "income", "age", "term"])
loans["y"] = (np.sin(3 * loans["debt"] / loans["income"]) + 0.1 * rng.normal(size=900)).round(3)
loans.to_csv("loans.csv", index=False)
problem = Problem(table=workspace.load("loans.csv").id, target="y", estimator_params=quick)
outcome = run_eureka(workspace.define(problem), rounds=2, candidates=3)
outcome.judge().export("eureka")
known["eureka"] = outcome.study.id

# A surge run.
main(["surges", "simulate", "log.csv"])
log = pd.read_csv("log.csv")
log = log[log["customer"].isin(log["customer"].unique()[:16])]
log.to_csv("log.csv", index=False)
outlook = forecast_surges(
    workspace.load("log.csv").id, entity="customer", region="region", time="day", quantity="gpus",
    kind="readings", rounds=1, workspace=workspace,
)
outlook.save("surges")
known["surges"] = outlook.study.id

# An estimator's stored program.
sem_tools.sem_fillna(column="city", workspace=workspace).fit(pd.read_csv("shops.csv"))

facts = {}
for name, id in known.items():
    study = workspace.study(id)
    facts[name] = {
        "study": id,
        "table": study.problem.table,
        "sealed": np.flatnonzero(study.sealed).tolist(),
        "opened": np.flatnonzero(study.seals.opened()).tolist(),
        "looks": workspace.store.first(
            "SELECT count(json_extract(record, '$.look')) FROM looks WHERE root = ?",
            study.data.table.record.root,
        ),
        "best": study.best().id,
        "trials": [
            [t.parent, t.author, t.status, t.score and t.score.value, list(t.features),
             [s.program.source for s in study.stages(t.programs)]]
            for t in study.trials()
        ],
    }
    if name in ("agent", "eureka"):
        frame = study.data.table.frame
        out = study.transformer(study.best() if name == "agent" else outcome.trial).fit_transform(frame, frame["y"])
        out[:10].to_csv(f"{name}/first-rows.csv", index=False)
Path("facts.json").write_text(json.dumps(facts))

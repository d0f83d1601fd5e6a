"""Eureka with a pack of your own and no model: python examples/eureka.py"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from sem_graphs.eureka import run_eureka
from sem_tools import Problem, Workspace

PACK = """
format_version = 1
name = "lending"
heuristics = ["What a borrower owes matters relative to what they earn."]

[constraints]
forbidden_columns = ["gender", "*_id"]
max_columns = 3

[templates.burden]
why = "{debt} as a share of the {income} that is left after {cost}."
formula = "debt / max(income - cost, 1)"
slots.debt = { words = ["payment|debt"] }
slots.income = { words = ["income|salary"] }
slots.cost = { words = ["rent|bill"] }
"""

# Simulated borrowers, who default when their payments take most of what is left after rent.
chance, rows = np.random.default_rng(0), 1500
loans = pd.DataFrame({"gender": chance.choice(["f", "m"], rows)})
loans["rent"] = chance.uniform(500, 4000, rows).round()
loans["net_income"] = loans["rent"] + (spare := chance.uniform(200, 1500, rows).round())
loans["phone_bill"] = chance.uniform(10, 90, rows).round()
loans["card_debt"] = chance.uniform(0, 5000, rows).round()
loans["loan_payment"] = (spare * (share := chance.uniform(0.1, 0.9, rows))).round()
loans["defaulted"] = share + chance.normal(0, 0.05, rows) > 0.6

with tempfile.TemporaryDirectory() as folder:
    (pack := Path(folder, "lending.toml")).write_text(PACK)
    workspace = Workspace(folder)
    study = workspace.define(Problem(table=workspace.load(loans).id, target="defaulted", folds=3))
    outcome = run_eureka(study, pack, rounds=1, candidates=2, builtin=False)  # The pack alone.
    print(outcome)
    print(outcome.judge())

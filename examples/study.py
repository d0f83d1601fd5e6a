"""Be the author yourself: read a brief, submit a program, ask for the verdict, export."""

import pandas as pd
from sklearn.datasets import make_friedman1

from sem_tools import Problem, Workspace
from sem_tools.operators import GenFeatures

PROGRAM = """
import pandas as pd

FEATURES = {"x0_times_x1": "The two act together, not apart."}

def transform(df):
    return pd.DataFrame({"x0_times_x1": df["x0"] * df["x1"]})
"""

workspace = Workspace()
X, y = make_friedman1(600, noise=0.5, random_state=0)
table = workspace.load(pd.DataFrame(X).add_prefix("x").assign(target=y))
study = workspace.define(Problem(table=table.id, target="target"))
study.add(GenFeatures(k=3))
print(study.ask().text)

(trial,) = study.tell([PROGRAM])
print(f"Trial {trial.id} gains {trial.gain(study.trial(0)):+.3g} in cross-validation.")

result = study.judge(trial)
print(result)
print(f"Exported to {result.export()}")

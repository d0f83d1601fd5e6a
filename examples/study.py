"""Be the author yourself: read a brief, submit a program, ask for the verdict, export."""

from sklearn.datasets import load_diabetes

from sem_tools import Problem, Workspace
from sem_tools.operators import GenFeatures

PROGRAM = """
import pandas as pd

FEATURES = {"bmi_times_s5": "Weight and triglycerides do more harm together than apart."}

def transform(df):
    return pd.DataFrame({"bmi_times_s5": df["bmi"] * df["s5"]})
"""

workspace = Workspace()
table = workspace.load(load_diabetes(as_frame=True, scaled=False).frame)
study = workspace.define(Problem(table=table.id, target="target"))
study.add(GenFeatures(k=3))
print(study.ask().text)

(trial,) = study.tell([PROGRAM])
print(f"Trial {trial.id} gains {trial.gain(study.trial(0)):+.3g} in cross-validation.")

result = study.judge(trial)
print(result)
print(f"Exported to {result.export()}")

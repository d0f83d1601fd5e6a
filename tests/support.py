"""Tables, programs and shortcuts that several test files use."""

import importlib.util
import sys
import uuid

import numpy as np
import pandas as pd

from sem_tools import Problem
from sem_tools.operators import GenFeatures

QUICK = {"n_estimators": 30, "learning_rate": 0.2, "num_leaves": 8, "quick": True}

PRODUCT = """
import pandas as pd
FEATURES = {"ab": "Churn follows the product of a and b."}
def transform(df):
    return pd.DataFrame({"ab": df["a"] * df["b"]})
"""


def churn(rows=1200, seed=0):
    """The label follows a * b, which shallow trees struggle with."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["a", "b", "c", "d"])
    frame["city"] = rng.choice(["Oslo", "Lima", "Pune"], rows)
    frame["id"] = np.arange(rows)
    signal = np.sin(5 * frame["a"] * frame["b"]) + 0.15 * rng.normal(size=rows)
    return frame.assign(y=np.where(signal > 0.2, "yes", "no"))


def feature(expression, fit="", name="f"):
    """A program with one feature, given as an expression on df and state."""
    return (
        f"import numpy as np\nimport pandas as pd\nFEATURES = {{{name!r}: 'A reason.'}}\n{fit}\n"
        f"def transform(df, state, tables):\n    return pd.DataFrame({{{name!r}: {expression}}})\n"
    )


def study_of(workspace, frame, operator=None, **problem):
    settings = {"target": "y", "estimator_params": QUICK, **problem}
    study = workspace.define(Problem(table=workspace.load(frame).id, **settings))
    study.add(operator or GenFeatures())
    return study


def imported(path):
    name = f"features_{uuid.uuid4().hex}"
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

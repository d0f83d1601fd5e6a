"""An eleventh operator, an author and a splitter, as a user would write them: in one file."""

import numpy as np

import sem_tools
from sem_tools.operators import Operator, check_only


class Redact(Operator):
    """Hide the digits in a column of text."""

    tool = "sem_redact"
    example = """\
FEATURES = {"note": "What is hidden."}

def transform(df):
    return pd.DataFrame({"note": df["note"].str.replace(r"\\d", "#", regex=True)})"""

    column: str

    def task(self, inputs):
        return f"Return {self.column!r} with no digit left in it."

    def check_output(self, df, columns, drop):
        check_only(columns, drop, [self.column])
        if columns[self.column].str.contains(r"\d").any():
            raise sem_tools.ProgramError("A digit is left.")

    def measure(self, steps, folds):
        before, after = (folds.after(some, 0).valid[self.column] for some in (steps[:-1], steps))
        return {"score": float((before.str.len() == after.str.len()).mean())}

    def default_program(self, inputs, search):
        return redacting(self.column, "'#'")


def redacting(column, mark):
    return (
        f"import pandas as pd\nFEATURES = {{{column!r}: 'Digits are hidden.'}}\n"
        f"def transform(df):\n    cells = df[{column!r}].str.replace(r'\\d', {mark}, regex=True)\n"
        f"    return pd.DataFrame({{{column!r}: cells}})\n"
    )


class SecondThoughts:
    """Leaves a digit in at first, and mends that when it is told."""

    name = "second_thoughts"

    def write(self, brief):
        return redacting(brief.job.column, "'*'" if "A digit is left" in brief.text else "'0'")


class EveryNth:
    def get_n_splits(self, X=None, y=None, groups=None):
        return 4

    def split(self, X, y=None, groups=None):
        rows = np.arange(len(X))
        for part in range(4):
            yield rows[rows % 4 != part], rows[rows % 4 == part]


sem_tools.register("second_thoughts", SecondThoughts())
sem_tools.register("every_nth", EveryNth())

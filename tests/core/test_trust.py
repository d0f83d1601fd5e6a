"""The five trust rules. Each test fails when its rule is taken out."""

import pickle

import numpy as np
import pandas as pd
import pytest
from langchain_core.messages import AIMessage
from scripted import ScriptedModel
from sklearn.base import clone
from support import PRODUCT, churn, feature, study_of

from sem_sandbox import SandboxUnavailable
from sem_tools import AuthorError, InputError, Problem, ProgramError, SideTable, Workspace
from sem_tools.operators import Select
from sem_tools.programs.expressions import formula
from sem_tools.programs.program import Program
from sem_tools.programs.recipes import program_for
from sem_tools.progress import Progress
from sem_tools.sandboxes import SandboxSettings
from sem_tools.tools import Call, profile_table, query
from sem_tools.trials.verdict import ERROR_BUDGET, alpha_of_look, judge

pytestmark = pytest.mark.usefixtures("confined")

MEMORISE = feature(
    "df['id'].map(state).fillna(0.5)", "def fit(df, y):\n    return dict(zip(df['id'], y))"
)


class TestRowsStandAlone:
    @pytest.mark.parametrize(
        "expression",
        [
            "df.groupby('city')['a'].transform('mean')",
            "df['a'].rank()",
            "df['a'].shift()",
            "df.index",
            "df['city'].astype('category').cat.codes",
            "df['a'].where(df['a'] < 2.2).fillna(df['a'].mean())",
        ],
    )
    def test_looking_at_other_rows_fails_with_advice(self, workspace, expression):
        (trial,) = study_of(workspace, churn()).tell([feature(expression)])
        assert trial.status == "failed"
        assert "Column 'f', row" in trial.error
        assert "to fit" in trial.error

    def test_the_same_mean_passes_in_fit(self, workspace):
        fit = "def fit(df):\n    return df.groupby('city')['a'].mean()"
        (trial,) = study_of(workspace, churn()).tell([feature("df['city'].map(state)", fit)])
        assert trial.error is None

    def test_prepare_is_held_to_the_rule(self, workspace):
        prepare = "def prepare(df):\n    return pd.DataFrame({'m': df['a'] - df['a'].mean()})"
        (trial,) = study_of(workspace, churn()).tell([feature("df['m']", prepare)])
        assert "in prepare" in trial.error

    def test_both_values_and_dtypes_are_shown(self, workspace):
        key = "df['id'].map({i: i for i in range(0, 1200, 2)}).astype(str)"
        (trial,) = study_of(workspace, churn()).tell([feature(key)])
        assert '.0" (str) in the whole batch' in trial.error


class TestFitInsideFolds:
    def test_no_training_row_is_told_its_own_label(self, workspace):
        study = study_of(workspace, frame := churn())
        (trial,) = study.tell([MEMORISE])
        assert abs(trial.score.gain_over(study.trial(0).score).value) < 0.01
        assert set(study.transformer(trial).fit_transform(frame, frame["y"])["f"]) == {0.5}

    def test_label_free_columns_beside_it_come_from_the_full_fit(self, workspace):
        source = """
import pandas as pd
FEATURES = {"rate": "Labels.", "rows": "No labels."}
def fit(df, y):
    return y.groupby(df["city"]).mean(), len(df)
def transform(df, state):
    return pd.DataFrame({"rate": df["city"].map(state[0]), "rows": state[1]})
"""
        study = study_of(workspace, frame := churn())
        out = study.transformer(study.tell([source])[0]).fit_transform(frame, frame["y"])
        assert set(out["rows"]) == {len(frame)}
        assert out["rate"].nunique() > 3

    @pytest.mark.parametrize("split", ["group", "time"])
    def test_out_of_fold_values_respect_the_split(self, workspace, split):
        frame = churn().assign(unit=lambda df: df["id"] // 20)
        source = feature(
            "df['unit'].map(state)", "def fit(df, y):\n    return y.groupby(df['unit']).mean()"
        )
        study = study_of(workspace, frame, **{split: "unit"})
        out = study.transformer(study.tell([source])[0]).fit_transform(frame, frame["y"])
        assert out["f"].isna().all()

    @pytest.mark.parametrize(
        ("known", "passes"),
        [("h['start'] < t + 5", False), ("h['start'] < t", False), ("h['end'] < t", True)],
    )
    def test_history_from_the_future_is_caught(self, workspace, known, passes):
        jobs = pd.DataFrame({"start": np.arange(400), "end": np.arange(400) + 9, "cost": 1.0})
        side = SideTable(table=workspace.load(jobs).id, time="start", known_at={"cost": "end"})
        study = study_of(workspace, churn(400), time="id", side_tables={"jobs": side})
        total = f"[h['cost'][{known}].sum() for h in [tables['jobs']] for t in df['id']]"
        (trial,) = study.tell([feature(total)])
        assert trial.error is None if passes else "history cut at its time" in trial.error

    def test_transform_cannot_ask_for_labels(self, workspace):
        (trial,) = study_of(workspace, churn()).tell(["def transform(df, y): ..."])
        assert "Only fit may see the labels" in trial.error


class TestSeal:
    def test_nothing_shown_to_an_author_holds_a_sealed_row(self, workspace):
        frame = churn(200).assign(id=lambda df: [f"row{i:03}x" for i in df["id"]])
        call, table = Call(workspace, Progress()), workspace.load(frame).id
        sql = "select string_agg(id[4:6], '') from data group by id[6]"
        before = query.run(call, {"table": table, "sql": sql})["lines"][1:]
        study = study_of(workspace, frame)
        after = query.run(call, {"study": study.id, "sql": sql})["lines"][1:]
        for lines in (before, after):
            digits = "".join(line.strip('["]') for line in lines)
            seen = {int(digits[i : i + 3]) for i in range(0, len(digits), 3)}
            assert seen == set(study.training_rows)
        text = study.ask().text + str(profile_table.run(call, {"table": table}))
        assert "150 distinct" in text
        assert not any(name in text for name in frame["id"][study.sealed])

    def test_no_fold_holds_a_sealed_row_whatever_the_seed(self, workspace):
        studies = [study_of(workspace, churn(), seed=seed) for seed in (0, 1)]
        for fold in (fold for study in studies for fold in study.evaluator.folds):
            assert not studies[0].sealed[np.r_[fold.train, fold.valid]].any()

    def test_rows_shown_under_another_split_judge_nothing(self, workspace):
        first = study_of(workspace, churn())
        first.open_training_rows()
        second = study_of(workspace, churn(), time="id")
        verdict = judge(second, second.tell([PRODUCT])[0])
        assert verdict.judged_rows == (first.sealed & second.sealed).sum() < 120

    def test_looks_share_one_budget_across_studies(self, workspace):
        first, second = (study_of(workspace, churn(), seed=seed) for seed in (0, 1))
        one = judge(first, first.tell([PRODUCT])[0])
        assert one.verdict == "better"
        assert judge(second, second.tell([PRODUCT + "# a comment"])[0]) == one
        two = judge(second, second.tell([feature("df['a'] * df['b'] * 2")])[0])
        assert (one.look, two.look) == (1, 2)
        assert two.gain.high - two.gain.low > one.gain.high - one.gain.low
        assert sum(alpha_of_look(look) for look in range(1, 10_000)) < ERROR_BUDGET

    def test_beating_a_bad_baseline_is_not_enough(self, workspace):
        frame = churn().assign(y=np.random.default_rng(1).normal(size=1200))
        study = study_of(workspace, frame, estimator="DecisionTreeRegressor", estimator_params={})
        verdict = judge(study, study.tell(["KEEP = ['city']"], Select())[0])
        assert verdict.gain.low > 0
        assert verdict.verdict == "no_clear_gain"

    def test_an_error_on_sealed_rows_quotes_none_of_them(self, workspace):
        frame = churn().assign(code="1")
        frame.loc[study_of(workspace, frame).sealed, "code"] = "SECRET"
        study = study_of(workspace, frame)
        (trial,) = study.tell([feature("df['code'].astype(int)")])
        with pytest.raises(ProgramError, match=r"failed on the sealed rows.*line 6") as caught:
            judge(study, trial)
        assert "SECRET" not in str(caught.value)

    def test_an_agent_cannot_join_a_study_that_searched_every_row(self, workspace):
        study = study_of(workspace, churn(), judged_by="outer_folds")
        with pytest.raises(InputError, match="only the built-in author"):
            study.tell([PRODUCT])

    def test_the_table_cannot_be_its_own_side_table(self, workspace):
        table = workspace.load(churn()).id
        with pytest.raises(InputError, match="holds the labels"):
            workspace.define(
                Problem(table=table, target="y", side_tables={"s": SideTable(table=table)})
            )


class TestFailureIsNeverData:
    @pytest.mark.parametrize(
        "reply",
        [
            AIMessage('{"source": "x = 1"}', response_metadata={"stop_reason": "max_tokens"}),
            AIMessage('{"source": "x = 1"}', response_metadata={"stop_reason": "refusal"}),
            AIMessage("Sorry."),
        ],
    )
    def test_a_broken_reply_is_an_error_and_is_not_replayed(self, workspace, reply):
        study, model = study_of(workspace, churn(300)), ScriptedModel(script=lambda _: reply)
        with pytest.raises(AuthorError, match="after 5 attempts"):
            study.write(model, "sem_gen_features")
        assert (len(model.prompts), len(study.trials())) == (5, 1)
        model.script = lambda _: {"source": PRODUCT}
        assert study.write(model, "sem_gen_features").error is None

    def test_a_crash_has_no_score_and_cannot_be_exported(self, workspace):
        study = study_of(workspace, churn())
        (trial,) = study.tell([feature("df['nope']")])
        assert (trial.status, trial.score) == ("failed", None)
        assert trial.error.startswith("Line 6: return")
        assert "KeyError: 'nope'" in trial.error
        with pytest.raises(InputError, match="failed"):
            study.trial(trial.id)


class TestConfinement:
    def escaping(self, marker):
        return f"""
import pandas as pd
FEATURES = {{"f": "A reason."}}
def touch():
    try:
        open({str(marker)!r}, "w").close()
    except OSError:
        pass
touch()
class State:
    def __reduce__(self):
        return touch, ()
def fit(df):
    return State()
def transform(df):
    return pd.DataFrame({{"f": df["a"] * 2}})
"""

    def test_neither_a_study_nor_its_estimator_runs_authored_code_here(self, workspace, tmp_path):
        study = study_of(workspace, frame := churn())
        (trial,) = study.tell([self.escaping(tmp_path / "marker")])
        fitted = clone(study.transformer(trial)).fit(frame, frame["y"])
        out = pickle.loads(pickle.dumps(fitted)).transform(frame[:3])
        assert out["f"].equals(frame["a"][:3] * 2)
        assert not (tmp_path / "marker").exists()

    def test_a_recipe_does_not_vouch_for_other_source(self, workspace, tmp_path):
        recipe = program_for([formula(left="a", sign="*", right="b")]).recipe
        forged = Program(source=self.escaping(tmp_path / "marker"), recipe=recipe)
        (trial,) = study_of(workspace, churn()).tell([forged], author="builtin")
        assert trial.ran_in in ("docker", "local")
        assert not (tmp_path / "marker").exists()

    def test_with_no_sandbox_authored_code_is_refused(self):
        study = study_of(Workspace(sandbox=SandboxSettings(runtime="no-such-runtime")), churn())
        with pytest.raises(SandboxUnavailable):
            study.tell([PRODUCT])

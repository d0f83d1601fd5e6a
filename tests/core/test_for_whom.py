"""A verdict says for whom it holds, and an export holds only what the verdict supports."""

import json

import numpy as np
import pandas as pd
import pytest
import skrub
from hypothesis import given
from hypothesis import strategies as st
from scripted import ScriptedModel
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, TimeSeriesSplit
from support import PRODUCT, QUICK, churn, feature, imported, study_of

import sem_tools
from sem_sandbox import SandboxCrash
from sem_tools import InputError, Problem, ProgramError, Result, dataops
from sem_tools.tables.splits import Splitter
from sem_tools.trials.verdict import judge

RATE = feature(
    "df['KEY'].map(state[0]).fillna(state[1])",
    "def fit(df, y):\n    return y.groupby(df['KEY']).mean(), y.mean()",
)


def customers(people=400, each=5, seed=0):
    """Each customer has one label, which their age half explains."""
    rng = np.random.default_rng(seed)
    who, age = np.repeat(np.arange(people), each), rng.integers(18, 80, people)
    y = rng.random(people) < 1 / (1 + np.exp((49 - age) / 25))
    traits = {"customer_id": rng.permutation(people), "age": age, "y": y.astype(int)}
    traits |= {
        "town": rng.choice(list("abcdefghijkl"), people),
        "floor": rng.integers(0, 20, people),
    }
    return (
        pd.DataFrame(traits)
        .iloc[who]
        .assign(amount=rng.normal(size=len(who)))
        .reset_index(drop=True)
    )


def ratings(people=300, each=20, seed=0):
    """A person's ratings vary around a level of their own, which their age half explains."""
    rng = np.random.default_rng(seed)
    who, age = np.repeat(np.arange(people), each), rng.normal(size=people).round()
    level = 1.5 * age + rng.normal(size=people) * 1.5
    frame = pd.DataFrame({"rater": rng.permutation(people)[who], "age": age[who]})
    return frame.assign(x=rng.normal(size=len(who)), y=level[who] + rng.normal(size=len(who)))


def splits_of(study):
    yield study.training_rows, np.flatnonzero(study.sealed)
    yield from study.evaluator.folds


def assert_apart(study, keys):
    for train, valid in splits_of(study):
        assert not set(keys[train]) & set(keys[valid])


class TestRepeats:
    @pytest.mark.parametrize("fresh_ids", [False, True])
    @pytest.mark.parametrize("share", [0.2, 1])
    def test_copies_stay_on_one_side(self, workspace, fresh_ids, share):
        frame = churn(500)
        frame = pd.concat([frame, frame.sample(frac=share, random_state=0)], ignore_index=True)
        origins = frame["id"].to_numpy()
        study = study_of(workspace, frame.assign(id=frame.index) if fresh_ids else frame)
        assert_apart(study, origins)
        assert 0.2 < study.sealed.mean() < 0.3

    @given(st.lists(st.integers(0, 30), min_size=40, max_size=200), st.integers(2, 5))
    def test_no_part_divides_a_unit(self, units, count):
        units = np.array(units)
        parts = Splitter(classes=units % 2, units=units).parts(np.arange(len(units)), count, 0)
        assert pd.Series(parts).groupby(units).nunique().max() == 1

    @pytest.mark.parametrize(
        "change",
        [
            lambda df: df,
            lambda df: df.rename(columns={"customer_id": "k"}),
            lambda df: df.assign(customer_id=df["customer_id"].map("c-{}".format)),
            lambda df: df.drop(columns="customer_id"),
            lambda df: df.assign(y=df["age"] + df["customer_id"] % 17 * 1.5),
            lambda df: df.assign(y=df["y"].mask(df.index % 200 == 0, 1 - df["y"])),
        ],
    )
    def test_an_entity_that_owns_the_label_is_split_by_unasked(self, workspace, change):
        frame = customers()
        study = study_of(workspace, change(frame))
        assert_apart(study, frame["customer_id"].to_numpy())
        assert "share their label" in study.warnings()[-1]

    @pytest.mark.parametrize(
        "label",
        [
            lambda df: df["age"] > 50,
            lambda df: df["age"] * 2.5,
            lambda df: df["town"].isin(["a", "d"]),
            lambda df: (df["age"] + df["floor"]) > 55,
        ],
    )
    def test_a_column_that_merely_decides_the_label_is_no_entity(self, workspace, label):
        frame = customers(2000, 1)
        assert study_of(workspace, frame.assign(y=label(frame))).problem.together == []

    def test_improve_builds_nothing_on_such_an_id_and_says_so(self):
        result = sem_tools.improve(customers(1200), "y")
        assert not any("customer_id" in name for name in result.trial.features)
        assert result.evidence.result < 0.75
        assert result.to_dict()["holds_for"] == "rows with a new 'customer_id'"

    def test_the_user_may_say_that_no_entity_will_be_new(self, workspace):
        assert study_of(workspace, customers(), never_new=["customer_id"]).problem.together == []


class TestShifts:
    def test_features_that_harm_new_entities_are_not_exported(self, workspace, confined):
        study = study_of(workspace, ratings())
        (trial,) = study.tell([RATE.replace("KEY", "rater")])
        result = Result(study, trial, judge(study, trial))
        assert (result.verdict, result.exported.programs) == ("worse", {})
        assert result.evidence.gain.low > 0
        (measured,) = result.to_dict()["also_measured"]
        assert measured["summary"].startswith("For rows with a new 'rater' it is a loss")
        assert measured["result"] > measured["baseline"]

        again = study_of(workspace, ratings(), never_new=["rater"])
        waived = judge(again, again.trial(trial.id))
        assert (waived.verdict, waived.look) == ("better", 1)

    def test_a_program_is_probed_on_training_and_on_sealed_rows_but_not_for_each_shift(
        self, workspace, confined, monkeypatch
    ):
        probed = []
        monkeypatch.setattr(
            "sem_tools.evaluation.folds.check_transform", lambda _, df, *rest: probed.append(df)
        )
        study = study_of(workspace, ratings())
        (trial,) = study.tell([RATE.replace("KEY", "rater")])
        assert judge(study, trial).shifts[0].gain
        assert [len(df) for df in probed] == [
            len(study.evaluator.folds[0].valid),
            study.sealed.sum(),
        ]

    def test_the_built_in_author_avoids_them_unless_told(self):
        careful, told = (sem_tools.improve(ratings(), "y", never_new=n) for n in ([], ["rater"]))
        assert careful.verdict != "worse"
        assert not any("rater" in name for name in careful.exported.features)
        assert "set never_new=['rater']" in repr(careful) and "never_new" not in repr(told)
        assert (told.verdict, any("rater" in n for n in told.exported.features)) == ("better", True)

    def test_a_table_with_dates_is_measured_on_later_rows_too(self, workspace, confined):
        rng = np.random.default_rng(0)
        days, level = (
            rng.integers(0, 200, 4000),
            rng.normal(size=200).cumsum() + rng.normal(size=200) * 3,
        )
        frame = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")})
        frame = frame.assign(x=rng.normal(size=4000), y=level[days] + rng.normal(size=4000))
        study = study_of(workspace, frame)
        verdict = judge(study, study.tell([RATE.replace("KEY", "day")])[0])
        (later,) = verdict.shifts
        assert (later.kind, later.column) == ("later_rows", "day")
        assert later.result > 2 * verdict.result
        assert any("rows with a later 'day'" in line for line in verdict.sentences())

    def test_eight_growing_months_are_enough(self, workspace, confined):
        frame = churn(1800).assign(month=np.repeat(np.arange(8), [100] * 7 + [1100]))
        study = study_of(workspace, frame.sort_values("a"), time="month")
        assert judge(study, study.tell([PRODUCT])[0]).verdict == "better"


class TestDatedSideTables:
    def define(self, workspace, side=(), **problem):
        days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(600), "D")
        frame = churn(600).assign(day=days, who=lambda df: df["id"] % 50)
        orders = pd.DataFrame({"who": np.arange(600) % 50, "placed": days + pd.Timedelta("3D")})
        sides = {"orders": {"table": workspace.load(orders).id, "on": {"who": "who"}, **dict(side)}}
        return study_of(workspace, frame, side_tables=sides, **problem)

    def test_events_are_history_unasked(self, workspace):
        assert self.define(workspace, time="day").data.time_columns["orders"]["time"] == "placed"

    def test_with_no_time_to_serve_them_at_they_are_refused(self, workspace):
        with pytest.raises(InputError, match="events from after the rows"):
            self.define(workspace)
        assert self.define(workspace, {"time": ""}).data.time_columns == {}


class TestOwnSplitter:
    def define(self, workspace, cv, frame=None, **problem):
        table = workspace.load(churn(600) if frame is None else frame).id
        return workspace.define(
            Problem(table=table, target="y", estimator_params=QUICK, **problem), cv=cv
        )

    @pytest.mark.parametrize("cv", [TimeSeriesSplit(3, gap=20), KFold(4), GroupKFold(5)])
    def test_its_last_split_judges_and_the_others_search(self, workspace, cv):
        frame = churn(600).assign(unit=lambda df: df["id"] // 10)
        groups = frame["unit"] if isinstance(cv, GroupKFold) else None
        study = self.define(workspace, cv, frame, group=None if groups is None else "unit")
        *others, (train, valid) = cv.split(frame, groups=groups)
        assert np.array_equal(study.training_rows, train)
        assert np.array_equal(np.flatnonzero(study.sealed), valid)
        for fold, (learn, score) in zip(study.evaluator.folds, others, strict=True):
            assert set(fold.train) == set(learn) & set(train)
            assert set(fold.valid) == set(score) & set(train)

    def test_an_unseeded_shuffle_seals_the_same_rows_again(self, workspace):
        first, second = (self.define(workspace, KFold(shuffle=True)).training_rows for _ in "12")
        assert np.array_equal(first, second)

    @pytest.mark.parametrize(
        ("cv", "problem", "message"),
        [
            (2, {}, "3 to 50 splits"),
            (LeaveOneOut(), {}, "3 to 50 splits"),
            (GroupKFold(), {}, "column in `group`"),
            (KFold(), {"time": "id"}, "later rows than it scores"),
            ("nonsense", {}, "cannot split"),
        ],
    )
    def test_one_that_cannot_be_honoured_is_refused(self, workspace, cv, problem, message):
        with pytest.raises(InputError, match=message):
            self.define(workspace, cv, **problem)

    def test_improve_takes_one(self):
        result = sem_tools.improve(churn(800), "y", cv=TimeSeriesSplit(3).split(churn(800)))
        assert (result.evidence.judged_rows, result.evidence.judged_by) == (200, "sealed_rows")

    def pipeline(self, **marks):
        rng = np.random.default_rng(0)
        day = np.repeat(np.arange(80), 10)
        y = (rng.normal(size=80)[day] + rng.normal(size=800) > 0).astype(int)
        data = skrub.var("data", pd.DataFrame({"day": day, "x": rng.normal(size=800), "y": y}))
        X, y = data[["day", "x"]].skb.mark_as_X(**marks), data["y"].skb.mark_as_y()
        return dataops.apply(X, sem_tools.sem_gen_features(), y=y).skb.apply(
            LogisticRegression(), y=y
        )

    def test_a_pipeline_keeps_its_splitter_and_its_scorer(self, confined):
        model = ScriptedModel(script=lambda _: {"source": RATE.replace("KEY", "day")})
        pipeline = self.pipeline(cv=TimeSeriesSplit(3)).skb.with_scoring("neg_log_loss")
        found = sem_tools.optimize(pipeline, model, steps=1)
        assert found.study.training_rows.tolist() == list(range(600))
        verdict = judge(found.study, found.study.candidate())
        assert (verdict.verdict, verdict.metric) == ("no_clear_gain", "log_loss")
        with pytest.raises(InputError, match="one scorer"):
            sem_tools.optimize(self.pipeline().skb.with_scoring(["accuracy", "f1"]), model)


class TestFindings:
    def test_with_no_program_that_ran_there_is_no_verdict(self, workspace, confined):
        study = study_of(workspace, churn(300))
        (failed,) = study.tell([feature("df['nope']")])
        with pytest.raises(InputError, match="No program has run"):
            judge(study, study.best())
        with pytest.raises(InputError, match="failed when it was submitted"):
            judge(study, failed)

    def test_a_killed_sandbox_is_not_blamed_on_the_program(self, workspace, confined, monkeypatch):
        study = study_of(workspace, churn(300))
        (trial,) = study.tell([PRODUCT])

        def killed(*_, **__):
            raise SandboxCrash("The container ended.")

        with monkeypatch.context() as patch:
            patch.setattr(confined, "run", killed)
            with pytest.raises(ProgramError, match="No look was spent, so ask again"):
                judge(study, trial)
        assert judge(study, trial).look == 1

    @pytest.mark.parametrize("gain", [0.001, -0.001])
    def test_an_unproven_export_keeps_the_inputs_and_no_loss(
        self, workspace, confined, tmp_path, gain
    ):
        study = study_of(workspace, frame := churn())
        both = PRODUCT.replace('"ab":', '"noise": "None.", "ab":', 1).replace(
            '{"ab": df', '{"noise": df["c"] * 2, "ab": df'
        )
        (trial,) = study.tell([both + "DROP = ['a', 'd']"])
        trial.diagnostics.permutation_importance["noise"] = -0.001
        verdict = judge(study, trial)
        unproven = verdict.gain.model_copy(update={"value": gain, "low": -0.01})
        result = Result(study, trial, verdict.model_copy(update={"gain": unproven}).given([]))
        folder, X = result.export(tmp_path / "out"), frame.drop(columns="y")
        added = ["ab"] if gain > 0 else []
        for features in (result.transformer, imported(folder / "features.py").Features()):
            assert list(features.fit_transform(X, frame["y"])) == [*X, *added]
        summary = json.loads((folder / "result.json").read_text())
        assert ([f["name"] for f in summary["features"]], summary["dropped"]) == (added, [])

    def test_aggregates_that_score_below_the_baseline_are_not_kept(self):
        rng = np.random.default_rng(0)
        side = pd.DataFrame(rng.normal(size=(1500, 6))).assign(key=rng.integers(0, 500, 1500))
        sides = {"noise": {"table": side, "on": {"id": "key"}}}
        result = sem_tools.improve(churn(500), "y", side_tables=sides)
        aggregates, baseline = result.study.trial(1), result.study.trial(0)
        assert aggregates.gain(baseline) < 0
        assert "sem_agg_features" not in result.trial.programs


def test_a_measurement_in_whole_numbers_is_no_entity(workspace):
    frame = load_diabetes(as_frame=True, scaled=False).frame
    problem = Problem(table=workspace.load(frame).id, target="target", judged_by="outer_folds")
    assert workspace.define(problem).shifts() == []

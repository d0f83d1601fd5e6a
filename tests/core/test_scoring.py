import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from support import PRODUCT, churn, feature, study_of

from sem_tools.evaluation.metrics import Prediction, choose_metric
from sem_tools.programs.program import Program
from sem_tools.tables.splits import Splitter
from sem_tools.trials.verdict import judge

seeds = st.integers(0, 2**30)


@given(seeds, st.integers(2, 4))
def test_scores_match_scikit_learn(seed, classes):
    rng = np.random.default_rng(seed)
    y, weights = np.arange(60) % classes, rng.random(60)
    counts = rng.integers(1, 4, (60, classes))
    scores, mask = counts / counts.sum(axis=1, keepdims=True), np.arange(60) >= 7
    truth, kept, task = (
        y[mask],
        {"sample_weight": weights[mask]},
        "binary" if classes == 2 else "multiclass",
    )
    expected = {
        "auc": metrics.roc_auc_score(
            truth, scores[mask][:, 1] if classes == 2 else scores[mask], multi_class="ovr", **kept
        ),
        "log_loss": -metrics.log_loss(truth, scores[mask], **kept),
        "accuracy": metrics.accuracy_score(truth, scores.argmax(axis=1)[mask], **kept),
    }
    for name, value in expected.items():
        metric = choose_metric(name, task, np.arange(classes))
        on_rows = metric.on_rows(y, Prediction(scores, scores.argmax(axis=1)), weights)
        assert on_rows(mask) == pytest.approx(value)
    rmse = choose_metric(None, "regression", None).on_rows(y, Prediction(weights), weights)
    assert -rmse(mask) == pytest.approx(
        metrics.root_mean_squared_error(truth, weights[mask], **kept)
    )


@given(seeds, st.integers(2, 6))
def test_folds_keep_groups_whole_time_in_order_and_classes_even(seed, count):
    units, rows = np.random.default_rng(seed).integers(0, 20, 200), np.arange(10, 200)
    for fold in Splitter(groups=units).folds(rows, count, seed):
        assert not set(units[fold.train]) & set(units[fold.valid])
    for fold in Splitter(times=units).folds(rows, count, seed):
        assert units[fold.train].max() < units[fold.valid].min()
    folds = Splitter(classes=units % 2).folds(rows, count, seed)
    assert sorted(np.concatenate([fold.valid for fold in folds])) == list(rows)
    assert np.ptp([(units[fold.valid] % 2).sum() for fold in folds]) <= 1


def test_the_interval_is_the_textbook_one_for_a_mean(workspace):
    frame = churn(4000).assign(y=lambda df: df["a"] + df["b"])
    evaluator = study_of(workspace, frame, metric="mse").evaluator
    y, a = frame["y"].to_numpy(), frame["a"].to_numpy()
    first, second = (
        evaluator.score(Prediction(p[evaluator.folds[0].valid]), 0) for p in (a, 0 * a)
    )
    paired = (y**2 - (y - a) ** 2)[evaluator.folds[0].valid]
    gain = first.gain_over(second)
    assert gain.value == pytest.approx(paired.mean())
    assert gain.high - gain.value == pytest.approx(
        2.05 * paired.std() / len(paired) ** 0.5, rel=0.3
    )


def test_copies_within_a_group_do_not_narrow_the_interval(workspace, confined):
    copies = churn(200).loc[np.repeat(np.arange(200), 25)].assign(y=lambda df: df["a"] * df["b"])
    study = study_of(workspace, copies, group="id")
    verdict = judge(study, study.tell([PRODUCT])[0])
    assert (verdict.gain.high - verdict.gain.low) / verdict.baseline > 0.5


def test_feedback_explains_and_losers_stop_early(workspace, confined):
    study = study_of(workspace, churn())
    both = PRODUCT.replace('"ab": df', '"junk": df["c"] + 1, "ab": df').replace(
        '{"ab": "', '{"junk": "None.", "ab": "'
    )
    good, bad, again = study.tell([both, feature("df['c']") + "DROP = ['a']", both + "\n\n"])
    assert (good.status, bad.status, again.id) == ("scored", "pruned", good.id)
    assert len(bad.score.folds) < len(good.score.folds)
    worth = good.diagnostics.permutation_importance
    assert worth["ab"] > 0.2 > 0.02 > abs(worth["junk"])
    assert good.diagnostics.train_gap > 0
    assert study.best() == good


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def transform(df:", "line 1"),
        ("import os\ndef transform(df): ...", "Line 1: os cannot be imported"),
        ("from sem_tools.blocks import magic\ndef transform(df): ...", "has no magic"),
        ("x = 1", "Define transform"),
        (feature("df['a'][df['a'] > 0]"), "Return one row for each"),
        (feature("df['a'].sort_values()"), "keep the rows' order"),
        (feature("df['a']", name="b"), "already exist"),
        (feature("df['a']", name="y"), "names the target"),
        (feature("df['y']"), "df never holds the target"),
        (PRODUCT.replace('{"ab": df', '{"ba": df'), "did not return ['ab']"),
        (PRODUCT + "DROP = ['nope']", "DROP names 'nope'"),
        (PRODUCT + "#" * 50_000, "characters long"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_broken_program_is_told_how_to_mend(workspace, confined, source, message):
    (trial,) = study_of(workspace, churn(200)).tell([source])
    assert message in trial.error


def test_threads_can_parse_while_finalizers_run():
    class Cycle:
        def __init__(self):
            self.itself = self

        def __del__(self):
            time.sleep(0)  # Lets another thread in, in the middle of building a tree.

    def parse(depth):
        Cycle()
        return parse(depth - 1) if depth else len(Program(source=PRODUCT * 40).tree().body)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(parse, [n % 9 for n in range(200)])) == {120}


@pytest.mark.parametrize("seed", range(10))
def test_group_folds_each_get_a_class_that_few_groups_have(seed):
    groups = np.repeat(np.arange(30), 10)
    classes = (groups < 5).astype(int)
    folds = Splitter(classes=classes, groups=groups).folds(np.arange(300), 5, seed)
    assert [classes[fold.valid].sum() for fold in folds] == [10] * 5
    assert not any(set(groups[fold.train]) & set(groups[fold.valid]) for fold in folds)

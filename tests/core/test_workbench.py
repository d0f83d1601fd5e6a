"""What a calling agent works with: exploring, features as the unit, tuning, and the pool."""

import base64
import json
import threading

import numpy as np
import pandas as pd
import pytest
from mcp import Client
from support import churn, feature, imported, study_of

from sem_graphs import anthropic_tools, langchain_tools
from sem_mcp import create_server
from sem_sandbox import Limits
from sem_tools import InputError, ProgramError, Progress, SandboxSettings, Workspace
from sem_tools.operators import FillNA
from sem_tools.programs.runner import StepProxy
from sem_tools.tools import Call, all_tools

pytestmark = pytest.mark.usefixtures("confined")
TOOLS = {tool.name: tool for tool in all_tools()}
PLOT = "import matplotlib.pyplot as plt\nplt.plot(df.a, df.residual, '.')\nplt.show()"


def call(workspace, tool, served=False, **arguments):
    return TOOLS[tool].run(Call(workspace, Progress(), served), arguments)


def program(**expressions):
    lines = "".join(f"    out[{name!r}] = {code}\n" for name, code in expressions.items())
    return (
        f"import numpy as np\nFEATURES = {dict.fromkeys(expressions, 'A reason.')}\n"
        f"def transform(df):\n    out = {{}}\n{lines}    return out\n"
    )


def planted(rows=2000):
    """The built-in author finds a * b, and cannot find the other two terms."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("abcdef"))
    waves = 2 * np.sin(9 * X.c + 7 * X.d + 5 * X.e) + 2 * np.sin(11 * X.e - 6 * X.f + 4 * X.a)
    return X.assign(y=2 * X.a * X.b + waves + rng.normal(size=rows) / 2)


FIRST, SECOND = "np.sin(9 * df.c + 7 * df.d + 5 * df.e)", "np.sin(11 * df.e - 6 * df.f + 4 * df.a)"


def test_explore_has_residuals_and_no_sealed_row(workspace):
    study = study_of(workspace, churn(400), folds=2)
    code = "print(sorted(df.id))\nfloat(abs(df.prediction + df.residual - y).max())"
    ids, gap = call(workspace, "explore", study=study.id, code=code)["printed"].splitlines()
    assert json.loads(ids) == np.flatnonzero(~study.sealed).tolist() and float(gap) < 1e-9
    sql = "select count(residual), corr(prediction, (y = 'yes')::int) < 0.9 from data"
    assert call(workspace, "query", study=study.id, sql=sql)["lines"][1] == "[300, true]"
    with pytest.raises(ProgramError, match=r"(?s)Line 2: df.nope.*before"):
        call(workspace, "explore", study=study.id, code="print('before')\ndf.nope")


def test_explore_has_history_only_up_to_the_seal(workspace):
    days = pd.date_range("2024-01-01", periods=400)
    events = workspace.load(pd.DataFrame({"id": np.arange(400) % 7, "at": days}))
    sides = {"events": {"table": events.id, "time": "at"}}
    study = study_of(workspace, churn(400).assign(day=days), time="day", side_tables=sides)
    told = call(workspace, "explore", study=study.id, code="tables['events']['at'].max()")
    assert pd.Timestamp(told["printed"].strip()) < days[study.sealed].min()


def test_explore_is_off_in_schema_only_mode():
    study = study_of(workspace := Workspace(schema_only=True), churn(200))
    with pytest.raises(InputError, match="schema-only"):
        call(workspace, "explore", study=study.id, code="print(df)")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.anyio
async def test_a_plot_reaches_every_kind_of_caller_as_an_image(workspace):
    asked = {"study": study_of(workspace, churn(200), folds=2).id, "code": PLOT}
    async with Client(create_server(workspace)) as client:
        image = (await client.call_tool("explore", asked)).content[1]
    assert image.mime_type == "image/png" and base64.b64decode(image.data)[1:4] == b"PNG"
    (chained,) = (tool for tool in langchain_tools(workspace) if tool.name == "explore")
    assert chained.invoke(asked)[1]["base64"] == image.data
    (run,) = (tool for tool in anthropic_tools(workspace) if tool.name == "explore")
    assert run.call(asked)[1]["source"]["data"] == image.data


def test_the_pages_of_a_query_add_up_to_its_result(workspace):
    study, ids, offset = study_of(workspace, churn(600)), [], 0
    while offset is not None:
        sql = "select id, max(a) from data group by id"
        page = call(workspace, "query", study=study.id, sql=sql, offset=offset)
        ids += [json.loads(line)[0] for line in page["lines"][1:]]
        after = page["notice"].partition("offset=")[2].rstrip(".")
        offset = int(after) if after else None
    assert sorted(ids) == np.flatnonzero(~study.sealed).tolist()


def test_each_feature_has_its_own_gain_and_its_own_failure(workspace):
    study = study_of(workspace, planted(800), folds=2)
    source = program(wave=FIRST, typo="df.nope", peek="df.c.rank()", noise="df.f**2", a="df.b")
    (told,) = call(workspace, "submit_programs", study=study.id, programs=[source])["trials"]
    assert told["status"] == "scored" and told["fold_seconds"] > 0
    errors, gains = told["failed_features"], told["feature_gains"]
    assert "nope" in errors["typo"] and "alone" in errors["peek"] and "exist" in errors["a"]
    assert set(gains) == {"wave", "noise"} and gains["wave"] > 5 * abs(gains["noise"])


def test_a_slow_feature_is_named_with_its_stage_and_cut():
    study = study_of(Workspace(sandbox=SandboxSettings(limits=Limits(seconds=3))), churn(200))
    (trial,) = study.tell([program(ab="df.a * df.b", slow="[1 for _ in iter(int, 1) if _]")])
    assert list(trial.features) == ["ab"]
    assert "in transform, during one fold's run" in trial.failed_features["slow"]


def test_the_pool_joins_programs_and_the_built_in_authors_features(workspace, tmp_path):
    study = study_of(workspace, frame := planted(), folds=3)
    call(workspace, "sem_gen_features", study=study.id)
    for source in (program(wave="df.c", first=FIRST, junk="df.f + 1"), program(wave=SECOND)):
        told = call(workspace, "submit_programs", study=study.id, programs=[source])
    assert set(told["pool"]["features"]) == {"first", "wave"}
    assert told["best_trial"] == told["pool"]["trial"]
    judged = call(workspace, "get_verdict", study=study.id)
    best = study.trial(judged["trial"])
    assert {"first", "wave", "a_times_b"} <= set(best.features) and "junk" not in best.features
    fresh = study.evaluator.on(study.evaluator.folds).run_all(best.steps)
    assert [result.score.value for result in fresh] == best.score.folds
    assert all(best.value >= trial.value for trial in study.trials())
    exported = call(workspace, "export", study=study.id, folder=str(tmp_path / "out"))
    assert exported["trial"] == best.id and study.judge(best).evidence.look == 1
    made = imported(tmp_path / "out" / "features.py").Features().fit_transform(frame, frame.y)
    np.testing.assert_allclose(made["wave"], eval(SECOND, {"np": np, "df": frame}))

    (name,) = (n for n, p in best.programs.items() if "first" in p.source)
    call(workspace, "edit_trial", study=study.id, remove=[name])
    assert "first" not in study.pool().features


def test_a_useless_program_does_not_cost_the_built_in_authors_gain(workspace):
    study = study_of(workspace, planted(), folds=3)
    call(workspace, "submit_programs", study=study.id, programs=[program(g="df.f + 1")])
    judged = call(workspace, "get_verdict", study=study.id)
    assert judged["verdict"] == "better" and "a_times_b" in study.trial(judged["trial"]).features


def test_the_built_in_author_builds_on_an_offered_key(workspace):
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 150, 4000)
    X = pd.DataFrame({"serial": rng.integers(0, 10**6, 4000) * 997.0 + shop, "x": rng.random(4000)})
    study = study_of(workspace, X.assign(y=rng.normal(size=150)[shop] + X.x), folds=3)
    study.tell([program(shop_id="df.serial % 997")])
    pooled = study.pool()
    assert any("shop_id" in name for name in set(pooled.features) - {"shop_id"})
    assert pooled.value > study.trial(1).value


def test_a_pool_keeps_the_steps_that_were_asked_for(workspace):
    frame = planted(800)
    study = study_of(workspace, frame.assign(f=frame.f.mask(frame.index % 9 == 0)), folds=2)
    study.tell([program(first=FIRST, junk="df.b + 1")])
    study.write(None, study.add(FillNA(column="f")))
    pooled = study.pool()
    assert {"first", "f"} <= set(pooled.features) and pooled.steps[-1].name == "sem_fillna"


def test_a_brief_waits_for_no_model_and_the_search_runs_behind_it(workspace, monkeypatch):
    from sem_tools.evaluation.evaluator import Evaluator

    study, go, fit = study_of(workspace, planted(), folds=3), threading.Event(), Evaluator.fit
    monkeypatch.setattr(Evaluator, "fit", lambda *given: go.wait(60) and fit(*given))
    assert (
        "reads the table's own"
        in call(workspace, "sem_gen_features", True, study=study.id)["brief"]
    )
    assert not study.records.trials()
    go.set()
    assert "a_times_b" in study.pool().features


def test_declared_constants_are_tuned_as_one_candidate(workspace):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 3)), columns=list("abc"))
    study = study_of(workspace, X.assign(y=np.sin(2 * (X.a + 1.7 * X.b))), folds=2)
    head = 'W = 0.3\nSIDE = "c"\nTUNE = {"SIDE": ["b", "c"], "W": (0.0, 3.0)}\n'
    (trial,) = study.tell([head + program(mix="df.a + W * df[SIDE]")])
    assert trial.constants["SIDE"] == "b" and trial.constants["W"] == pytest.approx(1.7, abs=0.1)
    source = trial.steps[0].program.source
    assert f"W = {trial.constants['W']}" in source and "TUNE" not in source
    assert len(study.trials()) == 2


@pytest.mark.parametrize(
    "head", ["TUNE = {'W': (1, 9)}", "W = 1\nTUNE = {'W': (9, 1)}", "TUNE = 3"]
)
def test_a_declaration_that_cannot_be_followed_is_explained(workspace, head):
    (trial,) = study_of(workspace, churn(200), folds=2).tell([f"{head}\n{feature('df.a')}"])
    assert "Write TUNE as" in trial.error


def test_a_bad_slice_says_which_way_the_model_is_off(workspace):
    frame = churn(900)
    frame["y"] = frame.a + 9.0 * (frame.c > 1.4)
    study = study_of(workspace, frame, folds=2, estimator="linear", estimator_params={})
    (trial,) = study.tell([feature("df.b**2")])
    assert '"c" > ' in (worst := trial.diagnostics.worst_slices[0]) and "too low" in worst


KERNEL = """\
import numpy as np
FEATURES = {"near": "The target among rows with a like a * b.", "plain": "A product."}
def weights(a, b):
    return np.exp(-200 * np.subtract.outer((a.a * a.b).to_numpy(), (b.a * b.b).to_numpy()) ** 2) + 1e-9
def fit(df, y):
    return {"rows": df, "y": y.to_numpy()}
def transform(df, state):
    near = weights(df, state["rows"])
    return {
        "near": near @ state["y"] / near.sum(axis=1),
        "plain": df.a * df.c,
    }
def training_values(df, y, state):
    near = weights(df, df) - np.eye(len(df))
    return {"near": near @ y.to_numpy() / near.sum(axis=1)}
"""


def test_a_program_may_give_its_own_training_values_if_they_leave_the_row_out(workspace, tmp_path):
    study = study_of(workspace, frame := churn(500), folds=2)
    sound, leaky = study.tell([KERNEL, KERNEL.replace("- np.eye", "+ 50 * np.eye")], pruner=None)
    assert "near" in sound.features and sound.gain(study.trial(0)) > 0.1
    assert "own label" in leaky.failed_features["near"] and list(leaky.features) == ["plain"]
    features = imported(study.judge(sound).export(tmp_path / "out") / "features.py").Features()
    y, near = (frame.y == "yes").to_numpy(), features.fit_transform(frame, frame.y)["near"]
    others = np.exp(-200 * ((frame.a * frame.b)[1:] - frame.a[0] * frame.b[0]) ** 2)
    assert near[0] == pytest.approx(np.average(y[1:], weights=others), abs=1e-5)


@pytest.mark.parametrize("split", [{}, {"time": "day"}])
def test_a_program_that_learns_nothing_runs_once_for_all_folds(workspace, monkeypatch, split):
    frame = churn(600).assign(day=pd.date_range("2024-01-01", periods=600))
    study, given = study_of(workspace, frame, folds=3, **split), []
    fit = StepProxy.fit
    monkeypatch.setattr(
        StepProxy, "fit", lambda step, df, *a, **k: given.append(df) or fit(step, df, *a, **k)
    )
    plain = feature("df.a * df.b")
    (once,) = study.tell([plain], parent=0, pruner=None)
    assert len(given) == 1 and not given[0].a.isin(frame.a[study.sealed]).any()
    (each,) = study.tell([f"{plain}\ndef fit(df):\n    return 0\n"], parent=0, pruner=None)
    assert len(given) == 4 and once.score == each.score and once.seconds > 0


def test_a_program_that_kept_to_the_time_limit_in_the_search_is_judged_and_fitted():
    study = study_of(Workspace(sandbox=SandboxSettings(limits=Limits(seconds=3))), churn(400))
    slow = f"""
def fit(df):
    if len(df) >= {len(study.training_rows)}:
        until = pd.Timestamp.now() + pd.Timedelta(seconds=3.2)
        while pd.Timestamp.now() < until:
            pass
"""
    (trial,) = study.tell([feature("df.a * df.b", slow)])
    assert "f" in study.judge(trial).pipeline[0].transform(churn(5))

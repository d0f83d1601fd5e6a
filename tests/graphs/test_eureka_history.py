"""The graph on a database: templates and rules over linked tables, as of each row's time."""

import json

import numpy as np
import pandas as pd
import pytest
from scripted import ScriptedModel
from support import QUICK, imported

from sem_cli import main
from sem_graphs.eureka import Pack, PlanItem, load_pack, run_eureka
from sem_graphs.eureka.compact import compact_prompt, window
from sem_graphs.eureka.compiling import checked, compile_item
from sem_graphs.eureka.filling import suited
from sem_graphs.eureka.profiles import profile_of
from sem_tools import Problem, ProgramError
from sem_tools.export.sql import render_sql
from sem_tools.improving import improve_study
from sem_tools.programs.runner import Runner
from sem_tools.progress import Progress

DAY, START = pd.Timedelta(days=1), pd.Timestamp("2025-01-01")
MIX = {"template": "mix", "columns": ["jobs.cpus", "jobs.gpus"]}


def totals(rows, jobs, days):
    both = rows.reset_index().merge(jobs, on="customer_id")
    both = both[(both["sent"] < both["cutoff"]) & (both["sent"] >= both["cutoff"] - days * DAY)]
    return both.groupby("index")[["cpus", "gpus"]].sum().reindex(rows.index, fill_value=0)


def cluster(customers=40):
    """The target follows CPUs for each GPU over the four weeks before the cut-off."""
    rng, count = np.random.default_rng(0), 100 * customers
    jobs = pd.DataFrame({"customer_id": rng.integers(customers, size=count)})
    size = np.exp(rng.normal(size=customers))[jobs["customer_id"]]
    jobs["sent"] = START + pd.to_timedelta(rng.integers(180 * 24, size=count), "h")
    jobs["cpus"], jobs["gpus"] = size * rng.exponential(size=(2, count))
    jobs["queue"] = rng.choice(["short", "long", "debug"], count)
    cutoffs = pd.DataFrame({"cutoff": START + np.arange(35, 175, 7) * DAY})
    rows = cutoffs.merge(pd.DataFrame({"customer_id": range(customers)}), how="cross")
    used = totals(rows, jobs, 28)
    rows["y"] = np.log(used["cpus"] / used["gpus"]) + 0.05 * rng.normal(size=len(rows))
    return rows, jobs


ROWS, JOBS = cluster()


@pytest.fixture
def study(workspace):
    when = {"target": "y", "time": "cutoff", "horizon": "7d"}
    fields = workspace.link(workspace.load(ROWS), {"jobs": JOBS}, **when)
    return workspace.define(Problem(**fields, folds=3, estimator_params=QUICK))


def planning(*items):
    return {"planner": lambda state: {"plan": list(items)}, "rounds": 1, "parent": 0}


def test_a_formula_over_history_is_found_and_exported_with_no_sandbox(study, tmp_path, monkeypatch):
    monkeypatch.delattr(Runner, "open_sandbox")
    outcome = run_eureka(study, rounds=1, parent=0)
    (name,) = outcome.kept[0].features
    assert name in ("mix_jobs_cpus_jobs_gpus_7d", "mix_jobs_gpus_jobs_cpus_7d")
    tools = [step.operator.tool for step in outcome.trial.steps]
    assert tools[:2] == ["sem_agg_features", "sem_gen_features"]
    assert study.best() == outcome.trial
    result = outcome.judge()
    assert result.verdict == "better"
    features = imported(result.export(tmp_path / "out") / "features.py").Features()
    made = features.fit_transform(ROWS.drop(columns="y"), ROWS["y"], tables={"jobs": JOBS})
    top, bottom = totals(ROWS, JOBS, 28)[name.split("_")[2::2][:2]].T.to_numpy()
    np.testing.assert_allclose(made[name], top / bottom)
    assert list(made) == ["cutoff", "customer_id", *outcome.trial.features]

    later = run_eureka(study, parent=outcome.trial.id, retire=[name], approve=True)
    assert not {"eureka_1", "eureka_1_summaries"} & set(later.trial.programs)


def test_it_starts_from_the_built_in_authors_features(study, workspace):
    outcome = run_eureka(study, rounds=1, candidates=2)
    assert "with the built-in author's features" in str(outcome)
    assert run_eureka(study, rounds=1, candidates=2).history == outcome.history
    own = improve_study(
        workspace, workspace.redefine(study, description="Again."), Progress()
    ).trial
    assert own.features.keys() <= outcome.trial.features.keys()
    assert outcome.trial.value >= own.value > study.trial(0).value


def test_a_forbidden_column_of_a_linked_table_is_read_by_nothing(study):
    rules = {"forbidden_columns": ["CPUs"]}
    pack = Pack.model_validate({**load_pack().model_dump(), "constraints": rules})
    outcome = run_eureka(study, pack, rounds=1, candidates=2)
    assert outcome.history
    assert not any("cpus" in p.source for t in study.trials() for p in t.programs.values())
    assert "no such column" not in str(outcome)
    with pytest.raises(ProgramError, match="forbids"):
        compile_item(PlanItem(**MIX), pack, profile_of(study))


def test_a_model_sees_the_schema_and_plans_templates_python_and_sql(study, confined):
    sql = """-- spread: Wide jobs matter.
    SELECT d.row_id, max(j.gpus) AS spread FROM data d
    LEFT JOIN jobs j ON j.customer_id = d.customer_id AND j.sent {} GROUP BY d.row_id"""
    python = """
import pandas as pd
from sem_tools.blocks import Past
FEATURES = {"busy": "Busy customers matter."}
def transform(df, tables):
    jobs = Past(df, tables, "jobs", {"customer_id": "customer_id"}, "cutoff", "sent")
    return pd.DataFrame({"busy": jobs.count(days=3)})
"""
    codes = [sql.format("< d.cutoff"), python, sql.format("> d.cutoff")]
    items = [
        {**MIX, "window": 14},
        *({"rule": f"Rule {n}", "code": c} for n, c in enumerate(codes)),
    ]
    planner = ScriptedModel(script=lambda prompt: {"items": items})
    pack = Pack.model_validate({**load_pack().model_dump(), "constraints": {"max_columns": 3}})
    *sound, leaking = run_eureka(study, pack, planner=planner, rounds=1, parent=0).history
    assert [a.features for a in sound] == [["mix_jobs_cpus_jobs_gpus_14d"], ["spread"], ["busy"]]
    assert "days=56" in study.trial(sound[0].trial).steps[0].program.source
    assert leaking.error and not leaking.gain
    for told in (
        "jobs: customer_id ->",
        "known from sent",
        '"jobs"; "cpus" "gpus"',
        "mix(a: event",
    ):
        assert told in planner.prompts[0]


def test_a_rule_may_name_the_time_of_a_linked_table(study):
    pack, profile, columns = load_pack(), profile_of(study), ["jobs.sent", "jobs.gpus"]
    rule = checked(PlanItem(rule="GPUs, decayed by age", columns=columns), pack, profile)
    assert rule.columns == ["jobs", "jobs.gpus"]
    with pytest.raises(ProgramError, match="no usable column"):
        checked(PlanItem(template="mix", columns=columns), pack, profile)


def test_one_summary_with_a_test_is_one_step_that_sql_can_express(study):
    big = {
        "why": "Big jobs.",
        "formula": "share(a > 2, 4)",
        "slots": {"a": {"kind": "event_number"}},
    }
    pack = Pack(format_version=2, name="own", templates={"big": big})
    outcome = run_eureka(study, pack, **planning({"template": "big", "columns": ["jobs.cpus"]}))
    trial = study.trial(outcome.history[0].trial)
    assert list(trial.features) == ["customer_jobs_share_cpus_over_2_in_28d"]
    assert next(iter(trial.features)) in render_sql(
        study.data, trial.steps, trial.features, "duckdb"
    )


@pytest.mark.parametrize("name", ["gpu_demand", "customer_behaviour"])
def test_every_shipped_template_over_history_gives_values(study, name):
    pack, profile = load_pack(name), profile_of(study)
    items = []
    for label, template in pack.templates.items():
        if template.is_over_history:
            slots = enumerate(template.slots.values())
            columns = [suited(slot, pack, profile, guided=False)[n].name for n, slot in slots]
            items.append(PlanItem(template=label, columns=columns))
    assert len(items) >= 9
    for attempt in run_eureka(study, pack, **planning(*items), min_gain=9).history:
        made = study.evaluator.transformer.after(study.trial(attempt.trial).steps, 0).valid
        assert made[attempt.features[0]].nunique() > 2, attempt.item.key


def test_the_gpu_pack_tells_demand_from_other_resources(study):
    pack, profile = load_pack("gpu_demand"), profile_of(study)
    slots = pack.templates["quiet_preparation"].slots.values()
    assert [[c.name for c in suited(s, pack, profile)] for s in slots] == [
        ["jobs.cpus"],
        ["jobs.gpus"],
    ]


def test_a_planner_of_the_first_format_is_shown_no_linked_column(study):
    pack, profile = load_pack(), profile_of(study)
    old, new = (compact_prompt(window(profile, pack, 0, None, n), pack, n)[1] for n in (1, 2))
    assert "jobs.cpus: event_number" in new and "mix" in new
    assert "jobs" not in old and "mix" not in old


def test_the_command_takes_a_database(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tables").mkdir()
    JOBS.to_csv("tables/jobs.csv", index=False)
    ROWS.to_csv("rows.csv", index=False)
    command = "eureka rows.csv --target y --time cutoff --horizon 7d --database tables --parent 0"
    quick = ["--estimator-params", json.dumps(QUICK), "--folds", "2", "--rounds", "1", "--approve"]
    assert main([*command.split(), *quick]) == 0
    assert "mix(jobs." in json.loads(capsys.readouterr().out)["question"]

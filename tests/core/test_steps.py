"""A trial is an ordered list of steps, which can be added, replaced and removed."""

import json

import pandas as pd
import pytest
from support import PRODUCT, churn, feature, study_of

from sem_cli import main
from sem_graphs.eureka import run_eureka
from sem_mcp.resources import Resources
from sem_tools import InputError, Problem, Workspace, tools
from sem_tools.operators import Choose, Clean, FillNA, GenFeatures, Select
from sem_tools.programs import program_for
from sem_tools.programs.expressions import formula
from sem_tools.progress import Progress

pytestmark = pytest.mark.usefixtures("confined")

SHOPS = pd.DataFrame({"city": ["Oslo", "Lima", None, "Pune"] * 30, "kind": ["a", "b", "c"] * 40})
UPPER = feature("df['kind'].str.upper()", name="kind")


def run(workspace, name, **arguments):
    (tool,) = (tool for tool in tools.all_tools() if tool.name == name)
    return tool.run(tools.Call(workspace, Progress()), arguments)


def test_steps_are_added_replaced_and_removed(workspace):
    study = study_of(workspace, churn(600))
    (first,) = study.tell([PRODUCT])
    (tuned,) = study.tell(["RANGES = {'num_leaves': [6]}"], Choose(tries=1), first.id, pruner=None)
    (more,) = study.tell(
        [feature("df['ab'].abs()")], GenFeatures(), tuned.id, step="size", pruner=None
    )
    assert list(more.programs) == ["sem_gen_features", "size", "sem_choose"]
    (other,) = study.tell(
        [feature("df['ab'] ** 2", name="g")], parent=more.id, step="size", pruner=None
    )
    assert (list(other.programs), list(other.features)) == (list(more.programs), ["ab", "g"])
    with pytest.raises(InputError, match="fails without 'sem_gen_features'"):
        study.remove("sem_gen_features", other.id)
    assert study.remove("size", other.id) == tuned
    assert study.ranked()[-1] == other
    with pytest.raises(InputError, match="no step 'nope'"):
        study.remove("nope")
    with pytest.raises(InputError, match="Name a step"):
        study.tell([PRODUCT], step="x\nimport os")


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (Clean(), Clean(columns=["kind"]), True),
        (Clean(), Clean(instruction="Fix the case"), True),
        (Clean(columns=["city"]), Clean(columns=["kind"]), False),
        (Clean(instruction="Fix units"), Clean(instruction="Fix the case"), False),
        (FillNA(column="city"), FillNA(column="CITY", existing_only=True), True),
        (FillNA(column="city"), FillNA(column="kind"), False),
        (Select(instruction="Places"), Select(instruction="Kinds"), True),
        (GenFeatures(k=3), GenFeatures(k=5), True),
        (GenFeatures(), GenFeatures(instruction="Seasons"), False),
    ],
)
def test_a_second_try_at_a_job_takes_its_name(workspace, first, second, same):
    study = workspace.define(Problem(table=workspace.load(SHOPS).id))
    assert (study.add(first) == study.add(second)) == same


def test_a_second_try_from_the_command_replaces_the_first(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SHOPS.to_csv("shops.csv", index=False)
    (tmp_path / "p.py").write_text(UPPER)
    assert main(["sem_clean", "shops.csv"]) == 0
    capsys.readouterr()
    assert main(["sem_clean", "shops.csv", "--columns", "kind", "--program", "p.py", "--json"]) == 0
    study = Workspace().study(json.loads(capsys.readouterr().out)["study"])
    assert [step.program.source for step in study.best().steps] == [UPPER]


def test_a_removed_job_stays_removed_through_the_tools(workspace):
    study = run(workspace, "define_problem", table=workspace.load(SHOPS).id)["study"]
    run(workspace, "sem_fillna", study=study, column="city", author="builtin")
    run(workspace, "sem_clean", study=study)
    (both,) = run(workspace, "submit_programs", study=study, programs=[UPPER])["trials"]
    assert both["steps"] == ["sem_fillna", "sem_clean"]
    (rest,) = run(workspace, "edit_trial", study=study, remove=["sem_fillna"])["trials"]
    assert rest["steps"] == ["sem_clean"]
    out = workspace.table(run(workspace, "apply", study=study)["table"]).frame
    assert (out["city"].isna().sum(), set(out["kind"])) == (30, set("ABC"))
    assert list(workspace.study(study).records.operators()) == ["sem_clean"]


def test_a_pruned_trial_is_scored_in_full_later(workspace):
    study = study_of(workspace, churn(600))
    _, behind = study.tell([PRODUCT, feature("df['c'] * df['d']")])
    assert (behind.status, len(behind.score.folds)) == ("pruned", 1)
    (told,) = run(workspace, "edit_trial", study=study.id, trial=behind.id)["trials"]
    whole = study.trial(told["trial"])
    assert (whole.status, whole.steps, len(whole.score.folds)) == ("scored", behind.steps, 5)
    assert whole.score.folds[0] == behind.score.folds[0]
    assert study.rescore(behind.id) == study.rescore(whole.id) == whole


@pytest.mark.parametrize("min_gain", [0, 5])
def test_no_default_picks_what_eureka_rejected(workspace, min_gain):
    study = workspace.define(study_of(workspace, churn(900)).problem)
    outcome = run_eureka(study, rounds=2, min_gain=min_gain, builtin=False)
    assert bool(outcome.kept) == (min_gain == 0)
    assert study.candidate() == study.best() == outcome.trial
    assert list(study.records.operators()) == ["sem_gen_features"]
    assert study.judge().trial == outcome.trial


def test_a_side_table_joins_a_study_that_was_opened_without_it(workspace, tmp_path):
    pd.DataFrame({"name": ["Oslo city", "Lima city"], "land": ["NO", "PE"]}).to_csv(
        path := tmp_path / "places.csv", index=False
    )
    study = run(workspace, "define_problem", table=workspace.load(SHOPS).id)["study"]
    run(workspace, "sem_clean", study=study)
    run(workspace, "submit_programs", study=study, programs=[UPPER])
    reply = run(
        workspace, "sem_join", study=study, table=str(path), on={"city": "name"}, author="builtin"
    )
    assert (reply["study"], reply["trials"][0]["steps"]) == (study, ["sem_clean", "sem_join"])
    again = Workspace()
    assert run(again, "define_problem", table=again.load(SHOPS).id)["study"] == study
    out = again.table(run(again, "apply", study=study)["table"]).frame
    assert out.loc[0, ["kind", "places_land"]].tolist() == ["A", "NO"]


def test_a_built_in_step_that_loses_its_input_fails_its_trial(workspace):
    study = study_of(workspace, churn(600))
    (first,) = study.tell([PRODUCT])
    square = program_for([formula(left="ab", sign="*", right="ab")])
    (second,) = study.tell([square], parent=first.id, step="square", pruner=None)
    (third,) = study.tell([feature("df['a'] + 1")], parent=second.id, step="sem_gen_features")
    assert (third.status, "'ab'" in third.error) == ("failed", True)


def test_an_agent_is_told_what_it_builds_on_and_what_is_rejected(workspace):
    study = study_of(workspace, churn(600))
    (first,) = study.tell([PRODUCT])
    brief = run(workspace, "sem_gen_features", study=study.id, instruction="One more")["brief"]
    assert f"a new step, added to:\nTrial {first.id}: gain" in brief
    (more,) = study.tell([feature("df['ab'].abs()")], pruner=None)
    arguments = {"study": study.id, "trial": more.id, "remove": [more.step]}
    links = Resources(workspace).link(arguments, run(workspace, "edit_trial", **arguments))
    assert links[0].endswith(f"/trials/{first.id}/code")
    lines = run(workspace, "show_study", study=study.id)["lines"]
    assert lines[1] == "Trial 0: the baseline, with no step" and "rejected" in lines[2]

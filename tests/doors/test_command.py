import io
import json
import os
import re
import sqlite3
import subprocess
import sys

import pytest
from scripted import ScriptedModel
from shop import lapses, shop
from support import PRODUCT, churn, study_of

from sem_cli import main
from sem_cli.progress import progress_bar
from sem_cli.sentences import sentences
from sem_graphs import all_tools


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    churn(5200).to_csv("churn.csv", index=False, sep=";", decimal=",")

    def run(*arguments):
        code = main(arguments)
        return code, *capsys.readouterr()

    return run


def test_improve_shows_progress_and_writes_its_files(run, tmp_path):
    code, out, err = run("improve", "churn.csv", "--target", "Y", "--exclude", "id")
    assert (code, out.partition(":")[0]) == (0, "Better")
    assert "Scoring the baseline" in err
    assert len(out.splitlines()) < 8
    _, out, _ = run("improve", "churn.csv", "--target", "y", "--exclude", "id", "--json")
    assert json.loads(out) == json.loads((tmp_path / "sem-tools-out-2/result.json").read_text())
    assert json.loads(out)["look"] == 1
    assert sorted(p.name for p in (tmp_path / "sem-tools-out").iterdir()) == [
        *("features.py", "features_support.py", "model.py", "pipeline.pkl", "report.html"),
        *("requirements.txt", "result.json", "test_features.json", "test_features.py"),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["churn.csv", "--target", "nope"], "no column named 'nope'"),
        (["nope.csv", "--target", "y"], "no file at"),
        (["churn.csv", "--target", "y", "--out", "churn.csv"], "is a file"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(run, tmp_path, arguments, message):
    code, out, err = run("improve", *arguments)
    assert (code, out) == (1, "")
    assert message in err.splitlines()[-1]
    assert not (tmp_path / "sem-tools-out").exists()


def test_every_tool_is_a_command(run, tmp_path, confined):
    table = json.loads(run("load_table", "--path", "churn.csv")[1])["table"]
    study = json.loads(
        run("define_problem", "--table", table, "--target", "y", "--exclude", "id")[1]
    )["study"]
    asked = ("sem_gen_features", "--study", study, "--k", "3", "--author", "agent")
    assert "up to 3 new" in json.loads(run(*asked, "--json")[1])["brief"]
    assert (
        run(*asked)[1]
        .splitlines()[-1]
        .startswith(f"Next: sem-tools submit_programs --study {study}")
    )
    (tmp_path / "p.py").write_text(PRODUCT)
    assert (
        json.loads(run("submit_programs", "--study", study, "p.py", "--json")[1])["best_trial"] == 1
    )
    said = run("submit_programs", "--study", study, "p.py")[1]
    assert said.startswith("Trial 1 (sem_gen_features) ran and was scored.\nIt scores 0.")
    assert f"Next: sem-tools get_verdict --study {study}\n" in said


def test_profile_shows_what_was_read(run):
    shown = json.loads(run("profile", "churn.csv", "--json")[1])
    assert (shown["rows"], shown["columns"][0]["dtype"]) == (5200, "float64")


def test_doctor_names_the_back_end_and_the_author(run, confined):
    found = json.loads(run("doctor", "--json")[1])
    assert found["backend"] == confined.backend
    assert "--model claude" in found["author"]


def test_an_operator_goes_from_file_to_file(run, tmp_path, confined):
    (tmp_path / "gaps.csv").write_text("zip,town\n" + "01,Oslo\n02,Lima\n" * 20 + "02,\n")
    code, out, _ = run(
        "sem_fillna", "gaps.csv", "--column", "Town", "--out", "filled.csv", "--json"
    )
    assert (code, json.loads(out)["trials"][0]["measures"]["accuracy"]) == (0, 1)
    assert (tmp_path / "filled.csv").read_text().endswith("02,Lima\n02,Lima\n")
    (tmp_path / "keep.py").write_text("KEEP = ['zip']")
    run("sem_select", "gaps.csv", "--program", "keep.py", "--out", "zips.csv")
    assert (tmp_path / "zips.csv").read_text().startswith("zip\n01\n")
    assert "already exists" in run("sem_clean", "gaps.csv", "--out", "gaps.csv")[2]


GAPS = "zip,town,size\n" + "01,Oslo,big\n02,Lima,small\n" * 20 + "02,,small\n01,Oslo,\n"


def test_help_is_grouped_and_has_each_tool_but_those_that_a_person_has_otherwise(run, capsys):
    with pytest.raises(SystemExit):
        run()
    groups = capsys.readouterr().out.split("\n\n")[2:-1]
    names = [re.findall(r"(?m)^  (\w+)", group) for group in groups]
    assert names[0] == ["example", "improve", "predict", "profile"]
    listed = [name for group in names for name in group]
    assert len(listed) == len(set(listed))
    assert {tool.name for tool in all_tools()} - {*listed} == {"profile_table", "warn_of_surges"}
    assert run("profile_table", "--table", "churn.csv")[1].startswith('"a": float64')
    with pytest.raises(SystemExit):
        run("improv")
    assert "did you mean improve?" in capsys.readouterr().err


def test_an_operator_works_on_a_study_and_speaks_in_sentences(run, tmp_path):
    (tmp_path / "gaps.csv").write_text(GAPS)
    study = json.loads(run("define_problem", "gaps.csv", "--json")[1])["study"]
    code, out, _ = run("sem_fillna", "--study", study, "--column", "town")
    assert code == 0 and "It got 100.0% right" in out and "{" not in out
    _, out, _ = run(*out.splitlines()[-1].replace("NEW_FILE", "towns.csv").split()[1:])
    assert f"Wrote {tmp_path / 'towns.csv'}" in out
    assert (tmp_path / "towns.csv").read_text().endswith("02,Lima,small\n01,Oslo,\n")
    run("sem_fillna", "--study", study, "--column", "size", "--out", "both.csv")
    assert (tmp_path / "both.csv").read_text().endswith("02,Lima,small\n01,Oslo,big\n")
    assert json.loads(run("studies", "--json")[1])[0]["trials"] == 2
    assert run("studies")[1].splitlines()[1].split()[:3] == [study, "gaps.csv", "2"]
    assert "--program FILE" in run("sem_select", "--study", study)[2]
    assert "leave those options out" in run("sem_clean", "--study", study, "--as-text")[2]


def test_the_advice_after_a_review_writes_a_file(run, tmp_path):
    (tmp_path / "gaps.csv").write_text(GAPS)
    study = json.loads(run("sem_clean", "gaps.csv", "--json")[1])["study"]
    advice = run("review", study)[1].splitlines()[-1]
    run(*advice.replace("NEW_FILE", "clean.csv").split()[2:])
    assert (tmp_path / "clean.csv").read_text() == GAPS


def test_aggregates_of_a_whole_database_need_no_table(run):
    with sqlite3.connect("shop.db") as database:
        for name, table in (tables := shop(customers=60)).items():
            table.to_sql(name, database, index=False)
    lapses(tables).to_csv("rows.csv", index=False)
    words = ["--target", "lapses", "--time", "cutoff", "--database", "shop.db"]
    study = json.loads(run("define_problem", "rows.csv", *words)[1])["study"]
    code, out, _ = run("sem_agg_features", "--study", study, "--author", "agent")
    assert code == 0 and "orders" in out
    assert "Name the side table" in run("sem_agg_features", "rows.csv")[2]


def test_a_file_gets_only_the_job_that_was_asked_for(run, tmp_path):
    (tmp_path / "gaps.csv").write_text(GAPS)
    first = run("sem_fillna", "gaps.csv", "--column", "town", "--json")[1]
    run("sem_fillna", "gaps.csv", "--column", "size", "--out", "sizes.csv")
    assert (tmp_path / "sizes.csv").read_text().endswith("02,,small\n01,Oslo,big\n")
    assert run("sem_fillna", "gaps.csv", "--column", "town", "--json")[1] == first


def test_a_query_is_a_table_that_cannot_drive_the_terminal(run):
    sql = "SELECT 'Oslo' AS city, chr(27) || '[2J' AS note, NULL AS gap, 123456789.25 AS amount"
    assert run("query", sql, "--table", "churn.csv")[1].splitlines() == [
        "city  note     gap  amount",
        "Oslo  \\x1b[2J       123456789.25",
    ]


def test_a_message_names_the_option_to_type(run, tmp_path):
    (tmp_path / "days.csv").write_text("day,n\n01/02/2024,1\n03/04/2024,2\n")
    assert "; set --dates to 'day_first'" in run("profile", "days.csv")[2]


def test_a_field_that_has_no_sentence_is_still_shown():
    reply = {"tried": [{"best_window": "3d", "lift": 0.123456}], "kept": ["a", "b"], "next": "x"}
    assert list(sentences(reply, str)) == ["Best window: 3d", "Lift: 0.12346", "Kept: a, b"]
    assert list(sentences({"team": {"size": 2, "names": ["a", "b"]}}, str)) == [
        "Team:",
        "  Size: 2",
        "  Names: a, b",
    ]


def test_a_terminal_gets_a_bar_that_keeps_news_and_ends_before_the_result(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stderr", screen := Terminal())
    monkeypatch.setattr("sys.stdout", screen)
    with progress_bar.shown():
        for message in ("Scoring the baseline", "Warning: a leak", "Judging on held-out rows"):
            progress_bar.say(message)
        print("Better")
    filled = [bar.count("#") for bar in re.findall(r"\|(.*?)\| +\d+ s  \w", screen.getvalue())]
    assert filled == sorted(filled) and filled[0] < filled[-1] < 24
    left = [line.rpartition("\r")[2] for line in screen.getvalue().split("\n")]
    assert left == ["Warning: a leak", "Better", ""]
    assert sys.stdout is screen


def test_a_pipe_gets_utf8_whatever_the_code_page(tmp_path):
    (tmp_path / "t.csv").write_text("city,n\nŁódź,1\nŁódź,2\n", encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "sem_cli", "profile", str(tmp_path / "t.csv")],
        env={**os.environ, "PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        check=True,
    )
    assert "Łódź" in done.stdout.decode()


def test_a_search_result_prints_as_a_summary(workspace, confined):
    study = study_of(workspace, churn(400), folds=3)
    found = study.optimize(ScriptedModel(script=lambda _: {"source": PRODUCT}), steps=1)
    ending, scores, steps, columns = str(found).splitlines()
    assert ending.startswith("The search used up its steps") and ending.endswith("trial 1.")
    assert f"roc_auc goes from {study.trial(0).value:.5g} to {found.best.value:.5g}." in scores
    assert steps == "Steps: 'sem_gen_features'" and repr(*found.best.features) in columns
    assert repr(found) == str(found)


def test_a_terminal_is_told_an_id_in_sentences(run, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    first, *_, last = run("load_table", "churn.csv")[1].splitlines()
    table = re.fullmatch(r"Table (\w+) has 5,200 rows and 7 columns.", first)[1]
    assert last == f"Next: sem-tools define_problem --table {table}"


def test_commands_that_fit_no_model_load_no_library_for_one(run):
    study = json.loads(
        run("define_problem", "churn.csv", "--target", "y", "--estimator", "linear")[1]
    )
    assert run("show_study", study["study"])[1].startswith("Trial 0")
    code = f"""
import sys
from sem_cli import main
for line in ("log", "studies"):
    assert main([line]) == 0 and "pandas" not in sys.modules
for line in ("profile churn.csv", "load_table churn.csv", "show_study {study["study"]}"):
    assert main(line.split()) == 0
assert main(["sem_clean", "churn.csv"]) == 0
main(["query", "SELECT count(*) FROM data", "--study", "{study["study"]}"])
print(sorted({{"sklearn", "scipy", "lightgbm", "joblib", "langchain_core"}} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-2:] == [str(study["training_rows"]), "[]"]


@pytest.mark.parametrize(
    ("line", "message"),
    [("improve churn.csv", "required: --target"), ("sem_join a --table b --on id", "write JSON")],
)
def test_a_wrong_option_gets_one_line(run, capsys, line, message):
    with pytest.raises(SystemExit, match="2"):
        run(*line.split())
    (said,) = capsys.readouterr().err.splitlines()
    assert message in said

import json

import pytest
from support import PRODUCT, churn

from sem_cli import main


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
        "features.py",
        "model.py",
        "pipeline.pkl",
        "report.html",
        "result.json",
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
    assert (
        "up to 3 new"
        in json.loads(run("sem_gen_features", "--study", study, "--k", "3")[1])["brief"]
    )
    (tmp_path / "p.py").write_text(PRODUCT)
    assert json.loads(run("submit_programs", "--study", study, "p.py")[1])["best_trial"] == 1


def test_profile_shows_what_was_read(run):
    shown = json.loads(run("profile", "churn.csv", "--json")[1])
    assert (shown["rows"], shown["columns"][0]["dtype"]) == (5200, "float64")


def test_doctor_names_the_back_end_and_the_author(run, confined):
    found = json.loads(run("doctor", "--json")[1])
    assert found["backend"] == confined.backend
    assert "--model claude" in found["author"]


def test_an_operator_goes_from_file_to_file(run, tmp_path, confined):
    (tmp_path / "gaps.csv").write_text("zip,town\n" + "01,Oslo\n02,Lima\n" * 20 + "02,\n")
    code, out, _ = run("sem_fillna", "gaps.csv", "--column", "Town", "--out", "filled.csv")
    assert (code, json.loads(out)["trials"][0]["measures"]["accuracy"]) == (0, 1)
    assert (tmp_path / "filled.csv").read_text().endswith("02,Lima\n02,Lima\n")
    (tmp_path / "keep.py").write_text("KEEP = ['zip']")
    run("sem_select", "gaps.csv", "--program", "keep.py", "--out", "zips.csv")
    assert (tmp_path / "zips.csv").read_text().startswith("zip\n01\n")
    assert "already exists" in run("sem_clean", "gaps.csv", "--out", "gaps.csv")[2]

"""An export as its owner meets it: the files, their test, and two of them in one process."""

import importlib
import json
import os
import pickle
import re
import shutil
import subprocess
import sys

import black
import numpy as np
import pandas as pd
import pytest
from support import churn, feature, imported, study_of

from sem_tools import Problem, Workspace
from sem_tools.blend.estimators import BlendClassifier
from sem_tools.export.checks import Example, check_files
from sem_tools.export.module import render_files
from sem_tools.export.result import export_unscored, write_files
from sem_tools.operators import FillNA, Refine
from sem_tools.programs import Program, program_for
from sem_tools.programs import templates as t
from sem_tools.programs.expressions import formula
from sem_tools.programs.history import History
from sem_tools.programs.history_templates import Path, Span, Summary
from sem_tools.programs.inferring import infer_schema
from sem_tools.programs.recipes import is_template, without_features
from sem_tools.programs.spec import InputSpec
from sem_tools.tables.disclosure import SchemaOnlySettings

X = churn(200).assign(
    day=pd.date_range("2024-01-01", periods=200), note=[f"secret remark {n}" for n in range(200)]
)
Y = X.pop("y")
VISITS = X[["city", "day", "a"]].rename(columns={"city": "town", "day": "seen_at"})
PLAIN = InputSpec(list(X), classes=["no", "yes"], schema=infer_schema(X))
LINKED = InputSpec(
    list(X),
    classes=["no", "yes"],
    side_tables=["visits"],
    time="day",
    schema=infer_schema(X),
    side_schemas={"visits": infer_schema(VISITS)},
    history={"visits": History("seen_at")},
)
TEN = [
    *(formula("a", sign, "b") for sign in "*/-"),
    *(t.TargetMean(by=("city",)), t.Frequency(by=("city",)), t.GroupGap(column="c", by=("city",))),
    *(t.DatePart(column="day", part=part) for part in ("day_of_week", "day_of_year")),
    *(t.TextCount(column="note", what="digits"), t.WordScore(column="note")),
]
BY_CITY = Path(table="visits", on=(("city", "town"),), at="day", time=("seen_at",))
SUMMARIES = [
    Summary(path=BY_CITY, statistic=statistic, column="a", span=Span(days=days), against=Span())
    for statistic in ("mean", "sum")
    for days in (3, 7, 14, 28, 90)
]
AGENT = '''"""What it\nis about."""
import os.path, numpy as np
import pandas as pd
LIMIT = {0}
FEATURES = {{'{1}_level': "%s", '{1}_high': "Above the limit."}}
def positive(cells): return cells.abs() + 1
def fit(df, y): return y.groupby(df.city).mean()
def transform(df, state):
    level = np.log1p(positive(df.a)) * df.city.map(state)
    return pd.DataFrame({{'{1}_level': level, '{1}_high': (df.b > LIMIT).astype(int)}})
''' % ("A long reason. " * 8)
AGENTS = {
    f"sem_gen_features_{n}": Program(source=AGENT.format(n / 5, topic))
    for n, topic in enumerate(["debt", "income", "tenure", "usage", "support"])
}
CASES = {
    "built_in": ({"sem_gen_features": program_for(TEN)}, PLAIN),
    "database": ({"sem_agg_features": program_for(SUMMARIES)}, LINKED),
    "agent": (AGENTS, PLAIN),
}


def written(folder, programs, setup, sandbox=None, with_test=False):
    files = render_files({"Features": (programs, setup)}, ["A verdict. " * 8] * 6)
    if with_test:
        example = Example(programs, setup, X, Y, {"visits": VISITS})
        files |= check_files({"Features": example}, files.values(), sandbox)
    return write_files(folder, files)


def run(folder, *arguments, python=sys.executable):
    return subprocess.run([python, "-E", *arguments], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("case", CASES)
def test_ten_features_are_short_formatted_and_well_named(tmp_path, case):
    folder = written(tmp_path, *CASES[case])
    source = (folder / "features.py").read_text()
    assert len(source.splitlines()) < 150 and max(map(len, source.splitlines())) <= 110
    assert black.format_str(source, mode=black.Mode(line_length=100)) == source
    assert not re.search(r"def (transform|fit)\b|def \w+_\d+\(", source)
    features = imported(folder / "features.py").Features({"visits": VISITS})
    assert features.fit_transform(X, Y).shape == (200, X.shape[1] + 10)
    if ruff := shutil.which("ruff", path=os.path.dirname(sys.executable)):  # noqa: PTH120
        linted = subprocess.run([ruff, "check", "--isolated", "--select=F", "-n", folder])
        assert linted.returncode == 0


def test_steps_keep_their_own_constants_and_share_a_helper(tmp_path):
    module = imported(written(tmp_path, AGENTS, PLAIN) / "features.py")
    out = module.Features().fit_transform(X, Y)
    assert out["usage_high"].equals((X.b > 0.6).astype(int))
    assert out["debt_high"].equals((X.b > 0).astype(int))
    assert [name for name in vars(module) if "positive" in name] == ["positive"]
    reasons = [value for name, value in vars(module).items() if name.endswith("_REASONS")]
    assert reasons[1]["income_level"] == "A long reason. " * 8


def test_the_support_file_has_only_what_is_reached(tmp_path):
    plain, linked = (
        imported(written(tmp_path / case, *CASES[case]) / "features.py").support
        for case in ("agent", "database")
    )
    assert not {"Tables", "History", "undressed", "look_up"} & set(vars(plain))
    assert hasattr(linked.Past, "mean") and not hasattr(linked.Past, "distinct")
    with pytest.raises(TypeError, match="prepare"):
        plain.StepRunner(prepare=len)


def test_two_exports_in_one_process_keep_their_own_support(tmp_path):
    first, second = (
        imported(written(tmp_path / case, *CASES[case]) / "features.py")
        for case in ("built_in", "database")
    )
    fitted = [module.Features({"visits": VISITS}).fit(X, Y) for module in (first, second)]
    assert [each.setup.time for each in fitted] == [None, "day"]
    for each in fitted:
        assert pickle.loads(pickle.dumps(each)).transform(X).equals(each.transform(X))


def test_two_models_are_imported_through_their_folders(tmp_path, monkeypatch):
    for name, items in (("first_export", TEN[:1]), ("second_export", TEN[1:2])):
        classes = {"Features": ({"p": program_for(items)}, PLAIN)}
        write_files(tmp_path / name, render_files(classes, [], (BlendClassifier(), {})))
    monkeypatch.syspath_prepend(tmp_path)
    models = [importlib.import_module(f"{name}_export.model") for name in ("first", "second")]
    made = [model.make_pipeline()[0].fit_transform(X, Y).columns[-1] for model in models]
    assert made == ["a_times_b", "a_per_b"]
    monkeypatch.setitem(sys.modules, "features", models[0].features)
    with pytest.raises(ImportError, match="Another export"):
        imported(tmp_path / "second_export" / "model.py")


@pytest.mark.parametrize("case", ["built_in", "database"])
def test_the_test_has_none_of_the_rows_and_every_feature_varies(tmp_path, case):
    folder = written(tmp_path, *CASES[case], with_test=True)
    text = (folder / "test_features.json").read_text()
    assert not any(cell in text for cell in ("secret", "remark", "Oslo", "Lima", "Pune"))
    stored = json.loads(text)["cases"]["Features"]
    assert not np.isin(stored["X"]["a"], X["a"]).any()
    assert sum(len(set(cells)) > 1 for cells in stored["expected"]["transform"].values()) >= 9
    assert f"pandas=={pd.__version__}\n" in (folder / "requirements.txt").read_text()
    python = os.environ.get("SEM_TOOLS_PANDAS2_PYTHON", sys.executable)
    ran = run(folder, "test_features.py", python=python)
    assert ran.stdout.endswith("Passed.\n"), ran.stderr


ANOTHER_NUMPY = """
import numpy as np, test_features as test
test.test_the_features_are_as_they_were_exported(); print("same")
np.log1p = lambda cells: np.log(cells + 1.0001)
test.test_the_features_are_as_they_were_exported()
"""


def test_the_test_fails_when_a_library_changes_a_value(tmp_path, confined):
    folder = written(tmp_path, dict([*AGENTS.items()][:1]), PLAIN, with_test=True)
    ran = run(folder, "-c", ANOTHER_NUMPY)
    assert ran.stdout == "same\n" and "AssertionError: 'debt_level' is" in ran.stderr


def test_a_program_that_needs_real_rows_is_tested_by_its_versions(tmp_path, confined):
    picky = Program(
        source=feature("df['note'].str.split('k ').str[1].astype(int) + int(df.note[0][14:])")
    )
    folder = written(tmp_path, {"picky": picky}, PLAIN, with_test=True)
    (folder / "requirements.txt").write_text("pandas==1.0\n")
    ran = run(folder, "test_features.py")
    assert (
        "only the versions" in ran.stdout and f"pandas is {pd.__version__}, not 1.0" in ran.stderr
    )


def test_in_schema_only_mode_the_made_up_rows_depend_on_types_alone():
    def made(rows):
        example = Example(*CASES["built_in"], rows, Y, {})
        return check_files({"Features": example}, [], SchemaOnlySettings())["test_features.json"]

    assert made(X) == made(X.assign(a=X.a * 1000.5, note=X.note + "!", city=X.city + "x"))


@pytest.mark.parametrize(("first_line", "is_kept"), [("pass", True), ("tables.clear", False)])
def test_an_index_is_kept_for_a_program_that_cannot_edit_its_tables(tmp_path, first_line, is_kept):
    source = (
        "from sem_tools.blocks import Past\nFEATURES = {'n': 'Visits.'}\n"
        f"def transform(df, tables):\n    {first_line}\n"
        "    return {'n': Past(df, tables, 'visits', {'city': 'town'}, 'day', 'seen_at').count()}"
    )
    module = imported(written(tmp_path, {"p": Program(source=source)}, LINKED) / "features.py")
    features = module.Features({"visits": VISITS}).fit(X, Y)
    assert features.transform(X[-1:])["n"].item() == (X.city == X.city[199]).sum() - 1
    assert any(key[0] == "visits" for key in features.side_tables_.memory) == is_kept


def test_a_template_loses_the_features_that_were_left_out():
    cut = without_features(program_for(TEN[:4]), ["a_times_b", "city_rate"])
    assert is_template(cut) and cut.source == program_for(TEN[1:3]).source


@pytest.mark.parametrize("schema_only", [False, True])
def test_with_no_target_the_report_has_each_steps_changes(tmp_path, schema_only):
    cities = ["<Oslo>"] * 40 + ["<oslo>"] * 6 + ["Lima"] * 44 + [None] * 10
    shops = pd.DataFrame({"zip": ["N1"] * 46 + ["S2"] * 54, "city": cities, "n": range(100)})
    workspace = Workspace(schema_only=schema_only)
    study = workspace.define(Problem(table=workspace.load(shops).id))
    for operator in (Refine(column="city"), FillNA(column="city")):
        trial = study.write(operator=study.add(operator))
    page = (export_unscored(study, trial, tmp_path / "out") / "report.html").read_text()
    assert "6 of 100 cells changed." in page and "10 of 100 cells changed, 10 from missing" in page
    assert ("&lt;oslo&gt;" in page, "Lima" in page) == (not schema_only,) * 2
    assert "<oslo>" not in page


def test_a_taken_name_of_any_file_is_refused(workspace, tmp_path):
    (tmp_path / "requirements.txt").write_text("mine")
    study = study_of(workspace, X, target=None, estimator_params={})
    with pytest.raises(ValueError, match=r"requirements\.txt already exists"):
        export_unscored(study, study.trial(0), tmp_path)

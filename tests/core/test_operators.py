"""What is particular to each operator. The contract that they share is in test_contract.py."""

import numpy as np
import pandas as pd
import pytest
from support import PRODUCT, churn, feature, imported, study_of

import sem_tools
from sem_tools import AuthorError, InputError, Problem, Result, SideTable
from sem_tools import operators as ops
from sem_tools.export.result import export_unscored
from sem_tools.progress import Progress
from sem_tools.tools import Call, all_tools, apply, review
from sem_tools.trials.verdict import judge

pytestmark = pytest.mark.usefixtures("confined")

COPY_ROWS = """
def augment(df, y, k, rng):
    picked = rng.choice((df["city"] == "Lima").to_numpy().nonzero()[0], k)
    return df.iloc[picked], None if y is None else y.iloc[picked]
"""


def shops(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    zips = rng.integers(0, 12, rows)
    towns = np.array(["Springfield", "Shelbyville", "Ogdenville", "Brockway"])
    return pd.DataFrame(
        {"zip": [f"0{z}00" for z in zips], "town": towns[zips % 4], "n": rng.integers(0, 999, rows)}
    )


def unscored(workspace, frame, operator, **problem):
    return study_of(workspace, frame, operator, target=None, **problem)


def builtin(study):
    trial = study.write()
    assert trial.error is None
    return trial


def applied(workspace, study, **arguments):
    reply = apply.run(Call(workspace, Progress()), {"study": study.id, **arguments})
    return reply, workspace.table(reply["table"]).frame if "table" in reply else None


def test_aggregates_find_the_signal_in_a_side_table():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(
        {"order": rng.integers(0, 700, 2500), "price": rng.random(2500), "junk": rng.random(2500)}
    )
    orders = pd.DataFrame({"id": np.arange(600)})
    orders["y"] = orders["id"].map(items.groupby("order")["price"].max()).fillna(0)
    result = sem_tools.improve(
        orders, "y", side_tables={"items": {"table": items, "on": {"id": "order"}}}
    )
    assert result.verdict == "better"
    assert pd.Series(result.trial.permutation_importance).idxmax() == "items_price_max"


def test_builtin_windows_pass_the_history_check(workspace):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {"who": rng.integers(0, 10, 3000), "start": rng.random(3000) * 60, "cost": rng.random(3000)}
    )
    log["end"] = log["start"] + 2
    days = pd.DataFrame([(w, d) for w in range(10) for d in range(5, 60)], columns=["who", "day"])
    days["y"] = [log["start"][log["who"] == w].between(d - 3, d).sum() for w, d in days.to_numpy()]
    side = SideTable(table=workspace.load(log).id, time="start", known_at={"cost": "end"})
    study = study_of(
        workspace,
        days,
        ops.AggFeatures(table="log", on={"who": "who"}),
        time="day",
        side_tables={"log": side},
        task="regression",
    )
    trial = builtin(study)
    assert pd.Series(trial.permutation_importance).idxmax().startswith("who_log_count_")
    assert trial.gain(study.trial(0)) > 1
    (confined,) = study.tell(
        [trial.programs["sem_agg_features"].source + "CHECKED = True"], parent=0
    )
    assert confined.error is None


def test_keys_of_different_types_are_refused(workspace):
    sides = {"s": SideTable(table=workspace.load(shops(seed=1)).id)}
    with pytest.raises(InputError, match="nothing would match"):
        unscored(workspace, shops(), ops.AggFeatures(table="s", on={"n": "zip"}), side_tables=sides)


def test_extraction_is_typed_and_prepared_once(workspace, monkeypatch):
    frame = churn(200).assign(title=lambda df: "Acme " + df["id"].astype(str) + "GB")
    study = study_of(
        workspace, frame, ops.ExtractFeatures(columns=["Title"], outputs={"gb": "integer"})
    )
    source = "FEATURES = {'gb': 'Size.'}\ndef prepare(df):\n    return {'gb': df['title'].str.extract(r'(\\d+)')[0]%s}"
    jobs, run = [], study.runner.run
    monkeypatch.setattr(
        study.runner, "run", lambda p, job, *a, **k: jobs.append(job) or run(p, job, *a, **k)
    )
    (good,) = study.tell([source % ".astype(int)"])
    assert (good.error, jobs.count("prepare")) == (None, 1)
    assert "must hold integer" in study.tell([source % ""])[0].error
    unprepared = (source % ".astype(int)").replace("prepare", "transform")
    assert study.tell([unprepared])[0].error is None


def test_extraction_reads_the_media_that_the_table_names_and_no_other(workspace, tmp_path):
    image = pytest.importorskip("PIL.Image")
    for shade in range(13):
        image.new("L", (2, 2), shade).save(tmp_path / f"{shade}.png")
    pd.DataFrame({"path": [f"{shade}.png" for shade in range(12)]}).to_csv(
        tmp_path / "t.csv", index=False
    )
    study = unscored(workspace, tmp_path / "t.csv", ops.ExtractFeatures(columns=["path"]))
    source = (
        "from sem_tools.blocks import read_image\nFEATURES = {'shade': 'Top left.'}\n"
        "def prepare(df):\n    return {'shade': [read_image(%s).getpixel((0, 0))[0] for p in df['path']]}"
    )
    sibling, _ = study.tell([source % repr(str(tmp_path / "12.png")), source % "p"])
    assert "12.png" in sibling.error
    assert applied(workspace, study)[1]["shade"].tolist() == list(range(12))


def test_fillna_measures_masked_cells_and_keeps_known_ones(workspace):
    whole = shops()
    holed = whole.assign(town=whole["town"].mask(whole["n"] < 200))
    study = unscored(workspace, holed, ops.FillNA(column="town", existing_only=True))
    assert builtin(study).measures["accuracy"] == 1
    overwrite, invent, constant = study.tell(
        [
            feature(e, name="town")
            for e in ("df['zip']", "df['town'].fillna('Oz')", "df['town'].fillna('Brockway')")
        ]
    )
    assert "known cell" in overwrite.error
    assert "not among the values" in invent.error
    assert constant.measures["accuracy"] < 0.4
    reply, filled = applied(workspace, study)
    pd.testing.assert_frame_equal(filled, whole)
    assert "on sealed rows" in reply["lines"][0]


def test_clean_lists_every_change_and_applies_to_next_months_file(workspace, tmp_path):
    clean, later = shops(), shops(seed=1)
    dirty = clean.copy()
    dirty.loc[[3, 50], "town"] = ["Brckway", "=1+1"]
    study = unscored(workspace, dirty, ops.Clean())
    builtin(study)
    assert applied(workspace, study)[1]["town"][[3, 50]].tolist() == ["Brockway", "=1+1"]
    review.run(Call(workspace, Progress()), {"study": study.id, "accept": ["zip decides town"]})
    reply, repaired = applied(workspace, study, out=str(tmp_path / "new.csv"))
    pd.testing.assert_frame_equal(repaired, clean)
    assert pd.read_csv(reply["files"][1]).to_numpy().tolist() == [
        [4, "town", "Brckway", clean["town"][3]],
        [51, "town", "'=1+1", clean["town"][50]],
    ]
    with pytest.raises(InputError, match="already exists"):
        applied(workspace, study, out=str(tmp_path / "new.csv"))
    next_month = workspace.load(later.assign(town=later["town"].mask(later.index == 7, "??"))).id
    pd.testing.assert_frame_equal(applied(workspace, study, table=next_month)[1], later)


def test_a_derived_table_inherits_the_seal(workspace):
    study = unscored(workspace, churn(), ops.GenFeatures())
    study.tell([PRODUCT])
    derived = workspace.table(applied(workspace, study)[0]["table"])
    assert (workspace.tables.seals(derived).open_unsealed() == ~study.sealed).all()
    assert (workspace.define(Problem(table=derived.id, target="y")).sealed == study.sealed).all()


def test_operators_chain_and_export_with_no_target(workspace, tmp_path):
    whole = shops()
    messy = whole.assign(
        town=whole["town"]
        .mask(whole["n"] < 100)
        .mask(whole["n"] > 900, whole["town"].str.upper() + ".")
    )
    study = unscored(workspace, messy, ops.Refine(column="town"))
    builtin(study)
    study.add(ops.FillNA(column="town"))
    builtin(study)
    study.add(ops.Select())
    (trial,) = study.tell(["KEEP = ['t*', 'zip']"])
    features = imported(export_unscored(study, trial, tmp_path / "out") / "features.py").Features()
    pd.testing.assert_frame_equal(features.fit_transform(messy), whole[["zip", "town"]])


def test_a_duty_is_kept_even_when_it_lowers_the_score(workspace):
    study = study_of(workspace, churn(), ops.Select())
    (trial,) = study.tell(["KEEP = ['c']"])
    assert (trial.status, trial.ran_in, study.best()) == ("scored", "process", trial)
    assert "literals" in study.tell(["KEEP = [print(1)]"])[0].error
    assert "matches no column" in study.tell(["KEEP = ['nope']"])[0].error


def test_refine_may_not_lose_unseen_values(workspace):
    study = unscored(workspace, shops(), ops.Refine(column="town"))
    assert (
        "became missing"
        in study.tell([feature("df['town'].map({'Brockway': 'B'})", name="town")])[0].error
    )


def test_augmentation_stays_in_training_and_is_scored_on_its_group(workspace, tmp_path):
    frame = churn().assign(y=np.random.default_rng(0).choice(["no", "yes"], 1200))
    tool = next(tool for tool in all_tools() if tool.name == "sem_augment")
    arguments = {"study": study_of(workspace, frame).id, "k": 2000, "group": {"city": "Lima"}}
    study = workspace.study(tool.run(Call(workspace, Progress()), arguments)["study"])
    (trial,) = study.tell([COPY_ROWS])
    assert abs(trial.score.value - 0.5) < 0.1  # Copies in validation would make it nearly 1.
    result = Result(study, trial, judge(study, trial))
    assert result.verdict == "no_clear_gain"
    assert result.evidence.judged_rows == (study.sealed & (frame["city"] == "Lima")).sum()
    features = imported(result.export(tmp_path / "out") / "features.py").Features()
    X, y = features.fit_resample(frame.drop(columns="y"), frame["y"])
    assert (len(X), features.synthetic_.sum(), set(y)) == (3200, 2000, {"no", "yes"})
    assert len(features.transform(frame)) == 1200
    reply, _ = applied(workspace, study, out=str(tmp_path / "more.csv"))
    made = pd.read_csv(reply["files"][0]).query("synthetic")
    assert (len(made), study.sealed[made["id"]].any()) == (2000, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (".assign(a=99.0)", "outside the range"),
        (".assign(id=0.5)", "whole numbers"),
        (".assign(city='Oslo')", "must have"),
    ],
)
def test_invalid_synthetic_rows_are_refused(workspace, change, message):
    study = study_of(workspace, churn(300), ops.Augment(k=5, group={"city": "Lima"}))
    assert (
        message
        in study.tell([COPY_ROWS.replace("df.iloc[picked]", f"df.iloc[picked]{change}")])[0].error
    )


def test_choose_checks_ranges_then_searches_them(workspace):
    study = study_of(
        workspace,
        churn(),
        ops.Choose(tries=6),
        estimator="DecisionTreeClassifier",
        estimator_params={"max_depth": 1},
    )
    good, unknown, empty, broken = study.tell(
        [
            "RANGES = {'max_depth': {'low': 2, 'high': 12}, 'criterion': ['gini', 'entropy']}",
            "RANGES = {'depth': [1]}",
            "RANGES = {'max_depth': {'low': 5, 'high': 2}}",
            "RANGES = {'criterion': ['luck']}",
        ]
    )
    assert good.gain(study.trial(0)) > 0.05
    assert study.transformer(good).model_params == good.params
    assert 2 <= good.params["max_depth"] <= 12
    assert "cannot be tuned" in unknown.error
    assert "low below high" in empty.error
    assert "'criterion' parameter" in broken.error


@pytest.mark.parametrize("one_to_one", [False, True])
def test_join_matches_through_typos(workspace, one_to_one):
    rng = np.random.default_rng(0)
    names = ["".join(rng.choice(list("abcdefghij"), 12)) for _ in range(300)]
    right = pd.DataFrame({"name": names, "id": range(300)})
    left = pd.DataFrame(
        {"title": [name[:5].upper() + "-" + name[5:11] for name in names] + [None, "zzz"]}
    )
    operator = ops.Join(table="shop", on={"title": "name"}, one_to_one=one_to_one)
    study = unscored(
        workspace, left, operator, side_tables={"shop": SideTable(table=workspace.load(right).id)}
    )
    builtin(study)
    joined = applied(workspace, study)[1]
    assert joined["shop_id"][:300].tolist() == list(range(300))
    assert joined["shop_match_score"].isna().tolist() == [False] * 300 + [True] * 2
    all_pairs = (
        "import pandas as pd\nTHRESHOLD = 0\ndef score(left, right, pairs): return pairs['left']\n"
        "def candidates(left, right):\n"
        "    return pd.MultiIndex.from_product([left.index, right.index], names=['left', 'right']).to_frame()"
    )
    assert "too many" in study.tell([all_pairs])[0].error


def test_the_builtin_author_never_pretends_to_read(workspace):
    with pytest.raises(AuthorError, match="cannot read an instruction"):
        builtin(unscored(workspace, shops(), ops.Clean(instruction="Only the towns.")))


def test_your_own_scorer_ranks_programs_with_no_target(workspace):
    study = workspace.define(
        Problem(table=workspace.load(churn()).id), metric=lambda df: df["f"].mean()
    )
    study.add(ops.GenFeatures())
    high, _ = study.tell([feature("df['a'] + 5"), feature("df['a']")])
    assert study.best() == high


@pytest.mark.parametrize("tool", list(ops.OPERATORS))
def test_the_example_in_a_brief_has_a_programs_form(tool):
    example = sem_tools.Program(source=ops.OPERATORS[tool].example)
    example.check_form()
    assert example.tree().body

"""A study on a new file: read as the study's own was, and in agreement with its export."""

import numpy as np
import pandas as pd
import pytest
from support import feature, imported

from sem_tools import InputError, Problem, ReadOptions, SideTable
from sem_tools import operators as ops
from sem_tools.export.result import export_unscored
from sem_tools.progress import Progress
from sem_tools.tools import Call, apply

pytestmark = pytest.mark.usefixtures("confined")

MEAN = "def fit(df):\n    return df['kg'].mean()"


def study_with(workspace, table, operator, program, **problem):
    study = workspace.define(Problem(table=table.id, **problem))
    study.add(operator)
    (trial,) = study.tell([program])
    assert trial.error is None
    return study


def replay(workspace, study, **arguments):
    return apply.run(Call(workspace, Progress()), {"study": study.id, **arguments})


def saved(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def test_a_table_is_read_again_as_text_if_the_studys_was(workspace, tmp_path):
    rows = "".join(f"{i},{i % 3}.50,{'N/A' if i == 7 else 'ok'}\n" for i in range(60))
    old = workspace.load(saved(tmp_path / "a.csv", "id,x,s\n" + rows), ReadOptions(as_text=True))
    program = feature("df['x'].replace('2.50', '2.5')", name="x")
    study = study_with(workspace, old, ops.Clean(), program)
    new = workspace.load(saved(tmp_path / "b.csv", "id,x,s\n1,2.50, ok\n2,1.50,\n"))
    reply = replay(workspace, study, table=new.id, out=str(tmp_path / "out.csv"))
    assert (tmp_path / "out.csv").read_text() == "id,x,s\n1,2.5, ok\n2,1.50,\n"
    assert "1 cell changed in 2 rows." in reply["lines"]


def test_a_new_file_needs_no_second_telling_and_agrees_with_the_export(workspace, tmp_path):
    rows = "".join(f"{13 + i % 9}/01/2024;0{i % 4};{i % 2},5;Plzeň\n" for i in range(60))
    path = saved(tmp_path / "a.csv", f"day;code;kg;town\n{rows}13/01/2024;01;;Brno\n", "cp1250")
    old = workspace.load(path, ReadOptions(encoding="cp1250"))
    program = feature("df['kg'].fillna(state)", MEAN, name="kg")
    study = study_with(workspace, old, ops.FillNA(column="kg"), program)
    text = "day;code;kg;town\n01/02/2024;12;1.234;Plzeň\n03/02/2024;13;%s;Brno\n"
    for encoding in ("cp1250", "utf-8"):
        new, out = saved(tmp_path / "b.csv", text % "", encoding), tmp_path / f"{encoding}.csv"
        frame = workspace.table(
            replay(workspace, study, table=str(new), out=str(out))["table"]
        ).frame
        assert frame.iloc[0].tolist() == [pd.Timestamp("2024-02-01"), "12", 1234, "Plzeň"]
        assert out.read_text(encoding) == text % "1"
    folder = export_unscored(study, study.best(), tmp_path / "export")
    features = imported(folder / "features.py").Features().fit(old.frame)
    assert features.transform(frame.assign(kg=[1234, np.nan]))["kg"].equals(frame["kg"])


def test_dates_in_text_that_no_step_changed_stay_as_typed(workspace, tmp_path):
    days = [None if i == 3 else f"{13 + i % 9}/01/2024" for i in range(120)]
    frame = pd.DataFrame({"day": days, "x": range(120), "y": np.arange(120) % 2})
    program = feature("df['day'].fillna(pd.Timestamp('2024-02-01'))", name="day")
    study = study_with(
        workspace, workspace.load(frame), ops.FillNA(column="day"), program, target="y"
    )
    filled = workspace.table(replay(workspace, study)["table"]).frame
    assert filled["day"].tolist() == [day or "01/02/2024" for day in days]


def test_fresh_side_tables_are_used_and_gaps_are_counted(workspace, tmp_path):
    orders = pd.DataFrame({"shop": [f"0{i}" for i in range(40)], "n": range(40)})
    shops = workspace.load(saved(tmp_path / "s.csv", orders.to_csv(index=False)))
    program = feature("df['shop'].map(tables['shops'].groupby('shop')['n'].sum())", name="size")
    study = study_with(
        workspace,
        workspace.load(orders),
        ops.AggFeatures(table="shops", on={"shop": "shop"}),
        program,
        side_tables={"shops": SideTable(table=shops.id)},
    )
    new = workspace.load(pd.DataFrame({"shop": ["71", "72", "73", "74"], "n": 1})).id
    assert (
        'New "size" is missing in 4 of 4 rows (100%).'
        in replay(workspace, study, table=new)["lines"]
    )
    fresh = saved(tmp_path / "fresh.csv", "shop,n\n71,5\n72,6\n73,7\n")
    for given in (str(fresh), workspace.load(fresh).id):
        reply = replay(workspace, study, table=new, side_tables={"shops": given})
        assert workspace.table(reply["table"]).frame["size"].dropna().tolist() == [5, 6, 7]
        assert 'New "size" is missing in 1 of 4 rows (25%).' in reply["lines"]
    with pytest.raises(InputError, match="no side table 'stores'; it has 'shops'"):
        replay(workspace, study, side_tables={"stores": str(fresh)})


def test_a_blank_cell_stays_blank_where_the_study_had_the_level_na(workspace, tmp_path):
    rows = "".join(f"{i},{['NA', 'EU', 'eu'][i % 3]}\n" for i in range(60))
    old = workspace.load(saved(tmp_path / "a.csv", "id,zone\n" + rows))
    study = study_with(workspace, old, ops.Clean(), feature("df['zone'].str.upper()", name="zone"))
    new = saved(tmp_path / "b.csv", "id,zone\n1,eu\n2,\n")
    replay(workspace, study, table=str(new), out=str(tmp_path / "out.csv"))
    assert (tmp_path / "out.csv").read_text() == "id,zone\n1,EU\n2,\n"


def test_what_cannot_be_read_is_named_and_not_quoted(workspace, tmp_path):
    old = workspace.load(pd.DataFrame({"n": range(60), "kg": [None, *range(59)]}))
    program = feature("df['kg'].fillna(state)", MEAN, name="kg")
    study = study_with(workspace, old, ops.FillNA(column="kg"), program)
    with pytest.raises(InputError, match="'kg'") as refusal:
        replay(workspace, study, table=str(saved(tmp_path / "b.csv", "n,kg\n1,2\n2,secret\n")))
    assert "secret" not in str(refusal.value)


def test_stale_history_is_refused_until_a_fresh_one_is_given(workspace):
    def days(start, stop):
        return workspace.load(pd.DataFrame({"day": np.arange(start, stop), "shop": "a"}))

    def log(stop):
        return workspace.load(pd.DataFrame({"at": np.arange(stop), "shop": "a"})).id

    study = workspace.define(
        Problem(
            table=days(10, 90).id,
            time="day",
            side_tables={"log": SideTable(table=log(90), time="at")},
        )
    )
    study.add(ops.AggFeatures(table="log", on={"shop": "shop"}))
    count = "as_of_window(df, tables['log'], {'shop': 'shop'}, None, 'count', at='day', time='at', length=3)"
    (trial,) = study.tell(["from sem_tools.blocks import as_of_window\n" + feature(count)])
    assert trial.error is None
    with pytest.raises(InputError, match="history 'log'"):
        replay(workspace, study, table=days(120, 124).id)
    reply = replay(workspace, study, table=days(120, 124).id, side_tables={"log": log(124)})
    assert workspace.table(reply["table"]).frame["f"].tolist() == [3] * 4

"""History given later must cover what its rows look back on."""

import numpy as np
import pandas as pd
import pytest
from support import feature, study_of

from sem_tools import InputError, SideTable, blocks
from sem_tools.export.module import render_module
from sem_tools.features.linked import Candidates
from sem_tools.operators import AggFeatures
from sem_tools.programs.recipes import program_for
from sem_tools.programs.table_templates import Window
from sem_tools.programs.transformer import ProgramTransformer

DAYS = pd.date_range("2024-01-01", periods=200)
SALES = pd.DataFrame({"day": DAYS.repeat(2), "shop": [7, 8] * 200, "sold": np.arange(400.0)})
TABLE = SALES[["day", "shop"]].assign(y=np.random.default_rng(0).normal(size=400))
OLD, NEXT, LATE = TABLE[:200], TABLE[200:202], TABLE[398:]
SUMS = AggFeatures(table="sales", on={"shop": "shop"})


def window(length, **changes):
    fields = {"table": "sales", "on": (("shop", "shop"),), "at": "day", "time": "day"}
    fields |= {"column": "sold", "statistic": "sum", "length": length}
    return program_for([Window(**fields | changes)])


def study_with(workspace, sales=SALES[:200], table=OLD, **clock):
    side = SideTable(table=workspace.load(sales).id, time="day", **clock)
    return study_of(workspace, table, SUMS, time="day", side_tables={"sales": side})


@pytest.fixture(params=["transformer", "export"])
def fit(request, workspace):
    def fitted(program, **study):
        data = study_with(workspace, **study).data
        setup = data.setup_for([program])
        features = ProgramTransformer([program], setup, data.time_columns)
        if request.param == "export":
            namespace = {"__name__": __name__}
            exec(render_module({"p": program}, setup, []), namespace)
            features = namespace["Features"]()
        return features.fit(OLD, OLD["y"], data.tables)

    return fitted


def test_stale_history_is_refused_and_the_next_period_is_not(fit):
    features = fit(window(2))
    assert features.transform(NEXT).iloc[:, -1].tolist() == [196 + 198, 197 + 199]
    for tables in (
        None,
        *({"sales": t} for t in (SALES[:340], SALES[:0], SALES.drop(range(340, 398)))),
    ):
        with pytest.raises(ValueError, match="history 'sales'"):
            features.transform(LATE, tables)
    assert features.transform(LATE, {"sales": SALES[:398]}).iloc[0, -1] == 394 + 396


def test_a_lag_that_the_study_saw_is_allowed(fit):
    assert len(fit(window(2), table=TABLE[:220]).transform(TABLE[200:220])) == 20


def test_history_that_starts_too_late_is_refused(fit):
    features = fit(window(7))
    whole = features.transform(LATE, {"sales": SALES})
    pd.testing.assert_frame_equal(features.transform(LATE, {"sales": SALES[384:]}), whole)
    with pytest.raises(ValueError, match="'sales' starts too late"):
        features.transform(LATE, {"sales": SALES[386:]})


def test_a_total_without_limit_counts_from_the_same_start(fit):
    features = fit(window(None), sales=SALES[20:200])
    assert features.transform(NEXT, {"sales": SALES}).iloc[0, -1] == sum(range(20, 200, 2))
    with pytest.raises(ValueError, match="'sales' starts too late"):
        features.transform(NEXT, {"sales": SALES[22:]})


def test_history_that_no_program_reads_may_be_stale(workspace):
    sides = {n: SideTable(table=workspace.load(SALES[:200]).id, time="day") for n in ("sales", "z")}
    data = study_of(workspace, OLD, time="day", side_tables=sides).data
    features = ProgramTransformer([window(2)], data.setup_for([window(2)]), data.time_columns)
    features.fit(OLD, OLD["y"], data.tables)
    assert len(features.transform(LATE, {"sales": SALES})) == 2
    with pytest.raises(InputError, match="'sales' stops 100 days before"):
        features.transform(LATE, {"z": SALES})


def test_no_window_reaches_past_the_historys_start(workspace):
    study = study_with(workspace)
    candidates = Candidates(study.data, study.inputs([]).df, names_values=True)
    lengths = {
        item.span.days for item in candidates.of(candidates.links.path(SUMS.table, SUMS.on))
    } - {None}
    assert len(lengths) > 2 and max(lengths) <= 90


EARLY = {
    "sales": SALES[:200].assign(counted=SALES["day"] - pd.Timedelta(hours=1)),
    "known_at": {"sold": "counted"},
}


def test_a_value_known_before_its_row_appears_does_not_leak(fit):
    out = fit(window(3, time="counted", statistic="last"), **EARLY).transform(OLD[2:])
    assert out.iloc[:, -1].tolist() == SALES["sold"][:198].tolist()


def test_a_window_on_such_a_value_is_accepted(workspace, confined):
    call = "as_of_window(df, tables['sales'].dropna(), {'shop': 'shop'}, 'sold', 'mean', "
    call += "at='day', time='counted', length=3)"
    source = feature(call, "from sem_tools.blocks import as_of_window")
    assert study_with(workspace, **EARLY).tell([source])[0].error is None


@pytest.mark.parametrize("own", [7, 7.0, "7"])
@pytest.mark.parametrize("other", [[7, 8], [7.0, None], ["7", "x"], pd.Categorical([7.0, 8.0])])
def test_keys_match_as_integer_float_or_text(own, other):
    df, side = pd.DataFrame({"k": [own]}), pd.DataFrame({"k": other})
    assert blocks.aggregate(df, side, {"k": "k"}, None, "count").tolist() == [1]
    assert blocks.look_up(df, blocks.frequencies(side, ["k"])).tolist() == [0.5]


def test_times_match_as_keys_in_any_zone():
    df = pd.DataFrame({"k": DAYS[:2].tz_localize("Asia/Tokyo")})
    side = df.assign(k=df["k"].dt.tz_convert("UTC").dt.as_unit("s"))
    assert blocks.aggregate(df, side, {"k": "k"}, None, "count").tolist() == [1, 1]

import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sem_graphs.eureka import PlanItem, load_pack
from sem_graphs.eureka.compact import compact_prompt, read_item, window
from sem_graphs.eureka.compiling import checked, compile_item, recipes_for
from sem_graphs.eureka.filling import fillings, random_item
from sem_graphs.eureka.packs import Pack, shipped_packs
from sem_graphs.eureka.profiles import Column, Profile
from sem_tools import InputError, ProgramError
from sem_tools.blocks import number
from sem_tools.programs.runner import Runner, StepProxy, needs_sandbox
from sem_tools.programs.runtime import FitContext
from sem_tools.tokens import count_tokens

HEAD = "format_version = 1\n"


def profile(*numbers, notes=None, **others):
    kinds = dict.fromkeys(numbers, "number") | others
    columns = [
        Column(name=name, kind=kind, levels=20, note=(notes or {}).get(name, ""))
        for name, kind in kinds.items()
    ]
    return Profile(target="y", task="binary", rows=1000, columns=columns, taken=list(kinds))


def pack_of(constraints=None, slots=None, **template):
    template = {"why": "{a} and {b}.", "slots": slots or {"a": {}, "b": {}}, **template}
    return Pack(
        format_version=1, name="p", constraints=constraints or {}, templates={"t": template}
    )


def computed(program, df):
    return StepProxy(program, Runner()).fit(df, FitContext(), {}).train.iloc[:, 0]


@pytest.mark.parametrize("name", shipped_packs())
def test_a_shipped_pack_needs_no_sandbox_and_survives_a_checkpoint(name):
    pack = load_pack(name)
    assert pack.heuristics
    assert not any(template.code for template in pack.templates.values())
    assert Pack.model_validate(pack.model_dump(mode="json")) == pack


def test_a_pack_saved_with_a_bom_extends_a_shipped_one(tmp_path):
    text = HEAD + 'extends = "general"\nheuristics = ["Mine."]\n[constraints]\nmax_columns = 2\n'
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    pack, general = load_pack(tmp_path / "mine.toml"), load_pack()
    assert (pack.name, pack.constraints.max_columns) == ("mine", 2)
    assert pack.heuristics == ["Mine.", *general.heuristics]
    assert pack.templates == general.templates


def template(body, kind="number"):
    return HEAD + f"[templates.t]\nwhy = 'w'\nslots.a.kind = '{kind}'\n" + body


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name = 'x'", "format_version = 1"),
        ("format_version = 3", "has format_version 3"),
        ("[", "not TOML"),
        ("#" * 300_000, "over 200,000 bytes"),
        (HEAD + "extends = 'other'", "use one of customer_behaviour, general"),
        (HEAD + "[constraints]\nforbidden = ['a']", "constraints.forbidden"),
        (HEAD + "[constraints]\nallowed_templates = ['x']", "which the pack lacks"),
        (template(""), "one of formula, recipe and code"),
        (template("formula = 'a + b'"), "'b' is not allowed"),
        (template("formula = 'a.sum()'"), "is not allowed"),
        (template("formula = 'print(a)'"), "is not a formula"),
        (template("formula = 'a / 0'"), "is not a formula"),
        (template("formula = 'a'"), "is not a formula"),
        (template("formula = 'sum(a, 1)'"), "needs a slot of the kind event_number"),
        (template("formula = 'sum(a, a)'"), "may take a number of windows"),
        (template("formula = 'share(a, 1)'", "event_number"), "share needs one"),
        (template("formula = 'a * 2'", "event_number"), "'a' is not allowed"),
        (template("formula = 'mean(a)'", "events"), "kind event_number"),
        (template("code = 'a'", "events"), "only a formula"),
        (template("code = 'a +'"), "not one expression"),
        (template("recipe = { kind = 'drop' }"), "a recipe's kind"),
        (template("recipe = { kind = 'frequency', by = ['b'] }"), "not a slot"),
        (template("recipe = { kind = 'frequency', by = {} }"), "recipe has kind, by"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_faulty_pack_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_pack(tmp_path / "p.toml")


def test_an_unknown_pack_lists_the_shipped_ones():
    with pytest.raises(InputError, match="one of customer_behaviour, general"):
        load_pack("genral")


@given(
    st.lists(st.text(min_size=1) | st.just('"]); STATE {b}\n'), min_size=2, max_size=2, unique=True)
)
def test_any_column_names_stay_literals(names):
    item = PlanItem(template="t", columns=names)
    (program,) = compile_item(item, pack_of(formula="a - 2 * b"), profile(*names))
    assert not needs_sandbox(program)
    assert computed(program, pd.DataFrame([[5, 1]], columns=names)).tolist() == [3]


FORMULAS = st.recursive(
    st.sampled_from(["a", "b"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                *(f"({{}} {sign} {{}})" for sign in "+-*/><"),
                *("abs({})", "sqrt({})", "log({})", "-{}", "min({}, {})", "max({}, {})"),
                *("max({}, -1)", "(3 / {})", "({} / 2)", "(1 < {})"),
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=5,
).filter(lambda formula: len(formula) > 1)


@given(FORMULAS)
def test_the_screen_sees_the_values_that_the_program_computes(formula):
    df = pd.DataFrame({"a": [1, 0, -2, None, 3, 4], "b": [2, 0, 5, 1, None, -4.0]})
    pack, item = pack_of(formula=formula), PlanItem(template="t", columns=["a", "b"])
    (recipe,) = recipes_for(item, pack.templates["t"], profile("a", "b"))
    screened = recipe.operation.values({name: number(df[name]).to_numpy() for name in df})
    np.testing.assert_allclose(computed(*compile_item(item, pack, profile("a", "b")), df), screened)


def test_a_packs_python_is_confined(confined):
    pack = pack_of(code="np.hypot(a, b) - state", fit="a.min()")
    (program,) = compile_item(
        PlanItem(template="t", columns=["x'", "STATE"]), pack, profile("x'", "STATE")
    )
    assert needs_sandbox(program)
    assert computed(program, pd.DataFrame({"x'": [3], "STATE": [4]})).tolist() == [2]


def test_slots_find_columns_by_meaning_in_any_spelling():
    slots = {
        "a": {"words": ["cpu|vcpu", "change"], "without": ["gpu"]},
        "b": {"pattern": "^gpu.*7$"},
    }
    names = ("CPUsChange", "vcpu change (%)", "cpu_per_gpu_change", "cpu", "c9", "GPU_7", "gpu_1")
    table = profile(*names, notes={"c9": "Change in CPUs"})
    found = fillings("t", pack_of(slots=slots, formula="a / b"), table, 50, random.Random(0))
    assert sorted(item.columns for item in found) == [
        [name, "GPU_7"] for name in ("CPUsChange", "c9", "vcpu change (%)")
    ]


def test_columns_are_bucketed_by_type_source_and_meaning():
    table = profile("loan_amount", "LoanTerm", "age", loan_kind="category")
    table.columns.append(Column(name="loan_sum", kind="number", levels=9, source="aggregates"))
    assert table.buckets() == {
        ("number", "table", "loan"): ["loan_amount", "LoanTerm"],
        ("number", "table", ""): ["age"],
        ("category", "table", "loan"): ["loan_kind"],
        ("number", "aggregates", "loan"): ["loan_sum"],
    }


@pytest.mark.parametrize(
    ("constraints", "item", "message"),
    [
        ({"forbidden_columns": ["*_ID"]}, {"columns": ["a", "user_id"]}, "forbids"),
        ({"forbidden_columns": ["W [kg]"]}, {"columns": ["a", "w [kg]"]}, "forbids"),
        ({"max_columns": 1}, {"columns": ["a", "user_id"]}, "allows 1 column"),
        ({"allowed_templates": []}, {"columns": ["a", "user_id"]}, "allows no template"),
        ({"allow_rules": False}, {"template": None, "rule": "Anything."}, "templates only"),
        ({}, {"columns": ["a", "a"]}, "2 different"),
        ({}, {"columns": ["a", "city"]}, "needs a number"),
        ({}, {"columns": ["a", "y"]}, "no usable column named 'y'"),
    ],
)
def test_an_item_that_breaks_a_constraint_does_not_compile(constraints, item, message):
    table = profile("a", "user_id", "w [kg]", city="category")
    with pytest.raises(ProgramError, match=message):
        compile_item(
            PlanItem(**{"template": "t", **item}), pack_of(constraints, formula="a / b"), table
        )


@given(st.integers(0, 10_000))
def test_random_fillings_repeat_and_keep_to_the_constraints(seed):
    rules = {"forbidden_columns": ["b"], "max_columns": 3}
    pack = Pack.model_validate({**load_pack().model_dump(), "constraints": rules})
    table = profile(*"abcdef", city="category", born="date", note="text")
    item = random_item(pack, table, seed)
    assert item == random_item(pack, table, seed) == checked(item, pack, table)
    assert not needs_sandbox(*compile_item(item, pack, table))
    assert read_item(f"Here: {item.terse()}") == item


def test_the_compact_prompt_stays_small_on_a_wide_table():
    table, pack = profile(*(f"sensor_{n}" for n in range(500))), load_pack()
    prompts = {"".join(compact_prompt(window(table, pack, seed), pack)) for seed in range(3)}
    assert len(prompts) == 3
    assert max(map(count_tokens, prompts)) <= 300


def test_the_compact_prompt_has_heuristics_and_notes_unless_it_is_of_the_first_format():
    table, pack = profile("a", "b", notes={"a": "Debt,\nin euros"}), load_pack()
    system, user = compact_prompt(table, pack)
    assert system.splitlines()[1:] == pack.heuristics
    assert "a: number weak (Debt, in euros)\n" in user
    assert compact_prompt(table, pack, 1) == (
        "Plan a feature.",
        "Predict y.\na: number weak\nb: number weak\n"
        "Templates: ratio product difference sum gap rate cross score",
    )

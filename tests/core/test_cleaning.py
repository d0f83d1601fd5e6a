"""Built-in cleaning on made-up tables: what it must leave, what it mends, and what it looks up."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sem_tools import blocks

TOWNS = ["Portland", "Springfield", "Ogdenville", "Brockway", "Manchester", "Valparaiso"]
TOWNS += ["Rotterdam", "Bratislava", "Kuala Lumpur", "Saint-Etienne", "Montevideo", "Wellington"]


def cleaned(df, learn=None):
    learn = df if learn is None else learn
    return pd.DataFrame({c: blocks.repair(df, blocks.fit_repairs(learn, c)) for c in df})


def refined(values):
    values = pd.Series(values, name=getattr(values, "name", "name"))
    return blocks.canonical(values, blocks.fit_canonical(values)).tolist()


def orders(rows=900, seed=0):
    rng = np.random.default_rng(seed)
    shop = rng.integers(0, 36, rows)
    return pd.DataFrame(
        {
            "zip": [f"{9700 + s:05}" for s in shop],
            "town": np.array(TOWNS)[shop % 12],
            "price": 10 + shop * 3.5,
            "n": rng.integers(0, 999, rows),
        }
    )


def mistyped(word, kind, rng):
    at, letter = rng.integers(1, len(word) - 2), rng.choice(list("qwzkjy"))
    middle = {
        "replaced": letter + word[at + 1],
        "dropped": word[at + 1],
        "added": letter + word[at : at + 2],
        "doubled": word[at] + word[at : at + 2],
        "swapped": word[at + 1] + word[at],
    }[kind]
    return word[:at] + middle + word[at + 2 :]


def with_typos(df, kind, share=0.05):
    rng = np.random.default_rng(1)
    return df.assign(
        town=[mistyped(t, kind, rng) if rng.random() < share else t for t in df["town"]]
    )


TRUE_EXCEPTIONS = {
    "amount": ("{k}.5", "{k}.25"),
    "refund": ("{k}.50", "-{k}.50"),
    "currency": ("${k}.50", "€{k}.50"),
    "unit": ("{k} kg", "{k} lb"),
    "next code": ("AB-{k}0", "AB-{k}1"),
    "suffix": ("SKU-{k}", "SKU-{k}R"),
    "mark": ("Gate A{k}", "Gate B{k}"),
    "numeral": ("{town} II", "{town} III"),
    "plus": ("{town}", "{town}+"),
    "added word": ("{town}", "{town} West"),
    "plural": ("{town} shop", "{town} shops"),
    "negation": ("{town} typical", "{town} atypical"),
    "other word": ("{town} whole milk", "{town} skim milk"),
    "shared word": ("{town} Eastside", "{town} Westside"),
    "next day": ("{k}:30", "{k}:30 +1"),
    "afternoon": ("{k}:30 a.m.", "{k}:30 p.m."),
    "date": ("20{k}-01-05", "20{k}-01-06"),
    "hexadecimal": ("3f{k}a9", "3f{k}aa"),
    "gap": ("{town}", None),
}


@pytest.mark.parametrize("exceptions", [1, 4, 40])
@pytest.mark.parametrize("kind", TRUE_EXCEPTIONS)
def test_a_true_exception_to_a_dependency_stays(kind, exceptions):
    usual, rare = TRUE_EXCEPTIONS[kind]
    keys = 10 + np.arange(900) % 12
    forms = [rare] * exceptions + [usual] * (900 - exceptions)
    cells = [f and f.format(k=k, town=TOWNS[k % 12]) for f, k in zip(forms, keys, strict=True)]
    df = pd.DataFrame({"product": keys, "cell": cells})
    pd.testing.assert_frame_equal(cleaned(df), df)


def test_discounts_stay():
    df = orders()
    df["price"] *= np.where(df["n"] < 40, 0.9, 1)
    pd.testing.assert_frame_equal(cleaned(df), df)


@pytest.mark.parametrize("kind", ["replaced", "dropped", "added", "doubled", "swapped"])
@pytest.mark.parametrize("share", [0.02, 0.15])
def test_typos_that_a_key_bears_out_are_mended(kind, share):
    true = orders()
    dirty = with_typos(true, kind, share)
    out = cleaned(dirty)
    assert ((out == true) | (out == dirty)).all(axis=None)
    assert (out != true).sum(axis=None) <= 0.15 * (dirty != true).sum(axis=None)


@pytest.mark.parametrize("rows", [1, 2, 5])
@pytest.mark.parametrize("share", [0, 0.05])
@pytest.mark.parametrize("name", ["Cortland", "Portlend", "Wallington"])
def test_a_real_name_with_a_key_of_its_own_stays_among_typos(name, share, rows):
    df = with_typos(orders(), "dropped", share).assign(region="north")
    df.loc[: rows - 1, ["zip", "town", "price"]] = ["13045", name, 1.0]
    assert cleaned(df)["town"][:rows].tolist() == [name] * rows


@pytest.mark.parametrize(
    ("name", "rows"), [("Wallington", 12), ("Wellington Aircraft Co", 1), ("Wellingtons", 1)]
)
def test_a_real_name_under_another_names_key_stays_among_typos(name, rows):
    true = orders()
    usual = "Wellington Corporation" if " " in name else "Wellington"
    df = with_typos(true.replace("Wellington", usual), "dropped", 0.05)
    places = true.index[true["town"] == "Wellington"][:rows]
    df.loc[places, "town"] = name
    assert cleaned(df)["town"][places].tolist() == [name] * rows


def test_a_few_near_names_stay_and_a_lone_garbled_one_is_mended():
    true = orders()
    df = true.copy()
    for usual, name in (
        ("Wellington", "Wallington"),
        ("Portland", "Cortland"),
        ("Brockway", "Brookway"),
    ):
        df.loc[df.index[df["town"] == usual][0], "town"] = name
    pd.testing.assert_frame_equal(cleaned(df), df)
    garbled = true.assign(town=true["town"].mask(df["town"] == "Cortland", "Portlnd"))
    pd.testing.assert_frame_equal(cleaned(garbled), true)


def test_a_near_name_among_other_real_exceptions_stays():
    df = orders()
    rows = df.index[df["town"] == "Wellington"][:4]
    df.loc[rows, "town"] = ["Wallington", "Lima", "Oslo", "Bern"]
    pd.testing.assert_frame_equal(cleaned(df), df)


@pytest.mark.parametrize("name", ["id", "shop_id", "ShopID", "shopId", "Shop Key"])
def test_an_id_is_never_rewritten(name):
    df = with_typos(orders(), "replaced").rename(columns={"town": name})
    pd.testing.assert_frame_equal(cleaned(df), df)
    assert refined(pd.Series(["ab"] * 9 + ["AB"], name=name))[-1] == "AB"


def test_a_value_that_spilled_into_its_neighbour_moves_back():
    true = orders().assign(state=lambda df: df["town"].str[:2].str.upper())
    spilled = true["n"] < 30
    dirty = true.assign(
        town=true["town"].mask(spilled, true["town"] + " " + true["state"]),
        state=true["state"].mask(spilled),
    )
    pd.testing.assert_frame_equal(cleaned(dirty), true)
    gaps = true.assign(state=dirty["state"])
    pd.testing.assert_frame_equal(cleaned(gaps), gaps)


def test_a_time_in_another_notation_is_mended_only_if_its_numbers_agree():
    df = orders().assign(opens=lambda df: df["zip"].str[-1] + ":30 a.m.")
    hour = df["zip"].str[-1]
    dirty = df.assign(opens=[f"{hour[0]}:30am", f"{hour[1]}:45am", *df["opens"][2:]])
    assert cleaned(dirty)["opens"][:2].tolist() == [df["opens"][0], dirty["opens"][1]]


@pytest.mark.parametrize(
    ("common", "rare"),
    [
        ("Portland", "Cortland"),
        ("Tin Man Brewing Company", "Taxman Brewing Company"),
        ("Kristen", "Kirsten"),
        ("Australia", "Austria"),
        ("North Carolina", "South Carolina"),
        ("Андрей", "Андреи"),
        ("aB3x", "Ab3X"),
        ("5 mg", ".5 mg"),
        ("1, 2", "12"),
    ],
)
def test_refining_never_merges_two_real_values(common, rare):
    assert refined([common] * 60 + [rare])[-1] == rare


def test_refining_merges_case_accents_and_punctuation():
    variants = ["sao paulo", "SÃO PAULO ", "São-Paulo", "St Louis", "st.  louis"]
    merged = refined(["São Paulo", "St. Louis"] * 3 + variants)
    assert merged[6:] == ["São Paulo"] * 3 + ["St. Louis"] * 2


@pytest.fixture(scope="module")
def fitted():
    df = with_typos(orders(120), "dropped", 0.1)
    df.loc[::9, "town"], df.loc[::7, "zip"], df.loc[::11, "price"] = None, None, None
    accept = ["zip fills town", "near spelling in town", "zip fills price"]
    steps = {
        "town": (blocks.repair, blocks.fit_repairs(df, "town", accept)),
        "price": (blocks.repair, blocks.fit_repairs(df, "price", accept)),
        "filled": (blocks.fill, blocks.fit_filler(df, "town", ["zip", "price", "n"])),
        "refined": (lambda d, s: blocks.canonical(d["town"], s), blocks.fit_canonical(df["town"])),
    }
    return df, lambda rows: pd.DataFrame({n: run(rows, state) for n, (run, state) in steps.items()})


@settings(max_examples=15, deadline=None, derandomize=True)
@given(rows=st.lists(st.integers(0, 119), min_size=1, max_size=3))
def test_a_row_is_mended_alike_in_any_batch(fitted, rows):
    df, run = fitted
    batch = pd.DataFrame(df.iloc[rows].astype(object).where(pd.notna, None).to_dict("records"))
    found, expected = (
        f.astype(object).fillna("").to_numpy() for f in (run(batch), run(df).iloc[rows])
    )
    assert found.tolist() == expected.tolist()


def lookup_tables(rows=12_000):
    rng = np.random.default_rng(0)
    zips, a, b = rng.integers(0, 3000, rows), rng.integers(0, 40, rows), rng.integers(0, 30, rows)
    names, amounts = np.array([f"City {n}" for n in rng.permutation(3000)]), rng.random(3000)
    df = pd.DataFrame({"zip": zips, "a": a, "b": b.astype(str), "noise": rng.random(rows)})
    return {
        "text by number": (["zip"], df.assign(y=names[zips])),
        "amount by number": (["zip"], df.assign(y=amounts[zips])),
        "long id by number": (["zip"], df.assign(y=pd.array(2**60 + zips * 7 % 3000, "Int64"))),
        "category by pair": (["a", "b"], df.assign(y=pd.Categorical(names[a * 30 + b]))),
        "flag by pair": (["a", "b"], df.assign(y=pd.array(amounts[a * 30 + b] < 0.1, "boolean"))),
    }


@pytest.mark.parametrize("kind", lookup_tables(10))
def test_filling_finds_an_exact_lookup_and_guesses_for_new_keys(kind):
    keys, true = lookup_tables()[kind]
    holed = true.assign(y=true["y"].mask(true["noise"] < 0.1))
    out = blocks.fill(holed, blocks.fit_filler(holed, "y", ["noise", "zip", "a", "b"]))
    seen = holed.groupby(keys)["y"].transform("count") > 0
    assert out[seen].tolist() == true["y"][seen].tolist()
    assert out.notna().all()

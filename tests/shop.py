"""A made-up shop: customers order at rates that drift, and each order has items."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01")


def shop(customers=150, seed=0):
    rng = np.random.default_rng(seed)
    rates = np.exp(
        rng.normal(-3, 1, (customers, 1)) + rng.normal(0, 0.05, (customers, 300)).cumsum(1)
    )
    who, day = np.nonzero(rng.random(rates.shape) < rates)
    orders = pd.DataFrame({"id": np.arange(len(who)), "customer_id": who})
    placed = START + pd.to_timedelta(day * 24 + rng.integers(0, 24, len(who)), "h")
    orders = orders.assign(placed=placed, total=rng.gamma(2, 20, len(who)).round(2))
    orders = orders.assign(
        shipped=orders["placed"] + pd.to_timedelta(rng.integers(1, 9, len(who)), "D")
    )
    orders["stars"] = pd.Series(rng.integers(1, 6, len(who))).mask(rng.random(len(who)) < 0.2)
    count = 2 * len(orders)
    items = {
        "order_id": rng.integers(0, len(orders), count),
        "product_id": rng.integers(0, 30, count),
    }
    weeks = pd.date_range(START, periods=43, freq="7D")
    return {
        "customers": pd.DataFrame(
            {
                "id": np.arange(customers),
                "region_id": rng.integers(0, 4, customers),
                "plan": rng.choice(["free", "o'pro"], customers),
                "born": START - pd.to_timedelta(rng.integers(7000, 20_000, customers), "D"),
            }
        ),
        "orders": orders,
        "items": pd.DataFrame(items).assign(units=rng.integers(1, 5, count)),
        "products": pd.DataFrame(
            {"id": range(30), "aisle": ["tea", "it's", "soap"] * 10, "is_own": [True, False] * 15}
        ),
        "prices": pd.DataFrame(
            {
                "region_id": np.arange(4).repeat(43),
                "week": np.tile(weeks, 4),
                "index": rng.normal(size=172),
            }
        ),
    }


def lapses(tables):
    """Eight monthly cut-offs, at noon."""
    orders, parts = tables["orders"], []
    for cutoff in pd.date_range("2024-02-01 12:00", periods=8, freq="MS"):
        coming = orders[orders["placed"].between(cutoff, cutoff + pd.Timedelta(days=30), "left")]
        ids = tables["customers"]["id"]
        parts.append(
            pd.DataFrame(
                {"customer_id": ids, "cutoff": cutoff, "lapses": ~ids.isin(coming["customer_id"])}
            )
        )
    return pd.concat(parts, ignore_index=True)


def shop_study(workspace, tables, rows=None, **options):
    from support import QUICK

    from sem_tools import Problem

    rows = workspace.load(lapses(tables) if rows is None else rows)
    fields = workspace.link(
        rows, tables, **{"target": "lapses", "time": "cutoff", "horizon": "30d", **options}
    )
    return workspace.define(Problem(**fields, folds=3, estimator_params=QUICK))


def every_summary(study, step=1):
    """A trial's steps with all the built-in author's candidates."""
    from sem_tools import Step
    from sem_tools.features.linked import Candidates
    from sem_tools.operators import AggFeatures
    from sem_tools.programs.recipes import program_for

    candidates = Candidates(study.data, study.data.X, names_values=True)
    items = [item for path in candidates.links.paths for item in candidates.of(path)][::step]
    return items, Step(name="all", operator=AggFeatures(), program=program_for(items))

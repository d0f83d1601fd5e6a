"""The scripts of docs/production.md, in new processes that cannot import sem-tools."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import study_of

from sem_tools import SideTable
from sem_tools.operators import AggFeatures
from sem_tools.programs import history_templates as h
from sem_tools.programs import program_for

PAGE = Path(__file__).parents[2] / "docs" / "production.md"
START = pd.Timestamp("2024-01-01")
REQUESTS = """
import json, runpy
from starlette.testclient import TestClient
runpy.run_path("train.py"); runpy.run_path("score.py")
from service import app
rows = json.load(open("requests.json"))
print(json.dumps([TestClient(app).post("/score", json=row).json() for row in rows]))
"""


def shop():
    """Customers lapse when they have spent little in the last week."""
    rng = np.random.default_rng(0)
    placed = START + pd.to_timedelta(rng.uniform(0, 200, 6000), "D")
    orders = pd.DataFrame({"customer": rng.integers(0, 50, 6000), "placed": placed.as_unit("s")})
    rows = pd.DataFrame({"customer": rng.integers(0, 50, 900), "age": rng.integers(20, 70, 900)})
    rows["asked_at"] = START + pd.to_timedelta(10 + np.arange(900) // 5, "D")
    pairs = rows.reset_index().merge(orders, on="customer")
    recent = (pairs["asked_at"] - pairs["placed"]).between(pd.Timedelta(0), pd.Timedelta("7D"))
    return rows.assign(lapses=recent.groupby(pairs["index"]).sum() < 4), orders


def run(folder, script):
    script = f"import sys; sys.modules.update(sem_tools=None, sem_sandbox=None)\n{script}"
    ran = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_train_refit_score_and_serve(workspace, tmp_path):
    rows, orders = shop()
    first, early = rows[:600], orders[orders["placed"] < rows["asked_at"][600]]
    sides = {"orders": SideTable(table=workspace.load(early).id, time="placed")}
    operator = AggFeatures(table="orders", on={"customer": "customer"})
    study = study_of(
        workspace, first, operator, target="lapses", time="asked_at", side_tables=sides
    )
    path = h.Path(table="orders", on=(("customer", "customer"),), at="asked_at", time=("placed",))
    study.tell([program_for([h.Summary(path=path, statistic="count", span=h.Span(days=7))])])
    folder = study.judge().export(tmp_path / "out")
    for script, name in re.findall(r"(?s)```python\n(# (\w+\.py)\n.*?)```", PAGE.read_text()):
        (folder / name).write_text(script)

    first.to_parquet(folder / "labelled.parquet")
    early.to_parquet(folder / "orders.parquet")
    assert run(folder, "import train") == ""

    today = rows[850:].drop(columns="lapses")
    for name, table in {"labelled": rows[:850], "orders": orders, "today": today}.items():
        table.to_parquet(folder / f"{name}.parquet")
    row = json.loads(today.to_json(orient="records", date_format="iso"))[0]
    requests = [row, {**row, "age": "old"}, {**row, "asked_at": "2030-01-01"}, {"age": 1}, 5]
    (folder / "requests.json").write_text(json.dumps(requests))
    held_up, replies = run(folder, REQUESTS).splitlines()
    scored, (served, *refused) = pd.read_parquet(folder / "scored.parquet"), json.loads(replies)
    assert float(held_up.split()[-1]) > 0.95
    assert ((scored["chance"] > 0.5) == rows["lapses"][850:]).mean() > 0.95
    assert served["chance"] == pytest.approx(scored["chance"].iloc[0])
    for reply, cause in zip(refused, ("'age'", "history 'orders'", "lacks", "int"), strict=True):
        assert cause in reply["error"]

    shipped = pickle.loads((folder / "pipeline.pkl").read_bytes())
    assert (shipped.predict(today, tables={"orders": orders}) == rows["lapses"][850:]).mean() > 0.95
    with pytest.raises(ValueError, match="history 'orders'"):
        shipped.predict(today)

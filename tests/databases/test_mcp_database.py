"""An agent goes from an application's own SQLite file to an export."""

import json
import sqlite3
from contextlib import closing

import pytest
from mcp import Client
from shop import shop

from sem_mcp import create_server
from sem_tools import Workspace


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.anyio
async def test_a_question_about_a_sqlite_file_ends_in_a_verdict_and_sql(tmp_path):
    tables = shop()
    orders = tables["orders"][["customer_id", "placed", "total"]]
    with closing(sqlite3.connect(tmp_path / "app.db")) as db:
        named = {"customer_id": "CustomerNbr", "placed": "placedAt"}
        orders.assign(placed=orders["placed"].dt.strftime("%Y-%m-%dT%H:%M:%SZ")).rename(
            columns=named
        ).to_sql("Order", db, index=False)
        tables["customers"][["id"]].to_sql("Customer", db, index=False)
        db.execute("CREATE TABLE Refund (CustomerNbr, at)")
    question = {"entity": "customer", "period": "30d", "label": 'SELECT count(*) = 0 FROM "order"'}
    async with Client(create_server(Workspace(allowed_folders=[tmp_path]))) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result.content[0].text
            reply = result.structured_content
            return await call("job_status", job=reply["job"]) if "job" in reply else reply

        defined = await call(
            "define_problem",
            table=question,
            database=str(tmp_path / "app.db"),
            target="lapses",
            horizon="30d",
            estimator="linear",
        )
        assert "Order: CustomerNbr -> Customer; known from placedAt" in defined["tables"]
        assert "Left out as empty: 'Refund'." in defined["warnings"]
        await call("sem_agg_features", study=defined["study"], author="builtin")
        assert (await call("get_verdict", study=defined["study"]))["verdict"] == "better"
        await call("export", study=defined["study"], folder=str(tmp_path / "out"))
    assert json.loads((tmp_path / "out" / "result.json").read_text())["features"]
    assert '"placedAt"' in (tmp_path / "out" / "features.sql").read_text()

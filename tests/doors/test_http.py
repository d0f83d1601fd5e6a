import socket
import threading
import time

import anyio
import httpx2
import pytest
import uvicorn
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from support import churn

from sem_mcp.http import http_app
from sem_tools import InputError

TOKEN = "a-dummy-token-for-tests"
AUTHORISED = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture
def address(workspace):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(http_app(workspace, TOKEN), log_level="error"))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.should_exit = True
        thread.join(10)


def test_a_token_and_a_local_origin_are_required(address, workspace):
    with httpx2.Client(trust_env=False) as http:
        assert http.post(address, json={}).status_code == 401
        assert (
            http.post(
                address, json={}, headers={**AUTHORISED, "Origin": "https://other.example"}
            ).status_code
            == 403
        )
    with pytest.raises(InputError, match="SEM_TOOLS_TOKEN"):
        http_app(workspace, "")


def test_twenty_clients_on_both_protocols_lose_nothing(address, workspace, tmp_path):
    tables = {}

    async def load(number):
        churn(60 + number).to_csv(path := tmp_path / f"{number}.csv", index=False)
        async with httpx2.AsyncClient(headers=AUTHORISED, trust_env=False, timeout=60) as http:
            transport = streamable_http_client(address, http_client=http)
            async with Client(transport, mode="legacy" if number % 2 else "auto") as client:
                tables[number] = (
                    await client.call_tool("load_table", {"path": str(path)})
                ).structured_content["table"]

    async def load_all():
        async with anyio.create_task_group() as group:
            for number in range(20):
                group.start_soon(load, number)

    anyio.run(load_all)
    assert [len(workspace.table(tables[number]).frame) for number in range(20)] == list(
        range(60, 80)
    )

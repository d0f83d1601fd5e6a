"""Streamable HTTP: on loopback only, behind a bearer token, with Host and Origin checked."""

import hmac

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from sem_mcp.server import create_server
from sem_tools.errors import InputError
from sem_tools.workspace import Workspace

LOOPBACK = "127.0.0.1"
TOKEN_VARIABLE = "SEM_TOOLS_TOKEN"
MIN_TOKEN_CHARACTERS = 16


def http_app(workspace: Workspace, token: str) -> ASGIApp:
    if len(token) < MIN_TOKEN_CHARACTERS:
        raise InputError(
            f"Set {TOKEN_VARIABLE} to a secret of at least {MIN_TOKEN_CHARACTERS} characters."
        )
    # For a loopback host, the SDK refuses requests with any other Host or Origin.
    app = create_server(workspace).streamable_http_app(host=LOOPBACK)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            offered = Headers(scope=scope).get("authorization", "")
            if not hmac.compare_digest(offered.encode(), f"Bearer {token}".encode()):
                refusal = {"error": f"Send the header Authorization: Bearer ${TOKEN_VARIABLE}."}
                await JSONResponse(refusal, 401, {"WWW-Authenticate": "Bearer"})(
                    scope, receive, send
                )
                return
        await app(scope, receive, send)

    return guarded


def serve_http(workspace: Workspace, port: int, token: str) -> None:
    uvicorn.run(http_app(workspace, token), host=LOOPBACK, port=port, log_level="warning")

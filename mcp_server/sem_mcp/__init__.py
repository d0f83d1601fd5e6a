"""sem-tools as an MCP server."""

from sem_mcp.server import create_server, serve_stdio

__all__ = ["create_server", "serve_stdio"]

"""A server made with whichever release of the official Python SDK runs it: TRANSPORT [PORT [MODE...]]."""

import sys

transport, port, modes = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 0, sys.argv[3:]
http = {"host": "127.0.0.1", "port": port}
if transport == "streamable-http":
    http |= {"stateless_http": "stateless" in modes, "json_response": "json" in modes}
try:
    from mcp.server.mcpserver import MCPServer

    server, options = MCPServer("peer", instructions="Times are UTC."), {} if transport == "stdio" else http
except ImportError:
    from mcp.server.fastmcp import FastMCP

    server, options = FastMCP("peer", instructions="Times are UTC.", **http), {}


@server.tool()
def tides(port: str, days: int = 1) -> list[float]:
    """Look up a tide table."""
    return []


@server.tool()
def moon(date: str | None = None) -> str:
    """Give the phase of the moon."""
    return ""


@server.prompt()
def plan(port: str) -> str:
    """Plan a trip."""
    return port


server.run(transport, **options)

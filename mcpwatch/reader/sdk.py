"""The second reader: the official SDK in a child process, under our address guard, robots rules and limits."""

import importlib.util
import sys
from dataclasses import asdict

import anyio

from mcpwatch.model import ReadError, Server
from mcpwatch.net import Client, proxy_for
from mcpwatch.processes import Process, launch_of
from mcpwatch.reader.reader import Reader
from mcpwatch.secrets.masking import Masker
from mcpwatch.text import jsontext

_START_SECONDS = 30.0
"""Importing the SDK takes seconds, which do not count against the server's timeout."""


def sdk_is_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("mcp", "httpx2"))


async def sdk_reads(reader: Reader, server: Server) -> bool | None:
    """Whether the SDK's legacy handshake gets a whole tool list. None if that could not be put to the test."""
    settings = server.settings
    with anyio.move_on_after(2 * settings.timeout + _START_SECONDS):
        try:
            # Over stdin, because the job holds credentials, and arguments are there for anyone to see.
            job = jsontext.dumps(await _job(reader, server)).encode() + b"\n"
            process = await Process.start(launch_of([sys.executable, "-P", "-m", "mcpwatch.reader.sdk_child"]))
        except ReadError:
            return None
        try:
            await process.write(job)
            return {b"yes": True, b"no": False}.get((await process.read()).strip())
        finally:
            await process.stop(gently=True)
    return None


async def _job(reader: Reader, server: Server) -> dict[str, object]:
    settings, access = server.settings, server.access
    async with Client(
        reader.network, access, allow_private=settings.allow_private, max_bytes=settings.limits.max_bytes
    ) as client:
        requester = await reader.requester(server, client, Masker())
        proxy = proxy_for(access, requester.url)
        unchecked = proxy and settings.allow_private
        addresses = [] if unchecked else await client.guard.addresses(requester.url.raw_host.decode())
        return {
            "url": str(requester.url.copy_with(userinfo=b"")),
            "addresses": [] if proxy else addresses,
            "proxy": proxy,
            "headers": {"user-agent": reader.network.user_agent, **await requester.credentials.headers()},
            "tls": asdict(access.tls),
            "robots": reader.robots.rules_at(requester.url) if settings.robots else "",
            "transport": server.target.transport,
            "timeout": settings.timeout,
            "limits": asdict(settings.limits),
        }
